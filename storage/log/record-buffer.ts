import { setU64 } from '../platform/numbers.js';
import { NO_BYTES } from './extensions.js';
import { At, Flag, HEADER_BYTES, RecordView } from './record.js';

const INITIAL_BYTES = 16 * 1024;
const KEPT_BYTES = 4 * 1024 * 1024;

export interface RecordHeader {
  type: number;
  flags: number;
  format: number;
  tenant: number;
  sequence: number;
  time: number;
  topicId: number;
  offset: number;
}

/** Records laid end to end as they will be in a segment, but for their checksums. It is cleared and used again. */
export class RecordBuffer {
  /** On the record added last, until someone moves it. */
  readonly record = new RecordView(Buffer.allocUnsafeSlow(INITIAL_BYTES));
  length = 0;
  /** Where each record starts, as far as `find` has looked. */
  #starts: number[] = [];

  get bytes(): Buffer {
    return this.record.bytes.subarray(0, this.length);
  }

  add(header: RecordHeader, name: Uint8Array = NO_BYTES, extensions = NO_BYTES, payload: Buffer = NO_BYTES): void {
    this.addSpans(header, name, 0, name.length, extensions, payload, 0, payload.length);
  }

  /** As `add`, for a name and a payload that lie inside larger buffers. */
  addSpans(
    header: RecordHeader,
    name: Uint8Array,
    nameStart: number,
    nameEnd: number,
    extensions: Uint8Array,
    payload: Buffer,
    payloadStart: number,
    payloadEnd: number,
  ): void {
    const length = HEADER_BYTES + (nameEnd - nameStart) + extensions.length + (payloadEnd - payloadStart);
    const start = this.#extend(length);
    const { bytes, view } = this.record;
    view.setUint32(start + At.Length, length, true);
    bytes[start + At.Type] = header.type;
    bytes[start + At.Flags] = header.flags;
    bytes[start + At.Format] = header.format;
    bytes[start + At.NameBytes] = nameEnd - nameStart;
    view.setUint32(start + At.Tenant, header.tenant, true);
    setU64(view, start + At.Sequence, header.sequence);
    // The time's top two bytes are the twin count's, which sealing fills in.
    setU64(view, start + At.Time, header.time);
    setU64(view, start + At.TopicId, header.topicId);
    setU64(view, start + At.Offset, header.offset);
    view.setUint32(start + At.ExtensionBytes, extensions.length, true);
    let at = start + HEADER_BYTES;
    for (let from = nameStart; from < nameEnd; from++) bytes[at++] = name[from];
    if (extensions.length > 0) bytes.set(extensions, at);
    payload.copy(bytes, at + extensions.length, payloadStart, payloadEnd);
  }

  /** Adds the second copy of the record added last. */
  addTwin(): void {
    const { record } = this;
    const { start, end, sequence } = record;
    const at = this.#extend(end - start);
    record.bytes.copyWithin(at, start, end);
    record.flags |= Flag.Second;
    setU64(record.view, at + At.Sequence, sequence + 1);
  }

  addCopy(source: RecordView): void {
    const at = this.#extend(source.length);
    this.record.bytes.set(source.part(source.start, source.end), at);
  }

  /** The record of this sequence, valid until the next change. The buffer's sequences must have no gaps. */
  find(sequence: number): RecordView | undefined {
    if (this.length === 0) return undefined;
    const record = new RecordView(this.record.bytes);
    const index = sequence - record.sequence;
    const starts = this.#starts;
    if (starts.length === 0) starts.push(0);
    while (starts.length <= index) {
      record.start = starts[starts.length - 1];
      if (record.end === this.length) return undefined;
      starts.push(record.end);
    }
    if (index < 0) return undefined;
    record.start = starts[index];
    return record;
  }

  clear(): void {
    if (this.#starts.length > 0) this.#starts = [];
    this.length = 0;
    if (this.record.bytes.length > KEPT_BYTES) this.record.over(Buffer.allocUnsafeSlow(INITIAL_BYTES));
  }

  #extend(length: number): number {
    const { record } = this;
    const start = this.length;
    this.length += length;
    if (this.length > record.bytes.length) {
      const larger = Buffer.allocUnsafeSlow(Math.max(this.length, 2 * record.bytes.length));
      record.bytes.copy(larger, 0, 0, start);
      record.over(larger);
    }
    record.start = start;
    return start;
  }
}
