/** Copies of a data folder that are being made, or that share its files, while the gateway erases in place. */
import { linkSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { connect } from '../../../sdk/index.js';
import { CHECKED_COPY_PREFIX } from '../../../storage/log/markers.js';
import { nodeDisk } from '../../../storage/platform/disk.js';
import { backUp } from '../../../storage/tools/backup.js';
import { verify } from '../../../storage/tools/verify.js';
import { readAll, run } from '../../support/damage.js';
import { filesContaining, temporaryFolder } from '../../support/files.js';
import { ADMIN_KEY, startTestGateway } from '../../support/gateway.js';
import { spawnGateway } from '../../support/process.js';

const ROUNDS = 4;
const SETTINGS = { segmentSize: '64KiB', partitions: 1 };

/** Two small topics lie scattered between large messages. */
async function fill({ url, data }) {
  const client = await connect({ url, key: ADMIN_KEY });
  onTestFinished(() => client.close({ timeoutMs: 0 }));
  for (let round = 0; round < ROUNDS; round++) {
    await client.publish('kept', '.'.repeat(40_000));
    await client.publish('first', 'FIRST-SECRET'.repeat(50));
    await client.publish('second', 'SECOND-SECRET'.repeat(50));
  }
  const folder = join(data, 'partition-00');
  const oldest = join(folder, readdirSync(folder).sort()[0]);
  const erase = async (topic) => client.deletions.wait((await client.topics.delete(topic, { erase: 'now' })).id);
  return { oldest, erase };
}

async function topicsIn(backup) {
  const data = join(temporaryFolder(), 'data');
  expect(await run('restore', '--data', data, backup)).toMatchObject({ code: 0, stderr: '' });
  const gateway = await startTestGateway({ data });
  const { messages, error } = await readAll(gateway.http, '/v1/messages?topics=**');
  expect(error).toBeUndefined();
  await gateway.close();
  return messages.map(({ topic }) => topic).sort();
}

const each = (...topics) => topics.flatMap((topic) => Array(ROUNDS).fill(topic));

test('an erasure leaves the files alone that a backup in another process is copying, and does not wait for it', async () => {
  const gateway = await spawnGateway(SETTINGS);
  const { oldest, erase } = await fill(gateway);
  const backup = join(temporaryFolder(), 'backup');
  const syncFolder = async (folder) => {
    if (folder.endsWith('control')) await erase('first');
    await nodeDisk.syncFolder(folder);
  };
  await backUp(gateway.data, backup, { disk: { ...nodeDisk, syncFolder }, progress() {}, extras: [] });
  expect(filesContaining(gateway.data, 'FIRST-SECRET')).toEqual([]);
  expect(await topicsIn(backup)).toEqual(each('first', 'kept', 'second'));

  const { ino } = statSync(oldest);
  await erase('second');
  expect(statSync(oldest).ino).toBe(ino);
  expect(filesContaining(gateway.data, 'SECOND-SECRET')).toEqual([]);
});

test('a backup and a check that begin in the middle of an overwrite see it as done', async () => {
  const backup = join(temporaryFolder(), 'backup');
  let halfway: (() => Promise<void>) | undefined;
  const open = (path, mode) => {
    const file = nodeDisk.open(path, mode);
    if (mode !== 'write' || !/partition-00.\d+-\d+\.log$/.test(path)) return file;
    const write = file.write.bind(file);
    const writeHalf = async (bytes, position) => {
      const count = await write(bytes.subarray(0, 300), position);
      if (count < bytes.length) await halfway?.();
      return count;
    };
    return Object.assign(file, { write: writeHalf });
  };
  const gateway = await startTestGateway({ ...SETTINGS, disk: { ...nodeDisk, open } });
  const { erase } = await fill(gateway);
  const results = [];
  halfway = async () => {
    halfway = undefined;
    results.push(await run('verify', '--data', gateway.data), await run('backup', '--data', gateway.data, backup));
  };
  await erase('first');
  expect(results).toMatchObject(Array(2).fill({ code: 0, stderr: '' }));
  expect(filesContaining(backup, 'FIRST-SECRET')).toEqual([]);
  expect(await topicsIn(backup)).toEqual(each('kept', 'second'));
});

test('an erasure does not change a copy that was made with a hard link', async () => {
  const gateway = await startTestGateway(SETTINGS);
  const { oldest, erase } = await fill(gateway);
  const copy = join(temporaryFolder(), 'copy');
  linkSync(oldest, copy);
  const before = readFileSync(copy);
  await erase('first');
  expect(readFileSync(copy).equals(before)).toBe(true);
  expect(filesContaining(gateway.data, 'FIRST-SECRET')).toEqual([]);
});

test("a check's copy of the checkpoint stays in the data folder, and is erased if the check was killed", async () => {
  const gateway = await startTestGateway(SETTINGS);
  const { erase } = await fill(gateway);
  await erase('first');
  // It makes no other use of the temporary folder, which here does not exist.
  vi.stubEnv('TMPDIR', join(temporaryFolder(), 'missing'));
  const { logs } = await verify(gateway.data, { disk: nodeDisk, progress() {} }).finally(() => vi.unstubAllEnvs());
  expect(logs.map(({ checkpoint }) => checkpoint.state)).toContain('intact');
  expect(filesContaining(gateway.data, CHECKED_COPY_PREFIX)).toEqual([]);

  writeFileSync(join(gateway.data, 'partition-00', `${CHECKED_COPY_PREFIX}killed`), 'SECOND-SECRET');
  await erase('second');
  expect(filesContaining(gateway.data, 'SECOND-SECRET')).toEqual([]);
});
