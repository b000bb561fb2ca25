/**
 * Memory that tenants share, and that the parties of a tenant share in turn.
 *
 * Invariant: a tenant's share is half of what the other tenants leave. Its tokens get nine tenths of that, and a
 * subject's share is half of what the other subjects leave of those. So a newcomer always finds room.
 *
 * A party can come to hold more than the largest possible share, for example in answers that must be sent to it. That
 * excess does not reduce the others' shares. Nothing is kept for a party that holds nothing.
 */

import { type Party, SUBJECT_SHARE, TOKENS_SHARE } from './party.js';
import { addCount } from './tally.js';

interface TenantHoldings {
  keysBytes: number;
  /** What all subjects hold, counting none for more than `maxSubjectBytes`. */
  tokensBytes: number;
  bySubject: Map<string, number>;
}

const NOTHING: TenantHoldings = { keysBytes: 0, tokensBytes: 0, bySubject: new Map() };

export class SharedMemory {
  /** A subject's share while nobody else holds anything. */
  readonly maxSubjectBytes: number;
  readonly #maxTokensBytes: number;
  readonly #maxTenantBytes: number;
  readonly #tenants = new Map<number, TenantHoldings>();
  #freeBytes: number;

  constructor(bytes: number) {
    this.#freeBytes = bytes;
    // Whole numbers, so that what is given back cancels what was counted exactly.
    this.#maxTenantBytes = Math.floor(bytes / 2);
    this.#maxTokensBytes = Math.floor(TOKENS_SHARE * this.#maxTenantBytes);
    this.maxSubjectBytes = Math.floor(SUBJECT_SHARE * this.#maxTokensBytes);
  }

  /** A negative amount gives memory back. */
  count({ tenant, subject }: Party, bytes: number): void {
    const own = this.#tenants.get(tenant.id) ?? { keysBytes: 0, tokensBytes: 0, bySubject: new Map() };
    this.#freeBytes += this.#withoutExcess(own);
    if (subject === undefined) own.keysBytes += bytes;
    else {
      const before = own.bySubject.get(subject) ?? 0;
      addCount(own.bySubject, subject, bytes);
      own.tokensBytes += Math.min(before + bytes, this.maxSubjectBytes) - Math.min(before, this.maxSubjectBytes);
    }
    this.#freeBytes -= this.#withoutExcess(own);
    if (own.keysBytes === 0 && own.bySubject.size === 0) this.#tenants.delete(tenant.id);
    else this.#tenants.set(tenant.id, own);
  }

  heldBytes({ tenant, subject }: Party): number {
    const own = this.#tenants.get(tenant.id) ?? NOTHING;
    return subject === undefined ? own.keysBytes : (own.bySubject.get(subject) ?? 0);
  }

  /** How much the party may hold, given what the others hold at present. */
  shareBytes(party: Party): number {
    const own = this.#tenants.get(party.tenant.id) ?? NOTHING;
    const tenantShare = (this.#freeBytes + this.#withoutExcess(own)) / 2;
    if (party.subject === undefined) return tenantShare - Math.min(own.tokensBytes, TOKENS_SHARE * tenantShare);
    const tokensShare = Math.min(TOKENS_SHARE * tenantShare, tenantShare - own.keysBytes);
    const othersBytes = own.tokensBytes - Math.min(this.heldBytes(party), this.maxSubjectBytes);
    return SUBJECT_SHARE * (tokensShare - othersBytes);
  }

  isOverShare(party: Party): boolean {
    return this.heldBytes(party) > this.shareBytes(party);
  }

  #withoutExcess({ keysBytes, tokensBytes }: TenantHoldings): number {
    return Math.min(keysBytes + Math.min(tokensBytes, this.#maxTokensBytes), this.#maxTenantBytes);
  }
}
