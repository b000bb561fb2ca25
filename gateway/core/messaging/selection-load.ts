/**
 * Bounds what open reads cost by the names and patterns that they list: memory, and work for each message published.
 * A read of a few names or of one short pattern is never refused; the limits on subscriptions and connections bound those.
 */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { measurePattern } from '../pattern-shape.js';
import { SharedMemory } from '../shared-memory.js';
import type { ReadPlan } from './read-plan.js';

/** Roughly what a name, and each segment of a pattern, takes in the hub beside its text. */
const ENTRY_BYTES = 256;
const SMALL_BYTES = 2048;
/** Patterns this short come in few shapes anyway. */
const SHORT_SEGMENTS = 6;
const MAX_SHAPES = 256;

export class SelectionLoad {
  readonly #memory: SharedMemory;
  /** By tenant: how many open reads list a long pattern of each shape. */
  readonly #shapes = new Map<number, Map<string, number>>();

  constructor(budgetBytes: number) {
    this.#memory = new SharedMemory(budgetBytes);
  }

  /** Throws `quota_exceeded` if there is no room. Otherwise call what it returns, once, when the read ends. */
  admit({ tenant, topics }: ReadPlan): () => void {
    const shapes = new Set<string>();
    let bytes = 0;
    for (const topic of topics) {
      const { shape, segments } = measurePattern(topic);
      bytes += (1 + segments) * ENTRY_BYTES + topic.length;
      if (segments > SHORT_SEGMENTS) shapes.add(shape);
    }
    if (bytes <= SMALL_BYTES && shapes.size === 0) return () => {};
    const count = (step: number): void => {
      this.#memory.count(tenant, step * bytes);
      this.#countShapes(tenant, shapes, step);
    };
    count(1);
    const refusal = this.#refusal(tenant);
    if (!refusal) return () => count(-1);
    count(-1);
    throw new TopicmuxError('quota_exceeded', refusal);
  }

  #refusal(tenant: number): string | undefined {
    if (this.#memory.isOverShare(tenant)) {
      return 'The tenant has no room left for the names and patterns of open reads. Use wider patterns, or raise --selection-budget.';
    }
    if ((this.#shapes.get(tenant)?.size ?? 0) <= MAX_SHAPES) return undefined;
    return `A tenant's open reads can arrange the wildcards of long patterns in ${MAX_SHAPES} different ways. Use fewer.`;
  }

  #countShapes(tenant: number, shapes: Set<string>, step: number): void {
    const counts = this.#shapes.get(tenant) ?? new Map<string, number>();
    for (const shape of shapes) {
      const count = (counts.get(shape) ?? 0) + step;
      if (count > 0) counts.set(shape, count);
      else counts.delete(shape);
    }
    if (counts.size > 0) this.#shapes.set(tenant, counts);
    else this.#shapes.delete(tenant);
  }
}
