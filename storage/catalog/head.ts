/**
 * A topic's head: all that a publish needs to know of it, as about 100 bytes and its name inside a larger buffer.
 * A million objects would take several times that, and slow every garbage collection.
 */

/** The numbers, as doubles, in the order in which they start a head. */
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

/** Byte positions of the rest. The key is the tenant, big-endian so that it sorts, and then the name. */
export const STAMP_AT = 88;
export const FLAGS_AT = 92;
export const USED_AT = 93;
export const NAME_BYTES_AT = 94;
export const KEY_AT = 96;
export const NAME_AT = 100;

export const HeadFlag = {
  /** The topic has been dropped, and SQLite may not know yet. */
  Gone: 1,
  Sealed: 2,
  /** A fact holds more about it: see `TopicDetails`. */
  Detailed: 4,
  DeadLetters: 8,
} as const;

const DOLLAR = 0x24;

export function headBytes(nameBytes: number): number {
  return (NAME_AT + nameBytes + 7) & ~7;
}

/** Covers a head and its key, but for the stamp, where SQLite's copy keeps the result. */
export function headChecksum(bytes: Uint8Array, words: Int32Array, start: number): number {
  let sum = 0x811c9dc5;
  for (let word = start / 4; word < (start + STAMP_AT) / 4; word++) {
    sum = Math.imul(sum ^ words[word], 0x9e3779b1);
    sum ^= sum >>> 15;
  }
  const end = start + NAME_AT + bytes[start + NAME_BYTES_AT];
  for (let at = start + FLAGS_AT; at < end; at++) sum = Math.imul(sum ^ bytes[at], 0x01000193);
  return sum | 0;
}

/** Three views of one buffer of heads. */
export interface HeadMemory {
  bytes: Buffer;
  words: Int32Array;
  numbers: Float64Array;
}

/** Points at a head in the cache. It is valid until the cache is next trimmed, so never across an `await`. */
export class Head {
  readonly start: number;
  readonly #memory: HeadMemory;
  readonly #first: number;

  constructor(memory: HeadMemory, start: number) {
    this.#memory = memory;
    this.start = start;
    this.#first = start >> 3;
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
