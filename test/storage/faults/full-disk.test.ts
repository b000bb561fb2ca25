import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { payloadsOf, publish, readTopic, seededStore } from '../../support/damage.js';
import { filesContaining, temporaryFolder } from '../../support/files.js';
import { startTestGateway } from '../../support/gateway.js';
import { ADMIN_KEY, Http } from '../../support/http.js';
import { MAIN } from '../../support/process.js';
import { smallVolume } from '../../support/volume.js';

const CAPACITY_BYTES = 8 * 2 ** 20;
const payloadOf = (offset) => `<bulk-${offset}>`.padEnd(100_000, '.');

async function start() {
  const data = temporaryFolder();
  const { volume, disk } = smallVolume(data, CAPACITY_BYTES);
  const gateway = await startTestGateway({ data, disk, partitions: 2, segmentSize: '256KiB', logLevel: 'silent' });
  await publish(gateway.http, 'kept', 'one');
  const tryPublish = (topic, text) => gateway.http.post(`/v1/topics/${topic}/messages`, text);
  return { ...gateway, volume, tryPublish };
}

async function expectFull({ http, tryPublish }) {
  const refused = await tryPublish('kept', 'refused');
  expect([refused.status, refused.body.error.code]).toEqual([507, 'storage_full']);
  expect((await readTopic(http, 'kept')).texts).toEqual(['one']);
}

async function expectResumed({ http, tryPublish }) {
  await expect.poll(async () => (await tryPublish('kept', 'two')).status).toBe(201);
  expect((await readTopic(http, 'kept')).texts).toEqual(['one', 'two']);
}

test('a disk that publishes have filled serves reads and restarts, and a deletion makes writes resume', async () => {
  const gateway = await start();
  const { http } = gateway;
  let stored = 0;
  while ((await gateway.tryPublish('bulk', payloadOf(stored))).status === 201) stored++;
  expect(stored * 100_000).toBeGreaterThan(CAPACITY_BYTES / 2);
  await expectFull(gateway);
  await gateway.restart();
  // A restart may find a little room again.
  while ((await gateway.tryPublish('bulk', payloadOf(stored))).status === 201) stored++;
  await expectFull(gateway);
  expect((await readTopic(http, 'bulk')).texts).toEqual(
    Array.from({ length: stored }, (_, offset) => payloadOf(offset)),
  );

  expect((await http.delete('/v1/topics/bulk')).status).toBe(202);
  await expectResumed(gateway);
  await expect.poll(() => filesContaining(gateway.data, '<bulk-')).toEqual([]);
});

test('when something else takes the last byte, deletions and restarts work, and writes resume once it lets go', async () => {
  const gateway = await start();
  const { http, volume } = gateway;
  await publish(http, 'secret', 'hidden');
  volume.othersBytes = volume.freeBytes() - 50;
  expect((await gateway.tryPublish('kept', 'x'.repeat(500_000))).status).toBe(507);
  await expectFull(gateway);
  const { status, body } = await http.delete('/v1/topics/secret?erase=now');
  expect(status).toBe(202);
  await gateway.restart();
  await expectFull(gateway);
  expect((await http.get('/v1/topics/secret')).status).toBe(404);

  volume.othersBytes = 0;
  await expectResumed(gateway);
  expect((await http.get(`/v1/deletions/${body.id}?wait=60s`)).body.state).toBe('erased');
});

test('a deletion works even if it is the first write to meet the full disk', async () => {
  const gateway = await start();
  await gateway.restart();
  gateway.volume.othersBytes = gateway.volume.freeBytes();
  expect((await gateway.http.delete('/v1/topics/kept')).status).toBe(202);
  expect((await gateway.http.get('/v1/topics/kept')).status).toBe(404);
});

test('the built gateway starts and serves reads when SQLite has no room for its own files', async () => {
  // SQLite's files do not go through a Disk. This limit on their size is below that of its shared memory.
  const command = [process.execPath, MAIN, 'serve', '--data', await seededStore(), '--port', '0'];
  const child = spawn('/bin/sh', ['-c', 'ulimit -f 16; exec "$@"', 'sh', ...command], {
    env: { TOPICMUX_ADMIN_KEY: ADMIN_KEY },
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  const exited = once(child, 'close');
  onTestFinished(async () => void (child.kill('SIGKILL') && (await exited)));
  const [greeting] = await Promise.race([once(child.stdout, 'data'), exited]);
  expect(String(greeting)).toContain('listening');
  const http = new Http(/http:\S+/.exec(greeting)[0]);
  expect((await readTopic(http, 'alpha')).texts).toEqual(payloadsOf('alpha'));
  expect((await http.post('/v1/topics/alpha/messages', payloadOf(0))).status).toBe(507);
});
