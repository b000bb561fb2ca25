import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../../sdk/index.js';
import { nodeDisk } from '../../../storage/platform/disk.js';
import { backUp } from '../../../storage/tools/backup.js';
import { readAll, run } from '../../support/damage.js';
import { temporaryFolder } from '../../support/files.js';
import { ADMIN_KEY, startTestGateway } from '../../support/gateway.js';
import { spawnGateway } from '../../support/process.js';

const STREAMS = 8;
const ROOM_TOPICS = 8;
const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));

/** Publishes to lasting topics, while rooms across all partitions are made, deleted and erased at once. */
async function startLoad(url) {
  const client = await connect({ url, key: ADMIN_KEY });
  const done = { offsets: 0, rooms: 0, deletions: 0, erasures: 0 };
  let stopped = false;
  const repeat = async (step) => {
    // The pause only keeps the store small.
    for (let round = 0; !stopped; round++) await step(round).then(() => sleep(20));
  };
  const running = Promise.all([
    repeat(async (offset) => {
      await times(STREAMS, (stream) => client.publish(`stream.${stream}`, `${offset}`.padEnd(200)));
      done.offsets++;
    }),
    repeat(async (room) => {
      await times(ROOM_TOPICS, (index) => client.publish(`room.${room}.${index}`, 'hello'));
      done.rooms++;
      const { id } = await client.topics.deleteMatching(`room.${room}.*`, { erase: 'now' });
      done.deletions++;
      if (room % 2 === 0) await client.deletions.wait(id).then(() => done.erasures++);
    }),
  ]);
  const stop = async () => {
    stopped = true;
    await running.finally(() => client.close());
  };
  onTestFinished(stop);
  return { done, stop };
}

async function expectRestores(backup, before) {
  const data = join(temporaryFolder(), 'data');
  expect(await run('restore', '--data', data, backup)).toMatchObject({ code: 0, stderr: '' });
  const gateway = await startTestGateway({ data });
  const { messages, error } = await readAll(gateway.http, '/v1/messages?topics=**&limit=10000');
  expect(error).toBeUndefined();
  for (let stream = 0; stream < STREAMS; stream++) {
    const own = messages.filter(({ topic }) => topic === `stream.${stream}`);
    expect(own.length).toBeGreaterThanOrEqual(before.offsets);
    expect(own.map(({ offset, data }) => [offset, Number(data)])).toEqual(own.map((_, index) => [index, index]));
  }

  // Rooms are deleted in order, so the receipts say which must be wholly gone, and the next must not have lost a topic.
  const deletions = (await gateway.http.get('/v1/deletions?order=newest&limit=1')).body.deletions;
  const deleted = Number(deletions[0].target.pattern.split('.')[1]) + 1;
  expect(deleted).toBeGreaterThanOrEqual(before.deletions);
  const rooms = messages
    .filter(({ topic }) => topic.startsWith('room.'))
    .map(({ topic }) => Number(topic.split('.')[1]));
  expect(rooms.filter((room) => room !== deleted)).toEqual([]);
  if (before.rooms > deleted) expect(rooms).toHaveLength(ROOM_TOPICS);
  expect((await gateway.http.get(`/v1/deletions/${deletions[0].id}?wait=60s`)).body.state).toBe('erased');
  await gateway.close();
}

test('a backup taken under load and compaction holds all that was acknowledged before it, and whole deletions', async () => {
  const gateway = await spawnGateway({ segmentSize: '8KiB', eraseWithin: '2s' });
  const { done, stop } = await startLoad(gateway.url);
  await expect.poll(() => done.erasures, { timeout: 60_000 }).toBeGreaterThan(1);
  const taken = [];
  const take = async (copy) => {
    const backup = join(temporaryFolder(), 'backup');
    taken.push([backup, { ...done }]);
    await copy(backup);
  };
  await take(async (backup) => {
    expect(await run('backup', '--data', gateway.data, backup)).toMatchObject({ code: 0, stderr: '' });
  });
  expect(await run('verify', '--data', gateway.data)).toMatchObject({ code: 0, stderr: '' });

  // These two dawdle: one between the files that it opens, and one while whole erasures replace what it is copying.
  const pause = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3);
  const open = (path, mode) => pause() && nodeDisk.open(path, mode);
  const syncFolder = async (folder) => {
    const { erasures } = done;
    if (folder.endsWith('control'))
      await expect.poll(() => done.erasures, { timeout: 60_000 }).toBeGreaterThan(erasures + 1);
    await nodeDisk.syncFolder(folder);
  };
  for (const slow of [{ open }, { syncFolder }]) {
    await take((backup) => backUp(gateway.data, backup, { disk: { ...nodeDisk, ...slow }, progress() {}, extras: [] }));
  }
  await stop();
  for (const [backup, before] of taken) await expectRestores(backup, before);
}, 300_000);
