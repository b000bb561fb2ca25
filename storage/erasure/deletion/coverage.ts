/**
 * Counts what each deletion removes from the partition, for its receipt.
 *
 * Invariant: a deletion's totals are a logged fact, in the same commit as the records that remove what they count. So
 * a crash, a lost checkpoint or a change of owner neither drops a count nor repeats one.
 */

import type { Coverage } from '../../api/partition.js';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import { sortable } from '../../platform/numbers.js';
import { factKey } from '../../state/fact-keys.js';
import { overheadBytes } from '../../state/topics.js';
import type { Counts } from './count-limits.js';
import type { Tombstones } from './tombstones.js';

type Parts = Uses<'state' | 'journal' | 'flow'> & { tombstones: Tombstones };

const NOTHING: Coverage = { topics: 0, messages: 0, bytes: 0 };
const FACTS_PER_SLICE = 256;

/** One deletion's share of the staging under way. */
interface Tally extends Coverage {
  /** By topic id: whether the deletion may take more from that topic later. */
  counted: Map<number, boolean>;
}

export class CoverageCounter {
  readonly #parts: Parts;
  #open: Map<number, Tally> | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Runs staging that calls `add`, and logs each deletion's totals once at its end. */
  together<T>(stage: () => T): T {
    if (this.#open) return stage();
    const open = new Map<number, Tally>();
    this.#open = open;
    try {
      return stage();
    } finally {
      this.#open = undefined;
      for (const [intentId, tally] of open) this.#log(intentId, tally);
    }
  }

  /** Call it in the turn that stages the removal. `last` says that the deletion will take no more from the topic. */
  add(intentId: number, head: Head, { messages, bytes }: Counts, last: boolean): void {
    if (intentId === 0 || head.reserved) return;
    this.together(() => {
      const tally = this.#tallyOf(intentId);
      tally.messages += messages;
      tally.bytes += bytes + messages * overheadBytes(head);
      if (!this.#parts.state.facts.find(countedScope(intentId) + head.topicId)) tally.counted.set(head.topicId, !last);
      tally.topics = tally.counted.size;
    });
  }

  /** The same for a scheduled message, which takes `bytes` in the log. It adds nothing to the count of topics. */
  addScheduled(intentId: number, bytes: number): void {
    this.together(() => {
      const tally = this.#tallyOf(intentId);
      tally.messages++;
      tally.bytes += bytes;
    });
  }

  totals(intentId: number): Coverage {
    const { facts } = this.#parts.state;
    // Format 1 counted only bytes, under this key.
    const bytes = facts.get<number>(factKey('reclaimed', 0, String(intentId))) ?? 0;
    return facts.get<Coverage>(totalsKey(intentId)) ?? { ...NOTHING, bytes };
  }

  /** Call it when the deletion's sweep has removed everything, so that no topic can be counted again. */
  async endSweep(intentId: number): Promise<void> {
    const { state, journal } = this.#parts;
    let count = 0;
    for (const { key } of state.facts.listAll(countedScope(intentId))) {
      journal.deleteFact(countedScope(intentId) + key);
      if (++count % FACTS_PER_SLICE === 0) await this.#parts.flow.pause();
    }
  }

  /** Call it when the receipt holds the totals. */
  forget(intentId: number): void {
    this.#parts.journal.deleteFact(totalsKey(intentId));
  }

  #tallyOf(intentId: number): Tally {
    const tally = this.#open?.get(intentId) ?? { ...NOTHING, counted: new Map() };
    this.#open?.set(intentId, tally);
    return tally;
  }

  #log(intentId: number, { topics, messages, bytes, counted }: Tally): void {
    const { journal, tombstones } = this.#parts;
    const before = this.totals(intentId);
    const totals = {
      topics: before.topics + topics,
      messages: before.messages + messages,
      bytes: before.bytes + bytes,
    };
    journal.putFact(totalsKey(intentId), totals);
    if (!tombstones.isPending(intentId)) return;
    for (const [topicId, more] of counted) {
      if (more) journal.putFact(countedScope(intentId) + topicId, true, { once: true });
    }
  }
}

function totalsKey(intentId: number): string {
  return factKey('covered', 0, sortable(intentId));
}

/** By topic id: the topics that a sweep has counted, and may meet again. */
function countedScope(intentId: number): string {
  return factKey('counted', 0, `${sortable(intentId)}/`);
}
