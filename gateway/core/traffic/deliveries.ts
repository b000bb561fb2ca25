/**
 * Counts what this node delivers, and adds it to the tenants' totals in storage.
 *
 * Invariant: no delivery is counted twice. A report that may not have arrived is sent again unchanged, before any later
 * one goes to that partition, and the partition skips a repeat. A crash loses the counts that were not yet stored.
 */
import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import type { Traffic } from '../../../sdk/protocol/traffic.js';
import { BackgroundTask } from '../../../storage/api/background-task.js';
import { sleep, systemClock } from '../../../storage/api/clock.js';
import type { StoredMessage } from '../../../storage/api/message.js';
import { type DeliveryReport, noTraffic } from '../../../storage/api/traffic.js';
import type { Caller } from '../api/caller.js';
import type { Services } from '../api/services.js';
import { DEFAULT_TENANT } from '../tenants/tenants.js';

const STORE_AFTER_MS = 10_000;
const TENANTS_PER_REPORT = 256;
/** How long a request, or a shutdown, waits for a partition to take a report. */
const PATIENCE_MS = 2000;

/** All of a tenant's deliveries are added up in one partition. */
interface Share {
  pending: Map<number, Traffic>;
  unconfirmed: DeliveryReport | undefined;
}

/** In `default` the admin key is the application. In any other tenant it is an operator, who must not raise the bill. */
export function isBilled({ kind, tenant }: Caller): boolean {
  return kind !== 'admin' || tenant.name === DEFAULT_TENANT;
}

export class Deliveries {
  readonly #parts: Pick<Services, 'clock' | 'store'>;
  readonly #sender: { sender: string; run: string; number: number };
  readonly #shares: Share[];
  readonly #closing = new AbortController();
  /** One for each partition, so that one which is away holds up no other. */
  readonly #tasks: BackgroundTask[];

  /** `node` is this node's id in a cluster. */
  constructor(parts: Pick<Services, 'clock' | 'log' | 'store'>, node = '') {
    const { clock, log, store } = parts;
    this.#parts = parts;
    this.#sender = { sender: node, run: randomUUID(), number: 0 };
    this.#shares = store.partitions.map(() => ({ pending: new Map(), unconfirmed: undefined }));
    setMaxListeners(0, this.#closing.signal);
    const failed = (error: unknown): void => log.debug('Could not store the counts of deliveries yet', { error });
    this.#tasks = this.#shares.map(
      (_, index) => new BackgroundTask(clock, this.#closing.signal, () => this.#report(index), failed),
    );
  }

  /** Each is counted for its own tenant, whoever reads it. */
  countMessages(messages: readonly StoredMessage[]): void {
    for (let at = 0; at < messages.length; ) {
      const { tenant } = messages[at];
      const traffic = this.#pendingOf(tenant);
      for (; at < messages.length && messages[at].tenant === tenant; at++) {
        traffic.messages++;
        traffic.bytes += messages[at].payloadEnd - messages[at].payloadStart;
      }
    }
  }

  count(tenant: number, { messages, bytes }: Traffic): void {
    if (messages === 0) return;
    const traffic = this.#pendingOf(tenant);
    traffic.messages += messages;
    traffic.bytes += bytes;
  }

  /** Stores what has been counted so far. It never rejects: what cannot be stored now is tried again later. */
  async store(): Promise<void> {
    const due = this.#tasks.filter((_, index) => this.#shares[index].unconfirmed || this.#shares[index].pending.size);
    if (due.length === 0) return;
    const done = new AbortController();
    // Real time, since an injected clock may be standing still.
    await Promise.race([
      Promise.allSettled(due.map((task) => task.run())),
      sleep(systemClock, PATIENCE_MS, done.signal),
    ]);
    done.abort();
  }

  async close(): Promise<void> {
    await this.store();
    this.#closing.abort();
  }

  #pendingOf(tenant: number): Traffic {
    const index = tenant % this.#shares.length;
    const { pending } = this.#shares[index];
    let traffic = pending.get(tenant);
    if (!traffic) {
      traffic = noTraffic();
      pending.set(tenant, traffic);
      this.#tasks[index].wakeAt(this.#parts.clock.now() + STORE_AFTER_MS);
    }
    return traffic;
  }

  async #report(index: number): Promise<number> {
    const share = this.#shares[index];
    const send = async (report: DeliveryReport): Promise<void> => {
      share.unconfirmed = report;
      await this.#parts.store.partitions[index].addDeliveries(report);
      share.unconfirmed = undefined;
    };
    if (share.unconfirmed) await send(share.unconfirmed);
    const tenants = [...share.pending.keys()];
    for (let start = 0; start < tenants.length; start += TENANTS_PER_REPORT) {
      const deliveries: DeliveryReport['deliveries'] = [];
      for (const tenant of tenants.slice(start, start + TENANTS_PER_REPORT)) {
        deliveries.push([tenant, share.pending.get(tenant) as Traffic]);
        share.pending.delete(tenant);
      }
      this.#sender.number++;
      await send({ ...this.#sender, deliveries });
    }
    return Infinity;
  }
}
