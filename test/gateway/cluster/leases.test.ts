import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { LEASE_MS, Lease } from '../../../gateway/cluster/leases/lease.js';
import { LeaseHolders } from '../../../gateway/cluster/leases/lease-holders.js';

beforeEach(() => void vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance', 'Date'] }));
afterEach(() => void vi.useRealTimers());

const never = () => new Promise<never>(() => {});

function keptLease(ask: () => Promise<number>, reach = async () => {}) {
  const confirmations: (() => void)[] = [];
  const current = () => new Promise<void>((resolve) => confirmations.push(resolve));
  const lease = new Lease({ has: () => true, reach, current });
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  void lease.keep(ask, stop.signal);
  return { lease, confirmations, isHeld: () => lease.confirm() === undefined };
}

/** A new owner's term, in a cluster with one other node. */
function newTerm(hearFrom: () => Promise<unknown>) {
  const control = { position: { offset: 7, nodes: [{ id: 'self' }, { id: 'other' }] } };
  const holders = new LeaseHolders({ control, self: { id: 'self' }, hearFrom });
  const settleMs = async () => {
    const startMs = performance.now();
    const settled = holders.settle().then(() => performance.now() - startMs);
    await vi.runAllTimersAsync();
    return settled;
  };
  return { holders, settleMs };
}

test('a lease counts from when it was asked for, however late its answer comes', async () => {
  const answers = [new Promise<number>((resolve) => setTimeout(resolve, LEASE_MS - 100, 7))];
  const { isHeld } = keptLease(() => answers.pop() ?? never());
  expect(isHeld()).toBe(false);
  await vi.advanceTimersByTimeAsync(LEASE_MS - 50);
  expect(isHeld()).toBe(true);
  await vi.advanceTimersByTimeAsync(50);
  expect(isHeld()).toBe(false);
});

test("a lease is not used before the copy has reached the owner's offset", async () => {
  const { isHeld } = keptLease(async () => 7, never);
  await vi.advanceTimersByTimeAsync(100);
  expect(isHeld()).toBe(false);
});

test('a suspend of the machine ends a lease, and a clock that steps back does not prolong it', async () => {
  for (const [stepMs, waitMs] of [
    [3_600_000, 0],
    [-3_600_000, LEASE_MS],
  ]) {
    const answers = [Promise.resolve(7)];
    const { isHeld } = keptLease(() => answers.pop() ?? never());
    await vi.advanceTimersByTimeAsync(0);
    expect(isHeld()).toBe(true);
    vi.setSystemTime(Date.now() + stepMs);
    await vi.advanceTimersByTimeAsync(waitMs);
    expect(isHeld()).toBe(false);
  }
});

test('batches that wait for Kafka keep their order, and one that comes under a new lease does not pass them', async () => {
  const { lease, confirmations } = keptLease(() => new Promise((resolve) => setTimeout(resolve, 10, 7)));
  const sent = [];
  const send = lease.guardLane(async (batch) => sent.push(batch));
  const answers = [send('first'), send('second')];
  confirmations[1]();
  await vi.advanceTimersByTimeAsync(10);
  answers.push(send('third'));
  await vi.advanceTimersByTimeAsync(0);
  expect([confirmations.length, sent]).toEqual([2, []]);
  confirmations[0]();
  await Promise.all(answers);
  expect(sent).toEqual(['first', 'second', 'third']);
});

test("a change waits only for each holder's word, if that comes", async () => {
  expect(await newTerm(() => new Promise((resolve) => setTimeout(resolve, 20))).settleMs()).toBe(20);
});

test.each([
  ['is silent', never],
  ['cannot be reached', () => Promise.reject(new Error('Refused'))],
])('a new owner waits out the lease that the last may have granted, once, if a node %s', async (_, hearFrom) => {
  const { holders, settleMs } = newTerm(hearFrom);
  expect(await settleMs()).toBeGreaterThan(LEASE_MS);
  expect(await settleMs()).toBe(0);
  expect(holders.grant('other')).toBe(7);
  expect(await settleMs()).toBeGreaterThan(LEASE_MS);
});
