/**
 * The subscribers of one tenant that read through memberships, by subject. It keeps nothing for each membership: the
 * partitions say which subjects a message is for.
 */
import type { MembershipEvent } from '../../../../storage/api/members.js';
import type { StoredMessage } from '../../../../storage/api/message.js';
import type { PartitionStream } from '../../../../storage/api/partition.js';
import type { MemberRead } from './read-access.js';
import type { Subscriber } from './subscriber.js';

/** A visit to a topic's members that is under way, and the subjects who have left the topic since it began. */
interface Round {
  topic: string;
  left: Set<string>;
}

export class MemberReaders {
  readonly #tenant: number;
  readonly #streams: readonly PartitionStream[];
  readonly #bySubject = new Map<string, Set<Subscriber>>();
  /** For each partition: those who were offered messages since its last deletion, and so may hold some. */
  readonly #offered: Set<Subscriber>[];
  readonly #rounds = new Set<Round>();

  constructor(tenant: number, streams: readonly PartitionStream[]) {
    this.#tenant = tenant;
    this.#streams = streams;
    this.#offered = streams.map(() => new Set());
  }

  add(subscriber: Subscriber, { subjectHash }: MemberRead): void {
    const own = this.#bySubject.get(subjectHash) ?? new Set();
    this.#bySubject.set(subjectHash, own.add(subscriber));
    if (own.size === 1) for (const stream of this.#streams) stream.want(['reader', this.#tenant, subjectHash], true);
  }

  delete(subscriber: Subscriber, { subjectHash }: MemberRead): void {
    for (const offered of this.#offered) offered.delete(subscriber);
    const own = this.#bySubject.get(subjectHash);
    if (!own?.delete(subscriber) || own.size > 0) return;
    this.#bySubject.delete(subjectHash);
    for (const stream of this.#streams) stream.want(['reader', this.#tenant, subjectHash], false);
  }

  /** The messages are of one topic. `after` is as in `LiveBatch`. */
  offer(partition: number, messages: StoredMessage[], subjectHashes: string[], after: number): void {
    const { topic } = messages[0];
    const batch = { messages, bytes: messages.reduce((sum, { recordBytes }) => sum + recordBytes, 0), after };
    for (const subjectHash of subjectHashes) {
      for (const subscriber of this.#bySubject.get(subjectHash) ?? []) {
        if (!subscriber.plan.member?.selects(topic)) continue;
        this.#offered[partition].add(subscriber);
        subscriber.offer(partition, batch, true);
      }
    }
  }

  /** For a commit whose audiences the partition could not find: each reader learns from the log what is its own. */
  sendToLog(partition: number, messages: StoredMessage[], after: number): void {
    for (const subscriber of this.#all()) subscriber.offer(partition, { messages, bytes: 0, after }, false);
  }

  changed(partition: number, event: MembershipEvent): void {
    const { topic, subjectHash, membership } = event;
    if (!membership) for (const round of this.#rounds) if (round.topic === topic) round.left.add(subjectHash);
    for (const subscriber of this.#bySubject.get(subjectHash) ?? []) {
      if (subscriber.plan.member?.selects(topic)) subscriber.membershipChanged(partition, event);
    }
  }

  /** Something was deleted, which may be among the live messages that readers hold. */
  removed(partition: number): void {
    const offered = this.#offered[partition];
    for (const subscriber of offered) subscriber.removed(partition, 'messages');
    offered.clear();
  }

  /**
   * Gives `visit` the subscribers that read a topic as its members. One that loses it before `visit` has reached it is
   * passed over.
   */
  async visit<T>(partition: number, topic: string, visit: (readers: Iterable<Subscriber>) => Promise<T>): Promise<T> {
    if (this.#bySubject.size === 0) return visit([]);
    const round = { topic, left: new Set<string>() };
    this.#rounds.add(round);
    try {
      return await visit(this.#readers(round, await this.#streams[partition].readingMembers(this.#tenant, topic)));
    } finally {
      this.#rounds.delete(round);
    }
  }

  *named(): Generator<string> {
    for (const { plan, passive } of this.#all()) if (!passive) yield* plan.member?.named ?? [];
  }

  *#readers({ topic, left }: Round, subjectHashes: string[]): Generator<Subscriber> {
    for (const subjectHash of subjectHashes) {
      for (const subscriber of this.#bySubject.get(subjectHash) ?? []) {
        if (!left.has(subjectHash) && subscriber.plan.member?.selects(topic)) yield subscriber;
      }
    }
  }

  *#all(): Generator<Subscriber> {
    for (const subscribers of this.#bySubject.values()) yield* subscribers;
  }
}
