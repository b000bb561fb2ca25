/** Topics in order of when each next needs attention. It is on disk with the other facts: no topic has a timer. */
import { EventEmitter } from 'node:events';
import type { Head } from '../catalog/head.js';
import type { HeadCache } from '../catalog/head-cache.js';
import { fromSortable, sortable } from '../platform/numbers.js';
import { factKey } from './fact-keys.js';
import type { Facts } from './facts.js';

export interface DueTopic {
  key: string;
  tenant: number;
  topic: string;
}

/** A due time that is always in the past, whatever the clock does. */
export const AT_ONCE = 1;

/** Emits `due` with each time that is set. */
export class DueIndex extends EventEmitter<{ due: [timeMs: number] }> {
  readonly #facts: Facts;
  readonly #cache: HeadCache;
  readonly #field: 'expiresAt' | 'compactAt';
  readonly #scope: string;

  constructor(facts: Facts, cache: HeadCache, field: 'expiresAt' | 'compactAt') {
    super();
    this.#facts = facts;
    this.#cache = cache;
    this.#field = field;
    this.#scope = factKey(field, 0);
  }

  /** Infinity takes the topic out. */
  set(head: Head, timeMs: number): void {
    const next = timeMs >= Number.MAX_SAFE_INTEGER ? 0 : Math.max(Math.ceil(timeMs), AT_ONCE);
    const old = head[this.#field];
    if (next === old) return;
    if (old > 0) this.#facts.forget(this.#scope + sortable(old) + sortable(head.topicId));
    head[this.#field] = next;
    this.#cache.touch(head);
    if (next === 0) return;
    this.#facts.add(this.#scope + sortable(next) + sortable(head.topicId), [head.tenant, head.name]);
    this.emit('due', next);
  }

  bringForward(head: Head, timeMs: number): void {
    if (timeMs < (head[this.#field] || Infinity)) this.set(head, timeMs);
  }

  due(timeMs: number, after: string | undefined, limit: number): DueTopic[] {
    const found = this.#facts.list<[number, string]>(this.#scope, { after, before: sortable(timeMs + 1), limit });
    return found.map(({ key, value: [tenant, topic] }) => ({ key, tenant, topic }));
  }

  earliest(): number {
    const [first] = this.#facts.list(this.#scope, { limit: 1 });
    return first ? fromSortable(first.key) : Infinity;
  }
}
