/**
 * Prepares the arguments or the result of any `Partition` method for a structured clone, to another thread or node.
 * Drafts, messages and buffers point into larger buffers, which a clone would copy whole, and they would lose their
 * classes. So their bytes are gathered into one new buffer, which a thread can take over without another copy.
 */
import { type ErrorBody, TopicmuxError } from '../../sdk/protocol/errors.js';
import { Draft, type DraftOptions, type Format } from '../api/message.js';
import { LoggedMessage } from '../log/logged-message.js';
import { RecordView } from '../log/record.js';

const COLUMNS = 5;
/** The only key of a map that stands for something else. Users' JSON never becomes a map, so it cannot pass for one. */
const PACKED = 'topicmux';

export interface Parcel {
  value: unknown;
  /** It has its `ArrayBuffer` to itself. */
  bytes: Uint8Array<ArrayBuffer> | undefined;
}

/** What stands for a value. `start` and `end` are positions in the parcel's bytes. */
type Packed =
  /** For each draft, the bytes hold its name and payload, and `numbers` their lengths, its hash, format and refusal. */
  | [kind: 'drafts', start: number, numbers: Int32Array, options: unknown]
  | [kind: 'message' | 'messages', start: number, end: number, partition: number]
  | [kind: 'buffer', start: number, end: number]
  | [kind: 'error', body: ErrorBody]
  | [kind: 'signal'];

/** Changes the values inside a map, an array or another object. It is copied only if one of them changes. */
function mapValues(outer: object, change: (inner: unknown) => unknown): unknown {
  if (outer instanceof Map) return new Map(Array.from(outer, ([key, inner]) => [key, change(inner)]));
  if (Array.isArray(outer)) return outer.map(change);
  const fields = outer as Record<string, unknown>;
  let copy = fields;
  for (const name in fields) {
    const changed = change(fields[name]);
    if (changed === fields[name]) continue;
    if (copy === fields) copy = { ...fields };
    copy[name] = changed;
  }
  return copy;
}

function areMessages(values: unknown[]): values is LoggedMessage[] {
  const [first] = values;
  if (!(first instanceof LoggedMessage)) return false;
  return values.every((each) => each instanceof LoggedMessage && each.partition === first.partition);
}

class Packer {
  #length = 0;
  readonly #fills: ((bytes: Buffer) => void)[] = [];

  readonly pack = (value: unknown): unknown => {
    if (typeof value === 'function') throw new TypeError('A function cannot be sent to a partition, or back');
    if (typeof value !== 'object' || value === null) return value;
    const packed = this.#standIn(value);
    if (packed) return new Map([[PACKED, packed]]);
    if (!ArrayBuffer.isView(value)) return mapValues(value, this.pack);
    return value.byteLength === value.buffer.byteLength ? value : (value as Uint8Array).slice();
  };

  gather(): Parcel['bytes'] {
    if (this.#fills.length === 0) return undefined;
    const bytes = Buffer.allocUnsafeSlow(this.#length);
    for (const fill of this.#fills) fill(bytes);
    return bytes;
  }

  #standIn(value: object): Packed | undefined {
    if (Array.isArray(value)) {
      if (value[0] instanceof Draft) return this.#drafts(value);
      return areMessages(value) ? this.#messages('messages', value) : undefined;
    }
    if (value instanceof LoggedMessage) return this.#messages('message', [value]);
    if (value instanceof Buffer) return ['buffer', this.#add(value), this.#length];
    if (value instanceof TopicmuxError) return ['error', value.toJSON()];
    return value instanceof AbortSignal ? ['signal'] : undefined;
  }

  /** Returns where the bytes will start. */
  #reserve(length: number, fill: (bytes: Buffer, at: number) => void): number {
    const start = this.#length;
    this.#length += length;
    this.#fills.push((bytes) => fill(bytes, start));
    return start;
  }

  #add(source: Buffer): number {
    return this.#reserve(source.length, (bytes, at) => bytes.set(source, at));
  }

  /** Records that lie next to each other, as those of a slice do, are copied in one piece. */
  #messages(kind: 'message' | 'messages', messages: LoggedMessage[]): Packed {
    const start = this.#length;
    for (let index = 0; index < messages.length; ) {
      const { bytes, payloadEnd, recordBytes } = messages[index++];
      let end = payloadEnd;
      for (; messages[index]?.bytes === bytes; index++) {
        if (messages[index].payloadEnd - messages[index].recordBytes !== end) break;
        end = messages[index].payloadEnd;
      }
      this.#add(bytes.subarray(payloadEnd - recordBytes, end));
    }
    return [kind, start, this.#length, messages[0].partition];
  }

  #drafts(drafts: Draft[]): Packed {
    const numbers = new Int32Array(COLUMNS * drafts.length);
    let options: Map<number, DraftOptions> | undefined;
    let length = 0;
    for (let index = 0, row = 0; index < drafts.length; index++, row += COLUMNS) {
      const draft = drafts[index];
      numbers[row] = draft.topicEnd - draft.topicStart;
      numbers[row + 1] = draft.payloadEnd - draft.payloadStart;
      numbers[row + 2] = draft.hash;
      numbers[row + 3] = draft.format;
      numbers[row + 4] = draft.refused ? 1 : 0;
      length += numbers[row] + numbers[row + 1];
      if (draft.options) options = (options ?? new Map()).set(index, draft.options);
    }
    const start = this.#reserve(length, (bytes, at) => copyDrafts(drafts, bytes, at));
    return ['drafts', start, numbers, this.pack(options)];
  }
}

function copyDrafts(drafts: Draft[], bytes: Buffer, start: number): void {
  let at = start;
  for (const { topicBytes, topicStart, topicEnd, payloadBytes, payloadStart, payloadEnd } of drafts) {
    for (let from = topicStart; from < topicEnd; from++) bytes[at++] = topicBytes[from];
    at += payloadBytes.copy(bytes, at, payloadStart, payloadEnd);
  }
}

function draftsIn(bytes: Buffer, start: number, numbers: Int32Array, options?: Map<number, DraftOptions>): Draft[] {
  const drafts: Draft[] = [];
  for (let row = 0, at = start; row < numbers.length; row += COLUMNS) {
    const middle = at + numbers[row];
    const end = middle + numbers[row + 1];
    const format = numbers[row + 3] as Format;
    const draft = new Draft(bytes, at, middle, bytes, middle, end, format, options?.get(drafts.length));
    draft.hash = numbers[row + 2];
    draft.refused = numbers[row + 4] === 1;
    drafts.push(draft);
    at = end;
  }
  return drafts;
}

function messagesIn(bytes: Buffer, start: number, end: number, partition: number): LoggedMessage[] {
  const messages: LoggedMessage[] = [];
  const record = new RecordView(bytes);
  for (record.start = start; record.start < end; record.start = record.end) {
    messages.push(new LoggedMessage(partition, record));
  }
  return messages;
}

export function pack(value: unknown): Parcel {
  const packer = new Packer();
  return { value: packer.pack(value), bytes: packer.gather() };
}

const NO_BYTES = Buffer.alloc(0);

/** `signal` gives what takes the place of a signal: one that aborts when the caller's does. */
export function unpack(parcel: unknown, signal?: () => AbortSignal | undefined): unknown {
  const { value, bytes: view } = parcel as Parcel;
  const bytes = view ? Buffer.from(view.buffer, view.byteOffset, view.length) : NO_BYTES;
  const open = (clone: unknown): unknown => {
    if (typeof clone !== 'object' || clone === null || ArrayBuffer.isView(clone)) return clone;
    const packed: Packed | undefined = clone instanceof Map ? clone.get(PACKED) : undefined;
    switch (packed?.[0]) {
      case 'drafts':
        return draftsIn(bytes, packed[1], packed[2], open(packed[3]) as Map<number, DraftOptions> | undefined);
      case 'messages':
        return messagesIn(bytes, packed[1], packed[2], packed[3]);
      case 'message':
        return messagesIn(bytes, packed[1], packed[2], packed[3])[0];
      case 'buffer':
        return bytes.subarray(packed[1], packed[2]);
      case 'error':
        return TopicmuxError.fromJSON(packed[1]);
      case 'signal':
        return signal?.();
      default:
        return mapValues(clone, open);
    }
  };
  return open(value);
}
