/**
 * Pulls that wait for work.
 *
 * Invariant: however many wait on a group, each partition is asked once, and its answer wakes one of them. The
 * partition is asked again when that one has pulled, so work wakes as many as it needs and no more.
 */
import { setMaxListeners } from 'node:events';
import { sleep } from '../../../storage/api/clock.js';
import type { Services } from '../api/services.js';
import type { Group } from './directory.js';

/** How long one wait in a partition lasts. The group's scan moves past other topics' messages this often too. */
const PARTITION_WAIT_MS = 10_000;
const PAUSE_AFTER_FAILURE_MS = 100;

/** Called with a partition that may have work, or with nothing if the pull should try all partitions. */
type Waiter = (partition?: number) => void;

interface WaitQueue {
  group: Group;
  waiters: Set<Waiter>;
  asked: Set<number>;
  ended: AbortController;
}

export class Waits {
  readonly #parts: Pick<Services, 'clock' | 'store'>;
  /** By tenant and name. */
  readonly #queues = new Map<string, WaitQueue>();

  constructor(parts: Pick<Services, 'clock' | 'store'>) {
    this.#parts = parts;
  }

  /** Whoever gets a partition from this must call `resume` once it has pulled. */
  wait(group: Group, waitMs: number, signal: AbortSignal): Promise<number | undefined> {
    const key = keyOf(group.spec.tenant, group.name);
    const queue = this.#queues.get(key) ?? newQueue(group);
    this.#queues.set(key, queue);
    if (group.spec.revision > queue.group.spec.revision) queue.group = group;
    return new Promise((resolve) => {
      const giveUp = (): void => waiter();
      const waiter: Waiter = (partition) => {
        cancel();
        signal.removeEventListener('abort', giveUp);
        queue.waiters.delete(waiter);
        if (queue.waiters.size === 0) {
          this.#queues.delete(key);
          queue.ended.abort(null);
        }
        resolve(partition);
      };
      const cancel = this.#parts.clock.after(waitMs, giveUp);
      signal.addEventListener('abort', giveUp);
      queue.waiters.add(waiter);
      this.#ask(queue);
    });
  }

  resume(tenant: number, name: string): void {
    const queue = this.#queues.get(keyOf(tenant, name));
    if (queue) this.#ask(queue);
  }

  /** For when the group's definition has changed. */
  wakeAll(tenant: number, name: string): void {
    for (const waiter of this.#queues.get(keyOf(tenant, name))?.waiters ?? []) waiter();
  }

  #ask(queue: WaitQueue): void {
    const { clock, store } = this.#parts;
    const { signal } = queue.ended;
    for (const partition of store.partitions) {
      const { index } = partition;
      if (queue.asked.has(index)) continue;
      queue.asked.add(index);
      void partition
        .awaitGroup(queue.group.spec, PARTITION_WAIT_MS, signal)
        // The pull that this wakes meets the failure too, and reports it.
        .catch(() => sleep(clock, PAUSE_AFTER_FAILURE_MS, signal))
        .then(() => {
          queue.asked.delete(index);
          const [first] = queue.waiters;
          first?.(index);
        });
    }
  }
}

function keyOf(tenant: number, name: string): string {
  return `${tenant} ${name}`;
}

function newQueue(group: Group): WaitQueue {
  const ended = new AbortController();
  setMaxListeners(0, ended.signal);
  return { group, waiters: new Set(), asked: new Set(), ended };
}
