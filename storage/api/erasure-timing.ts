/** When compaction starts, given its deadlines and its window. */
import type { StoreSettings } from './settings.js';

type Window = StoreSettings['compactionWindow'];

const MINUTE_MS = 60_000;
const DAY_MS = 24 * 60 * MINUTE_MS;

/** The first moment from `timeMs` on that is inside the window. */
export function windowOpensAt(window: Window, timeMs: number): number {
  if (!window) return timeMs;
  const sinceOpeningMs = (timeMs - window.startMinute * MINUTE_MS + DAY_MS) % DAY_MS;
  const lengthMs = ((window.endMinute - window.startMinute) * MINUTE_MS + DAY_MS) % DAY_MS || DAY_MS;
  return sinceOpeningMs < lengthMs ? timeMs : timeMs + DAY_MS - sinceOpeningMs;
}

/**
 * When to start erasing what died at `diedAtMs` and must be gone by `eraseByMs`. Waiting lets many deletions share a
 * pass; starting halfway leaves the other half to do it in. With a window, the start moves to the nearest time inside
 * it that leaves a quarter, if there is one.
 */
export function erasureStartsAt(window: Window, diedAtMs: number, eraseByMs: number): number {
  const allowedMs = eraseByMs - diedAtMs;
  const halfwayMs = diedAtMs + allowedMs / 2;
  const latestMs = eraseByMs - allowedMs / 4;
  const laterMs = windowOpensAt(window, halfwayMs);
  if (laterMs <= latestMs) return laterMs;
  const earlierMs = windowOpensAt(window, diedAtMs);
  return earlierMs <= latestMs ? earlierMs : halfwayMs;
}
