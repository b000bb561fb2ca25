/**
 * Limits the names, patterns and filters of open reads, which cost memory, and work for each published message. A small
 * read, of a few names or one short pattern, is not charged to the shared budget. It is refused only to a token whose
 * subject has very many reads open.
 */
import { TopicmuxError } from '../../../../sdk/protocol/errors.js';
import { divideCount, type Party, type Scopes, scopeName, scopesOf } from '../../../scheduling/party.js';
import { SharedMemory } from '../../../scheduling/shared-memory.js';
import { addCount, Tally } from '../../../scheduling/tally.js';
import { measurePattern } from '../../topics/pattern-shape.js';

/** Roughly what a name, and each segment of a pattern, takes in the hub beside its text. */
const ENTRY_BYTES = 256;
const SMALL_BYTES = 2048;
/** Patterns this short have few possible shapes (see `measurePattern`), so their shapes are not counted. */
const SHORT_SEGMENTS = 6;
const MAX_SHAPES = divideCount(256);
/** However small the budget, a subject can have this many reads open. */
const MIN_SUBJECT_READS = 1024;
const HOLDERS: Record<keyof Scopes, string> = {
  tenant: "A tenant's open reads",
  tokens: "The open reads of a tenant's tokens",
  subject: "A subject's open reads",
};

export class SelectionLoad {
  readonly #memory: SharedMemory;
  readonly #reads = new Tally();
  readonly #maxSubjectReads: number;
  /** By scope: how many open reads list a long pattern of each shape. */
  readonly #shapes = new Map<string, Map<string, number>>();

  constructor(budgetBytes: number) {
    this.#memory = new SharedMemory(budgetBytes);
    this.#maxSubjectReads = Math.max(MIN_SUBJECT_READS, Math.floor(this.#memory.maxSubjectBytes / SMALL_BYTES));
  }

  /** Throws `quota_exceeded` if there is no room. Otherwise call what it returns, once, when the read ends. */
  admit(party: Party, topics: readonly string[], filter = ''): () => void {
    const shapes = new Set<string>();
    let bytes = filter.length;
    for (const topic of topics) {
      const { shape, segments } = measurePattern(topic);
      bytes += (1 + segments) * ENTRY_BYTES + topic.length;
      if (segments > SHORT_SEGMENTS) shapes.add(shape);
    }
    const small = bytes <= SMALL_BYTES && shapes.size === 0;
    const count = (step: number): void => {
      this.#reads.count(party, step);
      if (small) return;
      this.#memory.count(party, step * bytes);
      for (const scope of scopesOf(party)) this.#countShapes(scopeName(party, scope), shapes, step);
    };
    count(1);
    const refusal = this.#tooMany(party) ?? (small ? undefined : this.#tooLarge(party));
    if (!refusal) return () => count(-1);
    count(-1);
    throw new TopicmuxError('quota_exceeded', refusal);
  }

  #tooMany(party: Party): string | undefined {
    if (this.#reads.of(party).subject <= this.#maxSubjectReads) return undefined;
    return `A subject can have ${this.#maxSubjectReads} reads and subscriptions open. End some, or raise --selection-budget.`;
  }

  #tooLarge(party: Party): string | undefined {
    if (this.#memory.isOverShare(party)) {
      const holder = party.subject === undefined ? 'tenant' : 'subject';
      return `The ${holder} has no room left for the names, patterns and filters of open reads. Use wider patterns, or raise --selection-budget.`;
    }
    for (const scope of scopesOf(party)) {
      if ((this.#shapes.get(scopeName(party, scope))?.size ?? 0) <= MAX_SHAPES[scope]) continue;
      return `${HOLDERS[scope]} can arrange the wildcards of long patterns in ${MAX_SHAPES[scope]} different ways. Use fewer.`;
    }
    return undefined;
  }

  #countShapes(scope: string, shapes: Set<string>, step: number): void {
    const counts = this.#shapes.get(scope) ?? new Map<string, number>();
    for (const shape of shapes) addCount(counts, shape, step);
    if (counts.size > 0) this.#shapes.set(scope, counts);
    else this.#shapes.delete(scope);
  }
}
