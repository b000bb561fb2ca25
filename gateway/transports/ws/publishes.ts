/**
 * One socket's batches: stored in the order of their numbers, and answered in that order.
 *
 * Invariant: no batch reaches a partition ahead of an earlier one that the client must send again. A partition treats
 * every number up to the highest that it has seen as a duplicate, so the earlier batch would be lost. Once a batch
 * needs a retry, later ones are therefore dropped, until the client starts again from its oldest unconfirmed batch.
 */
import { malformed, type Reader } from '../../../sdk/protocol/bytes.js';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { type Retry, ServerFrame } from '../../../sdk/protocol/frames.js';
import type { Acknowledgements } from '../../core/api/messaging.js';
import { acksFrame, type BatchHeader, readBatchHeader, readDrafts } from './batches.js';
import type { Peer } from './peer.js';

/** The most batches that a client may have unanswered. It also bounds the results kept for one session. */
export const MAX_OPEN_BATCHES = 32;
const OPERATION = 'messages.publish';

interface Entry {
  number: number;
  /** Sends the answer, once that is known. */
  answer?: () => void;
  /** Set as soon as any part fails in a way that sending it again may cure. */
  retry?: TopicmuxError;
}

export class Publishes {
  readonly #peer: Peer;
  readonly #session: string | undefined;
  readonly #held: (bytes: number, batches: number) => void;
  #unanswered: Entry[] = [];
  /** The number that must come next, or undefined while the client is yet to start again. */
  #expected: number | undefined;
  #retried = false;
  #lastWaiting: Promise<void> | undefined;
  #onIdle: (() => void) | undefined;

  /** `held` gets a frame's size and 1 when the core takes its batch, and both negated when the core is done. */
  constructor(peer: Peer, session: string | undefined, held: (bytes: number, batches: number) => void) {
    this.#peer = peer;
    this.#session = session;
    this.#held = held;
  }

  get keepUntilMs(): number {
    return this.#peer.core.clock.now() + this.#peer.core.config.sessionRetentionMs;
  }

  /** Throws only if the client has broken the protocol. */
  receive(number: number, reader: Reader, frame: Buffer): void {
    const header = readBatchHeader(reader);
    if (this.#session === undefined) throw malformed('a client that publishes must name its session in Hello');
    if (number <= header.confirmed || number > header.confirmed + MAX_OPEN_BATCHES) {
      throw malformed(`a batch's number must be from 1 to ${MAX_OPEN_BATCHES} above the one that it confirms`);
    }
    if (number !== this.#expected) {
      const starts = number === header.confirmed + 1 && this.#unanswered.length === 0;
      if (this.#expected === undefined && this.#retried && !starts) return;
      if (!starts || number < (this.#expected ?? 0)) throw malformed(`batch ${number} is out of order`);
    }
    this.#expected = number + 1;
    const entry: Entry = { number };
    this.#unanswered.push(entry);
    const session = this.#session;
    const store = (): void => this.#store(entry, header, reader, frame, session);
    const confirming = this.#peer.core.confirm();
    try {
      if (confirming || this.#lastWaiting) this.#storeLater(entry, frame.length, confirming, store);
      else store();
    } catch (thrown) {
      this.#refuse(entry, thrown);
    }
  }

  /** Resolves when every batch that the core has taken has been answered. */
  idle(): Promise<void> {
    return new Promise((resolve) => {
      this.#onIdle = resolve;
      this.#flush();
    });
  }

  /** Stores a batch once the node is up to date, and after the batches that were waiting for that already. */
  #storeLater(entry: Entry, bytes: number, confirming: Promise<void> | undefined, store: () => void): void {
    this.#held(bytes, 1);
    const turn = Promise.allSettled([confirming, this.#lastWaiting]).then(([confirmation]) => {
      if (this.#lastWaiting === turn) this.#lastWaiting = undefined;
      this.#held(-bytes, -1);
      const place = this.#unanswered.indexOf(entry);
      if (place < 0 || this.#unanswered.slice(0, place).some(({ retry }) => retry)) return;
      try {
        if (confirmation.status === 'rejected') throw confirmation.reason;
        store();
      } catch (thrown) {
        this.#refuse(entry, thrown);
      }
    });
    this.#lastWaiting = turn;
  }

  #store(entry: Entry, header: BatchHeader, reader: Reader, frame: Buffer, id: string): void {
    const { core, caller } = this.#peer;
    if (core.clock.now() >= header.keepUntilMs) {
      const message =
        'The publish was sent too long ago for the gateway to tell whether it has it. Read the topic to see.';
      entry.retry = new TopicmuxError('outcome_unknown', message);
      throw entry.retry;
    }
    // A caller that is already over its rate is turned away before its drafts cost anything.
    core.quotas.admit(caller, 0, 0);
    const drafts = readDrafts(reader, frame, header.count, core.config.limits);
    const keepUntilMs = Math.min(header.keepUntilMs, this.keepUntilMs + core.config.sessionRetentionMs);
    const stored = core.messaging.publish(caller, drafts, {
      atomic: header.atomic,
      session: { id, number: entry.number, confirmed: header.confirmed, keepUntilMs },
      onPartitionFailure: (error) => this.#noteFailure(entry, error),
    });
    this.#held(frame.length, 1);
    const settle = (answer: () => void): void => {
      this.#held(-frame.length, -1);
      entry.answer = entry.retry ? () => this.#askAgain(entry, false) : answer;
      this.#flush();
    };
    stored.then(
      (acks) => settle(this.#acknowledgement(entry, acks)),
      (thrown) => {
        const error = this.#peer.explain(thrown, OPERATION);
        this.#noteFailure(entry, error ?? new TopicmuxError('unavailable', 'The connection is closing.'));
        const message = `The batch may or may not be stored. ${error?.message}`;
        const unknown = new TopicmuxError('outcome_unknown', message, { requestId: error?.requestId });
        settle(() => this.#peer.outlet.sendJson(ServerFrame.Refused, entry.number, unknown));
      },
    );
  }

  #acknowledgement(entry: Entry, acks: Acknowledgements): () => void {
    for (const error of acks.errors.values()) this.#noteFailure(entry, error);
    return () => this.#peer.outlet.send(acksFrame(entry.number, acks, this.#peer.trace(OPERATION)));
  }

  /** Answers a batch that failed before it reached any partition. */
  #refuse(entry: Entry, thrown: unknown): void {
    const error = this.#peer.explain(thrown, OPERATION);
    if (error && (error.retryable || entry.retry)) entry.retry = error;
    if (!error) entry.answer = () => {};
    else if (!entry.retry) entry.answer = () => this.#peer.outlet.sendJson(ServerFrame.Refused, entry.number, error);
    else {
      this.#hold();
      entry.answer = () => this.#askAgain(entry, true);
    }
    this.#flush();
  }

  #noteFailure(entry: Entry, error: TopicmuxError): void {
    // An entry that is no longer listed belongs to an attempt that the client has already been told to repeat.
    if (!error.retryable || entry.retry || !this.#unanswered.includes(entry)) return;
    entry.retry = error;
    this.#hold();
  }

  #hold(): void {
    this.#expected = undefined;
    this.#retried = true;
  }

  #askAgain(entry: Entry, untouched: boolean): void {
    this.#unanswered = [];
    const cause = entry.retry as TopicmuxError;
    // A failure of only some of the batch's messages has not been logged yet.
    const error = cause.requestId ? cause.toJSON() : this.#peer.trace(OPERATION).explain(cause);
    const retry: Retry = { error, untouched, keepUntil: this.keepUntilMs };
    this.#peer.outlet.sendJson(ServerFrame.Retry, entry.number, retry);
  }

  #flush(): void {
    while (this.#unanswered[0]?.answer) this.#unanswered.shift()?.answer?.();
    if (this.#unanswered.length === 0) this.#onIdle?.();
  }
}
