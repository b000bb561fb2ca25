/** Asks Kafka where a partition ends. All who ask while one request is out share the next, so load adds no requests. */
import { sleep, systemClock } from '../api/clock.js';
import { kafkaUnavailable, Stranded } from '../api/kafka-errors.js';
import type { PhysicalTopic } from './topic.js';

const RETRY_MS = 100;

export class EndOffsets {
  readonly #topic: PhysicalTopic;
  readonly #partition: number;
  #out: Promise<unknown> = Promise.resolve();
  #queued: Promise<number> | undefined;

  constructor(topic: PhysicalTopic, partition: number) {
    this.#topic = topic;
    this.#partition = partition;
  }

  /** The answer to a request that was sent after the call. */
  async next(patienceMs: number, signal: AbortSignal): Promise<number> {
    for (const giveUpAt = performance.now() + patienceMs; ; ) {
      try {
        this.#queued ??= this.#out.then(() => this.#ask());
        return await this.#queued;
      } catch (error) {
        if (error instanceof Stranded || signal.aborted || performance.now() > giveUpAt) throw kafkaUnavailable(error);
      }
    }
  }

  #ask(): Promise<number> {
    const answer = this.#topic.endOffset(this.#partition);
    this.#queued = undefined;
    this.#out = answer.catch(() => sleep(systemClock, RETRY_MS));
    return answer;
  }
}
