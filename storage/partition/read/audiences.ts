/**
 * Finds which of a topic's members are reading on this node, so that live messages reach them through no list of each
 * subject's topics.
 *
 * Invariant: the cost for a topic follows the smaller of two numbers: its members, and its tenant's subjects that are
 * reading here. Memory holds one entry for each such subject, and a cache of fixed size, however many memberships they
 * have.
 */
import { LRUCache } from 'lru-cache';
import type { Audience, Membership, MembershipEvent } from '../../api/members.js';
import type { StoredMessage } from '../../api/message.js';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import type { Tombstones } from '../../erasure/deletion/tombstones.js';
import type { State } from '../../state/state.js';

export type AudienceParts = Uses<'state'> & { tombstones: Tombstones };

type Terms = Pick<Membership, 'since' | 'from'>;

/** The members of one life of a topic, by the hashes of their subjects. */
interface Roster {
  topicId: number;
  /** That of the tenant's readers when it was made. */
  epoch: number;
  /** Undefined if there were more than `limit`. */
  members: Map<string, Terms> | undefined;
  limit: number;
}

/** The subjects of one tenant that read through their memberships. */
interface Readers {
  hashes: Set<string>;
  /** A tenant without readers hears of no changes, so a roster of an earlier epoch may have missed some. */
  epoch: number;
}

/** The memory of all partitions' caches together. */
export const ROSTER_CACHE_BYTES = 32 * 2 ** 20;
const ROSTER_BYTES = 512;
const MEMBER_BYTES = 160;
/** A topic with more members than this allows is not listed. Each reader's membership is looked up instead. */
const MIN_LISTED = 32;
const LISTED_PER_READER = 4;

export class Audiences {
  readonly #cacheBytes: number;
  readonly #readers = new Map<number, Readers>();
  /** A failed engine may have staged changes that never became durable, so its cache goes with it. */
  readonly #caches = new WeakMap<State, LRUCache<string, Roster>>();
  #lastEpoch = 0;

  constructor(cacheBytes: number) {
    this.#cacheBytes = cacheBytes;
  }

  setReading(tenant: number, subjectHash: string, reading: boolean): void {
    const readers = this.#readers.get(tenant) ?? { hashes: new Set<string>(), epoch: ++this.#lastEpoch };
    if (reading) readers.hashes.add(subjectHash);
    else readers.hashes.delete(subjectHash);
    if (readers.hashes.size > 0) this.#readers.set(tenant, readers);
    else this.#readers.delete(tenant);
  }

  hasReaders(tenant: number): boolean {
    return this.#readers.has(tenant);
  }

  isReading(tenant: number, subjectHash: string): boolean {
    return this.#readers.get(tenant)?.hashes.has(subjectHash) ?? false;
  }

  get empty(): boolean {
    return this.#readers.size === 0;
  }

  /** Divides a commit's messages among the members who are reading. */
  ofMessages(parts: AudienceParts, messages: StoredMessage[]): Audience[] {
    const byTopic = new Map<number, number[]>();
    for (const [index, { tenant, topicId }] of messages.entries()) {
      if (!this.#readers.has(tenant)) continue;
      const own = byTopic.get(topicId);
      if (own) own.push(index);
      else byTopic.set(topicId, [index]);
    }
    const audiences: Audience[] = [];
    for (const own of byTopic.values()) {
      const first = messages[own[0]];
      const head = parts.state.catalog.named(first.tenant, first.topic);
      if (head?.topicId !== first.topicId) continue;
      const subjectHashes: string[] = [];
      this.#visit(parts, head, (subjectHash, { since, from = 0 }) => {
        // The state can be ahead of this commit, and know of a member who joined after some of its messages.
        const isDue = (index: number): boolean => {
          const message = messages[index];
          return message.sequence > since && (from === 0 || (message.fields?.original ?? message.offset) >= from);
        };
        if (from === 0 ? isDue(own[0]) : own.every(isDue)) subjectHashes.push(subjectHash);
        else if (own.some(isDue)) audiences.push({ indexes: own.filter(isDue), subjectHashes: [subjectHash] });
      });
      if (subjectHashes.length > 0) audiences.push({ indexes: own, subjectHashes });
    }
    return audiences;
  }

  /** The hashes of the topic's members who are reading. */
  ofTopic(parts: AudienceParts, tenant: number, topic: string): string[] {
    const head = this.#readers.has(tenant) ? parts.state.catalog.named(tenant, topic) : undefined;
    const found: string[] = [];
    if (head && !parts.tombstones.coveringTopic(head)) this.#visit(parts, head, (hash) => found.push(hash));
    return found;
  }

  /** Call it for every change of a tenant that has readers, in the order of the log. */
  changed({ state }: AudienceParts, { tenant, topic, subjectHash, membership }: MembershipEvent): void {
    const cache = this.#cacheOf(state);
    const key = keyOf(tenant, topic);
    const roster = cache.peek(key);
    if (!roster?.members) return;
    if (membership?.topicId === roster.topicId) roster.members.set(subjectHash, termsOf(membership));
    else roster.members.delete(subjectHash);
    // The cache measures an entry only when it is given a new one.
    cache.set(key, { ...roster });
  }

  /** Call it when changes may have been missed. */
  forget(tenant: number): void {
    const readers = this.#readers.get(tenant);
    if (readers) readers.epoch = ++this.#lastEpoch;
  }

  #visit({ state }: AudienceParts, head: Head, visitor: (subjectHash: string, terms: Terms) => void): void {
    const readers = this.#readers.get(head.tenant) as Readers;
    const { hashes } = readers;
    const { members } = this.#rosterOf(state, head, readers);
    if (members && members.size <= hashes.size) {
      for (const [subjectHash, terms] of members) if (hashes.has(subjectHash)) visitor(subjectHash, terms);
      return;
    }
    for (const subjectHash of hashes) {
      const terms = members ? members.get(subjectHash) : state.memberships.of(head, subjectHash);
      if (terms) visitor(subjectHash, terms);
    }
  }

  #rosterOf(state: State, head: Head, { hashes, epoch }: Readers): Roster {
    const { tenant, topicId } = head;
    const cache = this.#cacheOf(state);
    const key = keyOf(tenant, head.name);
    const fitting = Math.floor(this.#cacheBytes / MEMBER_BYTES / 2);
    const limit = Math.min(MIN_LISTED + LISTED_PER_READER * hashes.size, fitting);
    const known = cache.get(key);
    if (known?.topicId === topicId && known.epoch === epoch && (known.members || limit < 2 * known.limit)) {
      return known;
    }
    const listed = state.memberships.ofTopic(head, { limit: limit + 1 });
    const entryOf = (each: Membership): [string, Terms] => [
      state.memberships.hashOf(tenant, each.subject),
      termsOf(each),
    ];
    const roster = { topicId, epoch, limit, members: listed.length > limit ? undefined : new Map(listed.map(entryOf)) };
    cache.set(key, roster);
    return roster;
  }

  #cacheOf(state: State): LRUCache<string, Roster> {
    let cache = this.#caches.get(state);
    if (!cache) {
      cache = new LRUCache({
        maxSize: this.#cacheBytes,
        sizeCalculation: ({ members }, key) => ROSTER_BYTES + 2 * key.length + MEMBER_BYTES * (members?.size ?? 0),
      });
      this.#caches.set(state, cache);
    }
    return cache;
  }
}

function keyOf(tenant: number, topic: string): string {
  return `${tenant} ${topic}`;
}

function termsOf({ since, from }: Membership): Terms {
  return { since, from };
}
