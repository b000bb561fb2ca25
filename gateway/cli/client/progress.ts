/** One line of progress on standard error, drawn only on a terminal. Whatever else is printed there clears it first. */
import { percent } from '../../codec/readable.js';

const BAR_CELLS = 24;
const REDRAW_MS = 100;
const CLEAR_LINE = '\r\x1b[K';

let drawnAtMs: number | undefined;

/** `share` is from 0 to 1, or undefined when the end is not known. `label` must hold no user's text. */
export function showProgress(share: number | undefined, label: string): void {
  const nowMs = performance.now();
  if (!process.stderr.isTTY || nowMs - (drawnAtMs ?? -REDRAW_MS) < REDRAW_MS) return;
  drawnAtMs = nowMs;
  const done = Math.min(1, share ?? 0);
  const bar = `${'█'.repeat(Math.round(done * BAR_CELLS)).padEnd(BAR_CELLS, '░')} ${percent(done)}  `;
  // A line that wrapped could not be cleared.
  const line = (share === undefined ? label : bar + label).slice(0, (process.stderr.columns || 80) - 1);
  process.stderr.write(CLEAR_LINE + line);
}

export function clearProgress(): void {
  if (drawnAtMs !== undefined) process.stderr.write(CLEAR_LINE);
  drawnAtMs = undefined;
}
