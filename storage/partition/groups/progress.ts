/**
 * How far one epoch of a group has got in one partition.
 *
 * Invariant: a matching message at or below its tenant's position is finished, unless its topic is in the ledger, it is
 * at or after that topic's `from`, and no status says that it is done. Each topic in the ledger is in exactly one
 * condition: held by a worker, ready, waiting for a retry, or waiting for its first message to be copied as a dead
 * letter.
 */

import { type Cause, type GroupSpec, Isolation } from '../../api/groups.js';
import { reasonKey } from './keys.js';
import { type FilterTally, Ledger, type LedgerParts } from './ledger.js';
import { ReadyTopics } from './ready-topics.js';
import { Redriven } from './redriven.js';
import { RetryQueue } from './retry-queue.js';
import { type Status, Unfinished } from './unfinished.js';

export interface DeliveryFailure {
  cause: Cause;
  at: number;
  /** In place of the group's backoff. */
  delayMs?: number;
  reason?: string;
  terminal?: boolean;
  /** The message was lost together with others. It becomes a suspect, with no attempt counted and no pause. */
  shared?: boolean;
  /** No connection held it, so nothing shows whether its worker had other pulls. */
  anonymous?: boolean;
}

const DONE = { attempts: 0, cause: 'done', failedAt: 0, delayMs: undefined, isolation: Isolation.None } as const;

export class Progress {
  spec: GroupSpec;
  position: number;
  lastLetter: number;
  filterTally: FilterTally | undefined;
  readonly ledger: Ledger;
  readonly ready = new ReadyTopics();
  /** A queue for each kind of isolation. */
  readonly retries = Object.values(Isolation).map(() => new RetryQueue());
  /** The messages that are to be copied, in the order of their numbers. */
  readonly letters = new Map<Status, Unfinished>();
  readonly #parts: LedgerParts;
  readonly #timeOriginMs: number;

  constructor(parts: LedgerParts, spec: GroupSpec) {
    this.#parts = parts;
    this.#timeOriginMs = parts.clock.now() - parts.clock.monotonic();
    this.spec = spec;
    this.ledger = new Ledger(parts, spec);
    this.position = this.ledger.saved.position;
    this.lastLetter = this.ledger.saved.lastLetter;
    this.filterTally = this.ledger.saved.filter;
    const letters: [Status, Unfinished][] = [];
    for (const topic of this.ledger.topics.values()) {
      for (const status of topic.statuses) if (status.letter > 0) letters.push([status, topic]);
    }
    for (const [status, topic] of letters.sort(([one], [other]) => one.letter - other.letter)) {
      this.letters.set(status, topic);
    }
    for (const topic of this.ledger.topics.values()) this.schedule(topic);
  }

  /** The time for leases and pauses. It starts from the date, so that it can be stored, but it never steps. */
  now(): number {
    return this.#timeOriginMs + this.#parts.clock.monotonic();
  }

  /** Infinity when no topic waits for a retry. */
  get nextRetryAt(): number {
    return Math.min(...this.retries.map(({ nextAt }) => nextAt));
  }

  get suspectsDue(): Isolation[] {
    const now = this.now();
    return [Isolation.OwnPull, Isolation.OwnWorker].filter((isolation) => this.retries[isolation].nextAt <= now);
  }

  /** The topics that wait for a retry. */
  waiting(): Unfinished[] {
    return this.retries.flatMap((queue) => queue.all());
  }

  retryAt({ attempts, failedAt, delayMs }: Status): number {
    const { backoffMs } = this.spec;
    return failedAt + (delayMs ?? backoffMs[Math.min(attempts, backoffMs.length) - 1] ?? 0);
  }

  /** Follows a definition at once, also in the topics that are waiting. */
  define(spec: GroupSpec): void {
    const backoffChanged = String(spec.backoffMs) !== String(this.spec.backoffMs);
    this.spec = spec;
    if (backoffChanged) for (const topic of this.waiting()) this.schedule(topic);
    if (spec.deadLetter === undefined) for (const [status, topic] of this.letters) this.returnToWorkers(status, topic);
    const revision = spec.filterRevision ?? 0;
    if ((this.filterTally || spec.filter !== undefined) && this.filterTally?.revision !== revision) {
      this.filterTally = { revision, since: this.position, failures: 0 };
    }
  }

  /** Call it as the group moves past the message for good, so that none is counted twice. */
  countFilterFailure(): void {
    if (this.filterTally) this.filterTally = { ...this.filterTally, failures: this.filterTally.failures + 1 };
  }

  /** For a message that the scan has just reached. The caller delivers it, or schedules its topic. */
  open(topicId: number, sequence: number, tenant = this.spec.tenant): Unfinished {
    const topic = new Unfinished(topicId, sequence, sequence, tenant);
    this.ledger.add(topic);
    return topic;
  }

  /** Makes a topic ready, queues it for a retry, or forgets it, according to its first unfinished message. */
  schedule(topic: Unfinished): void {
    if (topic.held.length > 0) return;
    if (topic.retryIndex >= 0) for (const queue of this.retries) queue.remove(topic);
    if (this.ready.any) this.ready.delete(topic);
    if (topic.from > topic.last) {
      this.advance(topic, Infinity);
      this.ledger.remove(topic);
      return;
    }
    const status = topic.statusAt(topic.from);
    if (!status || status.cause === 'done') this.ready.add(topic);
    else if (status.letter === 0) this.retries[status.isolation].add(topic, this.retryAt(status));
  }

  /** Notes that nothing of the topic before `from` is left to do. */
  advance(topic: Unfinished, from: number): void {
    if (from <= topic.from) return;
    // A queue that is dropped whole is empty, or is a deleted tenant's, whose facts `cleanup.ts` removes.
    if (topic instanceof Redriven && from < Infinity) topic.dequeue(from);
    topic.from = from;
    this.ledger.changed(topic);
    if (topic.statuses.length === 0 || topic.statuses[0].sequence >= from) return;
    for (const status of topic.statuses) if (status.sequence < from) this.#retire(status);
    topic.statuses = topic.statuses.filter(({ sequence }) => sequence >= from);
  }

  /** For a message that is no longer held. Only what is finished lies between one held message and the next. */
  finish(topic: Unfinished, sequence: number): void {
    if (sequence === topic.from) this.advance(topic, topic.held[0]?.sequence ?? sequence + 1);
    else this.#setStatus(topic, { sequence, ...DONE, letter: 0 });
    this.schedule(topic);
  }

  /** Notes a failure of a message that is no longer held. */
  fail(topic: Unfinished, sequence: number, failure: DeliveryFailure): void {
    const { cause, at, reason, terminal, shared } = failure;
    const { journal } = this.#parts;
    const old = topic.statusAt(sequence);
    const attempts = (old?.attempts ?? 0) + (shared ? 0 : 1);
    const isolation = this.#isolationAfter(failure, old?.isolation ?? Isolation.None, attempts);
    // A first disconnection is most often a worker that was stopped, and another can carry on at once.
    const delayMs = shared || (cause === 'disconnect' && !old?.isolation) ? 0 : failure.delayMs;
    const status: Status = { sequence, attempts, cause, failedAt: Math.floor(at), delayMs, isolation, letter: 0 };
    this.#setStatus(topic, status);
    if (reason !== undefined) journal.putFact(reasonKey(this.spec, sequence), reason);
    const givesUp = this.spec.deadLetter !== undefined && !shared && (terminal || attempts >= this.spec.maxDeliveries);
    if (givesUp) this.makeLetter(topic, status);
    else this.schedule(topic);
  }

  /** For a failed message that is no longer held. */
  makeLetter(topic: Unfinished, status: Status): void {
    // Sequences leap forward after a restore from backup, so a number is not used twice even then.
    this.lastLetter = Math.max(this.lastLetter + 1, this.#parts.state.sequence);
    status.letter = this.lastLetter;
    this.letters.set(status, topic);
    this.ledger.changed(topic);
    this.schedule(topic);
  }

  endPause(topic: Unfinished, status: Status): void {
    status.delayMs = 0;
    this.ledger.changed(topic);
    this.schedule(topic);
  }

  /** Sends a dead letter that cannot be copied back to the workers. */
  returnToWorkers(status: Status, topic: Unfinished): void {
    status.letter = 0;
    this.letters.delete(status);
    this.ledger.changed(topic);
    this.schedule(topic);
  }

  reasonOf({ cause, sequence }: Status): string | undefined {
    return cause === 'nack' ? this.#parts.state.facts.get<string>(reasonKey(this.spec, sequence)) : undefined;
  }

  save(): void {
    const { position, lastLetter } = this;
    this.ledger.save({ position, lastLetter, hasLetters: this.letters.size > 0, filter: this.filterTally });
  }

  #isolationAfter({ cause, shared, anonymous }: DeliveryFailure, before: Isolation, attempts: number): Isolation {
    if (cause === 'nack') return Isolation.None;
    if (before === Isolation.OwnWorker || (shared && before === Isolation.OwnPull)) return Isolation.OwnWorker;
    // All of a process's pulls time out when it dies. So a last attempt runs alone, or a good message could fail too.
    const isLastNext = this.spec.deadLetter !== undefined && attempts + 1 >= this.spec.maxDeliveries;
    return anonymous && !shared && isLastNext ? Isolation.OwnWorker : Isolation.OwnPull;
  }

  #setStatus(topic: Unfinished, status: Status): void {
    const old = topic.statusAt(status.sequence);
    if (old) this.#retire(old);
    topic.setStatus(status);
    this.ledger.changed(topic);
  }

  #retire(status: Status): void {
    this.letters.delete(status);
    if (status.cause === 'nack') this.#parts.journal.deleteFact(reasonKey(this.spec, status.sequence));
  }
}
