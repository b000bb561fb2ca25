/**
 * Decides when a partition is compacted, and runs the passes.
 *
 * An erasure rewrites every segment that holds anything dead, and scrubs SQLite; it runs when asked, when a deadline
 * nears, or when the disk is full. Between erasures, segments that are mostly dead are rewritten for their space.
 * A pass goes from the oldest segment up and only as far as the checkpoint, so a tombstone outlives what it covers.
 */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Chore } from '../../api/chore.js';
import { Deadline } from '../../api/clock.js';
import { erasureStartsAt, windowOpensAt } from '../../api/erasure-timing.js';
import { isCheckpointDamage, reasonOf } from '../../api/failures.js';
import type { FactRow } from '../../catalog/schema.js';
import type { Engine } from '../../engine/engine.js';
import type { Segment } from '../../log/segment.js';
import { bisect } from '../../platform/numbers.js';
import { Rewrite, type RewriteOptions } from './rewriter.js';
import { selectRewrites } from './selection.js';

const RECLAIMED_SHARE = 1 / 2;
const FACTS_PER_SLICE = 256;
/** On a full disk, erasures follow each other no faster than this. */
const FULL_DISK_PAUSE_MS = 250;

export class Compactor {
  readonly counters = { bytesRewritten: 0, bytesReclaimed: 0, compactionPasses: 0 };
  /** From 0 to 1 while a pass runs. */
  progress: number | undefined;
  /** Turns all that is deleted or expired into records that the state machine knows as garbage. */
  settle: () => Promise<void> = async () => {};
  readonly #engine: Engine;
  readonly #chore: Chore;
  /** The earliest deadline of those who wait for the next pass. */
  #askedByMs: number | undefined;
  /** By the monotonic clock. */
  #lastErasureMs: number;
  /** When the oldest thing died that is still to be erased. */
  #owed: Deadline;
  /** When SQLite must be rid of what has been dropped at the upstream's word. */
  #scrubBy: Deadline;
  /** Files that a rewrite has replaced and failed to remove. */
  readonly #leftovers = new Set<string>();

  constructor(engine: Engine) {
    const { context, state, signal } = engine;
    this.#engine = engine;
    this.#lastErasureMs = context.clock.monotonic();
    this.#owed = new Deadline(context.clock);
    this.#scrubBy = new Deadline(context.clock);
    this.#chore = engine.upkeep('Compaction', () => this.#work());
    const wakeWhenDue = (): void => this.#chore.wakeAt(this.#erasureDueAt());
    state.garbage.onOwed = wakeWhenDue;
    context.space.listeners.add(wakeWhenDue);
    signal.addEventListener('abort', () => context.space.listeners.delete(wakeWhenDue));
    wakeWhenDue();
  }

  wake(): void {
    this.#chore.wakeAt(0);
  }

  erase(deadlineMs: number): Promise<void> {
    this.#askedByMs = Math.min(this.#askedByMs ?? Infinity, deadlineMs);
    return this.#chore.run();
  }

  async #work(): Promise<number> {
    const { clock, settings } = this.#engine.context;
    const askedByMs = this.#askedByMs;
    this.#askedByMs = undefined;
    try {
      if (this.#engine.upstream) await this.#follow(this.#engine.upstream.dropped, askedByMs);
      if (!this.#engine.committer.leading) return clock.now() + this.#scrubBy.leftMs;
      if (askedByMs !== undefined || this.#erasureDueAt() <= clock.now()) await this.#erase(askedByMs ?? Infinity);
      const { horizon, nextExpiryMs } = await this.#findGarbage();
      const select = (): Segment[][] => this.#select(horizon, (segment) => this.#deadShare(segment) >= RECLAIMED_SHARE);
      const opensAt = select().length > 0 ? windowOpensAt(settings.compactionWindow, clock.now()) : Infinity;
      if (opensAt <= clock.now()) await this.#withSecondTry(() => this.#rewrite(select(), horizon, undefined));
      // Expired facts are found in batches.
      const expiryMs = nextExpiryMs + Math.min(settings.eraseWithinMs / 8, 60_000);
      const scrubAtMs = clock.now() + this.#scrubBy.leftMs;
      return Math.min(this.#erasureDueAt(), scrubAtMs, expiryMs, opensAt > clock.now() ? opensAt : Infinity);
    } finally {
      this.progress = undefined;
    }
  }

  #erasureDueAt(): number {
    const { context, state } = this.#engine;
    const { compactionWindow, eraseWithinMs } = context.settings;
    const { clock } = context;
    if (state.garbage.since === Infinity || !this.#engine.committer.leading) return Infinity;
    const since = this.#owedSince();
    if (context.space.full) return clock.now() + this.#lastErasureMs + FULL_DISK_PAUSE_MS - clock.monotonic();
    return erasureStartsAt(compactionWindow, since, since + eraseWithinMs);
  }

  /** In a log that is stamped ahead of the clock, things seem to die in the future. They count from when they are seen. */
  #owedSince(): number {
    const { context, state } = this.#engine;
    const nowMs = context.clock.now();
    this.#owed.bringForward(Math.min(state.garbage.since, nowMs));
    return nowMs + this.#owed.leftMs;
  }

  async #erase(askedByMs: number): Promise<void> {
    const engine = this.#engine;
    const { context, state, log, committer, checkpointer } = engine;
    const { garbage } = state;
    this.progress = 0;
    await this.settle();
    const erased = garbage.beginErasure();
    await engine.checkpoint();
    const { horizon } = await this.#findGarbage();
    if (garbage.since === Infinity && this.#leftovers.size === 0) return;
    if (garbage.isMarked(log.active)) await committer.roll();
    if (checkpointer.sequence < log.active.base - 1) await engine.checkpoint();
    const deadlineMs = Math.min(askedByMs, this.#owedSince() + context.settings.eraseWithinMs);
    const select = (): Segment[][] => this.#select(checkpointer.sequence, (segment) => garbage.isMarked(segment));
    await this.#withSecondTry(() => this.#rewrite(select(), horizon, deadlineMs));
    await this.#scrub();
    erased();
    this.#owed = new Deadline(context.clock);
    this.#lastErasureMs = context.clock.monotonic();
    engine.checkpointSoon();
  }

  /** A scrub that finds no room must not fail later checkpoints: the pass that would make room begins with one. */
  async #scrub(): Promise<void> {
    const { checkpointer } = this.#engine;
    await this.#discard([]);
    checkpointer.wantScrub(true);
    await this.#engine.checkpoint().finally(() => checkpointer.wantScrub(false));
  }

  /** A pass goes on past a segment that fails. By its end the cause may be gone: later segments may have made room. */
  async #withSecondTry(pass: () => Promise<void>): Promise<void> {
    const { context, signal } = this.#engine;
    try {
      await pass();
    } catch (error) {
      if (signal.aborted || isCheckpointDamage(error) || error instanceof TopicmuxError) throw error;
      context.report('warn', 'A segment could not be rewritten; trying again', { reason: reasonOf(error) });
      await pass();
    }
  }

  /** Drops what the upstream has dropped. That came in a safe order, so any prefix of it can go. */
  async #follow(dropped: readonly number[], askedByMs: number | undefined): Promise<void> {
    const engine = this.#engine;
    const { context, log, committer, checkpointer } = engine;
    const sequences = Float64Array.from(dropped).sort();
    const from = (sequence: number): number => sequences[bisect(sequences.length, (at) => sequences[at] >= sequence)];
    const holdsSome = (segment: Segment): boolean => from(segment.base) <= segment.end;
    const soonMs = context.clock.now() + context.settings.eraseWithinMs / 8;
    const askedToScrub = askedByMs !== undefined && !committer.leading;
    if (holdsSome(log.active)) await committer.roll();
    if (sequences.length > 0 || askedToScrub) await engine.checkpoint();
    if (sequences.length > 0 || !committer.leading) await this.#findGarbage();
    if (sequences.length > 0) {
      const { sequence: horizon } = checkpointer;
      const only = (sequence: number): boolean => from(sequence) === sequence;
      this.#scrubBy.bringForward(soonMs);
      await this.#rewrite(this.#select(horizon, holdsSome), horizon, Math.min(soonMs, askedByMs ?? Infinity), only);
      engine.upstream?.forgetGone();
    }
    if (!askedToScrub && this.#scrubBy.leftMs > 0) return;
    await this.#scrub();
    this.#scrubBy = new Deadline(context.clock);
  }

  /** Marks the segments of all that has died up to the checkpoint, whose sequence is the horizon. */
  async #findGarbage(): Promise<{ horizon: number; nextExpiryMs: number }> {
    const engine = this.#engine;
    const { state, saved, checkpointer } = engine;
    const horizon = checkpointer.sequence;
    while (!state.graves.walkSlice(horizon)) await engine.pause();
    for (let last: FactRow | undefined; ; await engine.pause()) {
      const facts = saved.expiringFacts(last, last ? FACTS_PER_SLICE : 1);
      if (facts.length === 0) return { horizon, nextExpiryMs: Infinity };
      for (last of facts) {
        if (!state.facts.expired(last)) return { horizon, nextExpiryMs: last.expiresAt };
        if (state.facts.isCurrent(last)) state.facts.delete(last.key);
      }
    }
  }

  #deadShare(segment: Segment): number {
    return this.#engine.state.garbage.deadBytes(segment) / segment.bytes;
  }

  #select(through: number, isWanted: (segment: Segment) => boolean): Segment[][] {
    const { log, state, context } = this.#engine;
    return selectRewrites({
      segments: log.segments.filter((segment) => segment.end <= through),
      segmentBytes: context.settings.segmentBytes,
      isWanted,
      liveBytes: (segment) => segment.bytes - state.garbage.deadBytes(segment),
      merge: !context.space.full,
    });
  }

  /** Without a deadline it is only for space, and gives way to an erasure or to the end of the window. */
  async #rewrite(
    groups: Segment[][],
    horizon: number,
    deadlineMs: number | undefined,
    only?: RewriteOptions['only'],
  ): Promise<void> {
    const engine = this.#engine;
    const { log, state, context } = engine;
    const { clock, settings } = context;
    const chosen = new Set(groups.flat());
    const totalBytes = sizeOf([...chosen]);
    let leftBytes = totalBytes;
    let firstUncleaned = log.segments.find(
      (segment) => !only && state.garbage.isMarked(segment) && !chosen.has(segment),
    );
    let failure: { error: unknown } | undefined;
    const halfway = new Deadline(clock);
    const pace = async (bytes: number): Promise<void> => {
      // Half the time that the pass had is shared out over the bytes; the other half is for the scrub and the unforeseen.
      const endMs = Math.min(deadlineMs ?? this.#erasureDueAt(), this.#askedByMs ?? Infinity);
      halfway.bringForward((clock.now() + endMs) / 2);
      const maxWaitMs = context.space.full ? 0 : halfway.leftMs * (bytes / Math.max(leftBytes, bytes));
      leftBytes -= bytes;
      this.progress = 1 - leftBytes / totalBytes;
      await context.pacer.spend(bytes, maxWaitMs, engine.signal);
      await engine.pause();
    };
    if (groups.length > 0) this.counters.compactionPasses++;
    for (const sources of groups) {
      const inWindow = windowOpensAt(settings.compactionWindow, clock.now()) <= clock.now();
      const erasureWaits = this.#askedByMs !== undefined || this.#erasureDueAt() <= clock.now();
      if (deadlineMs === undefined && (erasureWaits || !inWindow)) break;
      const dropTombstonesThrough = firstUncleaned && firstUncleaned.base < sources[0].base ? 0 : horizon;
      const discard = (paths: string[]): Promise<void> => this.#discard(paths);
      try {
        const { bytes } = await new Rewrite(engine, sources, { dropTombstonesThrough, only, pace, discard }).run();
        this.counters.bytesRewritten += bytes;
        this.counters.bytesReclaimed += Math.max(0, sizeOf(sources) - bytes);
      } catch (error) {
        if (engine.signal.aborted || isCheckpointDamage(error)) throw error;
        // A later segment may be intact, or so dead that it fits on a full disk.
        failure ??= { error };
        if (!firstUncleaned || sources[0].base < firstUncleaned.base) firstUncleaned = sources[0];
      }
    }
    engine.checkpointSoon();
    if (failure) throw failure.error;
  }

  /** The first sync makes a copy's name durable before its sources go, and the second makes their going durable. */
  async #discard(paths: string[]): Promise<void> {
    const { disk, folder } = this.#engine.log.place;
    for (const path of paths) this.#leftovers.add(path);
    await disk.syncFolder(folder);
    if (this.#leftovers.size === 0) return;
    for (const path of this.#leftovers) await disk.remove(path);
    await disk.syncFolder(folder);
    this.#leftovers.clear();
  }
}

function sizeOf(segments: Segment[]): number {
  return segments.reduce((sum, segment) => sum + segment.bytes, 0);
}
