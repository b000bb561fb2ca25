/**
 * The record: a fixed header, a name, tagged extensions and a payload. `docs/format.md` is the reference.
 * A record is a fact that its writer has already decided; replay only applies it.
 */
import { crc32 } from 'node:zlib';
import { getU64, viewOf } from '../platform/numbers.js';

/** Where each header field starts. All are little-endian. */
export const At = {
  Checksum: 0,
  Length: 4,
  Type: 8,
  Flags: 9,
  Format: 10,
  NameBytes: 11,
  Tenant: 12,
  Sequence: 16,
  Time: 24,
  TwinCount: 30,
  TopicId: 32,
  Offset: 40,
  ExtensionBytes: 48,
} as const;
export const HEADER_BYTES = 52;

export const RecordType = {
  Message: 1,
  /** A topic's whole head. It supersedes the topic's earlier ones. */
  Topic: 2,
  /** The tombstone of one generation of a topic. */
  Drop: 3,
  /** The tombstone of single messages. */
  Remove: 4,
  Put: 5,
  Delete: 6,
  /** The results of one batch of a producer's session. */
  Session: 7,
  /** Says that all before it is durable. It repeats the last sequence, and is part of no state. */
  Mark: 8,
  /** A message that waits for its time. It holds a fact, so a delete record ends it. */
  Scheduled: 9,
  /**
   * Stands where a dead record was erased in place. It has that record's length and sequence, and is part of no state.
   */
  Blank: 10,
  /** The batches of idempotent producers that its commit stores. */
  Producers: 11,
} as const;

export const Flag = {
  CommitStart: 1,
  CommitEnd: 2,
  /** The record is written twice, because losing it could bring something back. Both copies have this flag. */
  Twinned: 4,
  /** The second copy. It has the next sequence, but stands for the first. */
  Second: 8,
  /** The message seals its topic. */
  Final: 16,
  /** A reader that does not know the type may pass over the record, and must keep it. */
  Optional: 32,
  /** The gateway made the message's id, which is therefore not remembered for the dedupe window. */
  MadeId: 64,
  /** Only its publisher's membership allowed the scheduled message. */
  AsMember: 128,
} as const;

/** A movable window on one record in a buffer. */
export class RecordView {
  bytes: Buffer;
  view: DataView;
  start = 0;
  /** Asking a view for its buffer is a call into the runtime, which `part` would make for every record. */
  #buffer: ArrayBufferLike;

  constructor(bytes: Buffer) {
    this.bytes = bytes;
    this.view = viewOf(bytes);
    this.#buffer = bytes.buffer;
  }

  over(bytes: Buffer): void {
    this.bytes = bytes;
    this.view = viewOf(bytes);
    this.#buffer = bytes.buffer;
  }

  /** A view of `bytes` between two positions. */
  part(start: number, end: number): Uint8Array {
    return new Uint8Array(this.#buffer, this.bytes.byteOffset + start, end - start);
  }

  get length(): number {
    return this.view.getUint32(this.start + At.Length, true);
  }
  get type(): number {
    return this.bytes[this.start + At.Type];
  }
  get flags(): number {
    return this.bytes[this.start + At.Flags];
  }
  set flags(flags: number) {
    this.bytes[this.start + At.Flags] = flags;
  }
  get format(): number {
    return this.bytes[this.start + At.Format];
  }
  get tenant(): number {
    return this.view.getUint32(this.start + At.Tenant, true);
  }
  get sequence(): number {
    return getU64(this.view, this.start + At.Sequence);
  }
  /** The sequence that the record stands for: its own, or its twin's. */
  get identity(): number {
    return this.flags & Flag.Second ? this.sequence - 1 : this.sequence;
  }
  get time(): number {
    const at = this.start + At.Time;
    return this.view.getUint16(at + 4, true) * 2 ** 32 + this.view.getUint32(at, true);
  }
  /** How many twinned records come before this one in its segment, modulo 2^16. */
  get twinCount(): number {
    return this.view.getUint16(this.start + At.TwinCount, true);
  }
  get topicId(): number {
    return getU64(this.view, this.start + At.TopicId);
  }
  get offset(): number {
    return getU64(this.view, this.start + At.Offset);
  }
  get nameStart(): number {
    return this.start + HEADER_BYTES;
  }
  get nameEnd(): number {
    return this.nameStart + this.bytes[this.start + At.NameBytes];
  }
  get payloadStart(): number {
    return this.nameEnd + this.view.getUint32(this.start + At.ExtensionBytes, true);
  }
  get end(): number {
    return this.start + this.length;
  }
  get name(): string {
    return this.bytes.toString('utf8', this.nameStart, this.nameEnd);
  }
  get payload(): Buffer {
    return this.bytes.subarray(this.payloadStart, this.end);
  }
  /** What the record and its twin take in the log. */
  get footprint(): number {
    return this.flags & Flag.Twinned ? 2 * this.length : this.length;
  }

  /** Whether the header's lengths agree with each other and with the `available` bytes. Check it first. */
  fits(available: number): boolean {
    return available >= HEADER_BYTES && this.length <= available && this.payloadStart <= this.end;
  }

  intact(salt: number): boolean {
    return this.#checksum(salt) === this.view.getUint32(this.start + At.Checksum, true);
  }

  /** Binds the record to its place in a segment. Returns the twin count for the record after it. */
  seal(salt: number, twinCount: number): number {
    this.view.setUint16(this.start + At.TwinCount, twinCount, true);
    this.view.setUint32(this.start + At.Checksum, this.#checksum(salt), true);
    return this.twinCountAfter;
  }

  get twinCountAfter(): number {
    return (this.twinCount + (this.flags & Flag.Twinned ? 1 : 0)) & 0xffff;
  }

  #checksum(salt: number): number {
    return crc32(this.part(this.start + At.Length, this.end), salt);
  }
}
