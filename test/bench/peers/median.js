/** Sums up measurements: several runs as one cell, and several clients as one rate. */
import { percentiles } from '../support/load.js';

/**
 * The median of each figure, and in `ranges` its lowest and highest value. A run that gave no figures is left out, and
 * the note says so.
 */
export function medianCell(runs, keys) {
  const measured = runs.filter(({ missing }) => !missing);
  if (measured.length === 0) return runs[0];
  const cell = { runs: measured.length, ranges: {} };
  for (const key of keys) {
    const values = measured.map((run) => run[key]);
    cell[key] = percentiles(values).p50;
    cell.ranges[key] = [Math.min(...values), Math.max(...values)];
  }
  const notes = runs.map(({ missing, note }) => (missing ? `A run gave no figure (${missing}).` : note));
  return { ...cell, note: [...new Set(notes)].filter(Boolean).join(' ') };
}

/** A system's rate of publishing through its Node client or its load tool, whichever is faster. */
export function fastestRate({ publish, native } = {}) {
  return publish?.rate && Math.max(publish.rate, native?.rate ?? 0);
}
