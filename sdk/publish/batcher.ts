/**
 * Gathers publishes into batches.
 *
 * Invariant: publishes enter the outbox in the order of the calls. The open batch is sealed when it is full, or as
 * soon as the caller yields and the outbox could send it: a lone publish waits for nothing, and under load batches
 * grow by themselves.
 */

import type { Channel, Connection } from '../connection/connection.js';
import { checkNoMoreArguments, invalid } from '../connection/options.js';
import { Writer } from '../protocol/bytes.js';
import { TopicmuxError } from '../protocol/errors.js';
import { BatchFlag } from '../protocol/frames.js';
import { normalizeTopic } from '../protocol/names.js';
import { type Acknowledgement, Batch, HEADER_BYTES } from './batch.js';
import { type MessageOptions, type PublishOptions, payloadOf, writeDraft } from './draft.js';
import { Outbox, WINDOW_BYTES } from './outbox.js';

export interface BatchMessage extends MessageOptions {
  topic: string;
  data: unknown;
}

export interface BatchResults<Result = Acknowledgement> {
  /** One for each message, in order. */
  results: (Result | { error: TopicmuxError })[];
  failed: number;
}

const BATCH_BYTES = 256 * 1024;
/** Under a rate limit large batches gain nothing, and small ones spread the load evenly. */
const THROTTLED_BATCH_BYTES = 64 * 1024;
const BATCH_MESSAGES = 2048;

export class Batcher implements Channel {
  /** Set while the client closes. New publishes are rejected with it, so that closing does not wait for them. */
  refusal: TopicmuxError | undefined;
  readonly #connection: Connection;
  readonly #maxBufferedBytes: number;
  readonly #outbox = new Outbox(() => this.#progress());
  readonly #waiters = new Set<() => void>();
  #open = new Batch();
  #writer = startBatch();
  #scheduled = false;
  #batchBytes = BATCH_BYTES;

  constructor(connection: Connection, maxBufferedBytes: number) {
    this.#connection = connection;
    this.#maxBufferedBytes = maxBufferedBytes;
    connection.channels.push(this.#outbox, this);
  }

  get bufferedBytes(): number {
    return this.#outbox.bytes + this.#writer.length - HEADER_BYTES;
  }

  publish(topic: string, data: unknown, options: PublishOptions | undefined, extra: []): Promise<Acknowledgement> {
    // Whatever the executor throws rejects this one publish.
    return new Promise((resolve, reject) => {
      if (extra.length > 0) checkNoMoreArguments(extra);
      const { limits } = this.#connection;
      const name = normalizeTopic(topic);
      const payload = payloadOf(data, options, limits);
      this.#admit();
      const start = this.#writer.length;
      try {
        writeDraft(this.#writer, name, payload, options);
        if (this.#writer.length > limits.frameBytes) {
          this.#checkFrame(HEADER_BYTES + this.#writer.length - start, 1);
          this.#writer.length = start;
          this.#seal();
          writeDraft(this.#writer, name, payload, options);
        }
      } catch (error) {
        this.#writer.length = Math.min(start, this.#writer.length);
        throw error;
      }
      const count = this.#open.topics.push(name);
      this.#open.resolvers.push(resolve);
      this.#open.rejecters.push(reject);
      if (this.#writer.length >= this.#batchBytes || count >= BATCH_MESSAGES || count >= limits.batchMessages)
        this.#seal();
      else if (!this.#scheduled) this.#schedule();
    });
  }

  publishBatch(messages: readonly BatchMessage[]): Promise<BatchResults> {
    return new Promise((resolve, reject) => {
      if (!Array.isArray(messages)) throw invalid('publishBatch takes an array of { topic, data }.');
      const batch = new Batch();
      const writer = startBatch();
      const answer: BatchResults = { results: [], failed: 0 };
      const settle = (result: BatchResults['results'][number]): void => {
        if ('error' in result) answer.failed++;
        if (answer.results.push(result) === batch.topics.length) resolve(answer);
      };
      for (const message of messages) {
        batch.topics.push(this.#writeOfBatch(writer, message, batch.topics.length));
        batch.resolvers.push(settle);
        batch.rejecters.push((error) => settle({ error }));
        this.#checkFrame(writer.length, messages.length);
      }
      this.#admit();
      if (messages.length === 0) return resolve(answer);
      batch.flags = BatchFlag.Atomic;
      batch.bytes = writer.view();
      batch.onFailure = reject;
      this.#seal();
      this.#outbox.add(batch);
    });
  }

  /** Resolves when every publish made so far has been settled. */
  flush(): Promise<void> {
    this.#seal();
    const last = this.#outbox.lastNumber;
    return this.#when(() => this.#outbox.confirmed >= last);
  }

  /** Resolves when so little is buffered that more would soon be sent. */
  writable(): Promise<void> {
    return this.#when(() => this.bufferedBytes < Math.min(2 * WINDOW_BYTES, this.#maxBufferedBytes / 2));
  }

  opened(): void {}

  lost(): void {}

  closed(error: TopicmuxError): void {
    this.#open.fail(error);
    this.#open = new Batch();
    this.#writer = startBatch();
    this.#progress();
  }

  #writeOfBatch(writer: Writer, message: BatchMessage, index: number): string {
    try {
      const { topic, data, ...options } = { ...message };
      if ('signal' in options) throw invalid('signal is an option of the whole batch. Pass it after the messages.');
      const name = normalizeTopic(topic);
      writeDraft(writer, name, payloadOf(data, options, this.#connection.limits), options);
      return name;
    } catch (error) {
      if (!(error instanceof TopicmuxError)) throw error;
      throw new TopicmuxError(error.code, `Message ${index}: ${error.message}`, { index });
    }
  }

  #admit(): void {
    const refusal = this.#connection.failure ?? this.refusal;
    if (refusal) throw refusal;
    if (this.bufferedBytes < this.#maxBufferedBytes) return;
    const message = `${this.bufferedBytes} bytes of publishes await their answers. Await client.writable() first.`;
    throw new TopicmuxError('rate_limited', message);
  }

  #checkFrame(bytes: number, messages: number): void {
    const { frameBytes, batchMessages } = this.#connection.limits;
    if (bytes <= frameBytes && messages <= batchMessages) return;
    const message = `The gateway takes ${frameBytes} bytes and ${batchMessages} messages in a frame. Send less at once.`;
    throw new TopicmuxError('too_large', message);
  }

  #schedule(): void {
    this.#scheduled = true;
    queueMicrotask(() => {
      this.#scheduled = false;
      if (this.#outbox.hasRoom) this.#seal();
    });
  }

  #seal(): void {
    const batch = this.#open;
    if (batch.topics.length === 0) return;
    this.#open = new Batch();
    batch.bytes = this.#writer.buffer.slice(0, this.#writer.length);
    // The buffer serves the next batch too, unless a large message has stretched it.
    if (this.#writer.buffer.length > 4 * BATCH_BYTES) this.#writer = startBatch();
    this.#writer.length = HEADER_BYTES;
    this.#outbox.add(batch);
  }

  #progress(): void {
    this.#batchBytes = this.#outbox.throttled ? THROTTLED_BATCH_BYTES : BATCH_BYTES;
    // Sealing later lets the callers that were just answered join the batch.
    if (this.#open.topics.length > 0 && !this.#scheduled) this.#schedule();
    for (const waiter of this.#waiters) waiter();
  }

  #when(condition: () => boolean): Promise<void> {
    return new Promise((resolve) => {
      const check = (): void => {
        if (!condition()) return;
        this.#waiters.delete(check);
        resolve();
      };
      this.#waiters.add(check);
      check();
    });
  }
}

function startBatch(): Writer {
  const writer = new Writer(1024);
  writer.length = HEADER_BYTES;
  return writer;
}
