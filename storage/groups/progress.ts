/**
 * How far one epoch of a group has got in one partition.
 *
 * Invariant: a matching message at or below `position` is finished, unless its topic is in the ledger, it is at or
 * after that topic's `from`, and no mark says that it is done. Each topic in the ledger is in exactly one condition:
 * held by a worker, ready, waiting for a retry, or waiting for its first message to be copied as a dead letter.
 */
import type { Engine } from '../engine/engine.js';
import type { Cause, GroupSpec } from './api.js';
import { reasonKey } from './keys.js';
import { Ledger } from './ledger.js';
import { RetryQueue } from './retry-queue.js';
import { type Mark, Unfinished } from './unfinished.js';

export interface Setback {
  cause: Cause;
  at: number;
  /** In place of the group's backoff. */
  delayMs?: number;
  reason?: string;
  terminal?: boolean;
}

export class Progress {
  spec: GroupSpec;
  position: number;
  lastLetter: number;
  readonly ledger: Ledger;
  /** In the order in which they became so. */
  readonly ready = new Set<Unfinished>();
  readonly retries = new RetryQueue();
  /** The messages that are to be copied, in the order of their numbers. */
  readonly letters = new Map<Mark, Unfinished>();
  readonly #engine: Engine;

  constructor(engine: Engine, spec: GroupSpec) {
    this.#engine = engine;
    this.spec = spec;
    this.ledger = new Ledger(engine, spec);
    this.position = this.ledger.saved.position;
    this.lastLetter = this.ledger.saved.lastLetter;
    const letters: [Mark, Unfinished][] = [];
    for (const topic of this.ledger.topics.values()) {
      for (const mark of topic.marks) if (mark.letter > 0) letters.push([mark, topic]);
    }
    for (const [mark, topic] of letters.sort(([one], [other]) => one.letter - other.letter)) {
      this.letters.set(mark, topic);
    }
    for (const topic of this.ledger.topics.values()) this.schedule(topic);
  }

  /** For a message that the scan has just reached, and that is about to be delivered. */
  open(topicId: number, sequence: number): Unfinished {
    const topic = new Unfinished(topicId, sequence, sequence);
    this.ledger.add(topic);
    return topic;
  }

  /** Puts a topic in the condition that its first message calls for. */
  schedule(topic: Unfinished): void {
    if (topic.held.length > 0) return;
    this.retries.remove(topic);
    if (this.ready.size > 0) this.ready.delete(topic);
    if (topic.from > topic.last) {
      this.advance(topic, Infinity);
      this.ledger.remove(topic);
      return;
    }
    const mark = topic.markAt(topic.from);
    if (!mark || mark.cause === 'done') this.ready.add(topic);
    else if (mark.letter === 0) this.retries.add(topic, mark.retryAt);
  }

  /** Notes that nothing of the topic before `from` is left to do. */
  advance(topic: Unfinished, from: number): void {
    if (from <= topic.from) return;
    topic.from = from;
    this.ledger.changed(topic);
    if (topic.marks.length === 0 || topic.marks[0].sequence >= from) return;
    for (const mark of topic.marks) if (mark.sequence < from) this.#retire(mark);
    topic.marks = topic.marks.filter(({ sequence }) => sequence >= from);
  }

  /** For a message that is no longer held. Only what is finished lies between one held message and the next. */
  finish(topic: Unfinished, sequence: number): void {
    if (sequence === topic.from) this.advance(topic, topic.held[0]?.sequence ?? sequence + 1);
    else this.#mark(topic, { sequence, attempts: 0, cause: 'done', retryAt: 0, letter: 0 });
    this.schedule(topic);
  }

  /** Counts an attempt against a message that is no longer held. */
  fail(topic: Unfinished, sequence: number, { cause, at, delayMs, reason, terminal }: Setback): void {
    const { journal, state } = this.#engine;
    const { backoffMs, maxDeliveries, deadLetter } = this.spec;
    const attempts = (topic.markAt(sequence)?.attempts ?? 0) + 1;
    const retryAt = Math.ceil(at + (delayMs ?? backoffMs[Math.min(attempts, backoffMs.length) - 1] ?? 0));
    const mark = { sequence, attempts, cause, retryAt, letter: 0 };
    this.#mark(topic, mark);
    if (reason !== undefined) journal.putFact(reasonKey(this.spec, sequence), reason);
    if (deadLetter !== undefined && (terminal || attempts >= maxDeliveries)) {
      // Sequences leap forward after a restore from backup, so a number is not used twice even then.
      this.lastLetter = Math.max(this.lastLetter + 1, state.sequence);
      mark.letter = this.lastLetter;
      this.letters.set(mark, topic);
    }
    this.schedule(topic);
  }

  /** Sends a dead letter that cannot be copied back to the workers. */
  reprieve(mark: Mark, topic: Unfinished): void {
    mark.letter = 0;
    this.letters.delete(mark);
    this.ledger.changed(topic);
    this.schedule(topic);
  }

  reasonOf({ cause, sequence }: Mark): string | undefined {
    return cause === 'nack' ? this.#engine.state.facts.get<string>(reasonKey(this.spec, sequence)) : undefined;
  }

  save(): void {
    const { position, lastLetter } = this;
    this.ledger.save({ position, lastLetter, hasLetters: this.letters.size > 0 });
  }

  #mark(topic: Unfinished, mark: Mark): void {
    const old = topic.markAt(mark.sequence);
    if (old) this.#retire(old);
    topic.setMark(mark);
    this.ledger.changed(topic);
  }

  #retire(mark: Mark): void {
    this.letters.delete(mark);
    if (mark.cause === 'nack') this.#engine.journal.deleteFact(reasonKey(this.spec, mark.sequence));
  }
}
