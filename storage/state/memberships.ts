/**
 * The memberships of a partition's topics. Each is one logged fact under its subject's keyed hash and its topic's name.
 * A derived fact finds it from the topic's side. Both spill to disk, so memory does not grow with them.
 *
 * Invariant: a membership counts only while the life of the topic that it names lasts. The commit that ends a topic
 * with members also logs a note under `ENDED_SCOPE`, which stays until each of its memberships has been deleted.
 */
import { EventEmitter } from 'node:events';
import type { Membership, MembershipEvent, PageRange } from '../api/members.js';
import type { Head } from '../catalog/head.js';
import { factKeyOf } from '../log/extensions.js';
import { Flag, RecordType, type RecordView } from '../log/record.js';
import { sortable } from '../platform/numbers.js';
import { factKey, parseFactKey } from './fact-keys.js';
import type { Facts } from './facts.js';
import type { KeyedHash } from './message-ids.js';
import type { Tallies } from './tallies.js';

export const MEMBER_SPACE = 'member';
const MEMBER_SCOPE = `${MEMBER_SPACE}/`;
/** By topic id, with the tenant as its value. */
export const ENDED_SCOPE = factKey('memberless', 0);
/** What a membership counts toward its tenant's stored bytes, beside the two names. */
const MEMBERSHIP_BYTES = 64;
const SUBJECT_BUCKETS = 4096;

export type StoredMembership = Omit<Membership, 'topic'>;
type Life = Pick<Head, 'tenant' | 'topicId'>;

export function membershipKey(tenant: number, subjectHash: string, topic: string): string {
  return factKey(MEMBER_SPACE, tenant, `${subjectHash}/${topic}`);
}

export function membershipBytes(subject: string, topic: string): number {
  return MEMBERSHIP_BYTES + Buffer.byteLength(subject) + Buffer.byteLength(topic);
}

/** Splits what follows the tenant in a membership's key. */
export function splitMembershipKey(text: string): { subjectHash: string; topic: string } {
  const slash = text.indexOf('/');
  return { subjectHash: text.slice(0, slash), topic: text.slice(slash + 1) };
}

/** The life of a topic that a fact makes someone a member of. Undefined for any other fact. */
export function topicOfMembership(fullKey: string, json: string): (Life & { topic: string }) | undefined {
  if (!fullKey.startsWith(MEMBER_SCOPE)) return undefined;
  const { tenant, key } = parseFactKey(fullKey);
  return { tenant, topic: splitMembershipKey(key).topic, topicId: JSON.parse(json).topicId };
}

/** What a record tells live readers, if it adds, changes or removes a membership. */
export function membershipEventOf(record: RecordView): MembershipEvent | undefined {
  const { type, sequence } = record;
  if ((type !== RecordType.Put && type !== RecordType.Delete) || record.flags & Flag.Second) return undefined;
  const fullKey = factKeyOf(record);
  if (!fullKey.startsWith(MEMBER_SCOPE)) return undefined;
  const { tenant, key } = parseFactKey(fullKey);
  const { subjectHash, topic } = splitMembershipKey(key);
  const membership: Membership | undefined =
    type === RecordType.Put ? { ...JSON.parse(record.payload.toString()), topic } : undefined;
  if (membership && (membership.changed ?? membership.since) !== sequence) return undefined;
  return { kind: 'membership', tenant, subjectHash, topic, sequence, membership };
}

/** Emits `ended` when a topic with members has been dropped. */
export class Memberships extends EventEmitter<{ ended: [] }> {
  /** The last record that changed a membership. A reader must see it durable before it answers. */
  lastChange = 0;
  readonly hashOf: KeyedHash;
  readonly #facts: Facts;
  readonly #tallies: Tallies;
  readonly #lastChanges = new Float64Array(SUBJECT_BUCKETS);

  constructor(facts: Facts, tallies: Tallies, keyedHash: KeyedHash) {
    super();
    this.#facts = facts;
    this.#tallies = tallies;
    this.hashOf = keyedHash;
  }

  /** It rises when one of the subject's memberships changes, and now and then for another subject's. */
  lastChangeOf(subjectHash: string): number {
    return this.#lastChanges[bucketOf(subjectHash)];
  }

  of(head: Head, subjectHash: string): Membership | undefined {
    const topic = head.name;
    const stored = this.#facts.get<StoredMembership>(membershipKey(head.tenant, subjectHash, topic));
    return stored?.topicId === head.topicId ? { ...stored, topic } : undefined;
  }

  /** In byte order of the topics' names. Some of those topics may have ended. */
  ofSubject(tenant: number, subjectHash: string, range: PageRange): Membership[] {
    return this.#facts
      .list<StoredMembership>(membershipKey(tenant, subjectHash, ''), range)
      .map(({ key, value }) => ({ ...value, topic: key }));
  }

  /** In byte order of the subjects. */
  ofTopic(life: Life, range: PageRange): Membership[] {
    return this.#facts.list<string>(rosterScope(life), range).map(({ key: subject, value: topic }) => {
      const key = membershipKey(life.tenant, this.hashOf(life.tenant, subject), topic);
      return { ...(this.#facts.get<StoredMembership>(key) as StoredMembership), topic };
    });
  }

  /** Each with the `after` that continues from it. Some of their topics may have ended. */
  ofTenant(tenant: number, range: PageRange): { key: string; membership: Membership }[] {
    return this.#facts
      .list<StoredMembership>(factKey(MEMBER_SPACE, tenant), range)
      .map(({ key, value }) => ({ key, membership: { ...value, topic: splitMembershipKey(key).topic } }));
  }

  /** It costs no search in a tenant that has no memberships. */
  hasMembers(life: Life): boolean {
    return this.#count(life.tenant) > 0 && this.#facts.list(rosterScope(life), { limit: 1 }).length > 0;
  }

  /** Call it for each record that puts or deletes a fact, before the fact changes. */
  apply(fullKey: string, record: RecordView): void {
    const isPut = record.type === RecordType.Put;
    if (isPut && fullKey.startsWith(ENDED_SCOPE)) this.emit('ended');
    if (!fullKey.startsWith(MEMBER_SCOPE)) return;
    this.lastChange = record.sequence;
    const { tenant, key } = parseFactKey(fullKey);
    const { subjectHash, topic } = splitMembershipKey(key);
    this.#lastChanges[bucketOf(subjectHash)] = record.sequence;
    const old = this.#facts.get<StoredMembership>(fullKey);
    const next: StoredMembership | undefined = isPut ? JSON.parse(record.payload.toString()) : undefined;
    if (old?.topicId === next?.topicId) return;
    if (old) this.#facts.forget(rosterScope({ tenant, topicId: old.topicId }, old.subject));
    if (next) this.#facts.add(rosterScope({ tenant, topicId: next.topicId }, next.subject), topic);
    if (old && next) return;
    const sign = next ? 1 : -1;
    this.#tallies.add(tenant, 0, sign * membershipBytes(((next ?? old) as StoredMembership).subject, topic));
    const count = this.#count(tenant) + sign;
    if (count > 0) this.#facts.derive(countKey(tenant), count);
    else this.#facts.forget(countKey(tenant));
  }

  #count(tenant: number): number {
    return this.#facts.get<number>(countKey(tenant)) ?? 0;
  }
}

function bucketOf(subjectHash: string): number {
  return Buffer.from(subjectHash, 'base64url').readUInt16LE(0) % SUBJECT_BUCKETS;
}

function countKey(tenant: number): string {
  return factKey('membercount', tenant);
}

/** By subject, with the topic's name as its value. */
function rosterScope({ tenant, topicId }: Life, subject = ''): string {
  return factKey('roster', tenant, `${sortable(topicId)}/${subject}`);
}
