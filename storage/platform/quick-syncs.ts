/**
 * Decides whether the disk is quick enough for a thread to wait for a sync itself. A trip to the thread pool wakes two
 * threads, which on a fast disk takes half as long as the sync.
 *
 * Invariant: slow syncs hold the thread for at most a twentieth of the time, apart from a small allowance.
 */

const QUICK_SYNC_MS = 0.5;
/** For each millisecond that a slow sync has held the thread, syncs go to the pool for this many. */
const REST_FACTOR = 20;
/** This much rest is not taken, because even a fast disk is late now and then. */
const ALLOWANCE_MS = 200;

export class QuickSyncs {
  #lastWasQuick = false;
  #restsUntilMs = -Infinity;

  allowed(nowMs: number): boolean {
    return this.#lastWasQuick && nowMs >= this.#restsUntilMs - ALLOWANCE_MS;
  }

  /** Call it after every sync. `held` says that the thread waited for it. */
  note(startMs: number, endMs: number, held: boolean): void {
    this.#lastWasQuick = endMs - startMs <= QUICK_SYNC_MS;
    if (held && !this.#lastWasQuick)
      this.#restsUntilMs = Math.max(this.#restsUntilMs, startMs) + REST_FACTOR * (endMs - startMs);
  }
}
