import { expect, onTestFinished, test, vi } from 'vitest';
import { Outcome } from '../../../storage/api/partition.js';
import { Facts } from '../../../storage/state/facts.js';
import { draftOf, Rig, TENANT } from '../../support/store.js';

const IDS = 70_000;
const BATCH = 1000;

test('the ids in memory stay within 16 MiB for a partition, and none is forgotten for it', async () => {
  const rig = await Rig.open({}, { capacityBytes: 2 ** 30 });
  const { derive } = Facts.prototype;
  let mostBytes = 0;
  let totalBytes = 0;
  const spy = vi.spyOn(Facts.prototype, 'derive').mockImplementation(function (this: Facts, ...parts) {
    const before = this.changedBytes;
    derive.apply(this, parts);
    totalBytes += this.changedBytes - before;
    mostBytes = Math.max(mostBytes, this.changedBytes);
  });
  onTestFinished(() => spy.mockRestore());
  const send = (first) => {
    const drafts = Array.from({ length: BATCH }, (_, index) => draftOf('t', 'a', { id: `${first + index}` }));
    return rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
  };
  await Promise.all(Array.from({ length: IDS / BATCH }, (_, batch) => send(batch * BATCH)));
  // One batch may pass the cap before writers are held back.
  const capBytes = 16 * 2 ** 20 + (totalBytes / IDS) * BATCH;
  expect(totalBytes).toBeGreaterThan(capBytes);
  expect(mostBytes).toBeLessThanOrEqual(capBytes);
  for (const first of [0, IDS - BATCH]) {
    const { outcomes, offsets } = await send(first);
    expect([new Set(outcomes), offsets[0]]).toEqual([new Set([Outcome.Duplicate]), first]);
  }
});
