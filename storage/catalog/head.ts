/**
 * A topic's head: all that a publish needs to know of it, as about 100 bytes and its name inside a larger buffer.
 * A million objects would take several times that, and slow every garbage collection.
 */

/** The numbers, as doubles, in the order in which they end a head. */
const TOPIC_ID = 0;
const NEXT_OFFSET = 1;
const FIRST_OFFSET = 2;
const MESSAGES = 3;
const BYTES = 4;
const CREATED_AT = 5;
const LAST_PUBLISH_AT = 6;
const LAST_SEQUENCE = 7;
const SNAPSHOT_SEQUENCE = 8;
const EXPIRES_AT = 9;
const COMPACT_AT = 10;
export const HEAD_NUMBERS = 11;

/**
 * Byte positions of what comes before them. The hash is the key's. The stamp is the cache's own, and in a file it is
 * the checksum. The key is the tenant, big-endian so that it sorts, and then the name, padded with zeros.
 */
export const HASH_AT = 0;
export const STAMP_AT = 4;
export const FLAGS_AT = 8;
export const USED_AT = 9;
export const NAME_BYTES_AT = 10;
export const SIZE_AT = 11;
export const KEY_AT = 12;
export const NAME_AT = 16;
/** A head's size counts these, and its start and its numbers are aligned to them. */
export const SIZE_UNIT_BYTES = 8;

export const HeadFlag = {
  /** The topic has been dropped, and an older run may still have its head. */
  Gone: 1,
  Sealed: 2,
  /** A fact holds more about it: see `TopicDetails`. */
  Detailed: 4,
  DeadLetters: 8,
  /** It has had a correction. */
  Corrected: 16,
  /** It has been compacted by key, which its settings may no longer say. This is not logged. */
  Compacted: 32,
  /** A publish has expired its old messages since background expiry last came by. */
  ExpiredByPublish: 128,
} as const;

const DOLLAR = 0x24;

function bytesBeforeNumbers(nameBytes: number): number {
  return (NAME_AT + nameBytes + SIZE_UNIT_BYTES - 1) & -SIZE_UNIT_BYTES;
}

export function headBytes(nameBytes: number): number {
  return bytesBeforeNumbers(nameBytes) + HEAD_NUMBERS * Float64Array.BYTES_PER_ELEMENT;
}

/** Three views of one buffer of heads. */
export interface HeadMemory {
  bytes: Buffer;
  words: Int32Array;
  numbers: Float64Array;
}

export const MAX_NAME_BYTES = 255;
export const MAX_HEAD_BYTES = headBytes(MAX_NAME_BYTES);

export function viewsOf(array: Uint8Array): HeadMemory {
  const { buffer, byteOffset, length } = array;
  return {
    bytes: Buffer.from(buffer, byteOffset, length),
    words: new Int32Array(buffer, byteOffset, length >>> 2),
    numbers: new Float64Array(buffer, byteOffset, length >>> 3),
  };
}

export function newMemory(bytes: number): HeadMemory {
  return viewsOf(Buffer.allocUnsafeSlow(Math.ceil(bytes / 8) * 8));
}

export function sizeAt({ bytes }: HeadMemory, start: number): number {
  return bytes[start + SIZE_AT] * SIZE_UNIT_BYTES;
}

export function numbersAt({ bytes }: HeadMemory, start: number): number {
  return start + bytesBeforeNumbers(bytes[start + NAME_BYTES_AT]);
}

export function isGone({ bytes }: HeadMemory, start: number): boolean {
  return (bytes[start + FLAGS_AT] & HeadFlag.Gone) !== 0;
}

/** Returns the head's size. A call into native code would cost more than this loop. */
export function copyHead(from: HeadMemory, start: number, to: HeadMemory, at: number): number {
  const size = sizeAt(from, start);
  const source = from.words;
  const target = to.words;
  for (let word = 0; word < size >> 2; word++) target[(at >> 2) + word] = source[(start >> 2) + word];
  return size;
}

/** Points at a head in the cache. It is valid until the cache is next trimmed, so never across an `await`. */
export class Head {
  readonly start: number;
  readonly #memory: HeadMemory;
  readonly #first: number;

  constructor(memory: HeadMemory, start: number) {
    this.#memory = memory;
    this.start = start;
    this.#first = numbersAt(memory, start) >> 3;
  }

  /** The sequence of the record that created the topic. */
  get topicId(): number {
    return this.#memory.numbers[this.#first + TOPIC_ID];
  }
  set topicId(value: number) {
    this.#memory.numbers[this.#first + TOPIC_ID] = value;
  }
  get nextOffset(): number {
    return this.#memory.numbers[this.#first + NEXT_OFFSET];
  }
  set nextOffset(value: number) {
    this.#memory.numbers[this.#first + NEXT_OFFSET] = value;
  }
  get firstOffset(): number {
    return this.#memory.numbers[this.#first + FIRST_OFFSET];
  }
  set firstOffset(value: number) {
    this.#memory.numbers[this.#first + FIRST_OFFSET] = value;
  }
  get messages(): number {
    return this.#memory.numbers[this.#first + MESSAGES];
  }
  set messages(value: number) {
    this.#memory.numbers[this.#first + MESSAGES] = value;
  }
  get bytes(): number {
    return this.#memory.numbers[this.#first + BYTES];
  }
  set bytes(value: number) {
    this.#memory.numbers[this.#first + BYTES] = value;
  }
  get createdAt(): number {
    return this.#memory.numbers[this.#first + CREATED_AT];
  }
  set createdAt(value: number) {
    this.#memory.numbers[this.#first + CREATED_AT] = value;
  }
  /** This and the four below are 0 for "none". */
  get lastPublishAt(): number {
    return this.#memory.numbers[this.#first + LAST_PUBLISH_AT];
  }
  set lastPublishAt(value: number) {
    this.#memory.numbers[this.#first + LAST_PUBLISH_AT] = value;
  }
  get lastSequence(): number {
    return this.#memory.numbers[this.#first + LAST_SEQUENCE];
  }
  set lastSequence(value: number) {
    this.#memory.numbers[this.#first + LAST_SEQUENCE] = value;
  }
  get snapshotSequence(): number {
    return this.#memory.numbers[this.#first + SNAPSHOT_SEQUENCE];
  }
  set snapshotSequence(value: number) {
    this.#memory.numbers[this.#first + SNAPSHOT_SEQUENCE] = value;
  }
  /** Nothing of the topic expires before this. */
  get expiresAt(): number {
    return this.#memory.numbers[this.#first + EXPIRES_AT];
  }
  set expiresAt(value: number) {
    this.#memory.numbers[this.#first + EXPIRES_AT] = value;
  }
  /** When to look for superseded keys. */
  get compactAt(): number {
    return this.#memory.numbers[this.#first + COMPACT_AT];
  }
  set compactAt(value: number) {
    this.#memory.numbers[this.#first + COMPACT_AT] = value;
  }

  get flags(): number {
    return this.#memory.bytes[this.start + FLAGS_AT];
  }
  set flags(value: number) {
    this.#memory.bytes[this.start + FLAGS_AT] = value;
  }
  get sealed(): boolean {
    return (this.flags & HeadFlag.Sealed) !== 0;
  }
  get tenant(): number {
    return this.#memory.bytes.readUInt32BE(this.start + KEY_AT);
  }
  get nameLength(): number {
    return this.#memory.bytes[this.start + NAME_BYTES_AT];
  }
  get reserved(): boolean {
    return this.#memory.bytes[this.start + NAME_AT] === DOLLAR;
  }
  get nameBytes(): Buffer {
    return this.#memory.bytes.subarray(this.start + NAME_AT, this.start + NAME_AT + this.nameLength);
  }
  get name(): string {
    return this.#memory.bytes.toString('utf8', this.start + NAME_AT, this.start + NAME_AT + this.nameLength);
  }
}
