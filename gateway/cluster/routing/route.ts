/**
 * The way to one partition's owner: this node, or the one that this node last heard of.
 *
 * A call waits while the partition is between owners, and is made again only if the node that it reached did nothing.
 */

import { setMaxListeners } from 'node:events';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { sleep, systemClock } from '../../../storage/api/clock.js';
import type { PartitionCopy, Replication } from '../../../storage/api/replication.js';
import { Moved } from '../links/link-protocol.js';
import type { Peers } from '../links/peers.js';
import { RemoteNode } from '../links/remote-node.js';
import type { LocalNode } from './local-node.js';

/** Longer than a failover takes, so that most requests only see a delay. */
export const OWNER_TIMEOUT_MS = 12_000;
const RETRY_MS = 20;
const RELINK_MS = 100;
/** An owner answers all its calls before it hands over. This is how long those answers get to arrive. */
const LAST_ANSWERS_MS = 500;

export interface RouteParts {
  self: { readonly id: string };
  replication: Replication;
  peers: Peers;
  local: LocalNode;
  /** Aborts when no owner is to be waited for any more. */
  closing: AbortSignal;
}

export class Route {
  readonly copy: PartitionCopy;
  readonly #parts: RouteParts;
  #term: string | undefined;
  /** Aborts soon after that term has ended: an owner that was deposed while paused would never answer. */
  #ended = new AbortController();

  constructor(copy: PartitionCopy, parts: RouteParts) {
    this.copy = copy;
    this.#parts = parts;
    copy.events.on('owner', () => this.#noteOwner());
  }

  #noteOwner(): void {
    const term = this.copy.owner?.term;
    if (term === this.#term) return;
    const ended = this.#ended;
    setTimeout(() => ended.abort(), LAST_ANSWERS_MS).unref();
    this.#term = term;
    this.#ended = new AbortController();
    setMaxListeners(0, this.#ended.signal);
  }

  /** Runs `work` again for as long as it throws `Moved`. The timeout starts the first time that it does. */
  async withOwner<T>(work: (owner: LocalNode | RemoteNode) => Promise<T>): Promise<T> {
    const { closing } = this.#parts;
    for (let giveUpAtMs: number | undefined; ; ) {
      const owner = await this.#find();
      try {
        if (owner) return await work(owner);
      } catch (error) {
        if (!(error instanceof Moved)) throw error;
      }
      giveUpAtMs ??= performance.now() + OWNER_TIMEOUT_MS;
      if (closing.aborted || performance.now() > giveUpAtMs) {
        throw new TopicmuxError('unavailable', 'No node is serving this partition just now. Try again shortly.');
      }
      await sleep(systemClock, owner || !this.copy.owner ? RETRY_MS : RELINK_MS, closing);
    }
  }

  async #find(): Promise<LocalNode | RemoteNode | undefined> {
    const { self, replication, peers, local } = this.#parts;
    this.#noteOwner();
    const { owner } = this.copy;
    if (!owner) return undefined;
    if (owner.id === self.id) return local;
    const abandon = this.#ended.signal;
    const term = this.#term;
    const link = await peers.link(owner).catch(() => undefined);
    return link && new RemoteNode(link, replication, { abandon, deposed: () => term !== this.#term });
  }
}
