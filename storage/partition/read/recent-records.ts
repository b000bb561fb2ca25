/**
 * Copies of the scattered records that this thread has read lately, so that reading a topic again needs no system call
 * for each message. They lie in a ring, where the newest overwrite the oldest. A record is copied only at its second
 * read, so that one pass through a long topic pushes nothing out.
 *
 * Invariant: a copy is found only under the `edition` of the segment that it came from, so it never outlasts a blanking
 * or a rewrite. It says nothing of whether the message may be shown.
 */
import { RecordView } from '../../log/record.js';
import type { Segment } from '../../log/segment.js';

const RING_BYTES = 4 * 2 ** 20;
/** A larger record costs more to copy than its system call does. */
const MAX_RECORD_BYTES = 4096;
const SLOT_BITS = 15;

export class RecentRecords {
  readonly #record = new RecordView(Buffer.allocUnsafeSlow(RING_BYTES + MAX_RECORD_BYTES));
  /** Each slot has an edition, and the value that `#written` had when its record was copied. */
  readonly #slots = new Float64Array(2 << SLOT_BITS);
  /** For each slot, the sequence that was last offered to it. */
  readonly #offered = new Float64Array(1 << SLOT_BITS);
  #written = 0;

  /** The view is valid until the next call of either method. */
  find({ edition }: Segment, sequence: number): RecordView | undefined {
    const slot = slotOf(edition, sequence);
    const at = this.#slots[slot + 1];
    if (this.#slots[slot] !== edition || this.#written - at > RING_BYTES - MAX_RECORD_BYTES) return undefined;
    this.#record.start = at % RING_BYTES;
    return this.#record.sequence === sequence ? this.#record : undefined;
  }

  /** The record must have passed its checksum. */
  offer({ edition }: Segment, record: RecordView): void {
    if (record.length > MAX_RECORD_BYTES) return;
    const slot = slotOf(edition, record.sequence);
    const isRepeat = this.#offered[slot / 2] === record.sequence;
    this.#offered[slot / 2] = record.sequence;
    if (!isRepeat) return;
    this.#slots[slot] = edition;
    this.#slots[slot + 1] = this.#written;
    this.#record.bytes.set(record.part(record.start, record.end), this.#written % RING_BYTES);
    this.#written += record.length;
  }
}

function slotOf(edition: number, sequence: number): number {
  const mixed = Math.imul(sequence + (edition << 20), 0x9e3779b1);
  return 2 * (Math.imul(mixed ^ (mixed >>> 15), 0x85ebca6b) >>> (32 - SLOT_BITS));
}
