/**
 * Shares the event loop between tenants.
 *
 * Invariant: work that waits here holds the loop for one slice, plus the step that was running when the slice ended.
 * Tenants take turns, however much each has queued, and one whose step overran rests for as long as it took.
 *
 * There is one event loop, so there is one queue for the process. It measures real time, never the injected clock.
 */
import { runStep } from '../../storage/clock.js';

const SLICE_MS = 1.5;
const OVERRUN_MS = 12;
const MAX_REST_MS = 500;

/** A linked list, since shifting a long array costs its length. */
interface Waiter {
  resume: () => void;
  next: Waiter | undefined;
}

interface Line {
  first: Waiter | undefined;
  last: Waiter | undefined;
}

const lines = new Map<number, Line>();
/** The tenants whose lines are neither empty nor resting, in the order of their turns. */
const ready = new Set<number>();
let running = false;
let sliceEndsAtMs = 0;

/** Resolves when the tenant may work. Long work then checks `turnIsOver` between its steps. */
export function takeTurn(tenant: number): Promise<void> {
  return new Promise((resume) => {
    const waiter: Waiter = { resume, next: undefined };
    const line = lines.get(tenant);
    if (!line) {
      lines.set(tenant, { first: waiter, last: waiter });
      enter(tenant);
    } else {
      if (line.first && line.last) line.last.next = waiter;
      else line.first = waiter;
      line.last = waiter;
    }
  });
}

export function turnIsOver(): boolean {
  return performance.now() >= sliceEndsAtMs;
}

/** Puts a tenant at the back, or forgets it if nothing of its own is waiting. */
function enter(tenant: number): void {
  if (!lines.get(tenant)?.first) {
    lines.delete(tenant);
    return;
  }
  ready.add(tenant);
  if (running) return;
  running = true;
  setImmediate(runSlice);
}

async function runSlice(): Promise<void> {
  let nowMs = performance.now();
  sliceEndsAtMs = nowMs + SLICE_MS;
  for (const tenant of ready) {
    ready.delete(tenant);
    const line = lines.get(tenant) as Line;
    const waiter = line.first as Waiter;
    line.first = waiter.next;
    await runStep(waiter.resume);

    const tookMs = performance.now() - nowMs;
    nowMs += tookMs;
    if (tookMs > OVERRUN_MS) setTimeout(enter, Math.min(tookMs, MAX_REST_MS), tenant);
    else enter(tenant);
    if (nowMs >= sliceEndsAtMs) break;
  }
  sliceEndsAtMs = 0;
  running = ready.size > 0;
  if (running) setImmediate(runSlice);
}
