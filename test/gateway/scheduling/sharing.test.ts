import { beforeEach, describe, expect, test, vi } from 'vitest';
import { Permits } from '../../../gateway/scheduling/permits.js';
import { Scheduler } from '../../../gateway/scheduling/scheduler.js';
import { SendBudget } from '../../../gateway/scheduling/send-budget.js';
import { nextTurn, systemClock } from '../../../storage/api/clock.js';

const MIB = 2 ** 20;

const keys = (id) => ({ tenant: { id }, subject: undefined });
const user = (subject, id = 1) => ({ tenant: { id }, subject });

/** Opens sockets that take a page each and never send it, until the party is told to wait. */
function stall(budget, party, evict = () => {}) {
  const accounts = [];
  for (let bytes = budget.allowance(party); bytes > 0; bytes = budget.allowance(party)) {
    accounts.push(budget.open(party, evict));
    accounts.at(-1).charge(bytes);
  }
  return accounts;
}

describe('the send budget', () => {
  test('fits thousands of stalled sockets in half of itself, and leaves room for other tenants', () => {
    const budget = new SendBudget(64 * MIB);
    expect(stall(budget, keys(1)).length).toBeGreaterThan(4000);
    expect(budget.queuedBytes).toBeLessThan(32.1 * MIB);
    expect(budget.allowance(keys(2))).toBeGreaterThan(MIB / 2);
    for (let tenant = 2; tenant < 10; tenant++) stall(budget, keys(tenant));
    expect(budget.queuedBytes).toBeLessThan(64 * MIB);
    expect(budget.allowance(keys(10))).toBeGreaterThan(0);
  });

  test('leaves room for others when one tenant is owed more than all of it', () => {
    const budget = new SendBudget(MIB);
    const sent = budget.open(keys(1), () => {}).charge(3 * MIB);
    expect([budget.allowance(keys(1)), budget.allowance(keys(2))]).toEqual([0, MIB / 64]);
    sent();
    expect([budget.allowance(keys(1)), budget.allowance(keys(2))]).toEqual([MIB / 32, MIB / 32]);
  });

  test("gives a subject at most half of its tenant's share, and keeps a tenth for keys", () => {
    const budget = new SendBudget(64 * MIB);
    stall(budget, user('eve'));
    expect(budget.queuedBytes).toBeGreaterThan(14 * MIB);
    expect(budget.queuedBytes).toBeLessThan(16 * MIB);
    expect(budget.allowance(user('ana'))).toBeGreaterThan(MIB / 4);
    for (let n = 0; n < 100; n++) stall(budget, user(`user ${n}`));
    expect(budget.queuedBytes).toBeLessThan(0.91 * 32 * MIB);
    expect(budget.allowance(keys(1))).toBeGreaterThan(MIB / 8);
  });

  test('leaves room for its tenant when one subject is owed more than all of it', () => {
    const budget = new SendBudget(MIB);
    budget.open(user('eve'), () => {}).charge(3 * MIB);
    const waiting = [user('eve'), user('ana'), keys(1), user('eve', 2)].map((party) => budget.allowance(party) === 0);
    expect(waiting).toEqual([true, false, false, false]);
  });

  test('wakes a waiter once there is room, and counts nothing twice', async () => {
    const budget = new SendBudget(MIB);
    const account = budget.open(keys(1), () => {});
    const sent = account.charge(MIB);
    const woken = vi.fn();
    budget.onRoom(keys(1), woken);
    await nextTurn();
    expect(woken).not.toHaveBeenCalled();
    account.close();
    sent();
    await expect.poll(() => woken.mock.calls.length).toBe(1);
    expect(budget.queuedBytes).toBe(0);
  });

  test('drops a stalled socket only when it keeps others waiting, and never one that makes progress', () => {
    vi.useFakeTimers();
    try {
      const budget = new SendBudget(MIB);
      const evicted = [];
      const open = (name, tenant) => {
        const account = budget.open(keys(tenant), () => {
          evicted.push(name);
          account.close();
        });
        return account;
      };
      open('stalled', 1).charge(MIB / 2);
      open('harmless', 2).charge(100);
      const slow = open('slow', 1);
      const pieces = [slow.charge(100), slow.charge(100)];
      vi.advanceTimersByTime(600_000);
      expect(evicted).toEqual([]);

      pieces[0]();
      const woken = vi.fn();
      budget.onRoom(keys(1), woken);
      vi.advanceTimersByTime(6000);
      expect(evicted).toEqual(['stalled']);
      expect(woken).toHaveBeenCalledOnce();
      expect(vi.getTimerCount()).toBe(0);
    } finally {
      vi.useRealTimers();
    }
  });
});

describe('turns', () => {
  let scheduler: Scheduler;
  beforeEach(() => {
    scheduler = new Scheduler(systemClock);
  });

  test('a tenant that comes last is served second, however much another has queued', async () => {
    const order = [];
    const queue = (tenant) => scheduler.takeTurn(keys(tenant)).then(() => order.push(tenant));
    await Promise.all([...Array.from({ length: 1000 }, () => queue(1)), queue(2)]);
    expect(order).toHaveLength(1001);
    expect(order.indexOf(2)).toBe(1);
  });

  test('subjects take turns within their tenant, and keys get every other turn', async () => {
    const order = [];
    const queue = (party) =>
      scheduler.takeTurn(party).then(() => order.push(party.subject ?? `keys ${party.tenant.id}`));
    const parties = [...Array(3).fill(user('eve')), user('ana'), keys(1), keys(1), keys(2), keys(2)];
    await Promise.all(parties.map(queue));
    expect(order).toEqual(['eve', 'keys 2', 'keys 1', 'keys 2', 'ana', 'keys 1', 'eve', 'eve']);
  });

  test('a subject that has held the event loop for long rests while others work, until a shutdown', async () => {
    const order = [];
    const queue = (party) => scheduler.takeTurn(party).then(() => order.push(party.subject ?? 'keys'));
    await queue(keys(3));
    // Nobody rests while alone, and the turn above is counted only when it ends.
    scheduler.countTime(keys(3), 0);
    for (let step = 0; step < 20; step++) scheduler.countTime(user('eve', 3), 50);
    const rested = queue(user('eve', 3));
    for (const party of [user('ana', 3), keys(3), user('ana', 3)]) await queue(party);
    expect(order).toEqual(['keys', 'ana', 'keys', 'ana']);
    scheduler.stopThrottling();
    await rested;
  });

  test('work that uses up its turn lets the event loop run before its next', async () => {
    const order = [];
    for (let round = 0; round < 3; round++) {
      await scheduler.takeTurn(keys(1));
      setImmediate(() => order.push('other'));
      while (!scheduler.turnIsOver());
      order.push('work');
    }
    expect(order).toEqual(['work', 'other', 'work', 'other', 'work']);
  });
});

test("a tenant's reads wait for each other, in order, and not for another tenant's", async () => {
  const permits = new Permits();
  const started = [];
  let finish = () => {};
  const gate = new Promise<void>((resolve) => {
    finish = resolve;
  });
  const reads = Array.from({ length: 100 }, (_, n) => permits.run(keys(1), () => started.push(n) && gate));
  expect(await permits.run(keys(2), async () => 'served')).toBe('served');
  expect(started).toHaveLength(8);
  finish();
  await Promise.all(reads);
  expect(started).toEqual([...reads.keys()]);
});

test('a subject has half of the reads of its tenant under way, and tokens leave one to keys', async () => {
  const permits = new Permits();
  const started = [];
  const start = (party) => void permits.run(party, () => new Promise(() => started.push(party.subject ?? 'key')));
  for (const party of [user('eve'), user('ana'), keys(1)]) for (let n = 0; n < 20; n++) start(party);
  expect(started.join(' ')).toBe('eve eve eve eve ana ana ana key');
});
