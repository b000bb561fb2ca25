/**
 * Holds a file's messages until all of it has been checked, and gives them back in time order. SQLite sorts on disk,
 * in a temporary file that has no name, so memory is bounded and nothing is left behind however the process ends.
 */
import Database from 'better-sqlite3';
import type { Entry } from '../client/batches.js';
import { DATE_ORDERS, type DateOrder } from './options.js';

export interface FirstRow {
  line: number;
  timeMs: number | null;
}

/** Any LIMIT makes SQLite sort in a B-tree, which is several times slower than its merge sort. */
function sorted(order: DateOrder, skip: number): string {
  return `ORDER BY ${order}, line ${skip > 0 ? `LIMIT -1 OFFSET ${skip}` : ''}`;
}

export class Spool {
  rows = 0;
  readonly #db = new Database('');
  readonly #insert: Database.Statement;

  constructor() {
    this.#db.exec(`
      PRAGMA journal_mode = OFF;
      CREATE TABLE rows (line INTEGER PRIMARY KEY, topic TEXT, json TEXT, ${DATE_ORDERS.join(', ')});
      BEGIN`);
    this.#insert = this.#db.prepare('INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?)');
  }

  /** `times` has the row's time in each of `DATE_ORDERS`. */
  add(line: number, message: { topic: string }, times: (number | null)[] = DATE_ORDERS.map(() => null)): void {
    this.#insert.run(line, message.topic, JSON.stringify(message), ...times);
    this.rows++;
  }

  /** Gives a function that finds a topic's first row, among those after the first `skip`. */
  firstRows(order: DateOrder, skip: number): (topic: string) => FirstRow | undefined {
    this.#db.exec(`
      CREATE TABLE firsts (topic TEXT PRIMARY KEY, line, timeMs) WITHOUT ROWID;
      INSERT OR IGNORE INTO firsts SELECT topic, line, ${order} FROM rows ${sorted(order, skip)}`);
    const find = this.#db.prepare<[string], FirstRow>('SELECT line, timeMs FROM firsts WHERE topic = ?');
    return (topic) => find.get(topic);
  }

  /** Rows of the same time keep the order that they have in the file. */
  *inOrder(order: DateOrder, skip: number): Generator<Entry> {
    const select = this.#db.prepare<[], [number, string, number | null]>(
      `SELECT line, json, ${order} FROM rows ${sorted(order, skip)}`,
    );
    for (const [line, json, timeMs] of select.raw().iterate()) {
      yield { line, json: Buffer.from(timeMs === null ? json : `{"timestamp":${timeMs},${json.slice(1)}`) };
    }
  }

  close(): void {
    this.#db.close();
  }
}
