/**
 * Shares the event loop between all the work of one gateway. Four kinds of work wait here: requests, slices of reads,
 * storage's background work, and new deletions. Each has a queue, and a rule for how much of it runs in one turn.
 *
 * Invariant: requests hold the loop for one slice, plus the step that was running when the slice ended. Parties take
 * turns, however much each has queued, and `Throttle` pauses one that has had more than its share.
 */
import { type Clock, nextTurn } from '../../storage/api/clock.js';
import { READ_SLICE_MS, type StorageScheduler } from '../../storage/api/scheduler.js';
import { FairQueue } from './fair-queue.js';
import type { Party } from './party.js';
import { LONG_STEP_MS, Throttle } from './throttle.js';

const REQUEST_SLICE_MS = 1.5;
const SUBJECT_STEP_MS = 0.5;
const READ_SLICES_PER_TURN = 256;
/** For this long after a publish, reads may be cut into slices as short as this. */
const WRITING_MS = 1000;
const SHORT_READ_SLICE_MS = 0.25;
/** Background work may hold the event loop for this share of the time that it has just waited for it. */
const BACKGROUND_SHARE = 1 / 3;
const BACKGROUND_SLICES_PER_TURN = 64;
/** Background work belongs to no tenant, so it runs in the order of its arrival. */
const NOBODY: Party = { tenant: { id: 0 }, subject: undefined };
/** A deletion starts once in so many turns, and also once in so many milliseconds, because turns can be long. */
const TURNS_PER_DELETION = 8;
const MS_PER_DELETION = 8;

interface Step {
  party: Party;
  resume(): void;
  /** Whether the step is over when `resume` returns. Otherwise it goes on in microtasks. */
  synchronous: boolean;
}

/** A fair queue that calls `serve` for as long as it has items. Each call begins by waiting for the event loop. */
class ServedQueue<T extends object> extends FairQueue<T> {
  readonly #serve: () => Promise<void>;
  #serving = false;

  constructor(serve: () => Promise<void>) {
    super();
    this.#serve = serve;
  }

  override add(party: Party, item: T): void {
    super.add(party, item);
    if (!this.#serving) void this.wake();
  }

  async wake(): Promise<void> {
    if (this.#serving) return;
    this.#serving = true;
    while (!this.empty) await this.#serve();
    this.#serving = false;
  }
}

export class Scheduler implements StorageScheduler {
  /** The eraser sets this while a pass is under way, which slows new deletions down. */
  erasing = false;
  readSliceMs = READ_SLICE_MS;
  readonly #clock: Clock;
  readonly #requests = new ServedQueue<Step>(() => this.#serveRequests());
  readonly #reads = new ServedQueue<() => void>(() => this.#serveReads());
  readonly #background = new ServedQueue<() => void>(() => this.#serveBackground());
  readonly #deletions = new ServedQueue<() => void>(() => this.#serveDeletions());
  #throttle: Throttle | undefined = new Throttle();
  /** The pauses that are in force. Calling one ends it. */
  readonly #pauses = new Set<() => void>();
  #stepEndsAtMs = 0;
  #wroteAtMs = -Infinity;
  /** Whose step is running. */
  #working: Party | undefined;
  #storageCaughtUp = Promise.resolve();
  /** How many deletions may start, with the fraction that earlier turns left over. */
  #deletionCredit = 0;

  /** Requests are always measured in real time. The other kinds of work are measured on `clock`. */
  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Resolves when the party may work. Long work then checks `turnIsOver` between its steps. */
  takeTurn(party: Party): Promise<void> {
    return new Promise((resume) => this.#requests.add(party, { party, resume, synchronous: false }));
  }

  /** The same, but cheaper, for work that awaits nothing and never throws. */
  inTurn(party: Party, work: () => void): void {
    this.#requests.add(party, { party, resume: work, synchronous: true });
  }

  turnIsOver(): boolean {
    return performance.now() >= this.#stepEndsAtMs;
  }

  /** Counts time for which a party has just held the event loop. Work that runs in a turn is counted without this. */
  countTime(party: Party, tookMs: number): void {
    for (const { scope, ms } of this.#throttle?.after(party, tookMs, performance.now()) ?? []) {
      const resume = this.#requests.pause(party, scope);
      const end = (): void => {
        if (!this.#pauses.delete(end)) return;
        resume();
        void this.#requests.wake();
      };
      this.#pauses.add(end);
      setTimeout(end, ms).unref();
    }
  }

  /** Resolves in a later turn of the event loop, once storage has caught up with the writes that it was behind on. */
  async nextIntake(): Promise<void> {
    await nextTurn();
    await this.#storageCaughtUp;
  }

  holdBack(caughtUp: Promise<void>): void {
    this.#storageCaughtUp = this.#storageCaughtUp.then(() => caughtUp);
    if (!this.#working) return;
    this.#stepEndsAtMs = 0;
    const resume = this.#requests.pause(this.#working, 'party');
    void caughtUp.then(() => {
      resume();
      void this.#requests.wake();
    });
  }

  /** Call it at shutdown, which waits for open requests and would otherwise wait for their pauses too. */
  stopThrottling(): void {
    this.#throttle = undefined;
    for (const end of this.#pauses) end();
  }

  read<T>(tenant: number, slice: () => T): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#reads.add({ tenant: { id: tenant }, subject: undefined }, () => {
        try {
          resolve(slice());
        } catch (error) {
          reject(error);
        }
      });
    });
  }

  noteWrite(): void {
    this.#wroteAtMs = this.#clock.monotonic();
  }

  backgroundTurn(): Promise<void> {
    return new Promise((resume) => this.#background.add(NOBODY, resume));
  }

  /** Resolves when the party may start a deletion, which is at once unless a pass of erasure is under way. */
  async deletionTurn(party: Party): Promise<void> {
    if (this.#deletions.empty) {
      if (!this.erasing) return;
      this.#deletionCredit = 1;
    }
    await new Promise<void>((resume) => this.#deletions.add(party, resume));
  }

  async #serveRequests(): Promise<void> {
    await nextTurn();
    const usage = process.cpuUsage();
    let nowMs = performance.now();
    const sliceEndsAtMs = nowMs + REQUEST_SLICE_MS;
    while (nowMs < sliceEndsAtMs) {
      const waiter = this.#requests.take();
      if (!waiter) break;
      this.#working = waiter.party;
      this.#stepEndsAtMs = waiter.party.subject === undefined ? sliceEndsAtMs : nowMs + SUBJECT_STEP_MS;
      if (waiter.synchronous) waiter.resume();
      else await runStep(waiter.resume);
      const tookMs = performance.now() - nowMs;
      nowMs += tookMs;
      this.countTime(waiter.party, tookMs > LONG_STEP_MS ? Math.min(tookMs, cpuMsSince(usage)) : tookMs);
    }
    this.#stepEndsAtMs = 0;
    this.#working = undefined;
  }

  /**
   * Only a few slices run in a turn, so that no tenant's reads can starve another's, or a write. A publish waits for
   * several turns. So beside publishers, reads hold the loop only for about as long as they have just waited for it.
   */
  async #serveReads(): Promise<void> {
    const sinceMs = this.#clock.monotonic();
    await nextTurn();
    const startMs = this.#clock.monotonic();
    const shareMs = startMs - this.#wroteAtMs < WRITING_MS ? startMs - sinceMs : Infinity;
    this.readSliceMs = Math.min(Math.max(shareMs, SHORT_READ_SLICE_MS), READ_SLICE_MS);
    const endMs = startMs + this.readSliceMs;
    for (let slices = 0; slices < READ_SLICES_PER_TURN && !this.#reads.empty; slices++) {
      this.#reads.take()?.();
      if (this.#clock.monotonic() >= endMs) break;
    }
  }

  /**
   * A publish needs a few turns, so every other turn is left free, and on a quiet gateway the rest hold one slice
   * each. On a busy gateway turns are long, and that would never meet a deadline, so the share grows with the wait.
   */
  async #serveBackground(): Promise<void> {
    const sinceMs = this.#clock.monotonic();
    await nextTurn();
    await nextTurn();
    const startMs = this.#clock.monotonic();
    const endMs = startMs + Math.floor((startMs - sinceMs) * BACKGROUND_SHARE);
    for (let slices = 0; slices < BACKGROUND_SLICES_PER_TURN && !this.#background.empty; slices++) {
      await runStep(this.#background.take() as () => void);
      if (this.#clock.monotonic() >= endMs) break;
    }
  }

  /**
   * A receipt costs about as much to finish as to make. So a flood of deletions that kept its pace during a pass would
   * leave a larger pass behind it each time, until no deadline was met. Deletions are slowed, but never stopped.
   */
  async #serveDeletions(): Promise<void> {
    const sinceMs = this.#clock.monotonic();
    await nextTurn();
    this.#deletionCredit += 1 / TURNS_PER_DELETION + (this.#clock.monotonic() - sinceMs) / MS_PER_DELETION;
    const allowed = this.erasing ? Math.floor(this.#deletionCredit) : Infinity;
    this.#deletionCredit %= 1;
    for (let started = 0; started < allowed && !this.#deletions.empty; started++) this.#deletions.take()?.();
  }
}

/** Resumes work that is waiting, and resolves once that has gone as far as it can without the event loop. */
async function runStep(resume: () => void): Promise<void> {
  resume();
  // This runs inside a microtask, so the tick comes only after every other microtask, which is when the step has ended.
  await new Promise((resolve) => process.nextTick(resolve));
}

/** A step is not to blame for time in which the system ran another process. */
function cpuMsSince(usage: NodeJS.CpuUsage): number {
  const { user, system } = process.cpuUsage(usage);
  return (user + system) / 1000;
}
