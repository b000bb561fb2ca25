import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { nodeDisk } from '../../../../storage/platform/disk.js';
import { JumpingClock } from '../../../support/clock.js';
import { filesContaining } from '../../../support/files.js';
import { startTestGateway } from '../../../support/gateway.js';
import { DOOMED, SMALL_STORE } from '../../../support/markers.js';
import {
  erased,
  HOUR,
  makeKey,
  makeToken,
  ok,
  outcome,
  publish,
  readAll,
  topicNames,
} from '../../../support/requests.js';

/** The real disk, whose syncs and writes first wait for their hook in `faults`, and fail if it does. */
function faultyDisk() {
  const faults = { beforeSync: async (_path: string) => {}, beforeWrite: async (_path: string) => {} };
  const open = (path, mode) => {
    const file = nodeDisk.open(path, mode);
    const [sync, write] = [file.sync.bind(file), file.write.bind(file)];
    return Object.assign(file, {
      sync: () => faults.beforeSync(path).then(sync),
      write: (bytes, position) => faults.beforeWrite(path).then(() => write(bytes, position)),
    });
  };
  return { faults, disk: { ...nodeDisk, open } };
}

const ioError = () => Object.assign(new Error('EIO: i/o error'), { code: 'EIO' });

test.each(['control', 'partition-'])('a deletion is not answered before its sync in %s', async (folder) => {
  const { faults, disk } = faultyDisk();
  const { http } = await startTestGateway({ disk });
  await publish(http, [{ topic: 'a', data: 1 }]);
  const held = [];
  faults.beforeSync = (path) =>
    new Promise((resolve) => (path.includes(`/${folder}`) ? held.push(resolve) : resolve()));
  const deleting = outcome(http.delete('/v1/topics/a'));
  await expect.poll(() => held.length).toBeGreaterThan(0);
  const early = await Promise.race([deleting, outcome(http.get('/healthz')).then(() => 'still waiting')]);

  faults.beforeSync = async () => {};
  for (const release of held) release();
  expect([early, await deleting]).toEqual(['still waiting', '202']);
});

test("a topic's new settings are audited even if the token expires while they are being synced", async () => {
  const clock = new JumpingClock();
  const { faults, disk } = faultyDisk();
  const { http } = await startTestGateway({ disk, clock });
  const token = await makeToken(http, 'ana', { manage: ['a'], delete: ['a'] });
  faults.beforeSync = async (path) => {
    if (path.includes('/partition-')) clock.jump(HOUR);
  };
  const settings = { retention: { maxMessages: 1 } };
  const answer = await outcome(http.as(token).put('/v1/topics/a', settings));
  faults.beforeSync = async () => {};

  expect((await ok(http.get('/v1/topics/a'))).config).toEqual(settings);
  expect((await ok(http.get('/v1/audit'))).entries).toMatchObject([{ action: 'topics.put', settings }]);
  expect(answer).toBe('201');
});

/** A failed write is recovered from in place. After a failed sync nothing is trusted until a restart. */
const FAILURES = [
  ['write', 'beforeWrite', () => {}],
  ['sync', 'beforeSync', (restart) => restart()],
];

test.each(FAILURES)(
  'after a partition fails a %s, a deletion names its receipt, and is finished later',
  async (_, hook, recover) => {
    const { faults, disk } = faultyDisk();
    const { http, data, restart } = await startTestGateway({ disk, logLevel: 'silent' });
    await publish(http, [
      { topic: 'a', data: DOOMED },
      { topic: 'b', data: 'kept' },
    ]);
    faults[hook] = async (path) => {
      if (path.includes('/partition-')) throw ioError();
    };
    const { error } = (await http.delete('/v1/topics/a?erase=now')).body;
    expect(error).toMatchObject({ code: 'unavailable', retryable: false });
    const [, id] = /recorded under receipt (\w+)/.exec(error.message);

    faults[hook] = async () => {};
    await recover(restart);
    await expect.poll(async () => (await http.get(`/v1/deletions/${id}`)).body.state).toBe('erased');
    expect(filesContaining(data, DOOMED)).toEqual([]);
    expect(await topicNames(http)).toEqual(['b']);
  },
);

test.each(FAILURES)(
  'after the control partition fails a %s, a deletion is all or nothing',
  async (_, hook, recover) => {
    const { faults, disk } = faultyDisk();
    const { http, restart } = await startTestGateway({ disk, logLevel: 'silent' });
    const backend = await makeKey(http, 'default');
    await publish(
      http,
      ['a', 'b'].map((topic) => ({ topic, data: 1 })),
    );
    faults[hook] = async (path) => {
      if (path.includes('/control')) throw ioError();
    };
    expect(await outcome(http.delete('/v1/topics/a'))).toBe('503 unavailable');

    faults[hook] = async () => {};
    await recover(restart);
    await expect.poll(() => outcome(backend.http.delete('/v1/topics/b?erase=now'))).toBe('202');
    const { deletions } = await ok(http.get('/v1/deletions'));
    for (const { id } of deletions) await erased(http, id);
    const deleted = deletions.map(({ target }) => target.topic);
    expect([...(await topicNames(http)), ...deleted].sort()).toEqual(['a', 'b']);
  },
);

test('a damaged segment keeps its own receipt from saying erased, and holds up no other', async () => {
  const gateway = await startTestGateway({ ...SMALL_STORE, logLevel: 'silent' });
  const { http, data } = gateway;
  const byPartition = [[], []];
  for (const topic of 'abcdefgh') byPartition[(await ok(http.put(`/v1/topics/${topic}`))).partition].push(topic);
  const [[stuck, neighbour], [healthy]] = byPartition;
  await publish(http, [
    { topic: stuck, data: 'STUCK' },
    { topic: neighbour, data: 'DAMAGED' },
    { topic: healthy, data: DOOMED },
  ]);
  await publish(http, [{ topic: neighbour, data: 'later' }]);
  await gateway.close();
  const file = join(data, filesContaining(data, 'DAMAGED')[0]);
  const bytes = readFileSync(file);
  bytes[bytes.indexOf('DAMAGED')] ^= 1;
  writeFileSync(file, bytes);
  await gateway.restart();

  const { id } = await ok(http.delete(`/v1/topics/${stuck}?erase=now`));
  await erased(http, (await ok(http.delete(`/v1/topics/${healthy}?erase=now`))).id);
  expect(filesContaining(data, DOOMED)).toEqual([]);
  const { state } = await ok(http.get(`/v1/deletions/${id}`));
  expect([state, filesContaining(data, 'STUCK').length]).toEqual(['erasing', 1]);
  expect(await readAll(http, stuck)).toEqual([]);
});
