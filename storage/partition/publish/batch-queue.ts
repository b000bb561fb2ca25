/**
 * Holds batches back while the partition is congested, or until their tenant's quotas can be applied. Those who sent
 * them bound how many there are.
 *
 * Invariant: a tenant's batches are stored in the order in which they came. If one fails, so do all that wait.
 */
import type { Draft } from '../../api/message.js';
import type { PublishBatch, PublishResults, Usage } from '../../api/partition.js';
import type { TenantRules } from '../../api/rules.js';
import type { Uses } from '../../engine/parts.js';
import type { Lifetimes } from '../../erasure/deletion/lifetimes.js';
import { encodeFields } from '../../log/extensions.js';
import type { UsageBoard } from './usage-board.js';

interface Parts extends Uses<'state' | 'flow' | 'scheduler'> {
  lifetimes: Lifetimes;
  usage: UsageBoard;
}

interface Waiting {
  batch: PublishBatch;
  resolve(results: Promise<PublishResults>): void;
  reject(error: unknown): void;
}

/** More than storage adds to a draft's own fields, as it does to a correction or a scheduled message. */
const ADDED_BYTES = 256;

export function hasQuota(rules: TenantRules | undefined): boolean {
  return rules?.maxTopics !== undefined || rules?.maxStoredBytes !== undefined;
}

/** At least what the draft can count for, and never 0. */
function mostBytesOf({ payloadStart, payloadEnd, options }: Draft): number {
  return payloadEnd - payloadStart + (options ? encodeFields(options).length + ADDED_BYTES : 1);
}

export class BatchQueue {
  readonly #parts: Parts;
  readonly #store: (batch: PublishBatch) => Promise<PublishResults>;
  readonly #waiting = new Set<Waiting>();
  /** By tenant: settles when its last waiting batch has. */
  readonly #last = new Map<number, Promise<unknown>>();
  #draining = false;

  /** `store` throws at once if it refuses the whole batch, so that none behind it overtakes. */
  constructor(parts: Parts, store: (batch: PublishBatch) => Promise<PublishResults>) {
    this.#parts = parts;
    this.#store = store;
  }

  add(batch: PublishBatch): Promise<PublishResults> {
    this.#parts.scheduler.noteWrite();
    if (this.#waiting.size === 0 && !this.#parts.flow.congested && this.#canJudge(batch)) return this.#store(batch);
    const results = new Promise<PublishResults>((resolve, reject) => this.#waiting.add({ batch, resolve, reject }));
    this.#last.set(batch.tenant, results);
    if (!this.#draining) void this.#drain();
    return results;
  }

  /** Resolves when the tenant's batches that wait now have been stored or refused. */
  async passed(tenant: number): Promise<void> {
    await this.#last.get(tenant)?.catch(() => {});
  }

  #canJudge(batch: PublishBatch): boolean {
    const { state, usage } = this.#parts;
    const rules = batch.internal ? undefined : state.config.rules.tenant(batch.tenant);
    if (!rules || !hasQuota(rules)) return true;
    return usage.canJudge(batch.tenant, rules, (room) => this.#fits(batch, room));
  }

  #fits({ tenant, drafts }: PublishBatch, room: Usage): boolean {
    const { state, lifetimes } = this.#parts;
    const isNew = ({ refused, topicBytes, topicStart, topicEnd }: Draft): boolean =>
      !refused && !lifetimes.forWriting(state.catalog.find(tenant, topicBytes, topicStart, topicEnd));
    if (drafts.length > room.topics && drafts.filter(isNew).length > room.topics) return false;
    return (
      room.storedBytes === Infinity || drafts.reduce((sum, each) => sum + mostBytesOf(each), 0) <= room.storedBytes
    );
  }

  async #drain(): Promise<void> {
    const { flow, usage } = this.#parts;
    this.#draining = true;
    try {
      // Iterating over a set also visits what is added meanwhile.
      for (const next of this.#waiting) {
        const { tenant } = next.batch;
        while (this.#waiting.has(next)) {
          if (flow.congested) await flow.waitForCapacity();
          else if (this.#canJudge(next.batch)) this.#pass(next);
          else await usage.settled(tenant, () => this.#passAllOf(tenant));
        }
      }
    } catch (error) {
      for (const { reject } of this.#waiting) reject(error);
      this.#waiting.clear();
    }
    this.#last.clear();
    this.#draining = false;
  }

  /** One turn serves all of them, so a tenant at its quota delays the others by one turn, however much it sends. */
  #passAllOf(tenant: number): void {
    for (const each of this.#waiting) {
      if (this.#parts.flow.congested) return;
      if (each.batch.tenant === tenant) this.#pass(each);
    }
  }

  #pass(waiting: Waiting): void {
    waiting.resolve(this.#store(waiting.batch));
    this.#waiting.delete(waiting);
  }
}
