/**
 * Limits the bytes that a tenant, and each of its subjects, keeps in receipts and audit entries.
 *
 * Old entries are never dropped to make room, or a flood of requests could erase the audit trail. Instead each has a
 * balance. An entry raises it in the write that stores the entry, and it falls to zero over `--receipt-retention`. What
 * the admin does is neither counted nor refused.
 */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { FactChange } from '../../../storage/api/control.js';
import type { Author } from '../../../storage/api/partition.js';
import { divideRate, type Scopes } from '../../scheduling/party.js';
import type { Services } from '../api/services.js';
import { BALANCES, TENANTS } from '../control/facts.js';

/** What the record of one replaced message counts for. */
export const CORRECTION_BYTES = 32;
const MIN_ALLOWANCE_BYTES = 2 ** 20;
/** For a subject of a tenant that has no quota of stored bytes. */
const SUBJECT_BYTES = 16 * 2 ** 20;
/** How far a key's deletions and revocations may exceed the allowance before publishing is refused too. */
const OVERDRAFT_BYTES = 64 * 2 ** 20;
const OVERDRAWN_REVOCATION_MS = 1000;
/** The key of the whole tenant's balance. A subject's key is its actor. */
const WHOLE_TENANT = '';
const ADMIN = 'admin';

export class AuditAllowance {
  readonly #parts: Pick<Services, 'config' | 'clock' | 'store'>;

  constructor(parts: Pick<Services, 'config' | 'clock' | 'store'>) {
    this.#parts = parts;
  }

  /**
   * Throws if a token has no room for so many bytes. If there is no room for a key, or on the disk, it returns the
   * refusal instead, since a change that removes something may still go ahead.
   */
  check(tenant: number, { actor, byToken }: Author, bytes: number, deletion: boolean): TopicmuxError | undefined {
    if (actor === ADMIN) return undefined;
    const limits = this.#limitsOf(tenant);
    const needed = this.#balance(tenant, WHOLE_TENANT, limits.tenant) + bytes;
    if (byToken && this.#balance(tenant, actor, limits.subject) + bytes > limits.subject) {
      throw usedUp("This subject's", limits.subject, 'Use a key, or try again when older ones have expired.');
    }
    if (byToken && needed > limits.tokens) {
      throw usedUp("The tenant's", limits.tokens, 'The rest is kept for keys. Use a key, or have storedBytes raised.');
    }
    if (needed > limits.tenant) return usedUp("The tenant's", limits.tenant, 'Have its quota of storedBytes raised.');
    // A key can make room on a full disk by tightening retention too.
    if (!this.#parts.store.diskFull || !(byToken || deletion)) return undefined;
    return new TopicmuxError('storage_full', 'The disk is full, and its last room is kept for deleting data.');
  }

  /** The changes that count so many bytes. Write them before the next `await`. */
  charge(tenant: number, { actor, byToken }: Author, bytes: number): FactChange[] {
    if (actor === ADMIN) return [];
    const { clock, config } = this.#parts;
    const limits = this.#limitsOf(tenant);
    const at = clock.now();
    const raise = (key: string, limit: number): FactChange =>
      BALANCES.set(
        tenant,
        key,
        { bytes: this.#balance(tenant, key, limit) + bytes, at },
        at + config.receiptRetentionMs,
      );
    return [
      ...(limits.tenant < Infinity ? [raise(WHOLE_TENANT, limits.tenant)] : []),
      ...(byToken ? [raise(actor, limits.subject)] : []),
    ];
  }

  /** Refuses a publish past the overdraft. Each new message could be deleted, and so add one more receipt. */
  admitPublish(tenant: number): void {
    if (!this.#isOverdrawn(tenant)) return;
    const advice = 'It can publish again when older ones have expired, or its quota of storedBytes is raised.';
    throw usedUp("The tenant's", this.#limitsOf(tenant).tenant + OVERDRAFT_BYTES, advice);
  }

  /** A revocation is never refused for want of room, so past the overdraft revocations are only spaced out. */
  admitRevocation(tenant: number, { actor }: Author): void {
    if (actor === ADMIN || !this.#isOverdrawn(tenant)) return;
    const { clock, store } = this.#parts;
    const sinceMs = clock.now() - (BALANCES.get(store.control, tenant, WHOLE_TENANT)?.at ?? 0);
    if (sinceMs < 0 || sinceMs >= OVERDRAWN_REVOCATION_MS) return;
    const retryAfterMs = Math.ceil(OVERDRAWN_REVOCATION_MS - sinceMs);
    const message = `The tenant's audit trail is far over its allowance. Try again in ${retryAfterMs} ms.`;
    throw new TopicmuxError('rate_limited', message, { retryAfterMs });
  }

  #isOverdrawn(tenant: number): boolean {
    const limit = this.#limitsOf(tenant).tenant;
    return this.#balance(tenant, WHOLE_TENANT, limit) > limit + OVERDRAFT_BYTES;
  }

  #limitsOf(tenant: number): Scopes {
    const quota = TENANTS.get(this.#parts.store.control, tenant, '')?.quotas.storedBytes;
    return typeof quota === 'number'
      ? divideRate(Math.max(quota, MIN_ALLOWANCE_BYTES))
      : divideRate(Infinity, SUBJECT_BYTES);
  }

  #balance(tenant: number, key: string, limit: number): number {
    const { clock, config, store } = this.#parts;
    const last = limit < Infinity ? BALANCES.get(store.control, tenant, key) : undefined;
    if (!last) return 0;
    const share = Math.max(0, clock.now() - last.at) / config.receiptRetentionMs;
    return Math.max(0, Math.round(last.bytes - share * Math.max(limit, last.bytes)));
  }
}

function usedUp(whose: string, bytes: number, advice: string): TopicmuxError {
  const message = `${whose} receipts and audit entries have reached their limit of ${Math.floor(bytes)} bytes. ${advice}`;
  return new TopicmuxError('quota_exceeded', message);
}
