/**
 * Decides when a log is compacted, and takes an erasure through its steps: settle the deletions, checkpoint, blank
 * the dead records or rewrite their segments, and scrub SQLite.
 *
 * An erasure runs when it is asked for, when a deadline nears, or when the disk is full. Between erasures, segments
 * that are mostly dead are rewritten for their space.
 */
import { join } from 'node:path';
import type { BackgroundTask } from '../api/background-task.js';
import { Deadline } from '../api/clock.js';
import { erasureStartsAt, windowOpensAt } from '../api/erasure-timing.js';
import type { Uses } from '../engine/parts.js';
import { CHECKED_COPY_PREFIX } from '../log/markers.js';
import type { Segment } from '../log/segment.js';
import { bisect } from '../platform/numbers.js';
import { Compactor, type CompactorParts, type Plan } from './compaction/compactor.js';

type Parts = CompactorParts & Uses<'tasks' | 'catalogMerger'>;

const RECLAIMED_SHARE = 1 / 2;
const SEGMENT_SHARE = 1 / 8;
/** On a full disk, erasures follow each other no faster than this. */
const FULL_DISK_PAUSE_MS = 250;

export class LogEraser {
  readonly compactor: Compactor;
  readonly #parts: Parts;
  readonly #settle: (() => Promise<void>) | undefined;
  readonly #task: BackgroundTask;
  /** The earliest deadline of those who wait for the next pass. */
  #askedByMs: number | undefined;
  /** By the monotonic clock. */
  #lastErasureMs: number;
  /** When the oldest thing died that is still to be erased. */
  #oldestDeath: Deadline;
  /** When SQLite must be scrubbed of the records that were dropped because the upstream had dropped them. */
  #scrubBy: Deadline;

  /** `settle` turns all that is deleted or expired into records that the state knows as garbage. */
  constructor(parts: Parts, settle?: () => Promise<void>) {
    const { clock, space, state, checkpoints, tasks, signal } = parts;
    this.#parts = parts;
    this.#settle = settle;
    this.compactor = new Compactor(parts);
    this.#lastErasureMs = clock.monotonic();
    this.#oldestDeath = new Deadline(clock);
    this.#scrubBy = new Deadline(clock);
    this.#task = tasks.replicaTask('Compaction', () => this.#work());
    const wakeWhenDue = (): void => this.#task.wakeAt(this.#erasureDueAt());
    state.garbage.on('deadline', wakeWhenDue);
    checkpoints.on('saved', () => this.wake());
    const sealing = tasks.replicaTask('Sealing a segment', () => this.#sealEarly());
    state.garbage.on('turnover', () => {
      sealing.wakeAt(0);
      this.wake();
    });
    space.listeners.add(wakeWhenDue);
    signal.addEventListener('abort', () => space.listeners.delete(wakeWhenDue));
    if (parts.log.overwriter.unfinished) state.garbage.startErasureDeadline(clock.now());
    wakeWhenDue();
  }

  wake(): void {
    this.#task.wakeAt(0);
  }

  erase(deadlineMs: number): Promise<void> {
    this.#askedByMs = Math.min(this.#askedByMs ?? Infinity, deadlineMs);
    this.compactor.hurry();
    return this.#task.run();
  }

  async #work(): Promise<number> {
    const { clock, settings, committer, upstream } = this.#parts;
    const askedByMs = this.#askedByMs;
    this.#askedByMs = undefined;
    try {
      if (upstream) await this.#follow(upstream.dropped, askedByMs);
      if (!committer.leading) return clock.now() + this.#scrubBy.leftMs;
      if (askedByMs !== undefined || this.#erasureDueAt() <= clock.now()) await this.#erase(askedByMs ?? Infinity);
      const { horizon, nextExpiryMs } = await this.compactor.findGarbage();
      const opensAt = await this.#reclaim(horizon, askedByMs ?? Infinity);
      // The next pass comes a little after the next fact expires, so that it finds many at once.
      const expiryMs = nextExpiryMs + Math.min(settings.eraseWithinMs / 8, 60_000);
      const scrubAtMs = clock.now() + this.#scrubBy.leftMs;
      return Math.min(this.#erasureDueAt(), scrubAtMs, expiryMs, opensAt);
    } finally {
      this.compactor.progress = undefined;
    }
  }

  /** Space comes back a segment at a time. So while records die, each segment is kept to a small part of its log. */
  async #sealEarly(): Promise<number> {
    const { log, committer, space } = this.#parts;
    const logBytes = log.segments.reduce((sum, segment) => sum + segment.bytes, 0);
    const limitBytes = Math.max(log.segmentBytes / 4, logBytes * SEGMENT_SHARE);
    if (log.active.bytes >= limitBytes && !space.full) await committer.roll();
    return Infinity;
  }

  /**
   * Rewrites the segments that are mostly dead. If they must wait for the compaction window, returns when it opens.
   * Whoever asked for this pass is still waiting, so their deadline holds here too.
   */
  async #reclaim(horizon: number, askedByMs: number): Promise<number> {
    const { state, clock, settings } = this.#parts;
    const isMostlyDead = (segment: Segment): boolean =>
      state.garbage.deadBytes(segment) / segment.bytes >= RECLAIMED_SHARE;
    const plan = (): Plan => ({ rewritten: this.compactor.select(horizon, isMostlyDead) });
    const opensAt = (): number => windowOpensAt(settings.compactionWindow, clock.now());
    if (plan().rewritten.length === 0) return Infinity;
    const startsAt = opensAt();
    if (startsAt > clock.now()) return startsAt;
    const endsAtMs = (): number => this.#endOf(Math.min(askedByMs, this.#erasureDueAt()));
    const givesWay = (): boolean =>
      opensAt() > clock.now() || this.#askedByMs !== undefined || this.#erasureDueAt() <= clock.now();
    await this.compactor.runOrRetry(plan, { horizon, endsAtMs, givesWay });
    return Infinity;
  }

  /** Someone who asks for an erasure during a pass may need that pass to end sooner than it was to. */
  #endOf(deadlineMs: number): number {
    return Math.min(deadlineMs, this.#askedByMs ?? Infinity);
  }

  #erasureDueAt(): number {
    const { settings, clock, space, state } = this.#parts;
    const { compactionWindow, eraseWithinMs } = settings;
    if (state.garbage.since === Infinity || !this.#parts.committer.leading) return Infinity;
    const since = this.#oldestDeathMs();
    if (space.full) return clock.now() + this.#lastErasureMs + FULL_DISK_PAUSE_MS - clock.monotonic();
    return erasureStartsAt(compactionWindow, since, since + eraseWithinMs);
  }

  /** A log that is stamped ahead of the clock has deaths in the future. Their deadline runs from when they are seen. */
  #oldestDeathMs(): number {
    const { clock, state } = this.#parts;
    const nowMs = clock.now();
    this.#oldestDeath.bringForward(Math.min(state.garbage.since, nowMs));
    return nowMs + this.#oldestDeath.leftMs;
  }

  async #erase(askedByMs: number): Promise<void> {
    const { settings, clock, state, log, committer, checkpointer, checkpoints } = this.#parts;
    const { garbage } = state;
    const { compactor } = this;
    compactor.progress = 0;
    await this.#settle?.();
    const erased = garbage.beginErasure();
    await checkpoints.demand();
    const { horizon } = await compactor.findGarbage();
    if (garbage.since === Infinity && compactor.leftovers.size === 0) return;
    if (garbage.unerased.has(log.active)) await committer.roll();
    if (checkpointer.sequence < log.active.base - 1) await checkpoints.demand();
    const deadlineMs = Math.min(askedByMs, this.#oldestDeathMs() + settings.eraseWithinMs);
    const plan = (mayBlank: boolean): Plan => compactor.planErasure(checkpointer.sequence, mayBlank);
    await compactor.runOrRetry(plan, { horizon, endsAtMs: () => this.#endOf(deadlineMs) });
    await log.overwriter.finish();
    await this.#scrub();
    erased();
    this.#oldestDeath = new Deadline(clock);
    this.#lastErasureMs = clock.monotonic();
    checkpoints.changed();
  }

  /** A scrub that fails is withdrawn. On a full disk it would fail every checkpoint, and compaction needs one first. */
  async #scrub(): Promise<void> {
    const { checkpointer } = this.#parts;
    await this.compactor.discard([]);
    await this.#parts.catalogMerger.eraseNames();
    checkpointer.wantScrub(true);
    await this.#parts.checkpoints.demand().finally(() => checkpointer.wantScrub(false));
    // A copy that `verify` makes from now on is of the scrubbed files.
    const { disk, folder } = this.#parts.log.place;
    const copies = disk.list(folder).filter((name) => name.startsWith(CHECKED_COPY_PREFIX));
    if (copies.length > 0) await this.compactor.discard(copies.map((name) => join(folder, name)));
  }

  /** Drops what the upstream has dropped. It lists each tombstone after what that covers, so any prefix is safe. */
  async #follow(dropped: readonly number[], askedByMs: number | undefined): Promise<void> {
    const { clock, settings, log, committer, checkpointer, checkpoints, upstream } = this.#parts;
    const sequences = Float64Array.from(dropped).sort();
    const from = (sequence: number): number => sequences[bisect(sequences.length, (at) => sequences[at] >= sequence)];
    const holdsSome = (segment: Segment): boolean => from(segment.base) <= segment.end;
    const soonMs = clock.now() + settings.eraseWithinMs / 8;
    const askedToScrub = askedByMs !== undefined && !committer.leading;
    if (holdsSome(log.active)) await committer.roll();
    if (sequences.length > 0 || askedToScrub) await checkpoints.demand();
    if (sequences.length > 0 || !committer.leading) await this.compactor.findGarbage();
    if (sequences.length > 0) {
      const { sequence: horizon } = checkpointer;
      const only = (sequence: number): boolean => from(sequence) === sequence;
      this.#scrubBy.bringForward(soonMs);
      const endsAtMs = (): number => this.#endOf(Math.min(soonMs, askedByMs ?? Infinity));
      await this.compactor.run({ rewritten: this.compactor.select(horizon, holdsSome) }, { horizon, only, endsAtMs });
      upstream?.forgetGone();
    }
    if (!askedToScrub && this.#scrubBy.leftMs > 0) return;
    await this.#scrub();
    this.#scrubBy = new Deadline(clock);
  }
}
