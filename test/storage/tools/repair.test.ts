import { mkdirSync, rmSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { skipLostNumbers } from '../../../gateway/core/control/lost-numbers.js';
import { RecordType } from '../../../storage/log/record.js';
import { nodeDisk } from '../../../storage/platform/disk.js';
import { repair } from '../../../storage/tools/repair.js';
import { isIntact, verify } from '../../../storage/tools/verify.js';
import {
  alter,
  contentsOf,
  copyOf,
  flip,
  MESSAGE_BYTES,
  messageIn,
  PARTS,
  payloadOf,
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
import { filesContaining, filesIn, temporaryFolder } from '../../support/files.js';
import { startTestGateway } from '../../support/gateway.js';

const OPTIONS = { disk: nodeDisk, progress() {}, skipLostNumbers, keep: undefined, async review() {} };

/** Repairs, and opens what is left from its log alone. */
async function repaired(data) {
  const mended = await repair(data, OPTIONS);
  expect(isIntact(await verify(data, OPTIONS))).toBe(true);
  removeDerivedFiles(data);
  return { ...mended, ...(await startTestGateway({ ...SMALL, data })) };
}

/** Each topic lacks just these records, counts what it has, and gives out no offset twice. */
async function expectAllBut(http, lost, { exactOffsets = true } = {}) {
  let total = 0;
  for (const topic of TOPICS) {
    const own = lost.filter(({ type, name }) => type === RecordType.Message && name === topic);
    const texts = payloadsOf(
      topic,
      own.map(({ offset }) => offset),
    );
    total += texts.length;
    expect(await readTopic(http, topic)).toMatchObject({ texts });
    const { messages, bytes, nextOffset } = (await http.get(`/v1/topics/${topic}`)).body;
    expect([messages, bytes]).toEqual([texts.length, texts.length * MESSAGE_BYTES]);
    expect(nextOffset)[exactOffsets ? 'toBe' : 'toBeGreaterThanOrEqual'](ROUNDS);
  }
  expect((await readAll(http, '/v1/messages?topics=alpha,beta,gamma')).messages).toHaveLength(total);
}

describe.each([
  ['with the checkpoint', true],
  ['without the checkpoint', false],
])('%s', (_, known) => {
  async function seed() {
    const data = await seededStore();
    if (!known) removeDerivedFiles(data);
    return data;
  }

  test.each([0, 4, ROUNDS - 1])(
    'repair drops damaged message %i alone, and never uses its offset again',
    async (offset) => {
      const data = await seed();
      const record = messageIn(data, 'beta', offset);
      alter(data, record.file, (bytes) => bytes.write('damage', record.start + PARTS.Payload));
      const { http, dropped } = await repaired(data);
      expect(dropped).toMatchObject([{ topic: 'beta', messages: 1, first: offset, last: offset }]);
      await expectAllBut(http, [record]);
    },
  );

  test('repair drops a stretch that held the last messages of two topics', async () => {
    const data = await seed();
    const lost = [messageIn(data, 'beta', ROUNDS - 1), messageIn(data, 'gamma', ROUNDS - 1)];
    for (const record of lost) wipe(data, [record]);
    const { http } = await repaired(data);
    await expectAllBut(http, lost, { exactOffsets: known });
  });

  test('repair goes on without a missing segment, or the end of a sealed one', async () => {
    const data = await seed();
    const [first, second] = segmentsIn(data);
    const cut = recordsIn(data)
      .filter(({ file }) => file === second)
      .slice(-4);
    const lost = [...recordsIn(data).filter(({ file }) => file === first), ...cut];
    rmSync(join(data, first));
    truncateSync(join(data, second), cut[0].start + 9);
    await expectAllBut((await repaired(data)).http, lost);
  });

  test('repair recovers every record behind a destroyed header, sealed or not', async () => {
    const data = await seed();
    for (const file of segmentsIn(data)) alter(data, file, (bytes) => bytes.fill(0, 0, 96));
    const { http, dropped } = await repaired(data);
    expect(dropped).toEqual([]);
    await expectAllBut(http, []);
    expect((await http.get('/v1/topics/doomed')).status).toBe(404);
  });

  test('after the loss of the last segment, a cursor from inside it is refused', async () => {
    // A read is billed in the log, which would no longer end with the messages. So the cursor comes from a copy.
    const gateway = await startTestGateway({ ...SMALL, data: await seededStore() });
    const { cursor } = await readTopic(gateway.http, 'gamma');
    await gateway.close();
    const data = await seededStore();
    const last = segmentsIn(data).at(-1);
    const lost = recordsIn(data).filter(({ file }) => file === last);
    rmSync(join(data, last));
    if (!known) removeDerivedFiles(data);
    const { http } = await repaired(data);
    if (known) await expectAllBut(http, lost);
    for (let count = 0; count < 30; count++) await publish(http, 'gamma', 'new');
    expect((await readTopic(http, 'gamma', cursor)).error.code).toBe('cursor_expired');
  });
});

test('a deletion stands when both copies of its tombstone are lost, if the checkpoint knew of it', async () => {
  const data = await seededStore();
  wipe(
    data,
    recordsIn(data).filter(({ type }) => type === RecordType.Drop),
  );
  const { http } = await repaired(data);
  expect((await http.get('/v1/topics/doomed')).status).toBe(404);
  expect(filesContaining(data, payloadOf('doomed', 0))).toEqual([]);
  await expectAllBut(http, []);
});

test('tenants, keys, revocations and settings survive the loss of their records, if the checkpoint knew them', async () => {
  const gateway = await startTestGateway({ partitions: 1 });
  const { data, http } = gateway;
  await http.put('/v1/tenants/acme', { quotas: { topics: 7 } });
  const makeKey = async () => (await http.post('/v1/tenants/acme/keys', {})).body;
  const [kept, revoked] = [await makeKey(), await makeKey()];
  await http.delete(`/v1/tenants/acme/keys/${revoked.id}`);
  const topic = (await http.as(kept.key).put('/v1/topics/empty', { retention: { maxMessages: 5 } })).body;
  await gateway.close();
  const control = recordsIn(data, 'control');
  wipe(
    data,
    control.filter(({ type }) => type === RecordType.Delete),
  );
  wipe(data, control.filter(({ text }) => text.includes('tenant/2/')).slice(0, 2));
  rmSync(join(data, 'partition-00', segmentsIn(data)[0].split('/')[1]));
  const after = (await repaired(data)).http;
  expect((await after.get('/v1/tenants/acme')).body.quotas.topics).toBe(7);
  expect((await after.as(kept.key).get('/v1/topics/empty')).body).toEqual(topic);
  expect((await after.as(revoked.key).get('/v1/topics')).status).toBe(401);
});

test('deletions still take effect after the whole control log is lost', async () => {
  const data = await seededStore();
  rmSync(join(data, 'control'), { recursive: true });
  const { http } = await repaired(data);
  await publish(http, 'fresh', 'one');
  expect((await http.delete('/v1/topics/fresh')).status).toBe(202);
  expect((await http.get('/v1/topics/fresh')).status).toBe(404);
});

test('a repair that fails at any step is refused by the gateway, and finishes when it is run again', async () => {
  const seed = await seededStore();
  const lost = [messageIn(seed, 'gamma', ROUNDS - 1)];
  wipe(seed, [...recordsIn(seed).filter(({ type }) => type === RecordType.Drop)]);
  wipe(seed, lost);
  let step = 0;
  for (let finished = false; !finished; step++) {
    const data = copyOf(seed);
    let left = step;
    const syncFolder = (folder) => (left-- > 0 ? nodeDisk.syncFolder(folder) : Promise.reject(new Error('stopped')));
    finished = await repair(data, { ...OPTIONS, disk: { ...nodeDisk, syncFolder } }).then(
      () => true,
      () => false,
    );
    if (filesIn(data).includes('repair.unfinished'))
      await expect(startTestGateway({ data })).rejects.toThrow(/unfinished/);
    const gateway = await repaired(data);
    await expectAllBut(gateway.http, lost, { exactOffsets: false });
    expect((await gateway.http.get('/v1/topics/doomed')).status).toBe(404);
    await gateway.close();
  }
  expect(step).toBeGreaterThan(8);
});

test('the commands name the damage, ask first, say what they drop, and let a blocked erasure finish', async () => {
  const data = await seededStore();
  const { file, start, length } = messageIn(data, 'doomed', 1);
  const neighbour = messageIn(data, 'beta', 1);
  flip(data, file, start + PARTS.Payload);
  flip(data, neighbour.file, neighbour.start + PARTS.Payload);
  const gateway = await startTestGateway({ ...SMALL, data });
  const { id } = (await gateway.http.delete('/v1/topics/gamma?erase=now')).body;
  expect((await gateway.http.get(`/v1/deletions/${id}?wait=300ms`)).body.state).not.toBe('erased');
  const [found, locked] = await Promise.all([run('verify', '--data', data), run('repair', '--data', data, '--yes')]);
  expect(found.code).toBe(1);
  expect(found.stdout).toContain(`${file}: ${length} damaged bytes at byte ${start}`);
  expect(found.stdout).toContain('hits 1 message of topic beta (tenant default), offset 1');
  expect(locked).toMatchObject({ code: 1, stderr: expect.stringMatching(/^error: .*locked/) });
  await gateway.close();

  const before = contentsOf(data);
  expect(await run('repair', '--data', data)).toMatchObject({ code: 1, stderr: expect.stringContaining('--yes') });
  expect(contentsOf(data)).toEqual(before);
  const keep = join(temporaryFolder(), 'kept');
  const done = await run('repair', '--data', data, '--yes', '--keep', keep);
  expect(done).toMatchObject({ code: 0, stderr: '' });
  expect(done.stdout.match(/^Dropped.*/gm)).toEqual(['Dropped 1 message of topic beta (tenant default), offset 1']);
  expect(contentsOf(keep)).toEqual({ [file]: before[file] });

  await gateway.restart();
  expect((await gateway.http.get(`/v1/deletions/${id}?wait=30s`)).body.state).toBe('erased');
  for (const marker of ['<doomed-', '<gamma-', '<beta-1>']) expect(filesContaining(data, marker)).toEqual([]);
});

test('verify changes nothing, passes an intact folder, and finds a damaged checkpoint or a lost end', async () => {
  const seed = await seededStore();
  const before = contentsOf(seed);
  expect(await run('verify', '--data', seed)).toMatchObject({ code: 0, stdout: expect.stringContaining('is intact') });
  expect(await repair(seed, OPTIONS)).toBeUndefined();
  expect(contentsOf(seed)).toEqual(before);

  for (const file of ['partition-00/catalog.sqlite', filesIn(seed).find((name) => name.endsWith('.run'))]) {
    const data = copyOf(seed);
    alter(data, file, (bytes) => bytes.fill(7, bytes.length >> 1));
    expect((await verify(data, OPTIONS)).logs[1].checkpoint).toMatchObject({ state: 'damaged', file });
    await expectAllBut((await repaired(data)).http, []);
  }

  const last = messageIn(seed, 'gamma', ROUNDS - 1);
  truncateSync(join(seed, last.file), last.start + 10);
  expect((await verify(seed, OPTIONS)).logs[1]).toMatchObject({
    harms: [{ kind: 'cut', fromMs: expect.any(Number) }],
    hits: [{ topic: 'gamma' }],
  });
  await expectAllBut((await repaired(seed)).http, [last]);
});

test('the commands refuse a folder without data, and create nothing', async () => {
  const folder = temporaryFolder();
  mkdirSync(join(folder, 'empty'));
  const commands = [['verify'], ['repair', '--yes'], ['backup', join(folder, 'backup')]];
  for (const result of await Promise.all(commands.map((args) => run(...args, '--data', join(folder, 'empty'))))) {
    expect(result).toMatchObject({ code: 1, stderr: expect.stringMatching(/^error: There is no topicmux data.*\n$/) });
  }
  expect(filesIn(folder)).toEqual([]);
});

test('verify and repair know the topics in the runs of the catalog', async () => {
  const gateway = await startTestGateway({ ...SMALL, cacheSize: '256KiB', checkpointRecords: 100 });
  const messages = Array.from({ length: 300 }, (_, index) => ({ topic: `t.${index}`, data: index }));
  for (let round = 0; round < 2; round++) await gateway.http.post('/v1/messages', { messages });
  await gateway.close();
  const { data } = gateway;
  const heads = filesIn(data).find((file) => file.endsWith('.heads'));
  const harmed = copyOf(data);
  flip(harmed, heads, 200);
  expect((await verify(harmed, OPTIONS)).logs[1].checkpoint).toMatchObject({ state: 'damaged', file: heads });

  wipe(data, [messageIn(data, 't.7', 1)]);
  const hits = [{ topic: 't.7', messages: 1, first: 1 }];
  expect((await verify(data, OPTIONS)).logs[1]).toMatchObject({ checkpoint: { state: 'intact' }, hits });
  const { http, dropped } = await repaired(data);
  expect(dropped).toMatchObject(hits);
  expect((await publish(http, 't.7', 'next')).offset).toBe(2);
});
