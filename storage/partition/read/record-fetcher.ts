import { corruptRecord } from '../../api/failures.js';
import type { Log } from '../../log/log.js';
import { HEADER_BYTES, RecordType, RecordView } from '../../log/record.js';
import type { Segment } from '../../log/segment.js';
import type { RecentRecords } from './recent-records.js';

const WINDOW_BYTES = 64 * 1024;
/** A record this near the last read suggests that more will be, so each such read doubles in size, up to a window. */
const NEARBY_BYTES = 4096;
const GUESSED_RECORD_BYTES = 1024;

/** Reads are synchronous and never nest, so one window serves them all. */
export const readWindow = Buffer.allocUnsafeSlow(WINDOW_BYTES);

/** Reads records by sequence within one slice, sharing a read between neighbours in either direction. */
export class RecordFetcher {
  readonly #log: Log;
  readonly #recent: RecentRecords | undefined;
  readonly #record = new RecordView(readWindow);
  #segment: Segment | undefined;
  #start = 0;
  #end = 0;
  #reads = 0;

  /** `recent` is looked in first, and is offered each record that took a read of its own. */
  constructor(log: Log, recent?: RecentRecords) {
    this.#log = log;
    this.#recent = recent;
  }

  /** Undefined if it has been dropped or blanked. The view is valid until the next call. */
  fetch(sequence: number, bytes = GUESSED_RECORD_BYTES): RecordView | undefined {
    const segment = this.#log.segmentOf(sequence);
    const copy = this.#recent?.find(segment, sequence);
    if (copy) return copy;
    const reads = this.#reads;
    const position = segment.locate(sequence);
    if (position < 0 && segment.compacted) return undefined;
    const record = this.#record;
    const intact =
      position >= 0 &&
      this.#load(segment, position, HEADER_BYTES, bytes) &&
      record.fits(segment.bytes - position) &&
      this.#load(segment, position, record.length, record.length) &&
      record.intact(segment.salt) &&
      record.sequence === sequence;
    if (!intact) throw corruptRecord(segment.name, position < 0 ? segment.bytes : position);
    if (record.type === RecordType.Blank) return undefined;
    if (this.#reads > reads) this.#recent?.offer(segment, record);
    return record;
  }

  #load(segment: Segment, position: number, needed: number, expected: number): boolean {
    const record = this.#record;
    const same = segment === this.#segment;
    if (!same || position < this.#start || position + needed > this.#end) {
      if (expected > record.bytes.length) record.over(Buffer.allocUnsafeSlow(expected));
      const nearby = same && position < this.#end + NEARBY_BYTES && position + expected + NEARBY_BYTES > this.#start;
      const grown = Math.min(WINDOW_BYTES, NEARBY_BYTES + 2 * (this.#end - this.#start));
      const length = nearby ? Math.max(grown, expected) : expected;
      const start = nearby && position < this.#start ? Math.max(0, position + expected - length) : position;
      const into = record.part(0, Math.max(0, Math.min(length, segment.bytes - start)));
      this.#reads++;
      this.#segment = segment;
      this.#start = start;
      this.#end = start + segment.read(into, start);
    }
    record.start = position - this.#start;
    return position + needed <= this.#end;
  }
}
