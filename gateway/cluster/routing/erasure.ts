/**
 * Erases one partition everywhere. It runs on the node that owns the control partition.
 *
 * Invariant: `erase` resolves only after Kafka has been seen clean, and then every node that is registered by then
 * has confirmed. A node registers before it copies anything, so one that registers later can copy only what is left.
 * Every node is asked, since any may have had a copy. One that has none confirms once the last one's files are gone.
 */

import { sleep, systemClock } from '../../../storage/api/clock.js';
import { standingBy } from '../../../storage/api/failures.js';
import type { NodeAddress, PartitionCopy } from '../../../storage/api/replication.js';
import type { PartitionCalls } from '../links/calls.js';
import { asMoved } from '../links/link-protocol.js';
import type { Route } from './route.js';

const RETRY_MS = 500;
const ONLY_NODES_LEFT = 0.95;

type Reach = (node: NodeAddress, abandon: AbortSignal) => Promise<PartitionCalls>;

export class Erasure {
  readonly #control: PartitionCopy;
  readonly #reach: Reach;
  readonly #waiting = new Set<{ node: string }>();
  readonly #progress = new Map<number, number>();

  constructor(control: PartitionCopy, reach: Reach) {
    this.#control = control;
    this.#reach = reach;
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
    const control = this.#control;
    const { index } = route.copy;
    const erased = new AbortController();
    try {
      const erasing = route.withOwner((owner) => owner.erase(index, deadlineMs).catch(asMoved));
      void this.#followProgress(route, erased.signal);
      const offset = await erasing.finally(() => erased.abort());
      this.#progress.set(index, ONLY_NODES_LEFT);
      await control.current();
      const purge = (node: PartitionCalls): Promise<void> => node.purge(index, offset, deadlineMs);
      await Promise.all(control.position.nodes.map(({ id }) => this.#confirm(id, purge)));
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
      progress = await route.withOwner((owner) => owner.progress(index)).catch(() => progress);
    }
  }

  /** Ends when the node confirms or is retired. */
  async #confirm(id: string, purge: (node: PartitionCalls) => Promise<void>): Promise<void> {
    const control = this.#control;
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
        const purged = this.#reach(node, over.signal).then(purge);
        purged.then(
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
