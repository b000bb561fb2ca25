/** The topics that were published to in the last minute, in a table of fixed size. */
import type { Traffic } from '../../../sdk/protocol/traffic.js';
import type { Head } from '../../catalog/head.js';
import { LastMinute } from './last-minute.js';

export interface BusyTopic {
  readonly tenant: number;
  readonly topicId: number;
  readonly topic: string;
  readonly counts: LastMinute;
}

export class BusyTopics {
  readonly #capacity: number;
  /** By topic id, so a topic that is created again starts from nothing. */
  readonly #rows = new Map<number, BusyTopic>();

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  /**
   * Counts a message that stands for `weight` of them, and returns whether its topic is new to the table. Such a topic
   * gets only this one, since most topics that a sample meets once have no others.
   */
  count(head: Head, bytes: number, period: number, weight: number): boolean {
    const row = this.#rows.get(head.topicId);
    if (row) row.counts.add(period, weight, weight * bytes);
    else this.#add(head, period).counts.add(period, 1, bytes);
    return !row;
  }

  /** Those that have messages in the last minute, busiest first. */
  ranked(period: number, isWanted: (row: BusyTopic) => boolean = () => true): [BusyTopic, Traffic][] {
    const found: [BusyTopic, Traffic][] = [];
    for (const row of this.#rows.values()) if (isWanted(row)) found.push([row, row.counts.total(period)]);
    return found.filter(([, { messages }]) => messages > 0).sort(([, one], [, other]) => other.messages - one.messages);
  }

  retain(isKept: (row: BusyTopic) => boolean): void {
    for (const row of this.#rows.values()) if (!isKept(row)) this.#rows.delete(row.topicId);
  }

  #add({ tenant, topicId, name }: Head, period: number): BusyTopic {
    if (this.#rows.size >= this.#capacity) this.#halve(period);
    const row = { tenant, topicId, topic: name, counts: new LastMinute() };
    this.#rows.set(topicId, row);
    return row;
  }

  /** Keeps the busiest quarter, and a quarter that tenants fill in turns, so that none can push out all the others. */
  #halve(period: number): void {
    const quarter = Math.floor(this.#capacity / 4);
    const ranked = this.ranked(period).map(([row]) => row);
    const taken = new Map<number, number>();
    const inTurns = ranked.map((row) => {
      const turn = taken.get(row.tenant) ?? 0;
      taken.set(row.tenant, turn + 1);
      return { row, turn };
    });
    const rest = inTurns.slice(quarter).sort((one, other) => one.turn - other.turn);
    this.#rows.clear();
    for (const { row } of [...inTurns.slice(0, quarter), ...rest.slice(0, quarter)]) this.#rows.set(row.topicId, row);
  }
}
