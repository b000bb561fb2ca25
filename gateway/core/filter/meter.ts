/**
 * Counts the work of evaluating a filter on one message, and stops it at a fixed bound.
 *
 * Work is counted in steps, not time, so a filter gives the same answer for a message however loaded the machine is.
 * A step is about one node of the expression. Evaluations never interleave, so they share one meter.
 */
const MAX_STEPS = 1_000_000;
/** Regular expressions have this beside, so that a short one gets through a whole payload of the default size. */
const SEARCH_STEPS_PER_BYTE = 5;
const MAX_SEARCHED_BYTES = 2 ** 20;
const CHARACTERS_IN_STEP = 16;
/** Thrown often once the bound is reached, so it is made once. */
const EXHAUSTED = new Error('The filter needs too much work for this message.');

let stepsLeft = 0;
let searchStepsLeft = 0;

export function resetMeter(payloadBytes: number): void {
  stepsLeft = MAX_STEPS;
  searchStepsLeft = SEARCH_STEPS_PER_BYTE * Math.min(payloadBytes, MAX_SEARCHED_BYTES);
}

/** CEL lets `||`, `&&`, `exists` and `all` swallow an error, so the result alone does not tell. */
export function meterIsExhausted(): boolean {
  return stepsLeft < 0;
}

export function spend(steps: number): void {
  stepsLeft -= steps;
  if (stepsLeft < 0) throw EXHAUSTED;
}

export function spendOnSearch(steps: number): void {
  const covered = Math.min(steps, searchStepsLeft);
  searchStepsLeft -= covered;
  spend(steps - covered);
}

/** Spends what it takes to look at all of a value once, and returns that. */
export function weigh(value: unknown): number {
  const before = stepsLeft;
  spend(typeof value === 'string' || value instanceof Uint8Array ? 1 + value.length / CHARACTERS_IN_STEP : 1);
  if (typeof value === 'object' && value !== null && !(value instanceof Uint8Array)) {
    if (value instanceof Map) for (const name of value.keys()) weigh(name);
    const members = Array.isArray(value) || value instanceof Map ? value.values() : Object.values(value);
    for (const member of members) weigh(member);
  }
  return before - stepsLeft;
}
