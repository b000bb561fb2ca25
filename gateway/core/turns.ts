/**
 * Shares the event loop between tenants, and between the parties of each.
 *
 * Invariant: work that waits here holds the loop for one slice, plus the step that was running when the slice ended.
 * Parties take turns, however much each has queued, and one whose step overran rests for as long as it took.
 *
 * There is one event loop, so there is one queue for the process. It measures real time, never the injected clock.
 */
import { runStep } from '../../storage/clock.js';
import { FairQueue } from './fairness/fair-queue.js';
import { asParty, type Party } from './fairness/party.js';

const SLICE_MS = 1.5;
const OVERRUN_MS = 12;
const MAX_REST_MS = 500;

const queue = new FairQueue<{ party: Party; resume: () => void }>();
let running = false;
let sliceEndsAtMs = 0;

/** Resolves when the party may work. Long work then checks `turnIsOver` between its steps. */
export function takeTurn(who: Party | number): Promise<void> {
  const party = asParty(who);
  return new Promise((resume) => {
    queue.add(party, { party, resume });
    schedule();
  });
}

export function turnIsOver(): boolean {
  return performance.now() >= sliceEndsAtMs;
}

function schedule(): void {
  if (running || queue.empty) return;
  running = true;
  setImmediate(runSlice);
}

function rest(party: Party, ms: number): void {
  const resume = queue.pause(party, 'party');
  setTimeout(() => {
    resume();
    schedule();
  }, ms);
}

async function runSlice(): Promise<void> {
  let nowMs = performance.now();
  sliceEndsAtMs = nowMs + SLICE_MS;
  while (nowMs < sliceEndsAtMs) {
    const waiter = queue.take();
    if (!waiter) break;
    await runStep(waiter.resume);
    const tookMs = performance.now() - nowMs;
    nowMs += tookMs;
    if (tookMs > OVERRUN_MS) rest(waiter.party, Math.min(tookMs, MAX_REST_MS));
  }
  sliceEndsAtMs = 0;
  running = false;
  schedule();
}
