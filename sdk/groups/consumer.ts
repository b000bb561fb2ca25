/**
 * One worker's loop over a group.
 *
 * Invariant: it hands out only jobs whose leases are fresh. Jobs that have waited in the buffer are extended when
 * one is handed out, or handed back if they have waited too long; a lost connection empties the buffer.
 */
import type { Connection } from '../connection/connection.js';
import { type Deferred, deferred, onAbort, retryDelayMs } from '../connection/waiting.js';
import type { Reader } from '../protocol/bytes.js';
import type { TopicmuxError } from '../protocol/errors.js';
import { ClientFrame, startFrame } from '../protocol/frames.js';
import { type Requests, requestFrame } from '../requests/requests.js';
import { type Job, type JobOwner, type NackDetails, ReceivedJob, type Verb } from './job.js';
import { Settler } from './settler.js';

export interface ConsumerParts {
  connection: Connection;
  requests: Requests;
  group: string;
  /** How many jobs to buffer. If it is undefined, that follows how fast the caller's loop takes them. */
  prefetch: number | undefined;
  signal: AbortSignal | undefined;
  /** Called once, when it has stopped and holds nothing. */
  stopped(): void;
}

const PULL_WAIT = '30s';
/** Without `prefetch`, the consumer fetches as many jobs as the loop finishes in this time, up to a bound. */
const PACE_MS = 250;
const MAX_PACED_PREFETCH = 2000;
/**
 * In a group over all tenants, a tenant's new job waits for the next pull, so pulls are frequent: the buffer covers
 * only three round trips, and at least this share of `PACE_MS`. Small pulls keep the round trips short.
 */
const MIN_PACE_SHARE = 1 / 16;
const MAX_SHARED_PREFETCH = 250;
/**
 * Shares of `ackWait` that a job may spend in the buffer before it is extended, and before it is handed back. The
 * gateway adds a tenth to each lease, so a job has a whole `ackWait` from when it is handed out.
 */
const EXTEND_AFTER_SHARE = 1 / 20;
const RELEASE_AFTER_SHARE = 1 / 2;
/** Without `prefetch`, a job that has been buffered this long is handed back, because the loop has stalled. */
const PACED_STALE_MS = 4 * PACE_MS;
const LEFT_UNSETTLED = { reason: 'The worker left its loop, by an exception or a break, without settling the job' };
const DONE = { done: true, value: undefined } as const;

export class Consumer implements AsyncIterableIterator<Job>, JobOwner {
  /** The pull that awaits its answer. */
  pullId: number | undefined;
  /** The group's `ackWait`, as of the last answer. */
  ackWaitMs = 0;
  readonly #parts: ConsumerParts;
  readonly #settler: Settler;
  readonly #stopListening: () => void;
  /** Jobs before `#next` have been handed out. */
  #buffer: ReceivedJob[] = [];
  #next = 0;
  readonly #unsettled = new Set<ReceivedJob>();
  /** The last job handed out, until the loop asks for another. */
  #inHand: ReceivedJob | undefined;
  #pulledAtMs = 0;
  readonly #takers: Deferred<IteratorResult<Job>>[] = [];
  readonly #pace = { startedAt: 0, current: 0, previous: 0 };
  #paceShare = 1;
  #maxPaced = MAX_PACED_PREFETCH;
  #failures = 0;
  /** Set when unread jobs were handed back. No more are pulled until the application's loop asks for one. */
  #stalled = false;
  #retryTimer: ReturnType<typeof setTimeout> | undefined;
  #staleTimer: ReturnType<typeof setTimeout> | undefined;
  #answered: Deferred<void> | undefined;
  #stopping: Promise<void> | undefined;
  #failure: { error: unknown } | undefined;

  constructor(parts: ConsumerParts) {
    const { connection, requests, group, signal } = parts;
    this.#parts = parts;
    this.#settler = new Settler(requests, group, connection.limits.jsonBytes);
    // The loop may still settle the job that it is working on. It sees the abort when it asks for the next one.
    this.#stopListening = onAbort(signal, () => queueMicrotask(() => this.fail(signal?.reason)));
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  next(): Promise<IteratorResult<Job>> {
    const { signal } = this.#parts;
    if (signal?.aborted) this.fail(signal.reason);
    if (this.#failure || this.#stopping) return this.#end();
    this.#stalled = false;
    this.#inHand = undefined;
    const job = this.#takers.length === 0 ? this.#take() : undefined;
    const taker = job ? undefined : deferred<IteratorResult<Job>>();
    if (taker) this.#takers.push(taker);
    this.pull();
    return taker?.promise ?? Promise.resolve({ done: false, value: job as Job });
  }

  /** `for await` calls this on a `break` and on an exception alike, so an unsettled job counts as failed in both. */
  return(): Promise<IteratorResult<Job>> {
    const job = this.#inHand;
    const interrupted = this.#parts.signal?.aborted || this.#failure || this.#stopping;
    if (job && this.#unsettled.has(job) && !interrupted) void this.settle(job, 'nack', LEFT_UNSETTLED);
    return this.close();
  }

  /** Sends what has been settled, hands back the rest without counting an attempt, and resolves when that is done. */
  async close(): Promise<IteratorResult<Job>> {
    this.#stopping ??= this.#stop();
    await this.#stopping;
    return DONE;
  }

  /** Whether a job that it handed out is still to be settled. */
  holds(job: Job): boolean {
    return this.#unsettled.has(job as ReceivedJob);
  }

  settle(job: ReceivedJob, verb: Verb, details?: NackDetails): Promise<void> {
    const wasUnsettled = verb !== 'extend' && this.#unsettled.delete(job);
    // The gateway takes back the topic's later messages too, and will deliver them again after this one. They are
    // released all the same, because a redriven message looks like one of its topic's, but is leased apart from them.
    if (verb === 'nack' || verb === 'release') this.#releaseBuffered((other) => isBehind(other, job));
    const settled = this.#settler.add(job.delivery, verb, details);
    if (verb === 'nack' && wasUnsettled) {
      // A nack with a bad option has settled nothing.
      settled.catch(({ code }) => code === 'invalid_request' && this.#unsettled.add(job));
    }
    return settled;
  }

  /** Asks for more if the loop has started and the buffer is at most half full. */
  pull(): void {
    const { connection, group } = this.#parts;
    if (this.pullId !== undefined || this.#retryTimer || !connection.link) return;
    if (this.#stalled || this.#failure || this.#stopping) return;
    const { current, previous } = this.#pace;
    const paced = Math.ceil(Math.max(current, previous) * this.#paceShare);
    const window = this.#parts.prefetch ?? Math.min(paced - 1, this.#maxPaced);
    const buffered = this.#buffer.length - this.#next;
    const limit = Math.max(window - buffered, Math.min(this.#takers.length, MAX_PACED_PREFETCH));
    if (limit <= 0 || 2 * buffered > Math.max(window, 0) || this.#takers.length + current + previous === 0) return;
    try {
      const id = connection.nextId();
      connection.link.send(requestFrame(connection, ClientFrame.Pull, id, { group, limit, wait: PULL_WAIT }));
      this.pullId = id;
      this.#pulledAtMs = performance.now();
    } catch (error) {
      this.fail(error);
    }
  }

  received(reader: Reader): void {
    const now = performance.now();
    const ackWaitMs = reader.number();
    const staleMs = Math.min(
      RELEASE_AFTER_SHARE * ackWaitMs,
      this.#parts.prefetch === undefined ? PACED_STALE_MS : Infinity,
    );
    // The answer may have lain unread while the process was busy, so its leases may be as old as the pull.
    const arrival = {
      owner: this,
      extendAtMs: this.#pulledAtMs + EXTEND_AFTER_SHARE * ackWaitMs,
      staleAtMs: now + staleMs,
    };
    this.ackWaitMs = ackWaitMs;
    this.#buffer = this.#buffer.slice(this.#next);
    this.#next = 0;
    const jobs = Array.from({ length: reader.number() }, () => new ReceivedJob(reader, arrival));
    this.#buffer.push(...jobs);
    if (reader.position < reader.buffer.length) {
      for (const job of jobs) job.tenant = reader.text();
      this.#buffer = inTurns(this.#buffer);
      this.#maxPaced = MAX_SHARED_PREFETCH;
      this.#paceShare = Math.min(Math.max((3 * (now - this.#pulledAtMs)) / PACE_MS, MIN_PACE_SHARE), 1);
    }
    this.#failures = 0;
    this.#pullEnded();
    if (this.#failure || this.#stopping) this.#releaseBuffered(() => true);
    while (this.#takers.length > 0) {
      const job = this.#take();
      if (!job) break;
      this.#takers.shift()?.resolve({ done: false, value: job });
    }
    this.#watchForStale();
    this.pull();
  }

  refused(error: TopicmuxError): void {
    this.#pullEnded();
    if (!error.retryable) this.fail(error);
    if (this.#failure || this.#stopping) return;
    const again = (): void => {
      this.#retryTimer = undefined;
      this.pull();
    };
    this.#retryTimer = setTimeout(again, retryDelayMs(error, this.#failures++));
  }

  /** When the connection is lost, the gateway takes back every job that it had delivered on it. */
  lost(): void {
    this.#dropBuffered(() => true);
    this.#unsettled.clear();
    this.#pullEnded();
  }

  /** Takes no more work. The loop ends with `error`, or without one, when it next asks for a job. */
  fail(error: unknown): void {
    if (this.#failure || this.#stopping) return;
    this.#failure = { error };
    this.#halt();
    for (const taker of this.#takers.splice(0)) this.#end().then(taker.resolve, taker.reject);
  }

  async #end(): Promise<IteratorResult<Job>> {
    const failure = this.#stopping ? undefined : this.#failure;
    await this.close();
    if (failure) throw failure.error;
    return DONE;
  }

  #halt(): void {
    clearTimeout(this.#retryTimer);
    clearTimeout(this.#staleTimer);
    this.#releaseBuffered(() => true);
    if (this.pullId === undefined || this.#answered) return;
    this.#answered = deferred();
    this.#cancelPull();
  }

  /** The gateway answers a cancelled pull too. */
  #cancelPull(): void {
    if (this.pullId !== undefined)
      this.#parts.connection.link?.send(startFrame(ClientFrame.Cancel, this.pullId).view());
  }

  async #stop(): Promise<void> {
    const { connection, stopped } = this.#parts;
    this.#stopListening();
    this.#halt();
    for (const job of this.#unsettled) void this.settle(job, 'release');
    await this.#answered?.promise;
    // Without a connection there is nothing left to hand back, and the stop must not wait for a new one.
    if (connection.link) {
      const lost = deferred<unknown>();
      connection.listeners.add(lost.resolve);
      await Promise.race([this.#settler.idle(), lost.promise]);
      connection.listeners.delete(lost.resolve);
    }
    for (const taker of this.#takers.splice(0)) taker.resolve(DONE);
    stopped();
  }

  #pullEnded(): void {
    this.pullId = undefined;
    this.#answered?.resolve();
  }

  #take(): ReceivedJob | undefined {
    if (this.#next === this.#buffer.length) return undefined;
    const now = performance.now();
    const { extendAtMs, staleAtMs } = ReceivedJob.arrivalOf(this.#buffer[this.#next]);
    if (now >= staleAtMs) {
      this.#releaseStale(now);
      return this.#take();
    }
    if (now >= extendAtMs) this.#extendBuffered(now);
    const job = this.#buffer[this.#next++];
    const pace = this.#pace;
    if (now - pace.startedAt >= PACE_MS) {
      pace.previous = now - pace.startedAt < 2 * PACE_MS ? pace.current : 0;
      pace.current = 0;
      pace.startedAt = now;
    }
    pace.current++;
    this.#unsettled.add(job);
    this.#inHand = job;
    return job;
  }

  /** Sends the extension at once, because the loop may block the process before the settler's next round. */
  #extendBuffered(now: number): void {
    for (const job of this.#buffer.slice(this.#next)) {
      ReceivedJob.arrivalOf(job).extendAtMs = now + EXTEND_AFTER_SHARE * this.ackWaitMs;
      void job.extend();
    }
    this.#settler.flush();
  }

  /** Hands back jobs that wait behind a slow one, before their leases time out and count as failed attempts. */
  #watchForStale(): void {
    clearTimeout(this.#staleTimer);
    if (this.#next === this.#buffer.length) return;
    const { staleAtMs } = ReceivedJob.arrivalOf(this.#buffer[this.#next]);
    const check = (): void => {
      const first = this.#buffer[this.#next];
      if (first && ReceivedJob.arrivalOf(first).staleAtMs <= staleAtMs) this.#stall(staleAtMs);
      this.#watchForStale();
    };
    this.#staleTimer = setTimeout(check, staleAtMs - performance.now());
  }

  #stall(now: number): void {
    this.#stalled = true;
    this.#cancelPull();
    this.#releaseStale(now);
  }

  #releaseStale(now: number): void {
    this.#releaseBuffered((job) => ReceivedJob.arrivalOf(job).staleAtMs <= now);
  }

  #releaseBuffered(isChosen: (job: ReceivedJob) => boolean): void {
    for (const job of this.#dropBuffered(isChosen)) void this.#settler.add(job.delivery, 'release');
  }

  #dropBuffered(isChosen: (job: ReceivedJob) => boolean): ReceivedJob[] {
    const dropped: ReceivedJob[] = [];
    for (let index = this.#next; index < this.#buffer.length; index++) {
      const job = this.#buffer[index];
      if (isChosen(job)) dropped.push(job);
      else this.#buffer[index - dropped.length] = job;
    }
    this.#buffer.length -= dropped.length;
    return dropped;
  }
}

/** Every tenant's first job, then every tenant's second, and so on. */
function inTurns(jobs: ReceivedJob[]): ReceivedJob[] {
  const rounds: ReceivedJob[][] = [];
  const counts = new Map<string | undefined, number>();
  for (const job of jobs) {
    const round = counts.get(job.tenant) ?? 0;
    counts.set(job.tenant, round + 1);
    rounds[round] ??= [];
    rounds[round].push(job);
  }
  return rounds.flat();
}

function isBehind(job: ReceivedJob, earlier: ReceivedJob): boolean {
  return job.generation === earlier.generation && ReceivedJob.arrivalOf(job) === ReceivedJob.arrivalOf(earlier);
}
