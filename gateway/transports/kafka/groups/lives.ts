/**
 * Tells which life of a topic a commit is about. The request does not say, and an offset from a deleted topic would
 * make the next consumer skip messages of the one that now has its name.
 *
 * A consumer is taken to be in the life in which it last asked for its offset or committed, until its fetches show that
 * it has moved on. That is remembered for its connection, and for its member id in case it connects again.
 */
import { LRUCache } from 'lru-cache';
import type { CommitResult } from '../../../../storage/api/commits.js';
import { addCount } from '../../../scheduling/tally.js';
import type { Broker, Session } from '../handler.js';
import { livesRead } from '../topic-lives.js';
import { bytesOfTopic, noRoomForTopics, TopicMemory } from '../topic-memory.js';

interface Life {
  topicId: number;
  /** The consumer's commit in that life, or -1. */
  offset: number;
  /** The first offset that it sent after the life had ended. */
  staleOffset?: number;
}

interface Remembered {
  tenant: string;
  group: string;
  lives: TopicMemory<Life>;
  /** The client and the member id that it is kept for. */
  member?: string;
}

/** A commit that was expected to be about a life that has ended, with the topic as it is now. */
export interface StaleCommit {
  topic: string;
  offset: number;
  current: CommitResult;
}

const MAX_TOPICS_OF_ALL_MEMBERS = 500_000;
const MAX_TOPICS_OF_A_TENANT = MAX_TOPICS_OF_ALL_MEMBERS / 2;
/** What a member's entry costs beside its topics, counted in topics. */
const MEMBER_WEIGHT = 10;

export class LifeMemory {
  readonly #broker: Broker;
  readonly #bySession = new WeakMap<Session, Remembered>();
  /** It outlasts connections, so it has a bound of its own. The members that committed longest ago are forgotten. */
  readonly #byMember = new LRUCache<string, { remembered: Remembered; size: number }>({
    maxSize: MAX_TOPICS_OF_ALL_MEMBERS,
    sizeCalculation: ({ size }) => size,
    dispose: ({ remembered, size }) => addCount(this.#sizeByTenant, remembered.tenant, -size),
  });
  readonly #sizeByTenant = new Map<string, number>();

  constructor(broker: Broker) {
    this.#broker = broker;
  }

  /** Throws `quota_exceeded` if a member has connected again, and there is no room for what it knew. */
  of(session: Session, group: string, memberId = ''): ConsumerLives {
    const own = this.#bySession.get(session);
    const { lives } = own?.group === group ? own : this.#begin(session, group, memberId);
    return new ConsumerLives(this.#broker, session, lives, memberId !== '');
  }

  /** Call it once the coordinator has taken a commit from the member. */
  keepFor(session: Session, memberId: string): void {
    this.#keep(session.client + memberId, this.#bySession.get(session) as Remembered);
  }

  #begin(session: Session, group: string, memberId: string): Remembered {
    const earlier = this.#byMember.get(session.client + memberId)?.remembered;
    const known = earlier?.group === group ? [...earlier.lives.entries()] : [];
    const lives = new TopicMemory<Life>(session.memory, this.#broker.core.clock);
    const bytes = known.reduce((sum, [topic]) => sum + bytesOfTopic(topic), 0);
    if (bytes > 0 && !lives.makeRoom(bytes)) throw noRoomForTopics();
    if (this.#bySession.has(session)) this.#end(session);
    else session.onClose.push(() => this.#end(session));
    for (const [topic, life] of known) lives.set(topic, life);
    const remembered = { tenant: String(session.memory.party.tenant.id), group, lives };
    this.#bySession.set(session, remembered);
    return remembered;
  }

  /** What the connection no longer pays for is weighed again, since it may have grown after the last commit. */
  #end(session: Session): void {
    const remembered = this.#bySession.get(session) as Remembered;
    const { lives, member } = remembered;
    lives.release();
    if (member !== undefined && this.#byMember.peek(member)?.remembered === remembered) this.#keep(member, remembered);
  }

  #keep(member: string, remembered: Remembered): void {
    const { tenant, lives, member: before = member } = remembered;
    if (this.#byMember.peek(before)?.remembered === remembered) this.#byMember.delete(before);
    this.#byMember.delete(member);
    const size = MEMBER_WEIGHT + lives.size;
    if (size > MAX_TOPICS_OF_A_TENANT) return;
    addCount(this.#sizeByTenant, tenant, size);
    const isOver = (): boolean => (this.#sizeByTenant.get(tenant) as number) > MAX_TOPICS_OF_A_TENANT;
    for (const key of isOver() ? [...this.#byMember.rkeys()] : []) {
      if (!isOver()) break;
      if (this.#byMember.peek(key)?.remembered.tenant === tenant) this.#byMember.delete(key);
    }
    remembered.member = member;
    this.#byMember.set(member, { remembered, size });
  }
}

export class ConsumerLives {
  readonly #broker: Broker;
  readonly #session: Session;
  readonly #lives: TopicMemory<Life>;
  readonly #isMember: boolean;

  constructor(broker: Broker, session: Session, lives: TopicMemory<Life>, isMember: boolean) {
    this.#broker = broker;
    this.#session = session;
    this.#lives = lives;
    this.#isMember = isMember;
  }

  /** Runs work that may note these topics. It rejects with `quota_exceeded` if there is no room for them. */
  async withRoom<T>(topics: { topic: string }[], work: () => Promise<T>): Promise<T> {
    const { memory } = this.#session;
    const bytes = topics.reduce((sum, { topic }) => (this.#lives.get(topic) ? sum : sum + bytesOfTopic(topic)), 0);
    if (bytes > 0 && !this.#lives.makeRoom(bytes)) throw noRoomForTopics();
    memory.count(bytes);
    try {
      return await work();
    } finally {
      memory.count(-bytes);
    }
  }

  note(topic: string, topicId: number, offset: number): void {
    this.#lives.set(topic, { topicId, offset });
  }

  forget(topic: string): void {
    this.#lives.delete(topic);
  }

  /** For each topic, the id of the life that a commit is taken to be about. Undefined stands for the current one. */
  expected(topics: string[]): (number | undefined)[] {
    const unknown = topics.filter((topic) => !this.#lives.get(topic));
    const read = livesRead(this.#broker.sessionsLike(this.#session), unknown);
    const newest = new Map(unknown.map((topic, index) => [topic, read[index].sort((one, other) => other - one)[0]]));
    return topics.map((topic) => this.#lives.get(topic)?.topicId ?? newest.get(topic));
  }

  /** Those of the commits that are about their topic's current life after all. */
  async movedOn<T extends StaleCommit>(commits: T[]): Promise<T[]> {
    if (commits.length === 0) return [];
    const topics = commits.map(({ topic }) => topic);
    const read = await this.#broker.livesRead(this.#session.client, topics);
    return commits.filter((commit, index) => this.#hasMovedOn(commit, read[index]));
  }

  /** Whether it only says again what the consumer committed before the topic ended, as Java's client always does. */
  repeats(topic: string, offset: number): boolean {
    return offset >= 0 && this.#lives.get(topic)?.offset === offset;
  }

  /** `read` has the lives that the client's connections fetch. Most clients fetch on another than they commit on. */
  #hasMovedOn({ topic, offset, current }: StaleCommit, read: number[]): boolean {
    // A tool that resets a group's offsets means whichever life is the current one.
    if (read.length === 0 && !this.#isMember) return true;
    const own = this.#session.lives.idOf(topic);
    const isCurrent = new Set((own === undefined ? read : [own]).map((topicId) => topicId === current.topicId));
    if (isCurrent.size === 1) return isCurrent.has(true) && offset <= current.nextOffset;
    // Its fetches cannot be found, or told from another consumer's. In a life that has ended, its position neither goes
    // back nor goes on for long.
    const life = this.#lives.get(topic);
    if (!life) return false;
    life.staleOffset ??= offset;
    return offset <= current.nextOffset && (offset < life.offset || offset !== life.staleOffset);
  }
}
