import { cpSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { expect, test } from 'vitest';
import { RecordType } from '../../../storage/log/record.js';
import {
  alter,
  contentsOf,
  copyOf,
  makeStore,
  payloadsOf,
  publish,
  ROUNDS,
  readAll,
  readTopic,
  recordsIn,
  removeDerivedFiles,
  run,
  SMALL,
  seededStore,
  segmentsIn,
  TOPICS,
  wipe,
} from '../../support/damage.js';
import { filesIn } from '../../support/files.js';
import { startTestGateway } from '../../support/gateway.js';
import { spawnGateway } from '../../support/process.js';

const HARMS = {
  missing: (data, file) => rmSync(join(data, file)),
  emptied: (data, file) => truncateSync(join(data, file), 0),
  halved: (data, file) => truncateSync(join(data, file), statSync(join(data, file)).size >> 1),
  overwritten: (data, file) => alter(data, file, (bytes) => bytes.fill('junk')),
  'zeroed in its second half': (data, file) => alter(data, file, (bytes) => bytes.fill(0, bytes.length >> 1)),
  speckled: (data, file) =>
    alter(data, file, (bytes) => {
      for (let at = bytes.length - 3; at > Math.min(4096, bytes.length >> 1); at -= 61) bytes[at] ^= 4;
    }),
};

async function expectWhole(http, label) {
  for (const topic of TOPICS) expect((await readTopic(http, topic)).texts, label).toEqual(payloadsOf(topic));
  expect((await readAll(http, '/v1/messages?topics=*')).messages, label).toHaveLength(3 * ROUNDS);
  const { topics } = (await http.get('/v1/topics')).body;
  expect(
    topics.map(({ topic, messages }) => [topic, messages]),
    label,
  ).toEqual(TOPICS.map((topic) => [topic, ROUNDS]));
  expect((await http.get('/v1/deletions')).body.deletions, label).toHaveLength(1);
  expect((await publish(http, 'alpha', 'next')).offset, label).toBe(ROUNDS);
}

test.each(['.sqlite', '.heads', '.run', '.map'])(
  'a damaged, truncated or missing %s file is rebuilt from the log',
  async (kind) => {
    const seed = await seededStore();
    const files = filesIn(seed).filter((file) => file.includes(kind));
    expect(files.length).toBeGreaterThan(0);
    for (const [label, harm] of Object.entries(HARMS)) {
      const data = copyOf(seed);
      for (const file of files) harm(data, file);
      const gateway = await startTestGateway({ ...SMALL, data });
      await expectWhole(gateway.http, label);
      await gateway.close();
    }
  },
);

test('the built gateway rebuilds from a write-ahead log that a kill left and the disk then damaged', async () => {
  const gateway = await spawnGateway({ ...SMALL, data: await seededStore(), checkpointRecords: 1 });
  const { http, data } = gateway;
  await http.put('/v1/tenants/late', {});
  const logs = () => filesIn(data).filter((file) => file.endsWith('-wal') && statSync(join(data, file)).size > 0);
  await expect.poll(logs).not.toEqual([]);
  await gateway.kill();
  for (const file of logs()) HARMS.speckled(data, file);
  await gateway.restart();
  await expectWhole(http, 'wal');
  expect((await http.get('/v1/tenants/late')).status).toBe(200);
});

/** Both commands refuse in one line that holds the words, and leave the log as it is. */
async function expectRefused(data, words: string[]) {
  const logs = () => Object.entries(contentsOf(data)).filter(([file]) => file.endsWith('.log'));
  const before = logs();
  const [served, verified] = await Promise.all([
    run('serve', '--data', data, '--port', '0'),
    run('verify', '--data', data),
  ]);
  expect([served.code, verified.code]).toEqual([1, 1]);
  for (const word of words) expect(served.stderr).toContain(word);
  expect(served.stderr).not.toMatch(/\n\s+at /);
  expect(verified.stdout + verified.stderr).toContain(words[0]);
  expect(logs()).toEqual(before);
}

test.each([0, 1, -1])('missing segment %i is reported by name', async (index) => {
  const data = await seededStore();
  const file = segmentsIn(data).at(index);
  rmSync(join(data, file));
  await expectRefused(data, [file, 'missing', 'topicmux repair']);
});

test("a segment without a header, or another store's, is reported by name", async () => {
  const data = await seededStore();
  const [file] = segmentsIn(data);
  const other = await makeStore();
  alter(data, file, (bytes) => bytes.fill(0, 0, 96));
  await expectRefused(data, [file, 'header']);
  cpSync(join(other, segmentsIn(other)[0]), join(data, file));
  await expectRefused(data, [file, 'another store']);
});

test('a damaged or missing manifest is reported by name', async () => {
  const data = await seededStore();
  const path = join(data, 'manifest.json');
  writeFileSync(path, readFileSync(path, 'utf8').replace('"partitions": 1', '"partitions": 3'));
  await expectRefused(data, [path, 'damaged']);
  rmSync(path);
  await expectRefused(data, [path, 'missing']);
});

test('a newer format is refused by name', async () => {
  const seed = await seededStore();
  const data = copyOf(seed);
  const path = join(data, 'manifest.json');
  writeFileSync(path, readFileSync(path, 'utf8').replace('"format": 2', '"format": 3'));
  await expectRefused(data, [path, 'format 3', 'Upgrade']);

  const [file] = segmentsIn(seed);
  alter(seed, file, (bytes) => {
    bytes.writeUInt16LE(3, 8);
    bytes.writeUInt32LE(crc32(bytes.subarray(0, 44)), 44);
  });
  await expectRefused(seed, [file, 'format 3', 'Upgrade']);
});

test('with both copies of a tombstone and the checkpoint gone, the gateway refuses to bring the topic back', async () => {
  const data = await seededStore();
  const tombstones = recordsIn(data).filter(({ type }) => type === RecordType.Drop);
  wipe(data, tombstones);
  removeDerivedFiles(data);
  await expectRefused(data, [tombstones[0].file, 'a deletion or a revocation may be lost']);
});

test('a sealed segment that is cut off just after the mark of an idle moment is not taken for whole', async () => {
  const gateway = await startTestGateway(SMALL);
  await publish(gateway.http, 'alpha', 'first');
  await gateway.restart();
  await publish(gateway.http, 'alpha', 'second');
  await publish(gateway.http, 'alpha', 'x'.repeat(3000));
  await gateway.close();
  const { file, start, length } = recordsIn(gateway.data).find(({ type }) => type === RecordType.Mark);
  truncateSync(join(gateway.data, file), start + length);
  removeDerivedFiles(gateway.data);
  await expectRefused(gateway.data, [file, 'damaged']);
});
