/** The memberships that an open read depends on because it names their topics. Losing any of them ends the read. */
import type { MembershipEvent } from '../../../../storage/api/members.js';
import type { Store } from '../../../../storage/api/store.js';
import { requireMemberships } from '../../auth/rights.js';
import type { MemberRead } from './read-access.js';

export class NamedMemberships {
  /** The first offset that the subject may read of the first topic. */
  readonly fromOffset: number;
  /** Rejects with `forbidden` if one of them has ended. Call it when a change may have gone unheard. */
  readonly check: () => Promise<unknown>;
  /** By topic: the sequence at which the membership began. */
  readonly #joined: Map<string, number>;

  private constructor(fromOffset: number, joined: Map<string, number>, check: () => Promise<unknown>) {
    this.fromOffset = fromOffset;
    this.#joined = joined;
    this.check = check;
  }

  /** Rejects with `forbidden` unless the subject has them all. Undefined if the read needs none. */
  static async find(
    store: Pick<Store, 'partitionOf'>,
    tenant: number,
    member: MemberRead | undefined,
  ): Promise<NamedMemberships | undefined> {
    if (!member?.named.size) return undefined;
    const check = (): ReturnType<typeof requireMemberships> =>
      requireMemberships(store, tenant, member.subject, [...member.named]);
    const found = await check();
    return new NamedMemberships(found[0].from ?? 0, new Map(found.map(({ topic, since }) => [topic, since])), check);
  }

  /** The hub can lag, so it may yet tell of the end of an earlier membership of the same topic. */
  isEndedBy({ topic, sequence, membership }: MembershipEvent): boolean {
    return membership === undefined && sequence > (this.#joined.get(topic) ?? Infinity);
  }
}
