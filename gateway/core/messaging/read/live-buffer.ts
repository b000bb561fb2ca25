/**
 * The live messages of one partition that a reader has been offered and has not returned yet.
 *
 * Invariant: while `current`, the buffer holds every durable message that matches the reader's topics and that it has
 * not passed. If that becomes too much, the buffer drops them all and the reader goes back to the log. It becomes
 * current again only through a read that reached the end and passed all that was announced.
 */
import type { StoredMessage } from '../../../../storage/api/message.js';

/** One commit's messages for one name or pattern. All who subscribe to that share it. */
export interface LiveBatch {
  messages: StoredMessage[];
  bytes: number;
  /** The hub has announced nothing between this sequence and the commit. */
  after: number;
}

const MAX_HELD_BYTES = 8 * 2 ** 20;
const MAX_HELD_BATCHES = 1024;

export class LiveBuffer {
  current = false;
  /** The reader has no unread message at or below this sequence, so a read of the log may start there. */
  quietThrough = 0;
  #held: LiveBatch[] | undefined;
  #heldBytes = 0;
  #announced = 0;
  #invalidated = false;

  get holding(): boolean {
    return this.#held !== undefined;
  }

  /** Without `keep` the batch is only noted. */
  offer(batch: LiveBatch, keep: boolean): void {
    this.#announced = Math.max(this.#announced, batch.messages[batch.messages.length - 1].sequence);
    if (!this.current) return;
    if (this.#held) this.#held.push(batch);
    else this.#held = [batch];
    this.#heldBytes += batch.bytes;
    if (!keep || this.#heldBytes > MAX_HELD_BYTES || this.#held.length > MAX_HELD_BATCHES) this.dropHeld();
  }

  dropHeld(): void {
    if (!this.#held) return;
    this.quietThrough = this.#held[0].after;
    this.#held = undefined;
    this.#heldBytes = 0;
    this.current = false;
  }

  /** Something was deleted: only a read that starts from now on can tell what is left. */
  invalidate(): void {
    this.dropHeld();
    this.current = false;
    this.#invalidated = true;
  }

  /** Call it before each read of the log, and `reachedEnd` after one that has passed everything through `sequence`. */
  startRead(): void {
    this.#invalidated = false;
  }

  reachedEnd(sequence: number): void {
    this.current = !this.#invalidated && sequence >= this.#announced;
  }

  /** The held messages above `sequence`, in order, each once although several patterns may have matched it. */
  peek(sequence: number): StoredMessage[] {
    const held = this.#held ?? [];
    if (held.length === 1 && held[0].messages[0].sequence > sequence) return held[0].messages;
    const messages: StoredMessage[] = [];
    let ordered = true;
    let last = sequence;
    for (const batch of held) {
      for (const message of batch.messages) {
        if (message.sequence <= sequence) continue;
        ordered &&= message.sequence > last;
        last = message.sequence;
        messages.push(message);
      }
    }
    return ordered ? messages : [...new Set(messages)].sort((a, b) => a.sequence - b.sequence);
  }

  /** Forgets the batches that lie wholly at or below `sequence`. */
  pass(sequence: number): void {
    const isLeft = ({ messages }: LiveBatch): boolean => messages[messages.length - 1].sequence > sequence;
    this.#held = this.#held?.some(isLeft) ? this.#held.filter(isLeft) : undefined;
    this.#heldBytes = this.#held?.reduce((sum, batch) => sum + batch.bytes, 0) ?? 0;
  }
}
