/**
 * Makes a message of a row: its topic from the template, its fields from their columns, and its cells as the payload.
 */
import { segment } from '../../../sdk/messages/segment.js';
import { quote } from '../../../sdk/protocol/errors.js';
import { isReserved, normalizeTopic } from '../../../sdk/protocol/names.js';
import { UsageError } from '../client/usage.js';
import { looseName } from './header.js';
import type { CsvOptions } from './options.js';

const PLACEHOLDER = /\{([^{}]+)\}/g;

/** The columns that the flags name. It throws if the template can give no topic. */
export function wantedColumns({ topic, time, messageKey, publisher }: CsvOptions): string[] {
  const example = topic.replace(PLACEHOLDER, 'x');
  if (/[{}]/.test(example)) throw new UsageError(`--topic ${quote(topic)} has a brace that encloses no column's name.`);
  if (isReserved(normalizeTopic(example))) throw new UsageError('--topic must not begin with "$", which is reserved.');
  const inTopic = Array.from(topic.matchAll(PLACEHOLDER), ([, name]) => name);
  return [...inTopic, time, messageKey, publisher].filter((name) => name !== undefined);
}

/** The same name however a person typed it. One in camel case comes from a program, and is kept. */
function plainName(name: string): string {
  return /^[a-z][a-z\d]*[A-Z][a-zA-Z\d]*$/.test(name) ? name : name.normalize('NFC').toLowerCase().replace(/\s+/g, '_');
}

/** A name that the header repeats, as Jira's does for comments, becomes `comment`, `comment_2` and so on. */
function numberRepeats(names: string[]): string[] {
  const taken = new Set(names);
  const counts = new Map<string, number>();
  return names.map((name) => {
    if (name === '') return name;
    let count = (counts.get(name) ?? 0) + 1;
    while (count > 1 && taken.has(`${name}_${count}`)) count++;
    counts.set(name, count);
    return count > 1 ? `${name}_${count}` : name;
  });
}

export class Columns {
  readonly #options: CsvOptions;
  readonly #header: string[];
  /** The name of each cell in the payload. A column with no name has the empty one. */
  readonly #names: string[];
  /** How many cells a row must have. */
  readonly #width: number;
  /** The template's text and its columns' names, by turns. */
  readonly #template: string[];
  readonly #indexes = new Map<string, number>();

  constructor(header: string[], options: CsvOptions) {
    this.#options = options;
    this.#header = header.map((name) => name.trim());
    this.#names = numberRepeats(options.keepNames ? this.#header : this.#header.map(plainName));
    this.#width = this.#names.findLastIndex((name) => name !== '') + 1;
    this.#template = options.topic.split(PLACEHOLDER);
    for (const name of wantedColumns(options)) this.#indexes.set(name, this.#find(name));
  }

  /** The payload's names that are not spelled as in the header. */
  get changedNames(): string[] {
    return this.#names.filter((name, index) => name !== this.#header[index]);
  }

  /** Files that were joined have a header in the middle, perhaps with its byte order mark. */
  isHeader(cells: string[]): boolean {
    return cells.length > 1 && this.#header.every((name, index) => cells[index]?.trim() === name);
  }

  /** The cell of a column that a flag names. It must not be empty. */
  required(cells: string[], name: string, flag: string): string {
    const cell = this.#cell(cells, name);
    if (cell !== undefined) return cell;
    throw new UsageError(`The column ${quote(name)} is empty, and ${flag} needs it. Fill it in, or remove the row.`);
  }

  /** The members of the row's message, but for its time. */
  message(cells: string[]): { topic: string; key?: string; publisher?: string; data: Record<string, string> } {
    const names = this.#names;
    const width = this.#width;
    if (cells.length < width || cells.slice(names.length).some((cell) => cell.trim() !== '')) {
      const advice = 'A cell that holds the delimiter or a line break must be in quotation marks';
      throw new UsageError(`The header has ${width} cells, and this row has ${cells.length}. ${advice}.`);
    }
    const { messageKey, publisher } = this.#options;
    const entries: [string, string][] = [];
    for (const [index, cell] of cells.entries()) {
      if (names[index]) entries.push([names[index], cell]);
      else if (cell.trim() !== '') entries.push([`column_${index + 1}`, cell]);
    }
    const parts = this.#template.map((part, at) => (at % 2 ? segment(this.required(cells, part, '--topic')) : part));
    return {
      topic: normalizeTopic(parts.join('')),
      key: this.#cell(cells, messageKey),
      publisher: this.#cell(cells, publisher),
      data: Object.fromEntries(entries),
    };
  }

  /** It refuses a cell that has lost its value, which would give unrelated rows one topic, key or publisher. */
  #cell(cells: string[], name: string | undefined): string | undefined {
    const cell = name !== undefined && cells[this.#indexes.get(name) as number]?.trim();
    if (!cell) return undefined;
    if (/^\d([.,]\d+)?E\+\d\d$/.test(cell)) {
      throw new UsageError(
        `A spreadsheet has rounded ${quote(cell)} in the column ${quote(name)}. Save it with all its digits.`,
      );
    }
    if (this.#options.null === undefined && (cell === 'NULL' || cell === '\\N')) {
      const advice = `If that means no value, add --null '${cell}'. If it is text, add --null ''`;
      throw new UsageError(`The column ${quote(name)} has ${cell}. ${advice}.`);
    }
    return cell;
  }

  #find(name: string): number {
    const exact = this.#header.filter((own) => own === name);
    const alike = exact.length > 0 ? exact : this.#header.filter((own) => looseName(own) === looseName(name));
    if (alike.length === 1) return this.#header.indexOf(alike[0]);
    throw new UsageError(
      `${quote(name)} is not the name of exactly one column. Spell it as the header does, or rename one.`,
    );
  }
}
