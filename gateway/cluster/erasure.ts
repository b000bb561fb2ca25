/**
 * Erases one partition everywhere. It runs on the node that owns the control partition.
 *
 * Invariant: `erase` resolves only after Kafka has been seen clean, and then every node that is registered by then
 * has confirmed. A node registers before it copies anything, so one that registers later can copy only what is left.
 */
import { sleep, systemClock } from '../../storage/api/clock.js';
import { standingBy } from '../../storage/api/failures.js';
import type { Copy } from '../../storage/kafka/copy.js';
import type { NodeAddress } from '../../storage/kafka/replay.js';
import { asMoved } from './link-protocol.js';
import type { Route } from './route.js';

const RETRY_MS = 500;
const ONLY_NODES_LEFT = 0.95;

interface Parts {
  control(): Copy;
  purge(
    node: NodeAddress,
    args: [partition: number, offset: number, deadlineMs: number],
    abandon: AbortSignal,
  ): Promise<void>;
}

export class Erasure {
  readonly #parts: Parts;
  readonly #waiting = new Set<{ node: string }>();
  readonly #progress = new Map<number, number>();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** The nodes that have been asked and have not confirmed. */
  get waitingFor(): string[] {
    return [...new Set([...this.#waiting].map(({ node }) => node))].sort();
  }

  /** How far a partition's erasure had got when its owner last said, or undefined if none is under way. */
  progressOf(partition: number): number | undefined {
    return this.#progress.get(partition);
  }

  async erase(route: Route, deadlineMs: number): Promise<void> {
    const control = this.#parts.control();
    const { index } = route.copy;
    const erased = new AbortController();
    try {
      const erasing = route.withOwner((owner) => owner.call<number>('erase', [index, deadlineMs]).catch(asMoved));
      void this.#followProgress(route, erased.signal);
      const offset = await erasing.finally(() => erased.abort());
      this.#progress.set(index, ONLY_NODES_LEFT);
      await control.current();
      await Promise.all(control.position.nodes.map(({ id }) => this.#confirm(id, [index, offset, deadlineMs])));
    } finally {
      this.#progress.delete(index);
    }
  }

  async #followProgress(route: Route, signal: AbortSignal): Promise<void> {
    const { index } = route.copy;
    for (let progress = 0; !signal.aborted; ) {
      this.#progress.set(index, progress);
      await sleep(systemClock, RETRY_MS, signal);
      if (signal.aborted) return;
      progress = await route.withOwner((owner) => owner.call<number>('progress', [index])).catch(() => progress);
    }
  }

  /** Ends when the node confirms or is retired. */
  async #confirm(id: string, args: Parameters<Parts['purge']>[1]): Promise<void> {
    const { purge } = this.#parts;
    const control = this.#parts.control();
    const waiting = { node: id };
    const over = new AbortController();
    let asking = false;
    this.#waiting.add(waiting);
    try {
      for (; !over.signal.aborted; await sleep(systemClock, RETRY_MS, over.signal)) {
        if (!control.leading) throw standingBy();
        const node = control.position.nodes.find((each) => each.id === id);
        if (!node) return;
        if (asking) continue;
        asking = true;
        purge(node, args, over.signal).then(
          () => over.abort(),
          () => {
            asking = false;
          },
        );
      }
    } finally {
      over.abort();
      this.#waiting.delete(waiting);
    }
  }
}
