/** Reads a page of one topic that neither waits nor searches. It needs no subscription, and one trip to storage. */
import type { Party } from '../../../scheduling/party.js';
import type { Permits } from '../../../scheduling/permits.js';
import { drainingError } from '../../api/errors.js';
import type { Page } from '../../api/messaging.js';
import type { Services } from '../../api/services.js';
import { OneTopicReader } from './one-topic-reader.js';
import { sinceOf } from './page-builder.js';
import type { PartyPlan, ReadSource } from './reader.js';
import type { SelectionLoad } from './selection-load.js';

export const MAX_PAGE_BYTES = 4 * 2 ** 20;
/** A key's read of a few messages first tries for a page this small, and takes no turn and no permit for it. */
const SMALL_PAGE_MESSAGES = 16;
const SMALL_PAGE_BYTES = 8 * 1024;

interface Parts extends Pick<Services, 'scheduler' | 'sendBudget' | 'draining' | 'meters'> {
  store: ReadSource;
  permits: Permits;
  load: SelectionLoad;
}

export class PlainPages {
  readonly #parts: Parts;
  /** How many small reads each tenant has under way. */
  readonly #smallReads = new Map<number, number>();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Undefined if the send budget has no room for a page now. */
  async read(plan: PartyPlan, limit: number): Promise<Page | undefined> {
    const { store, meters, draining } = this.#parts;
    if (draining.aborted) throw drainingError();
    if (!this.#mayBeSmall(plan, limit)) return await this.#readInTurn(plan, limit);
    const startMs = performance.now();
    const bounds = { limit, maxBytes: SMALL_PAGE_BYTES, strict: true };
    let page: Page | undefined;
    this.#countSmall(plan.tenant, 1);
    try {
      const reader = await OneTopicReader.open(store, plan, bounds);
      if (reader.hasWholePage) page = await reader.read(bounds);
    } finally {
      this.#countSmall(plan.tenant, -1);
    }
    if (!page) return await this.#readInTurn(plan, limit);
    meters.readSeconds.observe((performance.now() - startMs) / 1000);
    return page;
  }

  #mayBeSmall({ party, tenant, start }: PartyPlan, limit: number): boolean {
    // Storage gives tenants their turns, but only the scheduler's queue keeps one subject from crowding out another.
    if (party.subject !== undefined) return false;
    if ((start.kind === 'newest' ? start.count : limit) > SMALL_PAGE_MESSAGES) return false;
    // A read from a time passes over older imports, which is a search.
    if (sinceOf(start) !== undefined) return false;
    // Together, a tenant's small pages hold no more than one permit's page may.
    return (1 + (this.#smallReads.get(tenant) ?? 0)) * SMALL_PAGE_BYTES <= this.#pageBytes(party);
  }

  #pageBytes(party: Party): number {
    return Math.min(MAX_PAGE_BYTES, this.#parts.sendBudget.allowance(party));
  }

  #countSmall(tenant: number, step: number): void {
    const count = (this.#smallReads.get(tenant) ?? 0) + step;
    if (count === 0) this.#smallReads.delete(tenant);
    else this.#smallReads.set(tenant, count);
  }

  async #readInTurn(plan: PartyPlan, limit: number): Promise<Page | undefined> {
    const { store, scheduler, meters, permits, load } = this.#parts;
    const unload = load.admit(plan.party, plan.topics);
    try {
      await scheduler.takeTurn(plan.party);
      return await permits.run(plan.party, async () => {
        const bounds = { limit, maxBytes: this.#pageBytes(plan.party) };
        if (bounds.maxBytes === 0) return undefined;
        const stopTimer = meters.readSeconds.startTimer();
        const page = await (await OneTopicReader.open(store, plan, bounds)).read(bounds);
        stopTimer();
        return page;
      });
    } finally {
      unload();
    }
  }
}
