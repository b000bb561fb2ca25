import type { Clock } from '../../api/clock.js';
import type { StoredMessage } from '../../api/message.js';
import { READ_SLICE_MS } from '../../api/scheduler.js';
import { LoggedMessage } from '../../log/logged-message.js';
import type { RecordView } from '../../log/record.js';
import { RecordBuffer } from '../../log/record-buffer.js';

/** However slow the disk, this many steps are taken, so that a small page comes whole. */
const MIN_STEPS = 128;
const MAX_STEPS = 8192;
const MAX_SLICE_BYTES = 2 * 2 ** 20;

/** Slices are built synchronously and never nest, so one buffer serves them all. */
const gathered = new RecordBuffer();

/** Gathers one slice of messages into a buffer of exactly their size, and says when the slice has done enough. */
export class SliceBuilder {
  count = 0;
  steps = 0;
  readonly #limit: number;
  readonly #maxBytes: number;
  readonly #clock: Clock;
  readonly #endMs: number;

  constructor(bounds: { limit: number; maxBytes: number }, clock: Clock) {
    this.#limit = bounds.limit;
    this.#maxBytes = Math.min(bounds.maxBytes, MAX_SLICE_BYTES);
    this.#clock = clock;
    this.#endMs = clock.monotonic() + READ_SLICE_MS;
    gathered.clear();
  }

  /** Call it before looking at each record or entry. False means that the slice ends here. */
  step(): boolean {
    if (this.count >= this.#limit || ++this.steps > MAX_STEPS) return false;
    return this.steps % MIN_STEPS !== 0 || this.#clock.monotonic() < this.#endMs;
  }

  /** False means that the message does not fit, and the slice ends before it. */
  add(record: RecordView): boolean {
    if (this.count > 0 && gathered.length + record.length > this.#maxBytes) return false;
    gathered.addCopy(record);
    this.count++;
    return true;
  }

  finish(partition: number): StoredMessage[] {
    return LoggedMessage.allIn(partition, gathered.bytes);
  }
}
