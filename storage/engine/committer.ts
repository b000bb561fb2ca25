/**
 * Group commit. Whatever is staged while one commit is being synced forms the next, so a sync is shared by as many
 * writers as arrived during the one before it. Records staged in one turn of the event loop are in one commit.
 */
import { type Clock, nextTurn } from '../api/clock.js';
import { standingBy } from '../api/failures.js';
import type { Log } from '../log/log.js';
import type { RecordView } from '../log/record.js';
import { RecordBuffer } from '../log/record-buffer.js';
import type { Upstream } from './upstream.js';

/** After this long without a commit, a mark record is appended to show that the last commit was synced whole. */
const MARK_DELAY_MS = 200;
const MAX_STAGED_BYTES = 32 * 2 ** 20;
/** A commit is alone if it is this small, its turn was this short, and no other commit or job is under way. */
const LONE_BYTES = 16 * 1024;
const LONE_TURN_MS = 0.5;
/** A commit that goes upstream, unless it is small, waits while more keeps coming: until it is this old or large. */
const GATHER_MS = 50;
const GATHER_BYTES = { least: 4 * 1024, most: 512 * 1024 };
/** A large request takes a few turns of the event loop to arrive. Idle turns take microseconds. */
const QUIET_TURNS = 4;

/** How many committers have work. It is kept per thread, since a sync that holds the thread holds up all of them. */
let running = 0;

class Commit {
  readonly durable: Promise<void>;
  readonly callbacks: (() => void)[] = [];
  /** False while it holds only records that nobody waits for. */
  wanted = false;
  resolve!: () => void;
  reject!: (error: unknown) => void;

  constructor(readonly beganAtMs: number) {
    this.durable = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
    // Background writers do not wait for their commits; the engine hears of a failure anyway.
    this.durable.catch(() => {});
  }
}

export interface CommitListener {
  /** `records` is reused after the call. */
  durable(records: Buffer): void;
  failed(error: unknown): void;
  /** Whether the disk is full. An idle log then gets no mark. */
  isFull(): boolean;
  /** Whether a checkpoint or a merge is writing, which can make a sync slow. */
  hasJobs(): boolean;
}

export class Committer {
  readonly counters = { syncs: 0, syncMs: 0, bytesAppended: 0 };
  /** False while the log only copies its upstream. Change it only when nothing is staged. */
  leading: boolean;
  readonly #upstream: Upstream | undefined;
  readonly #log: Log;
  readonly #clock: Clock;
  readonly #listener: CommitListener;
  #staging = new RecordBuffer();
  #spare = new RecordBuffer();
  #open: Commit | undefined;
  #writing: Commit | undefined;
  #loop: Promise<void> | undefined;
  #refusal: { error: unknown } | undefined;
  #cancelMark: (() => void) | undefined;
  #markWanted = false;
  #rollWanted = false;
  #unhurried = false;

  constructor(log: Log, clock: Clock, listener: CommitListener, upstream?: Upstream) {
    this.leading = !upstream;
    this.#upstream = upstream;
    this.#log = log;
    this.#clock = clock;
    this.#listener = listener;
  }

  get stagedBytes(): number {
    return this.#staging.length;
  }

  /** Whether so much is staged that publishers must wait for the commit. */
  get overfull(): boolean {
    return this.#staging.length > (this.#upstream?.maxStagedBytes ?? MAX_STAGED_BYTES);
  }

  get idle(): boolean {
    return !this.#open && !this.#writing;
  }

  /** The buffer of the next commit, which this schedules. */
  stage(): RecordBuffer {
    if (!this.leading) throw standingBy();
    if (this.#unhurried) this.#begin();
    else this.#schedule();
    return this.#staging;
  }

  /**
   * Stages records without starting a commit: they join the next one. A sync for each slice of a sweep would use
   * up the operations that a cloud disk allows in a second, and publishers would wait for more.
   */
  unhurried(stage: () => void): void {
    this.#unhurried = true;
    try {
      stage();
    } finally {
      this.#unhurried = false;
    }
  }

  /** Stages a record that came from upstream, and returns the copy. */
  stageCopy(record: RecordView): RecordView {
    this.#schedule();
    this.#staging.addCopy(record);
    return this.#staging.record;
  }

  /** A record that the partition's own writer has staged, and that is not yet durable. */
  findStaged(sequence: number): RecordView | undefined {
    return this.#staging.find(sequence) ?? this.#spare.find(sequence);
  }

  /** Resolves when all that is staged is durable. */
  flush(): Promise<void> {
    if (this.#refusal) return Promise.reject(this.#refusal.error);
    return (this.#open ? this.#schedule() : this.#writing)?.durable ?? Promise.resolve();
  }

  /** Calls back when all that is staged is durable, just before the writers hear. */
  afterCommit(callback: () => void): void {
    this.#schedule().callbacks.push(callback);
  }

  /** Resolves when all that is durable now is in a sealed segment. */
  roll(): Promise<void> {
    this.#rollWanted = true;
    return this.#schedule().durable;
  }

  /** Drops what is staged and refuses more. Resolves when the commit that was being written has ended. */
  async stop(error: unknown): Promise<void> {
    this.#refusal ??= { error };
    this.#cancelMark?.();
    this.#open?.reject(this.#refusal.error);
    this.#open = undefined;
    await this.#loop;
  }

  /** Arranges for a mark after the last commit, unless another commit comes first. */
  markWhenIdle(): void {
    if (this.#cancelMark || this.#refusal || this.#log.marked) return;
    const { sequence } = this.#log;
    this.#cancelMark = this.#clock.after(MARK_DELAY_MS, () => {
      this.#cancelMark = undefined;
      if (this.#loop) return;
      if (this.#log.sequence > sequence) {
        this.markWhenIdle();
      } else if (!this.#listener.isFull()) {
        this.#markWanted = true;
        this.#loop = this.#run();
      }
    });
  }

  #begin(): Commit {
    if (this.#refusal) throw this.#refusal.error;
    this.#open ??= new Commit(this.#clock.monotonic());
    return this.#open;
  }

  #schedule(): Commit {
    const commit = this.#begin();
    commit.wanted = true;
    this.#loop ??= this.#run();
    return commit;
  }

  async #run(): Promise<void> {
    const sinceMs = performance.now();
    running++;
    // Everything that the sockets have ready joins this commit.
    await nextTurn();
    try {
      if (this.#markWanted && !this.#open?.wanted && !this.#log.marked) await this.#log.mark();
      this.#markWanted = false;
      if (this.#open?.wanted) await this.#write(this.#open, this.#isAlone(sinceMs));
      while (this.#open?.wanted) await this.#write(this.#open, false);
    } catch (error) {
      this.#writing?.reject(error);
      this.#listener.failed(error);
    }
    running--;
    this.#loop = undefined;
    this.markWhenIdle();
  }

  #isAlone(sinceMs: number): boolean {
    if (running > 1 || this.#upstream || this.#staging.length > LONE_BYTES) return false;
    return performance.now() - sinceMs <= LONE_TURN_MS && !this.#listener.hasJobs();
  }

  /** A commit costs a broker as much as hundreds of messages do, so a thread that is behind makes fewer. */
  async #gather(commit: Commit): Promise<void> {
    for (let quiet = 0; quiet < QUIET_TURNS && this.#clock.monotonic() - commit.beganAtMs < GATHER_MS; ) {
      const { length } = this.#staging;
      if (length < GATHER_BYTES.least || length >= GATHER_BYTES.most || this.overfull) return;
      await nextTurn();
      quiet = this.#staging.length > length ? 0 : quiet + 1;
    }
  }

  async #write(commit: Commit, alone: boolean): Promise<void> {
    if (this.#upstream && this.leading) {
      await this.#gather(commit);
      if (this.#refusal) return;
    }
    const buffer = this.#staging;
    this.#staging = this.#spare;
    this.#spare = buffer;
    this.#open = undefined;
    this.#writing = commit;
    if (this.#rollWanted) {
      this.#rollWanted = false;
      await this.#log.roll();
    }
    if (buffer.length > 0) {
      const startMs = performance.now();
      const { bytes } = buffer;
      if (this.#upstream && this.leading) await this.#upstream.append(bytes);
      await this.#log.append(bytes, alone);
      this.counters.syncs++;
      this.counters.syncMs += performance.now() - startMs;
      this.counters.bytesAppended += buffer.length;
      this.#listener.durable(bytes);
      buffer.clear();
    }
    for (const callback of commit.callbacks) callback();
    this.#writing = undefined;
    commit.resolve();
  }
}
