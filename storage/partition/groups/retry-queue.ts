import type { Unfinished } from './unfinished.js';

/** The topics that wait for a retry, earliest first: a binary heap in which each topic knows its place. */
export class RetryQueue {
  readonly #heap: Unfinished[] = [];

  /** Infinity when no topic waits. */
  get nextAt(): number {
    return this.#heap[0]?.dueAt ?? Infinity;
  }

  add(topic: Unfinished, at: number): void {
    topic.dueAt = at;
    this.#settle(topic, this.#heap.push(topic) - 1);
  }

  /** Harmless for a topic that is not in this queue. */
  remove(topic: Unfinished): void {
    if (topic.retryIndex < 0 || this.#heap[topic.retryIndex] !== topic) return;
    const moved = this.#heap.pop() as Unfinished;
    if (moved !== topic) this.#settle(moved, topic.retryIndex);
    topic.retryIndex = -1;
  }

  takeDue(now: number): Unfinished | undefined {
    if (this.nextAt > now) return undefined;
    const [topic] = this.#heap;
    this.remove(topic);
    return topic;
  }

  all(): Unfinished[] {
    return [...this.#heap];
  }

  /** Moves a topic up or down from the gap at `start`, to where it belongs. */
  #settle(topic: Unfinished, start: number): void {
    const heap = this.#heap;
    let index = start;
    const swapWith = (other: number): void => {
      heap[index] = heap[other];
      heap[index].retryIndex = index;
      index = other;
    };
    while (index > 0 && heap[(index - 1) >> 1].dueAt > topic.dueAt) swapWith((index - 1) >> 1);
    for (let child = 2 * index + 1; child < heap.length; child = 2 * index + 1) {
      if (child + 1 < heap.length && heap[child + 1].dueAt < heap[child].dueAt) child++;
      if (heap[child].dueAt >= topic.dueAt) break;
      swapWith(child);
    }
    heap[index] = topic;
    topic.retryIndex = index;
  }
}
