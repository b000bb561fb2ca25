import type { Retry, Unfinished } from './unfinished.js';

/** The topics that wait for a retry, earliest first: a binary heap whose outdated entries are skipped. */
export class RetryQueue {
  readonly #heap: Retry[] = [];

  /** Infinity when no topic waits. */
  get nextAt(): number {
    const heap = this.#heap;
    while (heap.length > 0 && heap[0].topic.retry !== heap[0]) this.#removeFirst();
    return heap[0]?.at ?? Infinity;
  }

  add(topic: Unfinished, at: number): void {
    const heap = this.#heap;
    const retry = { topic, at };
    topic.retry = retry;
    let index = heap.length;
    for (; index > 0 && heap[(index - 1) >> 1].at > at; index = (index - 1) >> 1) heap[index] = heap[(index - 1) >> 1];
    heap[index] = retry;
  }

  takeDue(now: number): Unfinished | undefined {
    if (this.nextAt > now) return undefined;
    const { topic } = this.#heap[0];
    topic.retry = undefined;
    return topic;
  }

  waiting(): Unfinished[] {
    return this.#heap.filter((retry) => retry.topic.retry === retry).map(({ topic }) => topic);
  }

  #removeFirst(): void {
    const heap = this.#heap;
    const moved = heap.pop() as Retry;
    if (heap.length === 0) return;
    let index = 0;
    for (let child = 1; child < heap.length; child = 2 * index + 1) {
      if (child + 1 < heap.length && heap[child + 1].at < heap[child].at) child++;
      if (heap[child].at >= moved.at) break;
      heap[index] = heap[child];
      index = child;
    }
    heap[index] = moved;
  }
}
