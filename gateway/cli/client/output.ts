/**
 * Everything that the client commands print: results on standard output, and remarks on standard error.
 *
 * Invariant: text reaches either only through `visible`. Stored bytes pass unchanged only to a pipe or a file.
 */
import stringWidth from 'string-width';
import { visible } from '../../../sdk/protocol/errors.js';
import { oneLine } from '../../codec/readable.js';
import { clearProgress } from './progress.js';
import { UsageError } from './usage.js';

export interface Column<Row> {
  title: string;
  value(row: Row): string;
  /** Figures are aligned on the right. */
  figure?: boolean;
}

/** Thrown to stop a command whose reader has gone, as with `| head`. That is not a failure. */
export class OutputClosed extends Error {}

/** Call once before printing. A failed write is reported to its own callback, so the events need no handling. */
export function guardOutput(): void {
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
}

/** Resolves when the data has left, so that a slow reader slows the command and nothing piles up. */
function write(data: string | Buffer): Promise<void> {
  if (process.stdout.isTTY) clearProgress();
  return new Promise((resolve, reject) => {
    process.stdout.write(data, (error?: NodeJS.ErrnoException | null) => {
      if (!error) resolve();
      else if (error.code === 'EPIPE' || error.code === 'ECONNRESET') reject(new OutputClosed());
      else reject(new UsageError(`Cannot write the output (${error.code}). Send it somewhere that has room.`));
    });
  });
}

export async function printLines(lines: readonly string[]): Promise<void> {
  if (lines.length > 0) await write(`${lines.map(visible).join('\n')}\n`);
}

/** Each is the text of one JSON value, and gets one line. */
export function printJson(values: readonly string[]): Promise<void> {
  return printLines(values.map(oneLine));
}

/** The data must not end in the middle of a character. */
export function printStored(data: Buffer): Promise<void> {
  return write(process.stdout.isTTY ? data.toString().split('\n').map(visible).join('\n') : data);
}

export function remark(text: string): void {
  clearProgress();
  process.stderr.write(`${visible(text)}\n`);
}

/** For an answer that is gathered from every node of a cluster. */
export function remarkUnreachable({ unreachable }: { unreachable?: string[] }): void {
  if (unreachable) remark(`This leaves out the nodes that did not answer: ${unreachable.join(', ')}.`);
}

export function printFields(fields: Record<string, string>): Promise<void> {
  const width = Math.max(...Object.keys(fields).map((name) => name.length));
  return printLines(Object.entries(fields).map(([name, value]) => `${name.padEnd(width)}  ${value}`));
}

/** Prints rows a page at a time, so a long listing takes no memory. A later page can only widen a column. */
export class TablePrinter<Row> {
  readonly #columns: Column<Row>[];
  readonly #widths: number[] = [];

  constructor(columns: Column<Row>[]) {
    this.#columns = columns;
  }

  async print(rows: readonly Row[]): Promise<void> {
    if (rows.length === 0) return;
    const lines = rows.map((row) => this.#columns.map((column) => visible(column.value(row))));
    if (this.#widths.length === 0) lines.unshift(this.#columns.map(({ title }) => title.toUpperCase()));
    for (const cells of lines) {
      for (const [index, cell] of cells.entries()) {
        this.#widths[index] = Math.max(this.#widths[index] ?? 0, stringWidth(cell));
      }
    }
    const padded = (cell: string, index: number): string => {
      const padding = ' '.repeat(this.#widths[index] - stringWidth(cell));
      return this.#columns[index].figure ? padding + cell : cell + padding;
    };
    await printLines(lines.map((cells) => cells.map(padded).join('  ').trimEnd()));
  }
}
