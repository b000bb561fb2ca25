/** Settles the order of day and month for a whole column: one date such as 25/04/2025 decides it for all the others. */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { type CsvOptions, DATE_ORDERS, type DateOrder } from './options.js';
import { TimeReader } from './times.js';

const EXAMPLES = { dmy: 'day first', mdy: 'month first', ymd: 'year first' };

export class TimeColumn {
  readonly #reader: TimeReader;
  readonly #nowMs = Date.now();
  /** The orders that fit every date so far, and the last date that ruled one out. */
  #orders: DateOrder[] = [...DATE_ORDERS];
  #decidedBy = '';
  /** For each pair of orders, the first date that they read differently. */
  readonly #differences = new Map<string, { line: number; cell: string }>();
  /** The first mistake in each order. It counts only if that order turns out to be the column's. */
  readonly #mistakes = new Map<DateOrder, TopicmuxError>();

  constructor(options: CsvOptions) {
    this.#reader = new TimeReader(options);
  }

  /** The cell's time in each of `DATE_ORDERS`, or null where that order gives none. */
  read(cell: string, line: number): (number | null)[] {
    const reading = this.#reader.read(cell);
    if (typeof reading === 'number') {
      const mistake = this.#outOfRange(reading, cell);
      if (mistake) throw mistake;
      return DATE_ORDERS.map(() => reading);
    }
    const fitting = this.#orders.filter((order) => reading[order] !== undefined);
    if (fitting.length === 0) {
      const message = `${quote(cell)} has day and month in another order than ${this.#decidedBy}. Write all dates alike.`;
      throw new TopicmuxError('invalid_request', message);
    }
    if (fitting.length < this.#orders.length) this.#decidedBy = `${quote(cell)} on line ${line}`;
    this.#orders = fitting;
    for (const one of fitting) {
      for (const other of fitting) {
        const pair = `${one} ${other}`;
        if (reading[one] !== reading[other] && !this.#differences.has(pair))
          this.#differences.set(pair, { line, cell });
      }
    }
    return DATE_ORDERS.map((order) => {
      const time = reading[order];
      if (time !== undefined && !this.#mistakes.has(order)) {
        const mistake = typeof time === 'number' ? this.#outOfRange(time, cell) : time;
        if (mistake) this.#mistakes.set(order, new TopicmuxError(mistake.code, mistake.message, { line }));
      }
      return typeof time === 'number' ? time : null;
    });
  }

  /** The column's order. Call it after the last row. */
  settle(): DateOrder {
    const [order, ...others] = this.#orders;
    for (const other of others) {
      const difference = this.#differences.get(`${order} ${other}`);
      if (!difference) continue;
      const choices = this.#orders.map((each) => `--date-order ${each} (${EXAMPLES[each]})`).join(' or ');
      const message = `${quote(difference.cell)} can be read as more than one date. Choose with ${choices}.`;
      throw new TopicmuxError('invalid_request', message, { line: difference.line });
    }
    const mistake = this.#mistakes.get(order);
    if (mistake) throw mistake;
    return order;
  }

  #outOfRange(timeMs: number, cell: string): TopicmuxError | undefined {
    if (timeMs >= 0 && timeMs <= this.#nowMs) return undefined;
    const problem = timeMs < 0 ? 'before 1970' : 'in the future';
    return new TopicmuxError(
      'invalid_request',
      `${quote(cell)} is ${problem}, which no message can be. Check its zone.`,
    );
  }
}
