/**
 * Shares the event loop between tenants, and between the parties of each.
 *
 * Invariant: work that waits here holds the loop for one slice, plus the step that was running when the slice ended.
 * Parties take turns, however much each has queued, and one that has had more than its share rests (see `Rests`).
 * All that a token asks for starts here.
 *
 * There is one event loop, so there is one queue for the process. It measures real time, never the injected clock.
 */
import { runStep } from '../../storage/api/clock.js';
import { FairQueue } from './fair-queue.js';
import type { Party } from './party.js';
import { LONG_STEP_MS, Rests } from './rests.js';

const SLICE_MS = 1.5;
const SUBJECT_STEP_MS = 0.5;

const queue = new FairQueue<{ party: Party; resume: () => void }>();
const rests = new Rests();
/** Each ends one rest. */
const resting = new Set<() => void>();
let restsSuspended = 0;
let running = false;
let stepEndsAtMs = 0;

/** Resolves when the party may work. Long work then checks `turnIsOver` between its steps. */
export function takeTurn(party: Party): Promise<void> {
  return new Promise((resume) => {
    queue.add(party, { party, resume });
    schedule();
  });
}

export function turnIsOver(): boolean {
  return performance.now() >= stepEndsAtMs;
}

/** Counts time for which a party has just held the event loop. Work that runs in a turn is counted without this. */
export function countTime(party: Party, tookMs: number): void {
  if (restsSuspended > 0) return;
  for (const { scope, ms } of rests.after(party, tookMs, performance.now())) {
    const resume = queue.pause(party, scope);
    const end = (): void => {
      if (!resting.delete(end)) return;
      resume();
      schedule();
    };
    resting.add(end);
    setTimeout(end, ms).unref();
  }
}

/** Nobody rests until the returned function is called, once. A shutdown waits for requests, and so would for rests. */
export function suspendRests(): () => void {
  restsSuspended++;
  for (const end of resting) end();
  return () => void restsSuspended--;
}

function schedule(): void {
  if (running || queue.empty) return;
  running = true;
  setImmediate(runSlice);
}

async function runSlice(): Promise<void> {
  const usage = process.cpuUsage();
  let nowMs = performance.now();
  const sliceEndsAtMs = nowMs + SLICE_MS;
  while (nowMs < sliceEndsAtMs) {
    const waiter = queue.take();
    if (!waiter) break;
    stepEndsAtMs = waiter.party.subject === undefined ? sliceEndsAtMs : nowMs + SUBJECT_STEP_MS;
    await runStep(waiter.resume);
    const tookMs = performance.now() - nowMs;
    nowMs += tookMs;
    countTime(waiter.party, tookMs > LONG_STEP_MS ? Math.min(tookMs, cpuMsSince(usage)) : tookMs);
  }
  stepEndsAtMs = 0;
  running = false;
  schedule();
}

/** A step is not to blame for time in which the system ran another process. */
function cpuMsSince(usage: NodeJS.CpuUsage): number {
  const { user, system } = process.cpuUsage(usage);
  return (user + system) / 1000;
}
