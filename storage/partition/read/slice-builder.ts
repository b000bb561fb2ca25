import type { Clock } from '../../api/clock.js';
import type { StoredMessage } from '../../api/message.js';
import { READ_SLICE_MS } from '../../api/scheduler.js';
import { LoggedMessage } from '../../log/logged-message.js';
import type { RecordView } from '../../log/record.js';
import { RecordBuffer } from '../../log/record-buffer.js';
import type { Disk } from '../../platform/disk.js';

/** The time is checked only once in so many steps, so a small page comes whole unless it has to wait for the disk. */
const MIN_STEPS = 128;
const MAX_STEPS = 8192;
const MAX_SLICE_BYTES = 2 * 2 ** 20;

/** Slices are built synchronously and never nest, so one buffer serves them all. */
const gathered = new RecordBuffer();

/** Is given each record, which is valid only during the call. The slice then has no messages of its own. */
export type RecordTaker = (record: RecordView) => void;

/** Gathers one slice of messages into a buffer of exactly their size, and says when the slice has done enough. */
export class SliceBuilder {
  count = 0;
  /** The length of the records added. */
  bytes = 0;
  steps = 0;
  /** Whether the slice has run out of time after waiting for the disk. */
  cold = false;
  readonly #limit: number;
  readonly #maxBytes: number;
  readonly #strict: boolean;
  readonly #clock: Clock;
  readonly #endMs: number;
  readonly #disk: Pick<Disk, 'misses'> | undefined;
  readonly #take: RecordTaker | undefined;
  readonly #misses: number | undefined;

  /** Without `disk`, the slice never ends as `cold`. */
  constructor(
    bounds: { limit: number; maxBytes: number; strict?: boolean; maxMs?: number },
    clock: Clock,
    disk?: Pick<Disk, 'misses'>,
    take?: RecordTaker,
  ) {
    this.#disk = disk;
    this.#take = take;
    this.#misses = disk?.misses();
    this.#limit = bounds.limit;
    this.#maxBytes = Math.min(bounds.maxBytes, MAX_SLICE_BYTES);
    this.#strict = bounds.strict === true;
    this.#clock = clock;
    this.#endMs = clock.monotonic() + (bounds.maxMs ?? READ_SLICE_MS);
    gathered.clear();
  }

  /** Call it before looking at each record or entry. False means that the slice ends here. */
  step(): boolean {
    if (this.count >= this.#limit || ++this.steps > MAX_STEPS) return false;
    const missed = this.steps > 1 && this.#disk?.misses() !== this.#misses;
    if ((!missed && this.steps % MIN_STEPS !== 0) || this.#clock.monotonic() < this.#endMs) return true;
    this.cold = missed;
    return false;
  }

  /** Ask before reading a record: one that is read and does not fit is read again by the next slice. */
  fits(recordBytes: number): boolean {
    return (this.count === 0 && !this.#strict) || this.bytes + recordBytes <= this.#maxBytes;
  }

  /** False means that the message does not fit, and the slice ends before it. */
  add(record: RecordView): boolean {
    if (!this.fits(record.length)) return false;
    if (this.#take) this.#take(record);
    else gathered.addCopy(record);
    this.bytes += record.length;
    this.count++;
    return true;
  }

  finish(partition: number): StoredMessage[] {
    return LoggedMessage.allIn(partition, gathered.bytes);
  }
}
