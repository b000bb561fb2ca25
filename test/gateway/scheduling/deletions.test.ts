import { expect, test } from 'vitest';
import { Permits } from '../../../gateway/scheduling/permits.js';
import { Scheduler } from '../../../gateway/scheduling/scheduler.js';
import { nextTurn } from '../../../storage/api/clock.js';

const keysOf = (id: number) => ({ tenant: { id }, subject: undefined });

/** By default tenant 1 asks six times and then tenant 2 twice. Returns each turn in which some entered, and who. */
async function entriesByTurn(turnMs: number, pacedTurns: number, parties = [1, 1, 1, 1, 1, 1, 2, 2].map(keysOf)) {
  let nowMs = 0;
  const scheduler = new Scheduler({ now: () => -nowMs, monotonic: () => nowMs, after: () => () => {} });
  const turns = [''];
  scheduler.erasing = pacedTurns > 0;
  const tick = async () => {
    for (let turn = 1; turn <= 60; turn++) {
      await nextTurn();
      nowMs += turnMs;
      scheduler.erasing = turn <= pacedTurns;
      turns.push('');
    }
  };
  const enter = async (party) => {
    await scheduler.deletionTurn(party);
    turns[turns.length - 1] += party.subject ?? party.tenant.id;
  };
  await Promise.all([tick(), ...parties.map(enter)]);
  return turns.flatMap((entered, turn) => (entered ? [`${turn}: ${entered}`] : []));
}

test('between passes, deletions enter at once', async () => {
  expect(await entriesByTurn(0, 0)).toEqual(['0: 11111122']);
});

test('during a pass one enters in eight turns, with tenants in rotation, and the rest when it ends', async () => {
  expect(await entriesByTurn(0, 30)).toEqual(['1: 1', '8: 2', '16: 1', '24: 2', '31: 1111']);
});

test('long turns let in more, even while the time of day goes back', async () => {
  expect(await entriesByTurn(16, 60)).toEqual(['1: 121', '2: 21', '3: 11', '4: 1']);
});

test("one subject's deletions do not hold up its tenant's keys or other subjects", async () => {
  const parties = [...'eeeea'].map((subject) => ({ tenant: { id: 1 }, subject }));
  expect(await entriesByTurn(0, 30, [...parties, keysOf(1)])).toEqual(['1: e', '8: 1', '16: a', '24: e', '31: ee']);
});

test("a subject's searches run one at a time, even after one fails, and beside those of others", async () => {
  const permits = new Permits();
  const steps = [];
  const search = (subject, label) =>
    permits.oneAtATime({ tenant: { id: 1 }, subject }, async () => {
      steps.push(`${label} starts`);
      await nextTurn();
      steps.push(`${label} fails`);
      throw new Error(label);
    });
  await Promise.allSettled([search('eve', 'e1'), search('eve', 'e2'), search('ana', 'a')]);
  expect(steps.filter((step) => step.startsWith('e'))).toEqual(['e1 starts', 'e1 fails', 'e2 starts', 'e2 fails']);
  expect(steps.slice(0, 2)).toEqual(['e1 starts', 'a starts']);
});
