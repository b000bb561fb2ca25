/** Any message as a Kafka record, and the record batches that a consumer fetches. */
import { hasNullValue, keyOf, unlistedHeaders } from '../api/kafka-fields.js';
import type { StoredMessage } from '../api/message.js';
import type { FetchedBatch } from '../api/partition.js';
import { viewOf } from '../platform/numbers.js';
import { BatchWriter, encodeTexts, markerBatch } from './batch-writer.js';
import { placeBatch } from './layout.js';

type RecordHeader = [name: string, value: Buffer | null];

/** A record's offset is written as 32 bits, counted from the batch's first. */
const MAX_OFFSET_SPAN = 2 ** 31 - 1;
const NO_HEADERS: readonly RecordHeader[] = [];
const TOPIC_HEADER = encodeTexts('topicmux-topic');
const OFFSET_HEADER = encodeTexts('topicmux-offset');

/** Batches are built synchronously and never nest, so one writer serves them all. */
const writer = new BatchWriter();

export function recordKey({ fields }: StoredMessage): Buffer | null {
  const key = keyOf(fields);
  return typeof key === 'string' ? Buffer.from(key) : (key ?? null);
}

export function recordHeaders({ fields }: StoredMessage): readonly RecordHeader[] {
  if (!fields?.headers) return NO_HEADERS;
  const headers: RecordHeader[] = [];
  for (const [name, base64] of fields.kafka?.headers ?? []) {
    headers.push([name, base64 === null ? null : Buffer.from(base64, 'base64')]);
  }
  for (const [name, text] of Object.entries(unlistedHeaders(fields) ?? {})) headers.push([name, Buffer.from(text)]);
  return headers;
}

export function recordTime(message: StoredMessage): number {
  return message.fields?.kafka?.timestamp ?? message.timestamp;
}

/** In a view, a record's offset is its message's sequence, and two more headers give the topic and the offset there. */
export class MessageBatch {
  readonly #inView: boolean;
  #first = 0;
  #next = 0;
  #recordBytes = 0;
  #payloadBytes = 0;
  #leftSome = false;
  #source: { bytes: Buffer; view: DataView } | undefined;

  constructor(of: 'topic' | 'view', messages: readonly StoredMessage[] = []) {
    this.#inView = of === 'view';
    writer.clear();
    for (const message of messages) this.add(message);
  }

  get isEmpty(): boolean {
    return writer.count === 0;
  }

  /** The message's bytes are copied. One that the batch cannot span is left for the next fetch. */
  add(message: StoredMessage): void {
    const inView = this.#inView;
    const { bytes } = message;
    const offset = inView ? message.sequence : message.offset;
    if (this.isEmpty) this.#first = this.#next = offset;
    this.#leftSome = offset - this.#first > MAX_OFFSET_SPAN;
    if (this.#leftSome) return;
    if (bytes !== this.#source?.bytes) this.#source = { bytes, view: viewOf(bytes) };
    writer.begin(recordTime(message), offset - this.#next);
    writer.nullable(recordKey(message));
    if (hasNullValue(message)) writer.none();
    else writer.span(this.#source.view, message.payloadStart, message.payloadEnd);
    const headers = recordHeaders(message);
    writer.number(headers.length + (inView ? 2 : 0));
    for (const [name, value] of headers) {
      writer.text(name);
      writer.nullable(value);
    }
    if (inView) {
      writer.encoded(TOPIC_HEADER);
      writer.text(message.topic);
      writer.encoded(OFFSET_HEADER);
      writer.decimal(message.offset);
    }
    writer.end();
    this.#next = offset + 1;
    this.#recordBytes += message.recordBytes;
    this.#payloadBytes += message.payloadEnd - message.payloadStart;
  }

  /**
   * The read has passed everything below `continueOffset`. A consumer passes offsets that have no message only if it is
   * sent something that takes up the last of them, which is a marker.
   * A topic's consumer gets that in a fetch of its own.
   */
  finish(continueOffset: number): FetchedBatch {
    const parts = this.isEmpty ? [] : [placeBatch(writer.finish(), this.#first)];
    const marked = this.isEmpty || (this.#inView && !this.#leftSome && this.#next < continueOffset);
    if (marked) parts.push(markerBatch(continueOffset - 1));
    return {
      bytes: Buffer.concat(parts),
      messages: writer.count,
      recordBytes: this.#recordBytes,
      payloadBytes: this.#payloadBytes,
      continueOffset: marked ? continueOffset : this.#next,
    };
  }
}
