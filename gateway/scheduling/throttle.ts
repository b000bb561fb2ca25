/**
 * Decides who must pause after holding the event loop, and for how long.
 *
 * A step cannot be interrupted, so everyone waits while it runs. A subject's steps may take a quarter of all time,
 * which comes to about half with the work that they cause. Its long steps may take only 1/200, which keeps them out of
 * other users' 99th percentile. Each limit allows a burst, to cover ordinary use and garbage collection. A party that
 * has the gateway to itself is never paused.
 */
import { Debts } from './debts.js';
import { type Party, partyName, scopeName } from './party.js';

interface Limit {
  /** Who pauses: the party, or all tokens of its tenant. */
  scope: 'party' | 'tokens';
  /** How much of a step counts. */
  countedMs(tookMs: number): number;
  /** The part of all time that what is counted may take. */
  share: number;
  burstMs: number;
  /** For each party or scope, the time at which it will be back within its share. */
  paidAtMs: Debts<string, number>;
}

export interface Pause {
  scope: Limit['scope'];
  ms: number;
}

export const LONG_STEP_MS = 3;
const OVERRUN_MS = 12;
const MAX_OVERRUN_MS = 500;
/** This bounds a subject's pause to ten seconds. */
const MAX_LONG_STEP_MS = 50;
const ALONE_AFTER_MS = 10_000;

function limit(settings: Omit<Limit, 'paidAtMs'>): Limit {
  return { ...settings, paidAtMs: new Debts((paidAtMs, nowMs) => paidAtMs <= nowMs) };
}

const overrunMs = (tookMs: number): number => (tookMs > OVERRUN_MS ? Math.min(tookMs, MAX_OVERRUN_MS) : 0);
const longMs = (tookMs: number): number => Math.min(tookMs - LONG_STEP_MS, MAX_LONG_STEP_MS);

export class Throttle {
  readonly #ofKeys = [limit({ scope: 'party', countedMs: overrunMs, share: 1 / 2, burstMs: 0 })];
  readonly #ofSubjects = [
    limit({ scope: 'party', countedMs: (tookMs) => tookMs, share: 1 / 4, burstMs: 50 }),
    limit({ scope: 'party', countedMs: longMs, share: 1 / 200, burstMs: 150 }),
    // Otherwise a tenant could hold the loop for good, by making ever more subjects.
    limit({ scope: 'tokens', countedMs: overrunMs, share: 1 / 2, burstMs: MAX_OVERRUN_MS }),
  ];
  #latest: Party | undefined;
  /** When a step last came from a different party than the step before it. */
  #sharedAtMs = Number.NEGATIVE_INFINITY;

  /** Counts a step that has just ended. */
  after(party: Party, tookMs: number, nowMs: number): Pause[] {
    const { tenant, subject } = this.#latest ?? party;
    if (tenant.id !== party.tenant.id || subject !== party.subject) this.#sharedAtMs = nowMs;
    this.#latest = party;
    const pauses: Pause[] = [];
    if (nowMs - this.#sharedAtMs > ALONE_AFTER_MS) return pauses;
    const limits = party.subject === undefined ? this.#ofKeys : this.#ofSubjects;
    for (const { scope, countedMs, share, burstMs, paidAtMs } of limits) {
      const costMs = countedMs(tookMs);
      if (costMs <= 0) continue;
      const name = scope === 'party' ? partyName(party) : scopeName(party, scope);
      const untilMs = Math.max(paidAtMs.get(name) ?? 0, nowMs - tookMs) + costMs / share;
      paidAtMs.set(name, untilMs, nowMs);
      const ms = untilMs - nowMs - burstMs / share;
      if (ms > 0) pauses.push({ scope, ms });
    }
    return pauses;
  }
}
