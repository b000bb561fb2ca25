/**
 * The seam for a log whose truth is elsewhere. An engine with an upstream opens standing by: it writes nothing of its
 * own, ingests what the upstream has, and drops only what the upstream has dropped. Once told to lead, it sends each
 * commit upstream before it appends it, and says what it will drop before it forgets it.
 */

export interface Upstream {
  /** The most to stage before writers wait, so that a commit usually fits in what the upstream takes at once. */
  readonly maxStagedBytes: number;
  /** Sequences that the upstream has dropped and the local log may still hold, in the order of their dropping. */
  readonly dropped: readonly number[];
  append(records: Buffer): Promise<void>;
  /**
   * What makes these dead is durable, and a tombstone comes after all that it covers. `isBookkeeping` says that
   * none of them tells of a deletion or an expiry.
   */
  drop(sequences: number[], isBookkeeping: boolean): Promise<void>;
  /** Takes out of `dropped` whatever is now in no segment. */
  forgetGone(): void;
}
