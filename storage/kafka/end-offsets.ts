/** Asks Kafka where a partition ends. Callers that arrive while a request is under way share the next one. */
import { sleep, systemClock } from '../api/clock.js';
import { FatalKafkaError, kafkaUnavailable } from '../api/kafka-errors.js';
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
  async next(timeoutMs: number, signal: AbortSignal): Promise<number> {
    for (const giveUpAtMs = performance.now() + timeoutMs; ; ) {
      try {
        this.#queued ??= this.#out.then(() => this.#ask());
        return await this.#queued;
      } catch (error) {
        if (error instanceof FatalKafkaError || signal.aborted || performance.now() > giveUpAtMs)
          throw kafkaUnavailable(error);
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
