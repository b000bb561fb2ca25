/**
 * Sealed batches, from their first sending to their answer.
 *
 * Invariant: batches are sent in the order of their numbers and answered in that order, and after any interruption
 * sending starts again from the oldest that has no answer. The gateway recognises a number that it has stored, for
 * as long as the batch's `keepUntil` says, so each is stored once and none overtakes another.
 */

import type { Channel } from '../connection/connection.js';
import { errorFrom, type Link } from '../connection/link.js';
import { MAX_TIMER_MS, retryDelayMs } from '../connection/waiting.js';
import { malformed, type Reader } from '../protocol/bytes.js';
import { TopicmuxError } from '../protocol/errors.js';
import { type Retry, ServerFrame } from '../protocol/frames.js';
import type { Batch } from './batch.js';

/** The most bytes in flight. It keeps the gateway busy during a sync, and more would only queue up there. */
export const WINDOW_BYTES = 4 * 2 ** 20;
const THROTTLED_MS = 10_000;

export class Outbox implements Channel {
  /** The size of all batches here, sent or not. */
  bytes = 0;
  /** Every batch up to this number has been settled. */
  confirmed = 0;
  lastNumber = 0;
  readonly #batches: Batch[] = [];
  readonly #progressed: () => void;
  #link: Link | undefined;
  /** How many batches, from the oldest, have been sent on this link and await their answer. */
  #sent = 0;
  #sentBytes = 0;
  /** How many batches may be in flight. It drops to one after a refusal, since the gateway drops those behind it. */
  #window = 0;
  #refusals = 0;
  #throttledUntil = 0;
  /** While connected, it times the pause before a retry. Otherwise it fires at the oldest batch's resend deadline. */
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(progressed: () => void) {
    this.#progressed = progressed;
  }

  /** Whether a batch added now would leave at once. */
  get hasRoom(): boolean {
    return this.#sent === this.#batches.length && this.#maySend();
  }

  /** Whether the gateway has lately refused a batch for its rate. */
  get throttled(): boolean {
    return performance.now() < this.#throttledUntil;
  }

  add(batch: Batch): void {
    batch.number = ++this.lastNumber;
    this.#batches.push(batch);
    this.bytes += batch.bytes.length;
    this.#send();
  }

  opened(link: Link): void {
    this.#link = link;
    this.#window = link.welcome.limits.batches;
    this.#setTimer();
    this.#resume();
  }

  frame(type: number, number: number, reader: Reader): void {
    if (type !== ServerFrame.Acks && type !== ServerFrame.Refused && type !== ServerFrame.Retry) return;
    const batch = this.#batches[0];
    if (!this.#link || this.#sent === 0 || batch.number !== number) throw malformed('it answers the wrong batch');
    if (type === ServerFrame.Retry) {
      this.#retry(this.#link, batch, reader.json() as Retry);
      return;
    }
    if (type === ServerFrame.Acks) batch.acknowledge(reader);
    else batch.fail(errorFrom(reader.json()));
    this.#sent--;
    this.#sentBytes -= batch.bytes.length;
    this.#refusals = 0;
    this.#window = Math.min(this.#window + 1, this.#link.welcome.limits.batches);
    this.#dropOldest();
    this.#resume();
  }

  lost(orderly: boolean): void {
    this.#link = undefined;
    this.#rewind(orderly);
    this.#giveUpLate();
  }

  /** Only the user who sent a batch can resend it, and that user has probably signed out. So fail it now. */
  userChanged(error: TopicmuxError): void {
    while (this.#batches[0]?.uncertain) {
      this.#batches[0].fail(error);
      this.#dropOldest();
    }
    this.#progressed();
  }

  closed(error: TopicmuxError): void {
    this.#setTimer();
    for (const batch of this.#batches.splice(0)) batch.fail(error);
    this.bytes = 0;
    this.confirmed = this.lastNumber;
  }

  #maySend(): boolean {
    return !!this.#link && !this.#timer && this.#sent < this.#window && this.#sentBytes < WINDOW_BYTES;
  }

  #resume(): void {
    this.#send();
    this.#progressed();
  }

  #send(): void {
    while (this.#link && this.#sent < this.#batches.length && this.#maySend()) {
      const batch = this.#batches[this.#sent];
      const { limits, keepMs } = this.#link.welcome;
      if (batch.bytes.length > limits.frameBytes) {
        // The gateway's limit is now lower than this batch, and it would drop the connection on every attempt.
        if (this.#sent > 0) return;
        batch.fail(new TopicmuxError('too_large', `The gateway now takes ${limits.frameBytes} bytes in a frame.`));
        this.#dropOldest();
        continue;
      }
      if (!batch.uncertain) {
        batch.keepUntil = this.#link.keepUntil;
        batch.giveUpAtMs = performance.now() + keepMs;
      }
      this.#sent++;
      this.#sentBytes += batch.bytes.length;
      this.#link.send(batch.frame(this.confirmed));
    }
  }

  #retry(link: Link, batch: Batch, { error, untouched, keepUntil }: Retry): void {
    link.keepUntil = keepUntil;
    this.#rewind(untouched);
    this.#window = 1;
    if (error.code === 'rate_limited') this.#throttledUntil = performance.now() + THROTTLED_MS;
    // This code says that the batch's `keepUntil` had passed. One that was never stored simply gets a new one.
    const late = error.code === 'outcome_unknown';
    if (late && batch.uncertain) {
      batch.fail(errorFrom(error));
      this.#dropOldest();
    }
    this.#setTimer(() => this.#resume(), late ? 0 : retryDelayMs(error, this.#refusals++));
    this.#progressed();
  }

  #rewind(untouched: boolean): void {
    if (!untouched) for (const batch of this.#batches.slice(0, this.#sent)) batch.uncertain = true;
    this.#sent = 0;
    this.#sentBytes = 0;
  }

  /** Fails the batches whose resend deadline has passed. Being early is safe: the gateway enforces the deadline. */
  #giveUpLate(): void {
    while (this.#batches[0]?.uncertain && this.#batches[0].giveUpAtMs <= performance.now()) {
      this.#batches[0].fail(new TopicmuxError('unavailable', 'The gateway was away too long to send it again.'));
      this.#dropOldest();
    }
    const oldest = this.#batches[0];
    if (oldest?.uncertain) this.#setTimer(() => this.#giveUpLate(), oldest.giveUpAtMs - performance.now());
    else this.#setTimer();
    this.#progressed();
  }

  #dropOldest(): void {
    const batch = this.#batches.shift() as Batch;
    this.bytes -= batch.bytes.length;
    this.confirmed = batch.number;
  }

  #setTimer(callback?: () => void, delayMs = 0): void {
    clearTimeout(this.#timer);
    const fire = (): void => {
      this.#timer = undefined;
      callback?.();
    };
    this.#timer = callback && setTimeout(fire, Math.min(delayMs, MAX_TIMER_MS));
  }
}
