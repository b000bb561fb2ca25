/** Walks a segment's records in order, checks each, and finds the next intact one after damage. */
import { checkTogether } from './joint-checksum.js';
import { At, HEADER_BYTES, RecordType, RecordView } from './record.js';

export interface ScannedFile {
  readonly salt: number;
  /** Where to stop. */
  readonly bytes: number;
  read(into: Uint8Array, position: number): number;
}

export interface Damage {
  position: number;
  length: number;
  /** Any sequence inside lies strictly between these. They are 0 and Infinity where no intact record was seen. */
  after: number;
  before: number;
  /** Whether both copies of a twinned record may be inside. Known only to a scan from the segment's start. */
  hidesTwins: boolean;
}

export const Step = { Record: 0, Damage: 1, End: 2 } as const;
export type Step = (typeof Step)[keyof typeof Step];

const DEFAULT_WINDOW_BYTES = 256 * 1024;
/** The header, the longest name, and room for the usual extensions. */
const MENDED_BYTES = HEADER_BYTES + 512;
/** The header and the longest name. */
const PEEKED_BYTES = HEADER_BYTES + 255;
const RECORDS_CHECKED_ALONE = 8;

export class Scanner {
  /** After a `Record` step, on that record, until the next step. */
  readonly record: RecordView;
  /** Where the latest record or damage starts, and where the next step will. */
  position = 0;
  nextPosition: number;
  /** After a `Damage` step. */
  damage!: Damage;
  readonly #file: ScannedFile;
  readonly #windowBytes: number;
  #windowStart = 0;
  #windowEnd = 0;
  /** The records that follow one another from `#checkedStart` up to this position have passed their checksums. */
  #checkedEnd = 0;
  #checkedStart = 0;
  /** How many records have been looked at since the window was filled. */
  #checks = 0;
  #sequence = 0;
  #twinCount = 0;

  constructor(file: ScannedFile, position: number, window: Buffer = Buffer.allocUnsafeSlow(DEFAULT_WINDOW_BYTES)) {
    this.#file = file;
    this.#windowBytes = window.length;
    this.nextPosition = position;
    this.record = new RecordView(window);
  }

  /**
   * Puts `record` on the next record without reading its payload. False if there seems to be none. Its header and name
   * are not checked, so they may decide only whether to stop before it, never whether to pass over it.
   */
  peek(): boolean {
    const available = this.#file.bytes - this.nextPosition;
    if (available < HEADER_BYTES) return false;
    return this.#load(this.nextPosition, Math.min(PEEKED_BYTES, available)) && this.record.fits(available);
  }

  next(): Step {
    const { record } = this;
    const position = this.nextPosition;
    const end = this.#file.bytes;
    this.position = position;
    if (position >= end) return Step.End;
    if (this.#moveToRecord(position)) {
      this.nextPosition = position + record.length;
      this.#sequence = record.sequence;
      this.#twinCount = record.twinCountAfter;
      return Step.Record;
    }
    // The damaged length may point at a later record, past intact ones, so every byte is tried.
    let resume = position + 1;
    while (resume < end && !this.#moveToRecord(resume)) resume++;
    const length = resume - position;
    const found = resume < end;
    const hidesTwins = found ? ((record.twinCount - this.#twinCount) & 0xffff) > 1 : length > HEADER_BYTES;
    const before = found ? record.sequence + (record.type === RecordType.Mark ? 1 : 0) : Infinity;
    this.damage = { position, length, after: this.#sequence, before, hidesTwins };
    this.nextPosition = resume;
    return Step.Damage;
  }

  /**
   * After a `Damage` step: the one record that the damage is in, if that can be told, so that the loss can be pinned
   * on its topic. Only its header and name are to be used. One flipped bit among those is found by trying each.
   */
  salvage(): RecordView | undefined {
    const { position, length, after, before } = this.damage;
    if (length < HEADER_BYTES) return undefined;
    const record = new RecordView(Buffer.allocUnsafeSlow(length));
    const { bytes } = record;
    if (this.#file.read(bytes, position) < length) return undefined;
    const whole = (): boolean => record.length === length && record.fits(length);
    for (let bit = 0; bit < 8 * Math.min(length, MENDED_BYTES); bit++) {
      bytes[bit >> 3] ^= 1 << (bit & 7);
      if (whole() && record.intact(this.#file.salt)) return record;
      bytes[bit >> 3] ^= 1 << (bit & 7);
    }
    const inOrder = record.sequence > after && record.sequence < before;
    return whole() && inOrder && record.type === RecordType.Message ? record : undefined;
  }

  #moveToRecord(position: number): boolean {
    const { record } = this;
    const available = this.#file.bytes - position;
    if (available < HEADER_BYTES || !this.#load(position, HEADER_BYTES) || !record.fits(available)) return false;
    // These cheap checks rule out most positions before a checksum is computed.
    if (record.bytes[record.start + At.Sequence + 7] !== 0 || record.sequence < this.#sequence) return false;
    return this.#load(position, record.length) && this.#intact(position);
  }

  /** Once a scan has passed a few records, the rest of the window is checked at once. Damage is found one by one. */
  #intact(position: number): boolean {
    const { record } = this;
    const { salt } = this.#file;
    if (++this.#checks === RECORDS_CHECKED_ALONE) {
      const end = checkTogether(record, record.start, this.#windowEnd - this.#windowStart, salt);
      this.#checkedStart = position;
      this.#checkedEnd = end === undefined ? 0 : this.#windowStart + end;
    }
    if (position !== this.#checkedStart || position >= this.#checkedEnd) return record.intact(salt);
    this.#checkedStart += record.length;
    return true;
  }

  #load(position: number, length: number): boolean {
    const { record } = this;
    if (position < this.#windowStart || position + length > this.#windowEnd) {
      // What follows a large record is likely large too, and a part of it in the window would be read again.
      const bytes = length > this.#windowBytes / 4 ? length + PEEKED_BYTES : this.#windowBytes;
      if (length > record.bytes.length) record.over(Buffer.allocUnsafeSlow(bytes));
      const wanted = record.bytes.subarray(0, Math.min(bytes, this.#file.bytes - position));
      this.#checks = 0;
      this.#checkedEnd = 0;
      this.#windowStart = position;
      this.#windowEnd = position + this.#file.read(wanted, position);
    }
    record.start = position - this.#windowStart;
    return position + length <= this.#windowEnd;
  }
}
