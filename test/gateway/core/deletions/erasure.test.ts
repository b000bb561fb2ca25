import { expect, test } from 'vitest';
import { JumpingClock } from '../../../support/clock.js';
import { filesContaining, removeCheckpoints } from '../../../support/files.js';
import { startTestGateway } from '../../../support/gateway.js';
import { DELETIONS, DOOMED, inBatches, isDoomed, SMALL_STORE } from '../../../support/markers.js';
import { DAY, erased, HOUR, listAll, ok, publish, readAll } from '../../../support/requests.js';

async function plant(gateway, messages) {
  for (const batch of inBatches(messages)) await publish(gateway.http, batch);
  const all = await readAll(gateway.http);
  expect(all).toHaveLength(messages.length);
  expect(filesContaining(gateway.data, DOOMED)).not.toEqual([]);
  return all.filter((message) => !isDoomed(message));
}

test.each(Object.entries(DELETIONS))(
  'once the deletion of %s is erased, its markers are in no file and its neighbours are intact',
  async (_kind, { messages, path }) => {
    const gateway = await startTestGateway(SMALL_STORE);
    const { http, data } = gateway;
    // A topic that was configured is in the audit trail too.
    await ok(http.put(`/v1/topics/${messages[0].topic}`, { retention: { maxAge: '30d' } }));
    const kept = await plant(gateway, messages);
    await gateway.restart();

    const { id } = await ok(http.delete(`${path}erase=now`));
    expect(await readAll(http)).toEqual(kept);
    const receipt = await erased(http, id);
    expect(filesContaining(data, DOOMED)).toEqual([]);
    expect(receipt).toMatchObject({ progress: 1, overdue: false, erasedAt: expect.any(Number) });
    expect(receipt.bytesReclaimed).toBeGreaterThan(100 * (messages.length - kept.length));
    expect(await readAll(http)).toEqual(kept);

    const { items: topics } = await listAll(http, '/v1/topics', 'topics');
    expect(topics.reduce((sum, topic) => sum + topic.messages, 0)).toBe(kept.length);
    for (const rebuild of [false, true]) {
      await gateway.close();
      if (rebuild) expect(removeCheckpoints(data)).toBeGreaterThan(0);
      await gateway.restart();
      expect(await readAll(http)).toEqual(kept);
      expect((await listAll(http, '/v1/topics', 'topics')).items).toEqual(topics);
      expect(await erased(http, id)).toEqual(receipt);
      expect(filesContaining(data, DOOMED)).toEqual([]);
    }
  },
);

test('an idle gateway erases by the deadline, and deletions made hours apart share the pass', async () => {
  const clock = new JumpingClock();
  const gateway = await startTestGateway({ clock });
  const { http } = gateway;
  const kept = await plant(gateway, [...DELETIONS['a topic'].messages, ...DELETIONS['a pattern'].messages]);
  const first = await ok(http.delete(DELETIONS['a topic'].path));
  clock.jump(6 * HOUR);
  const second = await ok(http.delete(DELETIONS['a pattern'].path));
  await gateway.restart();
  expect((await ok(http.get(`/v1/deletions/${first.id}`))).state).toBe('tombstoned');

  clock.jump(7 * HOUR);
  for (const { id, eraseBy } of [first, second]) expect((await erased(http, id)).erasedAt).toBeLessThan(eraseBy);
  expect(filesContaining(gateway.data, DOOMED)).toEqual([]);
  expect(await readAll(http)).toEqual(kept);
});

test('a pass starts before halfway when its receipts are too many for the other half', async () => {
  const clock = new JumpingClock();
  const startMs = clock.now();
  clock.now = () => startMs;
  clock.monotonic = () => 0;
  const { http } = await startTestGateway({ clock, eraseWithin: '1s' });
  const remove = () => ok(http.delete('/v1/topics?match=gone.*'));
  const { id } = await remove();
  for (let round = 0; round < 9; round++) await Promise.all(Array.from({ length: 50 }, remove));
  expect((await ok(http.get(`/v1/deletions/${id}`))).state).toBe('tombstoned');
  await Promise.all(Array.from({ length: 50 }, remove));
  expect(await erased(http, id)).toMatchObject({ erasedAt: startMs, overdue: false });
});

test('erasure waits for the compaction window when the deadline allows', async () => {
  const clock = new JumpingClock();
  clock.jump(DAY - (clock.now() % DAY));
  const gateway = await startTestGateway({ clock, compactionWindow: '15:00-16:00' });
  await plant(gateway, DELETIONS['a topic'].messages);
  const { id } = await ok(gateway.http.delete(DELETIONS['a topic'].path));
  clock.jump(14 * HOUR);
  expect((await ok(gateway.http.get(`/v1/deletions/${id}?wait=300ms`))).state).toBe('tombstoned');
  clock.jump(1.5 * HOUR);
  await erased(gateway.http, id);
});

test('a gateway that was down past the deadline erases at once, and the receipt admits it', async () => {
  const clock = new JumpingClock();
  const gateway = await startTestGateway({ clock });
  await plant(gateway, DELETIONS['a topic'].messages);
  const { id } = await ok(gateway.http.delete(DELETIONS['a topic'].path));
  await gateway.close();
  clock.jump(2 * DAY);
  await gateway.restart();
  expect((await erased(gateway.http, id)).overdue).toBe(true);
  expect(filesContaining(gateway.data, DOOMED)).toEqual([]);
});

test('a slow erasure shows its progress, lets the gateway stop, and resumes at the next start', async () => {
  const gateway = await startTestGateway({ ...SMALL_STORE, compactionRate: '1KiB' });
  const kept = await plant(gateway, DELETIONS['a key'].messages);
  const { id } = await ok(gateway.http.delete(`${DELETIONS['a key'].path}erase=now`));
  const receipt = () => ok(gateway.http.get(`/v1/deletions/${id}`));
  await expect.poll(async () => (await receipt()).progress).toBeGreaterThan(0);
  expect((await receipt()).state).toBe('erasing');

  await gateway.close();
  expect(filesContaining(gateway.data, DOOMED)).not.toEqual([]);
  await gateway.restart({ compactionRate: '1GiB' });
  await erased(gateway.http, id);
  expect(filesContaining(gateway.data, DOOMED)).toEqual([]);
  expect(await readAll(gateway.http)).toEqual(kept);
});
