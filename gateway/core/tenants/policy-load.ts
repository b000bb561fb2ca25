/** What a tenant's policies cost. They are read into memory together, and are matched against each message. */

import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { addCount } from '../../scheduling/tally.js';
import { measurePattern } from '../topics/pattern-shape.js';

const MAX_POLICIES = 10_000;
const SEGMENTS_PER_POLICY = 8;
const MAX_SEGMENTS = MAX_POLICIES * SEGMENTS_PER_POLICY;
const MAX_SHAPES = 64;

function refuse(limit: string): never {
  throw new TopicmuxError('quota_exceeded', `${limit}. Use wider patterns, or give single topics their own settings.`);
}

export class PolicyLoad {
  readonly #patterns = new Set<string>();
  /** How many patterns have each shape. */
  readonly #shapes = new Map<string, number>();
  #segments = 0;

  /** The memory that the policies take, as a number of policies of ordinary length. */
  get weight(): number {
    return Math.max(this.#patterns.size, Math.ceil(this.#segments / SEGMENTS_PER_POLICY));
  }

  /** Throws `quota_exceeded` if the pattern is new and there is no room for it. */
  requireRoom(pattern: string): void {
    if (this.#patterns.has(pattern)) return;
    const { shape, segments } = measurePattern(pattern);
    if (this.#patterns.size >= MAX_POLICIES) refuse(`A tenant can have ${MAX_POLICIES} policies`);
    if (this.#segments + segments > MAX_SEGMENTS) {
      refuse(`A tenant's policies with wildcards can have ${MAX_SEGMENTS} segments in all`);
    }
    if (this.#shapes.size >= MAX_SHAPES && !this.#shapes.has(shape)) {
      refuse(`A tenant's policies can arrange their wildcards in ${MAX_SHAPES} different ways`);
    }
  }

  set(pattern: string, present: boolean): void {
    if (present === this.#patterns.has(pattern)) return;
    const { shape, segments } = measurePattern(pattern);
    const step = present ? 1 : -1;
    if (present) this.#patterns.add(pattern);
    else this.#patterns.delete(pattern);
    addCount(this.#shapes, shape, step);
    this.#segments += step * segments;
  }
}
