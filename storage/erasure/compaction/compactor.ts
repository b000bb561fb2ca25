/**
 * Finds the segments that hold dead records, and rewrites them without those, or blanks those where they lie.
 * `LogEraser` decides when.
 *
 * A pass goes from the oldest segment up and only as far as the checkpoint, so a tombstone outlives what it covers.
 */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { Deadline } from '../../api/clock.js';
import { isCheckpointDamage, reasonOf } from '../../api/failures.js';
import type { FactRow } from '../../catalog/schema.js';
import type { Uses } from '../../engine/parts.js';
import { BeingRead } from '../../log/overwriter.js';
import type { Segment } from '../../log/segment.js';
import { Blanker, searchBytes } from './blanker.js';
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

/** The groups of segments to rewrite, each as one, and the segments whose dead records are to be blanked. */
export interface Plan {
  rewritten: Segment[][];
  blanked?: Segment[];
}

const FACTS_PER_SLICE = 256;
/**
 * With this much of a segment dead, one sequential copy costs no more than the scattered writes, and frees the space.
 */
const REWRITTEN_SHARE = 1 / 4;

export class Compactor {
  readonly counters = { bytesRewritten: 0, bytesReclaimed: 0, compactionPasses: 0 };
  /** From 0 to 1 while a pass runs. */
  progress: number | undefined;
  readonly #parts: CompactorParts;
  /** Files that a rewrite has replaced and failed to remove. */
  readonly leftovers = new Set<string>();
  #endWait: (() => void) | undefined;

  constructor(parts: CompactorParts) {
    this.#parts = parts;
  }

  /** Call it when `endsAtMs` may have moved earlier. It ends the wait that was worked out from the later time. */
  hurry(): void {
    this.#endWait?.();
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

  /** Chooses the cheaper way to erase the dead records of each segment up to that sequence. */
  planErasure(through: number, mayBlank: boolean): Plan {
    const { log, state, space, upstream } = this.#parts;
    const { garbage } = state;
    if (space.full) return { rewritten: this.select(through, (segment) => garbage.isMarked(segment)) };
    // Kafka's copies learn what is gone from the gaps in a log. And only a rewrite meets damage that no index lists.
    const canBlank = mayBlank && !upstream && state.losses.length === 0;
    const suitsBlanking = (segment: Segment): boolean =>
      canBlank && garbage.deadBytes(segment) < segment.bytes * REWRITTEN_SHARE && !segment.isLinked;
    const unerased = log.segments.filter((segment) => segment.end <= through && garbage.unerased.has(segment));
    const wanted = new Set(unerased.filter((segment) => !suitsBlanking(segment)));
    const rewritten = this.select(through, (segment) => wanted.has(segment));
    const merged = new Set(rewritten.flat());
    return { rewritten, blanked: unerased.filter((segment) => !merged.has(segment)) };
  }

  /**
   * Tries a failed pass once more, because the segments after the one that failed may have made room on the disk. The
   * second try blanks nothing, so it also serves while a backup reads the log.
   */
  async runOrRetry(plan: (mayBlank: boolean) => Plan, pass: Pass): Promise<void> {
    const { report, signal } = this.#parts;
    try {
      await this.run(plan(true), pass);
    } catch (error) {
      if (signal.aborted || isCheckpointDamage(error) || error instanceof TopicmuxError) throw error;
      if (!(error instanceof BeingRead)) {
        report('warn', 'A segment could not be rewritten; trying again', { reason: reasonOf(error) });
      }
      await this.run(plan(false), pass);
    }
  }

  /** It goes on past a step that fails, and throws that error at the end. */
  async run({ rewritten, blanked = [] }: Plan, { horizon, only, endsAtMs, givesWay }: Pass): Promise<void> {
    const { log, state, clock, space, pacer, signal, flow, checkpoints } = this.#parts;
    const { unerased } = state.garbage;
    const steps = [...rewritten, ...blanked.map((segment) => [segment])].sort((a, b) => a[0].base - b[0].base);
    const chosen = new Set(steps.flat());
    const toBlank = new Set(blanked);
    const searched = blanked.reduce((sum, segment) => sum + searchBytes(segment, unerased.in(segment)), 0);
    const totalBytes = sizeOf(rewritten.flat()) + searched;
    let leftBytes = totalBytes;
    const firstLeftOut = log.segments.find((segment) => !only && unerased.has(segment) && !chosen.has(segment));
    let failure: { error: unknown } | undefined;
    const halfway = new Deadline(clock);
    const beyondTurnover = this.#turnoverAllowance();
    const pace = async (bytes: number): Promise<void> => {
      // Half the time that the pass had is spread over the bytes; the other half is for the scrub and the unforeseen.
      halfway.bringForward((clock.now() + endsAtMs()) / 2);
      const maxWaitMs = space.full ? 0 : halfway.leftMs * (bytes / Math.max(leftBytes, bytes, 1));
      leftBytes = Math.max(leftBytes - bytes, 0);
      this.progress = 1 - leftBytes / Math.max(totalBytes, 1);
      await new Promise<void>((resolve, reject) => {
        this.#endWait = resolve;
        pacer.spend(beyondTurnover(bytes), maxWaitMs, signal).then(resolve, reject);
      });
      await flow.pause();
    };
    const attempt = (step: Promise<void>): Promise<void> =>
      step.catch((error) => {
        if (signal.aborted || isCheckpointDamage(error) || error instanceof BeingRead) throw error;
        // A later segment may be intact, or so dead that it fits on a full disk.
        failure ??= { error };
      });
    const blanker = new Blanker(this.#parts, pace, (bytes) => {
      this.counters.bytesRewritten += bytes;
    });
    if (steps.length > 0) this.counters.compactionPasses++;
    for (const sources of steps) {
      if (givesWay?.()) break;
      const [first] = sources;
      // A rewrite may drop tombstones of the records that the blanker has yet to write over.
      if (!toBlank.has(first)) await attempt(blanker.flush());
      const dropTombstonesThrough = failure || (firstLeftOut && firstLeftOut.base < first.base) ? 0 : horizon;
      if (toBlank.has(first)) await attempt(blanker.add(first, dropTombstonesThrough));
      else await attempt(this.#rewrite(sources, { dropTombstonesThrough, only, pace }));
    }
    await attempt(blanker.flush());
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

  /**
   * While new records take the place of old ones, as under retention, a fixed rate would let the disk fill. So a pass
   * may read twice that turnover unpaced, which keeps up with segments that are half dead. The function that this
   * returns takes bytes that have been read, and gives those that count against the rate.
   */
  #turnoverAllowance(): (bytes: number) => number {
    const { state, committer } = this.#parts;
    const { markedBytes } = state.garbage;
    const { bytesAppended } = committer.counters;
    let usedBytes = 0;
    return (bytes) => {
      const died = state.garbage.markedBytes - markedBytes;
      const allowed = Math.min(bytes, 2 * Math.min(died, committer.counters.bytesAppended - bytesAppended) - usedBytes);
      usedBytes += allowed;
      return bytes - allowed;
    };
  }

  async #rewrite(sources: Segment[], options: Omit<RewriteOptions, 'discard'>): Promise<void> {
    const discard = (paths: string[]): Promise<void> => this.discard(paths);
    const { bytes } = await new Rewrite(this.#parts, sources, { ...options, discard }).run();
    this.counters.bytesRewritten += bytes;
    this.counters.bytesReclaimed += Math.max(0, sizeOf(sources) - bytes);
  }
}

function sizeOf(segments: Segment[]): number {
  return segments.reduce((sum, segment) => sum + segment.bytes, 0);
}
