/**
 * Makes a tenant's rates and connections the cluster's.
 *
 * Invariant: no publish waits for another node. A node admits by its own buckets, reports what it took to the ledger,
 * and raises those buckets to the ledger's levels. So it can take one burst too many, and no more until that is paid.
 */
import { type Clock, nextTurn, sleep } from '../../../storage/api/clock.js';
import type { ConnectionCounts } from '../../core/tenants/connection-quota.js';
import type { SharedQuotas } from '../../core/tenants/quotas.js';
import type { BucketLevel, TokenBucket } from '../../core/tenants/token-bucket.js';
import type { Party } from '../../scheduling/party.js';
import { RemoteNode } from '../links/remote-node.js';
import { within } from '../links/within.js';
import type { Routing } from '../routing/routing.js';
import { type Charge, RateLedger } from './rate-ledger.js';

const REPORT_MS = 100;
/** How long a connection waits for a node that let the last question time out. */
const STALLED_WAIT_MS = 250;

type Links = Pick<Routing, 'linkToControlOwner' | 'askMembers' | 'closing'>;

export class ClusterQuotas implements SharedQuotas {
  readonly #routing: Links;
  readonly #clock: Clock;
  readonly #ledger = new RateLedger();
  /** The buckets that have been taken from since the last report, which ends within a link's time-out. */
  #unreported = new Map<TokenBucket, { name: string; sinceMs: number }>();
  #reporting = false;
  readonly #stalled = new Set<string>();

  constructor(routing: Links, clock: Clock) {
    this.#routing = routing;
    this.#clock = clock;
  }

  took(name: string, bucket: TokenBucket): void {
    if (!this.#unreported.has(bucket)) this.#unreported.set(bucket, { name, sinceMs: this.#clock.monotonic() });
    if (!this.#reporting) void this.#keepReporting();
  }

  /** Takes a node's report. */
  async charge(charges: Charge[]): Promise<BucketLevel[]> {
    return this.#ledger.add(charges, this.#clock.monotonic());
  }

  async connectionsElsewhere({ tenant: { id }, subject }: Party): Promise<ConnectionCounts[]> {
    const answers = await this.#routing.askMembers(async (node, nodeId) =>
      node instanceof RemoteNode
        ? [await this.#waitFor(nodeId, node.countConnections({ tenant: { id }, subject }))]
        : [],
    );
    return answers.flat();
  }

  /** A stalled node is still asked, because its next answer shows that it is back. */
  #waitFor<T>(node: string, answer: Promise<T>): Promise<T> {
    const askedAtMs = this.#clock.monotonic();
    answer.then(
      () => this.#stalled.delete(node),
      () => this.#clock.monotonic() - askedAtMs > STALLED_WAIT_MS && this.#stalled.add(node),
    );
    return this.#stalled.has(node) ? within(STALLED_WAIT_MS, answer) : answer;
  }

  async #keepReporting(): Promise<void> {
    const { closing } = this.#routing;
    this.#reporting = true;
    await nextTurn();
    while (this.#unreported.size > 0 && !closing.aborted) {
      // A report that fails is not sent again. By the time that there is an owner, most of it would have been paid.
      await this.#report().catch(() => {});
      await sleep(this.#clock, REPORT_MS, closing);
    }
    this.#reporting = false;
  }

  async #report(): Promise<void> {
    const buckets = [...this.#unreported];
    this.#unreported = new Map();
    const sentAtMs = this.#clock.monotonic();
    const charges = buckets.map(([bucket, { name, sinceMs }]) => ({
      ...bucket.report(),
      bucket: name,
      ageMs: sentAtMs - sinceMs,
    }));
    const levels = await ((await this.#routing.linkToControlOwner()) ?? this).charge(charges);
    for (const [index, [bucket]] of buckets.entries()) bucket.raiseTo(levels[index], sentAtMs, this.#clock.monotonic());
  }
}
