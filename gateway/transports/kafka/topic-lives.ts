/**
 * Which life of each topic a connection is reading. Kafka's offsets do not say, so a consumer that was running when a
 * topic was created again would go on at its old offset, and miss the first messages of the new life.
 */
import type { Clock } from '../../../storage/api/clock.js';
import type { OffsetRange } from '../../core/api/fetching.js';
import { bytesOfTopic, type MemoryAccount, TopicMemory } from './topic-memory.js';

interface Position {
  /** It stays at the old life until the consumer has found its place in the new one. */
  topicId: number;
  /** The consumer's next offset in that life lies between these two. */
  from: number;
  to: number;
  refused: boolean;
}

export class TopicLives {
  readonly #positions: TopicMemory<Position>;

  constructor(account: MemoryAccount, clock: Clock) {
    this.#positions = new TopicMemory(account, clock);
  }

  get isEmpty(): boolean {
    return this.#positions.size === 0;
  }

  idOf(topic: string): number | undefined {
    return this.#positions.get(topic)?.topicId;
  }

  /** Whether the offset continues a life that has ended. Any other offset is one that the consumer has chosen. */
  isStale(topic: string, offset: number, range: OffsetRange | undefined): boolean {
    const position = this.#positions.get(topic);
    if (offset === 0 || !position || position.topicId === range?.topicId) return false;
    return offset >= position.from && offset <= position.to;
  }

  /** Returns false if there is no room to remember the topic. It must then not be served. */
  fetched(topic: string, range: OffsetRange | undefined, from: number, to: number): boolean {
    if (!range) this.#positions.delete(topic);
    else if (this.#positions.get(topic) || this.#positions.makeRoom(bytesOfTopic(topic))) {
      this.#positions.set(topic, { topicId: range.topicId, from, to, refused: false });
    } else return false;
    return true;
  }

  refused(topic: string): void {
    const position = this.#positions.get(topic);
    if (position) this.#positions.set(topic, { ...position, refused: true });
  }

  /** After a refusal, ListOffsets is the consumer finding its place. Before one, it may only be measuring its lag. */
  listed(topic: string): void {
    if (this.#positions.get(topic)?.refused) this.#positions.delete(topic);
  }
}

/** For each topic, the ids of the lives that these connections are reading. */
export function livesRead(sessions: Iterable<{ lives: TopicLives }>, topics: string[]): number[][] {
  const readers = [...sessions].filter(({ lives }) => !lives.isEmpty);
  return topics.map((topic) => readers.flatMap(({ lives }) => lives.idOf(topic) ?? []));
}
