import { existsSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { skipLostNumbers } from '../../../gateway/core/control/lost-numbers.js';
import { startGateway } from '../../../gateway/index.js';
import { connect } from '../../../sdk/index.js';
import { parseCursor } from '../../../sdk/protocol/cursor.js';
import { nodeDisk } from '../../../storage/platform/disk.js';
import { backUp } from '../../../storage/tools/backup.js';
import { restore } from '../../../storage/tools/restore.js';
import {
  contentsOf,
  copyOf,
  flip,
  messageIn,
  PARTS,
  payloadsOf,
  publish,
  ROUNDS,
  readAll,
  readTopic,
  removeDerivedFiles,
  run,
  SMALL,
  seededStore,
  segmentsIn,
} from '../../support/damage.js';
import { filesContaining, filesIn, temporaryFolder } from '../../support/files.js';
import { ADMIN_KEY, startTestGateway } from '../../support/gateway.js';

const OPTIONS = { disk: nodeDisk, progress() {}, extras: [], skipLostNumbers, async review() {} };
const newPath = () => join(temporaryFolder(), 'new');

async function backupOf(data) {
  const backup = newPath();
  await backUp(data, backup, OPTIONS);
  return backup;
}

async function restored(backup) {
  const data = newPath();
  await restore(backup, data, OPTIONS);
  return data;
}

test('a cursor from after the backup gets cursor_expired, and one from before it goes on', async () => {
  const gateway = await startTestGateway({ ...SMALL, data: await seededStore() });
  const { http } = gateway;
  const paths = ['/v1/topics/alpha/messages?limit=100', '/v1/messages?topics=alpha,beta'];
  const cursors = () => Promise.all(paths.map(async (path) => (await readAll(http, path)).cursor));
  const early = await cursors();
  const backup = await backupOf(gateway.data);

  // The second round restores the same backup over what the first went on to write.
  for (let round = 0; round < 2; round++) {
    await publish(http, 'alpha', 'lost');
    const late = await cursors();
    await gateway.restart({ data: await restored(backup) });
    const fresh = await cursors();
    const texts = Array.from({ length: 8 }, (_, index) => `new ${index}`);
    for (const text of texts) await publish(http, 'alpha', text);
    for (const rebuild of [false, true]) {
      for (const [index, path] of paths.entries()) {
        expect((await readAll(http, path, late[index])).error?.code).toBe('cursor_expired');
        expect((await readAll(http, path, early[index])).texts).toEqual(texts);
        expect((await readAll(http, path, fresh[index])).texts).toEqual(texts);
      }
      if (!rebuild) await gateway.restart();
    }
  }
});

test('no generation, tenant id or deletion is confused with one that a restore has lost', async () => {
  const gateway = await startTestGateway(SMALL);
  const { http } = gateway;
  const backup = await backupOf(gateway.data);
  const seen = [];
  let token: string | undefined;
  for (let round = 0; round < 3; round++) {
    await http.put('/v1/tenants/acme', {});
    const { generation } = await publish(http, 'orders', 'one');
    // A many-topic cursor's scope stands for the store and the tenant's id.
    const { scope } = parseCursor((await readAll(http.as(ADMIN_KEY, 'acme'), '/v1/messages?topics=*')).cursor);
    const { id } = (await http.delete('/v1/topics/orders')).body;
    expect((await http.get('/v1/topics/orders')).status).toBe(404);
    seen.push(generation, scope, id);

    await http.delete('/v1/tokens?subject=ana');
    if (token) expect((await http.as(token).get('/v1/topics')).status).toBe(401);
    ({ token } = (await http.post('/v1/tokens', { subject: 'ana', ttl: '1h', grants: { subscribe: ['*'] } })).body);
    // Tenant ids follow the clock's seconds.
    const second = Math.floor(Date.now() / 1000);
    await expect.poll(() => Math.floor(Date.now() / 1000)).toBeGreaterThan(second + 1);
    await gateway.restart({ data: await restored(backup) });
  }
  expect(new Set(seen).size).toBe(seen.length);
});

test('an SDK client outlives a restore: its subscription is told, and none of its later publishes is dropped', async () => {
  const gateway = await startTestGateway(SMALL);
  const client = await connect({ url: gateway.url, key: ADMIN_KEY });
  onTestFinished(() => client.close());
  const subscription = client.subscribe('chat', { from: 'earliest' });
  await client.publish('chat', 'kept');
  const backup = await backupOf(gateway.data);
  await client.publish('chat', 'lost');
  for (const text of ['kept', 'lost']) expect((await subscription.next()).value.text()).toBe(text);
  const data = await restored(backup);
  await gateway.close();
  const sent = Promise.all(['a', 'b', 'c'].map((text) => client.publish('chat', text)));
  await gateway.restart({ data });
  expect((await sent).map(({ offset }) => offset)).toEqual([1, 2, 3]);
  await expect(subscription.next()).rejects.toMatchObject({ code: 'cursor_expired' });
  expect((await readTopic(gateway.http, 'chat')).texts).toEqual(['kept', 'a', 'b', 'c']);
});

test('a restored store erases, compacts across its jump, and can be backed up and restored in its turn', async () => {
  const gateway = await startTestGateway({ ...SMALL, data: await restored(await backupOf(await seededStore())) });
  const { http, data } = gateway;
  await publish(http, 'alpha', 'after');
  const { id } = (await http.delete('/v1/topics/gamma?erase=now')).body;
  expect((await http.get(`/v1/deletions/${id}?wait=60s`)).body.state).toBe('erased');
  for (const marker of ['<gamma-', '<doomed-']) expect(filesContaining(data, marker)).toEqual([]);
  await gateway.close();
  removeDerivedFiles(data);
  for (const folder of [data, await restored(await backupOf(data))]) {
    await gateway.restart({ data: folder });
    expect((await readTopic(http, 'alpha')).texts).toEqual([...payloadsOf('alpha'), 'after']);
    expect((await readAll(http, '/v1/messages?topics=*')).messages).toHaveLength(2 * ROUNDS + 1);
  }
});

test('the commands carry the admin key along, and overwrite nothing', async () => {
  const data = await seededStore();
  await (await startGateway({ data, port: 0, logLevel: 'silent' })).close();
  const [backup, target] = [newPath(), newPath()];
  expect(await run('backup', '--data', data, backup)).toMatchObject({ code: 0, stderr: '' });
  const before = [contentsOf(data), contentsOf(backup)];
  const refusals = await Promise.all([
    run('backup', '--data', data, backup),
    run('restore', '--data', data, backup),
    run('backup', '--data', data, join(data, 'inside')),
  ]);
  expect(refusals.map(({ code }) => code)).toEqual([1, 1, 1]);
  expect(refusals.map(({ stderr }) => /not empty|inside the data/.test(stderr))).toEqual([true, true, true]);
  await expect(startGateway({ data: backup, port: 0 })).rejects.toThrow(/is a backup.*topicmux restore/);
  await expect(restore(data, target, OPTIONS)).rejects.toThrow(/not a backup/);
  expect(await run('restore', '--data', target, backup)).toMatchObject({ code: 0, stderr: '' });
  expect([contentsOf(data), contentsOf(backup)]).toEqual(before);
  expect(readFileSync(join(target, 'admin.key'))).toEqual(readFileSync(join(data, 'admin.key')));
});

test('a backup or a restore that is cut short at any step is refused, and can be run again', async () => {
  const data = await seededStore();
  /** What the target holds at each of the tool's syncs, but for the first and the last. */
  async function stagesOf(target, tool) {
    const stages = [];
    const syncFolder = async (folder) => void (folder.startsWith(target) && stages.push(copyOf(target)));
    await tool({ ...OPTIONS, disk: { ...nodeDisk, syncFolder } });
    expect(stages.length).toBeGreaterThan(4);
    return stages.slice(0, -1);
  }
  const backup = newPath();
  for (const stage of await stagesOf(backup, (options) => backUp(data, backup, options))) {
    await expect(restore(stage, newPath(), OPTIONS)).rejects.toThrow(/backup .* is unfinished/);
    await backUp(data, stage, OPTIONS);
    expect(filesIn(stage)).toEqual(filesIn(backup));
  }
  const target = newPath();
  for (const stage of await stagesOf(target, (options) => restore(backup, target, options))) {
    await expect(startGateway({ data: stage, port: 0 })).rejects.toThrow(/restore .* is unfinished/);
    await restore(backup, stage, OPTIONS);
    const gateway = await startTestGateway({ ...SMALL, data: stage });
    expect((await readTopic(gateway.http, 'beta')).texts).toEqual(payloadsOf('beta'));
    await gateway.close();
  }
});

test('a backup that has been damaged since is refused, unless only its intact part is asked for', async () => {
  const whole = await backupOf(await seededStore());
  const { file, start } = messageIn(whole, 'beta', 3);
  const harms = [
    [segmentsIn(whole).at(-1), (backup, name) => truncateSync(join(backup, name), 200)],
    [segmentsIn(whole).at(-1), (backup, name) => rmSync(join(backup, name))],
    ['backup.json', (backup, name) => writeFileSync(join(backup, name), '{}')],
    [file, (backup, name) => flip(backup, name, start + PARTS.Payload)],
  ];
  const target = newPath();
  let backup = whole;
  for (const [name, harm] of harms) {
    backup = copyOf(whole);
    harm(backup, name);
    const { code, stdout, stderr } = await run('restore', '--data', target, backup);
    expect([code, stdout + stderr]).toEqual([1, expect.stringContaining(name)]);
    expect(existsSync(join(target, 'manifest.json'))).toBe(false);
  }
  const { code, stdout } = await run('restore', '--data', target, backup, '--repair');
  expect([code, stdout]).toEqual([0, expect.stringContaining('Dropped 1 message of topic beta')]);
  const { http } = await startTestGateway({ ...SMALL, data: target });
  expect((await readTopic(http, 'beta')).texts).toEqual(payloadsOf('beta', [3]));
});

test('a group goes back to where it was in the backup, and works its backlog across the jump', async () => {
  const gateway = await startTestGateway({ partitions: 1 });
  const { http } = gateway;
  const send = (count) =>
    http.post('/v1/messages', {
      messages: Array.from({ length: count }, (_, data) => ({ topic: `jobs.${data % 5}`, data })),
    });
  const pull = async (limit) => (await http.post('/v1/groups/workers/pull', { limit })).body.messages;
  const ack = async (jobs) =>
    (await http.post('/v1/groups/workers/ack', { deliveries: jobs.map((job) => job.delivery) })).body;
  await http.put('/v1/groups/workers', { topics: ['jobs.*'], maxInFlightPerTopic: 1000 });
  await send(3000);
  const finished = await pull(100);
  await ack(finished);
  const backup = await backupOf(gateway.data);
  const held = await pull(100);

  await gateway.restart({ data: await restored(backup) });
  await send(2000);
  const left = 5000 - finished.length;
  expect((await http.get('/v1/groups/workers')).body.lag / left).toBeCloseTo(1, 1);
  expect((await ack(held)).failed).toBe(held.length);
  const seen = new Set();
  const drain = async () => {
    const jobs = await pull(10_000);
    for (const { topic, offset } of jobs) seen.add(`${topic} ${offset}`);
    if (jobs.length > 0) await ack(jobs);
    return seen.size;
  };
  await expect.poll(drain).toBe(left);
  expect((await http.get('/v1/groups/workers')).body.lag).toBe(0);
});
