/** Finds a CSV file's header and delimiter in its first lines, below any title. */
import { type Options, parse } from 'csv-parse/sync';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { CsvOptions } from './options.js';

export interface Header {
  line: number;
  /** Where that line begins in the text. */
  start: number;
  delimiter: string;
  /** Whether the file puts spaces around its delimiters, so that they are no part of the cells. */
  padded: boolean;
}

const DELIMITERS = [',', ';', '\t', '|'];
const SEARCHED_LINES = 50;
const SAMPLED_ROWS = 20;

interface Candidate extends Header {
  names: string[];
  /** How many cells most of the rows below it have, without the empty ones that go past its own. */
  usualWidth: number;
}

/** How the parser is to read the file, both while its header is looked for and afterwards. */
export function syntaxOf(delimiter: string, trim: boolean, { quotes }: CsvOptions): Options {
  return {
    ...{ delimiter, trim, record_delimiter: ['\r\n', '\n', '\r'], relax_column_count: true },
    ...{ quote: quotes === 'none' ? false : '"', escape: quotes === 'backslash' ? '\\' : '"' },
  };
}

/** Two names are one column's if they differ only in letter case, or in what is between their words. */
export function looseName(name: string): string {
  return name
    .normalize('NFC')
    .toLowerCase()
    .replace(/[\s_-]+/g, '');
}

/** `sample` is the start of the text, and `wanted` the columns that the flags name. */
export function findHeader(sample: Buffer, wanted: string[], options: CsvOptions): Header {
  const { headerLine } = options;
  const starts = [
    0,
    ...Array.from(sample.toString('latin1').matchAll(/\r\n?|\n/g), (end) => end.index + end[0].length),
  ];
  const candidates = starts.slice(0, headerLine ?? SEARCHED_LINES).flatMap((start, index) => {
    if (headerLine !== undefined && index + 1 !== headerLine) return [];
    const delimiters = options.delimiter === undefined ? DELIMITERS : [options.delimiter];
    return delimiters.flatMap((delimiter) => candidateAt(sample, { line: index + 1, start, delimiter }, options) ?? []);
  });
  if (candidates.length === 0) {
    const message = `There is no header: ${headerLine === undefined ? 'the text' : 'the line'} is empty.`;
    throw new TopicmuxError('invalid_request', message, { line: headerLine });
  }
  const lacking = ({ names }: Candidate): string[] =>
    wanted.filter((name) => !names.some((own) => looseName(own) === looseName(name)));
  const complete = candidates.filter((candidate) => lacking(candidate).length === 0);
  if (complete.length > 0) return likeliest(complete);

  const fewest = Math.min(...candidates.map((candidate) => lacking(candidate).length));
  const nearest = likeliest(candidates.filter((candidate) => lacking(candidate).length === fewest));
  const found = nearest.names.slice(0, 30).map((name) => quote(name));
  const advice = 'If that is not the header, give --header-line or --delimiter';
  const message = `There is no column ${quote(lacking(nearest)[0])}, only ${found.join(', ')}. ${advice}.`;
  throw new TopicmuxError('invalid_request', message, { line: nearest.line });
}

/** The first line that is as wide as the rows below it and mostly filled, by the delimiter that divides it most. */
function likeliest(candidates: Candidate[]): Candidate {
  const fitting = candidates.filter(({ names, usualWidth }) => {
    if (/^(#\s|sep=)/i.test(names[0])) return false;
    return names.length > 1 && names.length >= usualWidth && usualWidth > 1 && 2 * filled(names) > usualWidth;
  });
  const [first, ...rest] = fitting.length > 0 ? fitting : candidates;
  const misfit = ({ names, usualWidth }: Candidate): number => Math.abs(names.length - usualWidth);
  return [first, ...rest.filter(({ line }) => line === first.line)].sort(
    (one, other) => misfit(one) - misfit(other) || other.names.length - one.names.length,
  )[0];
}

function candidateAt(sample: Buffer, place: Omit<Header, 'padded'>, options: CsvOptions): Candidate | undefined {
  const read = (trim: boolean, to: number): string[][] =>
    parse(sample.subarray(place.start), {
      ...syntaxOf(place.delimiter, trim, options),
      // The sample may end inside a cell, and a title need not be CSV.
      ...{ to, relax_quotes: true, skip_records_with_error: true },
    });
  const [first, ...below] = read(false, SAMPLED_ROWS);
  if (!first || filled(first) === 0) return undefined;
  const padded = first.length > 1 && first.slice(1).every((name, at) => /^ /.test(name) || / $/.test(first[at]));
  const names = (padded ? (read(true, 1)[0] ?? first) : first).map((name) => name.trim());
  const widths = below
    .filter((row) => filled(row) > 0)
    .map((row) => Math.max(row.findLastIndex((cell) => cell.trim() !== '') + 1, Math.min(row.length, names.length)));
  return {
    ...place,
    padded,
    names,
    usualWidth: widths.sort((one, other) => one - other)[widths.length >> 1] ?? names.length,
  };
}

function filled(cells: string[]): number {
  return cells.filter((cell) => cell.trim() !== '').length;
}
