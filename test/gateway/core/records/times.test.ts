import { expect, onTestFinished, test, vi } from 'vitest';
import { Random } from '../../../simulator/random.js';
import { startRecords } from '../../../support/records.js';
import { makeKey, ok } from '../../../support/requests.js';

const { signal } = new AbortController();

test('a search by time finds the first message that is late enough, through appends, trims and deletions', async () => {
  const { core, admin, produce, http } = await startRecords();
  const random = new Random(1);
  let held: { offset: number; timeMs: number }[] = [];
  const latest = () => held.reduce((best, each) => (each.timeMs > best.timeMs ? each : best));
  for (let round = 0, offset = 0; round < 6; round++) {
    const added = Array.from({ length: 1500 }, () => ({
      timeMs: offset + random.below(random.chance(0.001) ? 20_000 : 500),
      offset: offset++,
    }));
    await produce(
      't',
      added.map(({ timeMs }) => ({ value: '', time: timeMs })),
    );
    held.push(...added);
    for (const path of [`/${latest().offset}`, `?before=${held[0].offset + 700}`, undefined]) {
      for (const timeMs of [0, 10 ** 6, ...Array.from({ length: 8 }, () => random.below(offset + 1000))]) {
        expect(await core.records.offsetAtTime(admin, 't', timeMs, signal)).toEqual(
          held.find((each) => each.timeMs >= timeMs),
        );
      }
      expect(await core.records.offsetAtTime(admin, 't', 'max', signal)).toEqual(latest());
      if (!path) continue;
      await ok(http.delete(`/v1/topics/t/messages${path}`));
      const number = Number(/\d+/.exec(path));
      held = held.filter((each) => (path[0] === '/' ? each.offset !== number : each.offset >= number));
    }
  }
});

test('only the first search reads the whole topic, and each needs the right to read it', async () => {
  const { core, admin, produce, http } = await startRecords({ partitions: 1 });
  await produce(
    't',
    Array.from({ length: 10_000 }, (_, time) => ({ value: '', time })),
  );
  expect(await core.records.offsetAtTime(admin, 't', 'max', signal)).toEqual({ offset: 9999, timeMs: 9999 });
  const reads = vi.spyOn(core.store.partitions[0], 'readTopic');
  // A slice also ends when its time is up, so on a slow machine one block would take several reads.
  const stopped = vi.spyOn(core.clock, 'monotonic').mockReturnValue(core.clock.monotonic());
  onTestFinished(() => stopped.mockRestore());
  expect(await core.records.offsetAtTime(admin, 't', 8500, signal)).toEqual({ offset: 8500, timeMs: 8500 });
  expect(reads).toHaveBeenCalledTimes(1);
  expect(await core.records.offsetAtTime(admin, 'missing', 0, signal)).toBeUndefined();
  const writer = await core.authenticate((await makeKey(http, 'default', { publish: ['t'] })).key);
  await expect(core.records.offsetAtTime(writer, 't', 0, signal)).rejects.toMatchObject({ code: 'forbidden' });
});
