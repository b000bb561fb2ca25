/**
 * The redriven dead letters of one original topic. To the rest of a group they are one more unfinished topic, with its
 * own lease, attempts and pauses. But its messages are not found through the index: each is a fact in its queue.
 *
 * Invariant: the queue holds every letter from `from` to `last` that is unfinished, and no earlier one.
 */
import type { GroupSpec } from '../../api/groups.js';
import type { Uses } from '../../engine/parts.js';
import { fromSortable, sortable } from '../../platform/numbers.js';
import { tenantScope } from './keys.js';
import { Unfinished } from './unfinished.js';

/** The ids of these start here, far above any real topic's. */
export const FIRST_REDRIVEN_ID = 2 ** 52;
const FACTS_PER_READ = 16;

/** It comes from a keyed hash, so that a group's progress holds no name. */
export function redrivenId({ keyedHash }: Uses<'keyedHash'>, tenant: number, topic: string): number {
  return FIRST_REDRIVEN_ID + Buffer.from(keyedHash(tenant, `redriven ${topic}`), 'base64url').readUIntBE(0, 6);
}

export class Redriven extends Unfinished {
  /** How many letters the queue holds. */
  size = 0;
  readonly #parts: Uses<'state' | 'journal'>;
  readonly #scope: string;

  /** It finds whatever its queue holds. */
  constructor(parts: Uses<'state' | 'journal'>, group: GroupSpec, tenant: number, id: number, from: number) {
    super(id, from, 0, tenant);
    this.#parts = parts;
    this.#scope = `${tenantScope(group, tenant)}queue/${sortable(id)}/`;
    for (const sequence of this.sequences()) {
      this.last = sequence;
      this.size++;
    }
  }

  has(sequence: number): boolean {
    return this.#parts.state.facts.find(this.#scope + sortable(sequence)) !== undefined;
  }

  /** The caller notes the change in the ledger, and saves it in the same commit. */
  enqueue(sequence: number): void {
    this.#parts.journal.putFact(this.#scope + sortable(sequence), true);
    this.from = Math.min(this.from, sequence);
    this.last = Math.max(this.last, sequence);
    this.size++;
  }

  /** Call it before `from` rises to `end`. */
  dequeue(end: number): void {
    for (const sequence of this.sequences(end)) {
      this.#parts.journal.deleteFact(this.#scope + sortable(sequence));
      this.size--;
    }
  }

  /** The letters in the queue, in order. */
  *sequences(end = Infinity): Generator<number> {
    const range = { after: sortable(this.from - 1), before: sortable(end), limit: FACTS_PER_READ };
    for (;;) {
      const facts = this.#parts.state.facts.list(this.#scope, range);
      for (const { key } of facts) yield fromSortable(key);
      if (facts.length < FACTS_PER_READ) return;
      range.after = facts[FACTS_PER_READ - 1].key;
    }
  }
}
