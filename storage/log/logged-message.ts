import type { Writer } from '../../sdk/protocol/bytes.js';
import type { Format, MessageFields, StoredMessage } from '../api/message.js';
import { decodeFields, givenTimeOf, uncountedBytesOf } from './extensions.js';
import { Flag, RecordView } from './record.js';
import { copyFields } from './wire-fields.js';

/** A message record, decoded as far as it is used. It is valid for as long as the record's buffer is unchanged. */
export class LoggedMessage implements StoredMessage {
  readonly partition: number;
  readonly sequence: number;
  readonly timestamp: number;
  readonly loggedAt: number | undefined;
  readonly tenant: number;
  readonly topicId: number;
  readonly offset: number;
  readonly format: Format;
  readonly bytes: Buffer;
  readonly topicStart: number;
  readonly topicEnd: number;
  readonly payloadStart: number;
  readonly payloadEnd: number;
  readonly recordBytes: number;
  readonly uncountedBytes: number;
  readonly #final: boolean;
  #topic: string | undefined;
  #fields: MessageFields | undefined;

  constructor(partition: number, record: RecordView) {
    this.partition = partition;
    this.sequence = record.sequence;
    const givenTime = givenTimeOf(record);
    this.timestamp = givenTime ?? record.time;
    this.loggedAt = givenTime === undefined ? undefined : record.time;
    this.tenant = record.tenant;
    this.topicId = record.topicId;
    this.offset = record.offset;
    this.format = record.format as Format;
    this.bytes = record.bytes;
    this.topicStart = record.nameStart;
    this.topicEnd = record.nameEnd;
    this.payloadStart = record.payloadStart;
    this.payloadEnd = record.end;
    this.recordBytes = record.length;
    this.uncountedBytes = uncountedBytesOf(record);
    this.#final = (record.flags & Flag.Final) !== 0;
  }

  /** The messages in `records`, which holds nothing else. They share a copy of it. */
  static allIn(partition: number, records: Uint8Array): LoggedMessage[] {
    const messages: LoggedMessage[] = [];
    if (records.length === 0) return messages;
    const record = new RecordView(Buffer.from(records));
    for (; record.start < records.length; record.start = record.end) {
      messages.push(new LoggedMessage(partition, record));
    }
    return messages;
  }

  get topic(): string {
    this.#topic ??= this.bytes.toString('utf8', this.topicStart, this.topicEnd);
    return this.#topic;
  }

  get payload(): Buffer {
    return this.bytes.subarray(this.payloadStart, this.payloadEnd);
  }

  get fields(): Readonly<MessageFields> | undefined {
    if (!this.#fields && (this.#final || this.topicEnd + this.uncountedBytes < this.payloadStart)) {
      this.#fields = decodeFields(this.bytes, this.topicEnd, this.payloadStart);
      if (this.#final) this.#fields.final = true;
    }
    return this.#fields;
  }

  copyFields(writer: Writer): boolean {
    return !this.#final && copyFields(writer, this.bytes, this.topicEnd + this.uncountedBytes, this.payloadStart);
  }
}
