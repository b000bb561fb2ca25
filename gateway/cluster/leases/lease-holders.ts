/**
 * The leases that the control partition's owner must honour during one term.
 *
 * Invariant: when `settle` resolves, no node can act under a lease without all that had been written before the call.
 * Each holder has either said that it has those writes, or its lease has ended, and any later lease requires them.
 */
import { sleep, systemClock } from '../../../storage/api/clock.js';
import type { NodeAddress, PartitionCopy } from '../../../storage/api/replication.js';
import { LEASE_MS } from './lease.js';

/** The holder's clock may run a little slower than this one. */
const HONOURED_MS = 1.05 * LEASE_MS;

interface Parts {
  control: Pick<PartitionCopy, 'position'>;
  self: { readonly id: string };
  /** Resolves when the node has read the control partition as far as this one has. */
  hearFrom(node: NodeAddress): Promise<unknown>;
}

export class LeaseHolders {
  readonly #parts: Parts;
  /** By node: when its lease ends, on the monotonic clock. */
  readonly #endsAtMs = new Map<string, number>();

  /** Make it after the claim. An earlier owner granted nothing after that, but may have granted to any node before. */
  constructor(parts: Parts) {
    this.#parts = parts;
    for (const { id } of parts.control.position.nodes) this.grant(id);
  }

  /**
   * Call it only once Kafka has confirmed, since the request came, that this node is the owner. Returns the offset
   * that the holder must reach before it uses the lease.
   */
  grant(node: string): number {
    const nowMs = performance.now();
    for (const [id, endsAtMs] of this.#endsAtMs) if (endsAtMs <= nowMs) this.#endsAtMs.delete(id);
    if (node !== this.#parts.self.id) this.#endsAtMs.set(node, nowMs + HONOURED_MS);
    return this.#parts.control.position.offset;
  }

  async settle(): Promise<void> {
    await Promise.all(Array.from(this.#endsAtMs, ([id, endsAtMs]) => this.#wordOrEnd(id, endsAtMs)));
  }

  async #wordOrEnd(id: string, endsAtMs: number): Promise<void> {
    const { control, hearFrom } = this.#parts;
    if (endsAtMs <= performance.now()) return;
    const heard = new AbortController();
    const node = control.position.nodes.find((each) => each.id === id);
    // A failure to reach a node says nothing of whether its clients can.
    if (node)
      hearFrom(node).then(
        () => heard.abort(),
        () => {},
      );
    // A timer counts from the start of the event loop's turn, so it may fire early.
    while (!heard.signal.aborted && performance.now() < endsAtMs) {
      await sleep(systemClock, endsAtMs - performance.now(), heard.signal);
    }
  }
}
