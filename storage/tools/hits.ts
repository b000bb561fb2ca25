/** The topics that damage has hit, and what each has lost. */
import { bisect } from '../platform/numbers.js';
import { type Harm, losesRecords } from './inspect-log.js';

export interface TopicHit {
  tenant: number;
  topic: string;
  messages: number;
  /** The lowest and the highest offset among them. */
  first: number;
  last: number;
}

export function addOffset(hit: TopicHit, offset: number): void {
  hit.messages++;
  hit.first = Math.min(hit.first, offset);
  hit.last = Math.max(hit.last, offset);
}

export function newHit(tenant: number, topic: string): TopicHit {
  return { tenant, topic, messages: 0, first: Infinity, last: -1 };
}

/** The sequences that some harms have taken. */
export class LostSequences {
  /** In order, and apart. */
  readonly #ranges: { after: number; before: number }[] = [];

  constructor(harms: Harm[]) {
    for (const { after, before } of harms.filter(losesRecords).sort((a, b) => a.after - b.after)) {
      const last = this.#ranges.at(-1);
      if (last && after < last.before) last.before = Math.max(last.before, before);
      else this.#ranges.push({ after, before });
    }
  }

  get empty(): boolean {
    return this.#ranges.length === 0;
  }

  has(sequence: number): boolean {
    const ranges = this.#ranges;
    const range = ranges[bisect(ranges.length, (index) => ranges[index].before > sequence)];
    return range !== undefined && range.after < sequence;
  }

  /** Whether either copy of the twinned record at that sequence is lost. */
  hasTwinOf(sequence: number): boolean {
    return sequence > 0 && (this.has(sequence) || this.has(sequence + 1));
  }
}
