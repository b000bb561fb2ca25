/**
 * Finds the segments that hold dead records, and rewrites them without those. `LogEraser` decides when.
 *
 * A pass goes from the oldest segment up and only as far as the checkpoint, so a tombstone outlives what it covers.
 */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { Deadline } from '../../api/clock.js';
import { isCheckpointDamage, reasonOf } from '../../api/failures.js';
import type { FactRow } from '../../catalog/schema.js';
import type { Uses } from '../../engine/parts.js';
import type { Segment } from '../../log/segment.js';
import { Rewrite, type RewriteOptions, type RewriteParts } from './rewriter.js';
import { selectRewrites } from './selection.js';

export type CompactorParts = RewriteParts &
  Uses<'checkpointer' | 'checkpoints' | 'clock' | 'settings' | 'space' | 'pacer' | 'report'>;

export interface Pass extends Pick<RewriteOptions, 'only'> {
  /** The sequence up to which `findGarbage` has marked all that is dead. */
  horizon: number;
  /** When the pass must be over. The answer may move earlier while it runs. */
  endsAtMs(): number;
  /** Whether to stop before the next group of segments. */
  givesWay?(): boolean;
}

const FACTS_PER_SLICE = 256;

export class Compactor {
  readonly counters = { bytesRewritten: 0, bytesReclaimed: 0, compactionPasses: 0 };
  /** From 0 to 1 while a pass runs. */
  progress: number | undefined;
  readonly #parts: CompactorParts;
  /** Files that a rewrite has replaced and failed to remove. */
  readonly leftovers = new Set<string>();

  constructor(parts: CompactorParts) {
    this.#parts = parts;
  }

  /** Marks the segments of all that has died up to the checkpoint, whose sequence is the horizon. */
  async findGarbage(): Promise<{ horizon: number; nextExpiryMs: number }> {
    const { state, saved, checkpointer, flow } = this.#parts;
    const horizon = checkpointer.sequence;
    while (!state.deadRanges.walkSlice(horizon)) await flow.pause();
    for (let last: FactRow | undefined; ; await flow.pause()) {
      const facts = saved.expiringFacts(last, last ? FACTS_PER_SLICE : 1);
      if (facts.length === 0) return { horizon, nextExpiryMs: Infinity };
      for (last of facts) {
        if (!state.facts.expired(last)) return { horizon, nextExpiryMs: last.expiresAt };
        if (state.facts.isCurrent(last)) state.facts.delete(last.key);
      }
    }
  }

  select(through: number, isWanted: (segment: Segment) => boolean): Segment[][] {
    const { log, state, settings, space } = this.#parts;
    return selectRewrites({
      segments: log.segments.filter((segment) => segment.end <= through),
      segmentBytes: settings.segmentBytes,
      isWanted,
      liveBytes: (segment) => segment.bytes - state.garbage.deadBytes(segment),
      merge: !space.full,
    });
  }

  /** Tries a failed pass once more, because the segments after the one that failed may have made room on the disk. */
  async rewriteOrRetry(select: () => Segment[][], pass: Pass): Promise<void> {
    const { report, signal } = this.#parts;
    try {
      await this.rewrite(select(), pass);
    } catch (error) {
      if (signal.aborted || isCheckpointDamage(error) || error instanceof TopicmuxError) throw error;
      report('warn', 'A segment could not be rewritten; trying again', { reason: reasonOf(error) });
      await this.rewrite(select(), pass);
    }
  }

  /** Rewrites each group as one segment. It goes on past a group that fails, and throws that error at the end. */
  async rewrite(groups: Segment[][], { horizon, only, endsAtMs, givesWay }: Pass): Promise<void> {
    const { log, state, clock, space, pacer, signal, flow, checkpoints } = this.#parts;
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
      halfway.bringForward((clock.now() + endsAtMs()) / 2);
      const maxWaitMs = space.full ? 0 : halfway.leftMs * (bytes / Math.max(leftBytes, bytes));
      leftBytes -= bytes;
      this.progress = 1 - leftBytes / totalBytes;
      await pacer.spend(bytes, maxWaitMs, signal);
      await flow.pause();
    };
    if (groups.length > 0) this.counters.compactionPasses++;
    for (const sources of groups) {
      if (givesWay?.()) break;
      const dropTombstonesThrough = firstUncleaned && firstUncleaned.base < sources[0].base ? 0 : horizon;
      const discard = (paths: string[]): Promise<void> => this.discard(paths);
      try {
        const { bytes } = await new Rewrite(this.#parts, sources, { dropTombstonesThrough, only, pace, discard }).run();
        this.counters.bytesRewritten += bytes;
        this.counters.bytesReclaimed += Math.max(0, sizeOf(sources) - bytes);
      } catch (error) {
        if (signal.aborted || isCheckpointDamage(error)) throw error;
        // A later segment may be intact, or so dead that it fits on a full disk.
        failure ??= { error };
        if (!firstUncleaned || sources[0].base < firstUncleaned.base) firstUncleaned = sources[0];
      }
    }
    checkpoints.changed();
    if (failure) throw failure.error;
  }

  /** The first sync makes a copy's name durable before its sources go, and the second makes their going durable. */
  async discard(paths: string[]): Promise<void> {
    const { disk, folder } = this.#parts.log.place;
    for (const path of paths) this.leftovers.add(path);
    await disk.syncFolder(folder);
    if (this.leftovers.size === 0) return;
    for (const path of this.leftovers) await disk.remove(path);
    await disk.syncFolder(folder);
    this.leftovers.clear();
  }
}

function sizeOf(segments: Segment[]): number {
  return segments.reduce((sum, segment) => sum + segment.bytes, 0);
}
