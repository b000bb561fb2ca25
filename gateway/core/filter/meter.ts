/**
 * Counts the work of evaluating a filter on one message, and stops it at a fixed bound.
 *
 * Invariant: the count depends on the expression and the message alone. It is in steps, not time, and a hit in a cache
 * is charged like a miss. A step is about one node of the expression. Evaluations never interleave, so they share one
 * meter.
 */
export const MAX_STEPS = 1_000_000;
/** Regular expressions get these extra steps, so that a short one can search a whole payload of the default size. */
const SEARCH_STEPS_PER_BYTE = 5;
const MAX_SEARCHED_BYTES = 2 ** 20;
const CHARACTERS_IN_STEP = 16;
/** It is no `EvaluationError`, so `||`, `&&`, `exists` and `all` do not go on after it. */
export const EXHAUSTED = new Error('The filter needs too much work for this message.');

let stepsLeft = 0;
let searchStepsLeft = 0;

export function resetMeter(steps: number, payloadBytes: number): void {
  stepsLeft = steps;
  searchStepsLeft = SEARCH_STEPS_PER_BYTE * Math.min(payloadBytes, MAX_SEARCHED_BYTES);
}

export function spend(steps: number): void {
  stepsLeft -= steps;
  if (stepsLeft < 0) throw EXHAUSTED;
}

export function stepsRemaining(): number {
  return Math.max(0, stepsLeft);
}

export function spendOnSearch(steps: number): void {
  const covered = Math.min(steps, searchStepsLeft);
  searchStepsLeft -= covered;
  spend(steps - covered);
}

/** The steps that it takes to look at a value once, not counting the members of a list or a map. */
export function stepsToRead(value: unknown): number {
  return typeof value === 'string' || value instanceof Uint8Array ? 1 + value.length / CHARACTERS_IN_STEP : 1;
}
