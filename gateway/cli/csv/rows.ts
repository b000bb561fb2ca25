/** Reads a CSV file from its header on, and gives each row that is not empty with the line on which it begins. */
import { isUtf8 } from 'node:buffer';
import { pipeline } from 'node:stream/promises';
import { CsvError, parse } from 'csv-parse';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { wholeEnd } from '../../codec/json-scan.js';
import { findHeader, type Header, syntaxOf } from './header.js';
import type { CsvOptions } from './options.js';

const SAMPLE_BYTES = 256 * 1024;
/** A quotation mark that is never closed would otherwise pull the rest of the file into memory. */
const MAX_ROW_BYTES = 16 * 2 ** 20;

const PROBLEMS: Partial<Record<CsvError['code'], string>> = {
  CSV_QUOTE_NOT_CLOSED: 'A quoted cell is never closed. The file may be cut short.',
  CSV_MAX_RECORD_SIZE: 'The row is larger than 16 MiB. Look for a quotation mark that is never closed.',
};

const NOT_UTF8 =
  'The text is not UTF-8. Save the file as "CSV UTF-8", or name its encoding: Excel uses --encoding windows-1252 in ' +
  'Western Europe and the Americas.';
const STRAY_QUOTE =
  'A cell has a stray quotation mark. Put the cell in quotation marks, and double those inside it. If the file quotes ' +
  'no cells, add --quotes none. If it writes \\" as MySQL does, add --quotes backslash.';

/** The first row is the header. An error that `onRow` throws gets the row's line. */
export async function readRows(
  text: AsyncIterable<Buffer>,
  { wanted, options }: { wanted: string[]; options: CsvOptions },
  onRow: (cells: string[], line: number) => void,
): Promise<Header> {
  const chunks = text[Symbol.asyncIterator]();
  let sample = Buffer.alloc(0);
  while (sample.length < SAMPLE_BYTES) {
    const { done, value } = await chunks.next();
    if (done) break;
    sample = Buffer.concat([sample, value]);
  }
  if (sample.toString('latin1', 0, 4) === 'PK\x03\x04') {
    throw new TopicmuxError('invalid_request', 'This is a workbook or an archive, not text. Save the sheet as CSV.');
  }
  const header = findHeader(sample.subarray(0, SAMPLE_BYTES), wanted, options);
  let hasBadBytes = false;
  async function* fromHeader(): AsyncGenerator<Buffer> {
    for (let bytes = sample.subarray(header.start), ended = false; !ended; ) {
      const { done = false, value } = await chunks.next();
      const whole = done ? bytes : bytes.subarray(0, wholeEnd(bytes, 0, bytes.length));
      hasBadBytes ||= !isUtf8(whole);
      yield whole;
      ended = done;
      if (!done) bytes = Buffer.concat([bytes.subarray(whole.length), value]);
    }
  }

  // The parser's own count of lines takes a quoted CRLF for two.
  let { line } = header;
  const takeRow = (record: string[]): undefined => {
    if (hasBadBytes && record.some((cell) => cell.includes('\ufffd'))) {
      throw new TopicmuxError('invalid_request', NOT_UTF8);
    }
    let lines = 1;
    const cells = record.map((cell) => {
      if (cell === options.null) return '';
      if (!/[\r\n]/.test(cell)) return cell;
      // A line break inside a cell is stored alike, whichever system saved the file.
      const parts = cell.split(/\r\n?|\n/);
      lines += parts.length - 1;
      return parts.join('\n');
    });
    if (cells.some((cell) => cell.trim() !== '') && !isDecoration(cells, line - header.line)) onRow(cells, line);
    line += lines;
  };
  const parser = parse({
    ...syntaxOf(header.delimiter, header.padded, options),
    ...{ max_record_size: MAX_ROW_BYTES, on_record: takeRow },
  });
  try {
    await pipeline(fromHeader, parser.resume());
  } catch (error) {
    // A failure to read the file belongs to no line.
    if (error instanceof TopicmuxError && !error.cause) throw new TopicmuxError(error.code, error.message, { line });
    if (!(error instanceof CsvError)) throw error;
    throw new TopicmuxError('invalid_request', PROBLEMS[error.code] ?? STRAY_QUOTE, { line });
  }
  return header;
}

/** A database's shell underlines the header, and counts the rows at the end. */
function isDecoration(cells: string[], linesBelowHeader: number): boolean {
  if (cells.length === 1) return /^\(\d+ rows?( affected)?\)$/.test(cells[0]);
  return linesBelowHeader === 1 && cells.every((cell) => /^-{2,}$/.test(cell.trim()));
}
