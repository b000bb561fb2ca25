/** Checks every record of one log, and describes what is damaged. It changes nothing. */

import { decodeFields, newerFormat } from '../log/extensions.js';
import { Flag, RecordType, type RecordView } from '../log/record.js';
import { type ScannedFile, Scanner, Step } from '../log/scanner.js';
import { encodeSegmentHeader, SEGMENT_HEADER_BYTES } from '../log/segment-header.js';
import { findTail } from '../log/tail.js';
import type { DiskFile } from '../platform/disk.js';
import { nameOf, type PinnedLog, type PinnedSegment } from './pinned-log.js';
import { recoverSalt } from './salt.js';

/** The end of a loss that reaches to the end of its log. Unlike Infinity, JSON can hold it. */
export const OPEN_END = Number.MAX_SAFE_INTEGER;

export interface LostMessage {
  tenant: number;
  topic: string;
  topicId: number;
  offset: number;
  /** Whether a checksum vouches for these. */
  certain: boolean;
}

/** One piece of damage in a log, and the records that it may have cost. */
export interface Harm {
  kind: 'damaged' | 'header' | 'cut' | 'missing' | 'foreign';
  file: string;
  position: number;
  length: number;
  /** The lost sequences lie strictly between these. There may be none. */
  after: number;
  before: number;
  /** The times of the intact records on either side, where there are any. */
  fromMs?: number;
  toMs?: number;
  /** Whether both copies of a deletion, a setting or a revocation may be among them. */
  hidesTwins: boolean;
  /** Whether compaction has left records out before them. */
  followsGaps?: boolean;
  /** Set when the damage lies in one record that can still be told. */
  single?: LostMessage | 'other';
  /** Whether the checkpoint had seen the lost records, and so knows what they did. */
  known?: boolean;
  /** Set by a repair on the loss of a log's end, from which every cursor is refused. */
  rolledBack?: boolean;
}

export interface LogInspection {
  harms: Harm[];
  records: number;
  bytes: number;
  /** The last sequence that is still there. */
  sequence: number;
  /** The time of the last intact record that has one. */
  timeMs?: number;
  /** The end of the last segment that compaction has rewritten. */
  compactedThrough: number;
}

export interface LogListener {
  scanned(bytes: number): void;
  record?(record: RecordView): void;
}

type Segments = Pick<PinnedLog, 'place' | 'segments'>;

const KNOWN_TYPES = new Set<number>(Object.values(RecordType));

export function losesRecords({ after, before }: Harm): boolean {
  return before > after + 1;
}

/** What can be read of a segment, which for the active one is its whole commits. Undefined if nothing can. */
export function readablePart(segment: PinnedSegment): (ScannedFile & { end: number }) | undefined {
  const { file, base, end } = segment;
  const salt = file && (segment.header?.salt ?? recoverSalt(file));
  if (!file || salt === undefined) return undefined;
  const whole = { salt, base, end, bytes: file.size(), read: (into: Uint8Array, at: number) => file.read(into, at) };
  if (end !== Infinity) return whole;
  const { bytes, sequence } = findTail(whole);
  return { ...whole, bytes, end: sequence };
}

export function inspectLog(log: Segments, listener: LogListener): LogInspection {
  return new Inspector(log, listener).run();
}

class Inspector {
  readonly #log: Segments;
  readonly #listener: LogListener;
  readonly #found: LogInspection = { harms: [], records: 0, bytes: 0, sequence: 0, compactedThrough: 0 };
  /** The harms that no intact record has followed yet. */
  #open: Harm[] = [];

  constructor(log: Segments, listener: LogListener) {
    this.#log = log;
    this.#listener = listener;
  }

  run(): LogInspection {
    for (const segment of this.#log.segments) {
      const bytes = segment.file?.size() ?? 0;
      this.#inspect(segment, bytes);
      this.#found.bytes += bytes;
      this.#listener.scanned(bytes);
    }
    return this.#found;
  }

  #inspect(segment: PinnedSegment, length: number): void {
    const { storeId, partition } = this.#log.place;
    const { file, header, base } = segment;
    const whole = { position: 0, length, after: base - 1, before: Math.min(segment.end + 1, OPEN_END) };
    if (header && (header.storeId !== storeId || header.partition !== partition || header.base !== base)) {
      this.#add(segment, { kind: 'foreign', ...whole, hidesTwins: true });
      return;
    }
    const part = readablePart(segment);
    if (header?.compacted) this.#found.compactedThrough = segment.end;
    this.#found.sequence = part?.end ?? (segment.end === Infinity ? base - 1 : segment.end);
    if (!file || !part) {
      this.#add(segment, { kind: file ? 'damaged' : 'missing', ...whole, hidesTwins: true });
      return;
    }
    if (!header || !startsWith(file, encodeSegmentHeader(header))) {
      this.#add(segment, { kind: 'header', ...whole, length: SEGMENT_HEADER_BYTES, before: base, hidesTwins: false });
    }
    this.#scan(segment, part);
  }

  #scan(segment: PinnedSegment, part: ScannedFile & { end: number }): void {
    const scanner = new Scanner(part, SEGMENT_HEADER_BYTES);
    const { record } = scanner;
    let after = segment.base - 1;
    let closed = false;
    for (let step = scanner.next(); step !== Step.End; step = scanner.next()) {
      if (step === Step.Record) {
        after = record.sequence;
        closed = record.type === RecordType.Mark && after === part.end;
        this.#pass(record);
        continue;
      }
      const { position, length } = scanner.damage;
      const salvaged = scanner.salvage();
      const certain = salvaged?.intact(part.salt) === true;
      let before = Math.min(scanner.damage.before, part.end + 1);
      let single: Harm['single'] = salvaged && 'other';
      if (salvaged?.type === RecordType.Mark) before = after + 1;
      if (salvaged?.type === RecordType.Message) {
        const { tenant, name: topic, topicId, offset } = salvaged;
        single = { tenant, topic, topicId, offset, certain };
      }
      // Damage at the end of a file may also be where it was cut.
      closed = scanner.nextPosition === part.bytes && (!salvaged || salvaged.type === RecordType.Mark);
      const hidesTwins = (scanner.damage.hidesTwins || closed) && !salvaged && before > after + 1;
      this.#add(segment, { kind: 'damaged', position, length, after, before, hidesTwins, single });
    }
    if (closed || segment.end === Infinity) return;
    this.#add(segment, { kind: 'cut', position: part.bytes, length: 0, after, before: part.end + 1, hidesTwins: true });
  }

  #pass(record: RecordView): void {
    const { type, time } = record;
    if (!KNOWN_TYPES.has(type) && !(record.flags & Flag.Optional)) throw newerFormat(`a record of type ${type}`);
    if (type === RecordType.Message) decodeFields(record.bytes, record.nameEnd, record.payloadStart);
    if (type !== RecordType.Mark && type !== RecordType.Blank) this.#found.records++;
    if (this.#open.length > 0) for (const harm of this.#open.splice(0)) harm.toMs = time;
    this.#found.timeMs = time || this.#found.timeMs;
    this.#listener.record?.(record);
  }

  #add(segment: PinnedSegment, parts: Omit<Harm, 'file'>): void {
    const { timeMs: fromMs, compactedThrough } = this.#found;
    const harm = { ...parts, file: nameOf(this.#log.place, segment), fromMs, followsGaps: compactedThrough > 0 };
    this.#found.harms.push(harm);
    this.#open.push(harm);
  }
}

function startsWith(file: DiskFile, expected: Buffer): boolean {
  const found = Buffer.alloc(expected.length);
  return file.read(found, 0) === found.length && found.equals(expected);
}
