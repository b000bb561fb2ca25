import { once } from 'node:events';
import { existsSync, readFileSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { temporaryFolder } from '../../support/files.js';
import { startTestGateway } from '../../support/gateway.js';
import { ADMIN_KEY, Http } from '../../support/http.js';
import { spawnCommand, spawnGateway } from '../../support/process.js';
import { erased, ok, openStream, outcome, publish, readAll } from '../../support/requests.js';

async function expectOneLine(args, message, env = {}) {
  const { code, stdout, stderr } = await spawnCommand(['serve', ...args], env).exited;
  expect({ code, stdout }).toEqual({ code: 1, stdout: '' });
  expect(stderr).toMatch(message);
  expect(
    stderr
      .replace(/\n\(Did you mean.*/, '')
      .trimEnd()
      .split('\n'),
  ).toHaveLength(1);
}

test('a first start makes a private admin key, and does not show it', async () => {
  const data = join(temporaryFolder(), "it's my data");
  const first = spawnCommand(['serve', '--port', '0', '--data', data]);
  await first.listening();
  const key = readFileSync(join(data, 'admin.key'), 'utf8').trim();
  expect(statSync(join(data, 'admin.key')).mode & 0o777).toBe(0o600);

  first.child.kill('SIGINT');
  const { code, stdout, stderr } = await first.exited;
  expect(code).toBe(0);
  expect(stdout + stderr).not.toContain(key);

  // An editor may save the file with a byte order mark and another line ending.
  writeFileSync(join(data, 'admin.key'), `\ufeff${key}\r\n\r\nthe-second-admin-key\r\n`);
  const http = new Http(await spawnCommand(['serve', '--port', '0', '--data', data]).listening());
  expect(await outcome(http.as(key).get('/v1/topics'))).toBe('200');
  expect(await outcome(http.as('the-second-admin-key').get('/v1/topics'))).toBe('200');
});

test('variables set what flags do, and a flag wins', async () => {
  const env = {
    TOPICMUX_DATA: temporaryFolder(),
    TOPICMUX_PORT: 'none',
    TOPICMUX_ADMIN_KEY: 'the-first-admin-key,the-second-admin-key',
    TOPICMUX_HOST: '',
  };
  const http = new Http(await spawnCommand(['serve', '--port=0', '--allow-delete', 'false'], env).listening(), {
    key: 'the-second-admin-key',
  });
  expect(await outcome(http.delete('/v1/topics/x'))).toBe('403 deletion_disabled');
});

test('a bad flag or variable is one line that names it', async () => {
  const data = ['--data', temporaryFolder(), '--port', '0'];
  await expectOneLine([...data, '--segment-size', 'big'], /--segment-size must be a size/);
  await expectOneLine(data, /TOPICMUX_ERASE_WITHIN must be a duration/, { TOPICMUX_ERASE_WITHIN: '24' });
  await expectOneLine([...data, '--segment-sise', '1MiB'], /unknown option '--segment-sise'/);
  await expectOneLine([...data, '--tls-cert', 'no.pem', '--tls-key', 'no.pem'], /Cannot read "no.pem".*--tls-cert/);
});

test('a busy port, a held folder, a file for a folder and another partition count are each one line', async () => {
  const gateway = await spawnGateway({ partitions: 2 });
  await expectOneLine(['--data', temporaryFolder(), '--port', new URL(gateway.url).port], /already in use.*--port/);
  await expectOneLine(['--data', gateway.data, '--port', '0'], /another/i);
  await gateway.stop();
  await expectOneLine(['--data', gateway.data, '--port', '0', '--partitions', '3'], /partitions/);
  const file = join(temporaryFolder(), 'file');
  writeFileSync(file, '');
  await expectOneLine(['--data', file, '--port', '0'], /is a file.*--data/);
});

test('a start that fails releases the data folder', async () => {
  const blocker = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => void blocker.close());
  await once(blocker, 'listening');
  const data = temporaryFolder();
  await expect(startTestGateway({ data, port: blocker.address().port })).rejects.toThrow(/already in use/);
  expect(await outcome((await startTestGateway({ data })).http.get('/readyz'))).toBe('200');
});

test('SIGTERM ends streams, keeps exactly what it acknowledged, and exits 0', async () => {
  const gateway = await spawnGateway();
  const stream = await openStream(gateway.url, '/v1/messages?topics=quiet', ADMIN_KEY);
  const acknowledged = [];
  const publishers = Array.from({ length: 8 }, async (_, publisher) => {
    for (let count = 0; count < 100_000; count++) {
      const answer = await gateway.http.post(`/v1/topics/t${publisher}/messages`, 'x').catch(() => undefined);
      if (answer?.status !== 201) return;
      acknowledged.push(`t${publisher}@${answer.body.offset}`);
    }
  });
  await expect.poll(() => acknowledged.length).toBeGreaterThan(50);

  const { code, stderr } = await gateway.stop();
  expect(code, stderr).toBe(0);
  expect(stderr).not.toContain('drain timeout');
  await Promise.all([...publishers, stream.ended]);
  await gateway.restart();
  const stored = (await readAll(gateway.http)).map(({ topic, offset }) => `${topic}@${offset}`);
  expect(stored.sort()).toEqual(acknowledged.sort());
});

test('a client that never finishes its request cannot hold up a shutdown', async () => {
  const gateway = await spawnGateway({ drainTimeout: '200ms' });
  const socket = connect(Number(new URL(gateway.url).port), '127.0.0.1').on('error', () => {});
  onTestFinished(() => void socket.destroy());
  const headers = `Authorization: Bearer ${ADMIN_KEY}\r\nContent-Length: 10\r\nExpect: 100-continue`;
  socket.write(`POST /v1/topics/a/messages HTTP/1.1\r\nHost: localhost\r\n${headers}\r\n\r\n`);
  await once(socket, 'data');
  expect((await gateway.stop()).code).toBe(0);
});

test('only the listed origins are allowed', async () => {
  const { http } = await startTestGateway({ corsOrigins: 'https://app.example.com' });
  const allowed = async (origin) => {
    const { headers } = await http.get('/v1/topics', { headers: { origin } });
    return headers.get('access-control-allow-origin');
  };
  await ok(http.get('/healthz'));
  expect(await allowed('https://app.example.com')).toBe('https://app.example.com');
  expect(await allowed('https://other.example.com')).toBeNull();
});

test('the copy of the names that a scrub makes stays out of the temporary folder', async () => {
  const [data, elsewhere] = [temporaryFolder(), temporaryFolder()];
  const env = { TOPICMUX_ADMIN_KEY: ADMIN_KEY, TMPDIR: elsewhere, SQLITE_TMPDIR: elsewhere };
  const http = new Http(await spawnCommand(['serve', '--port=0', '--partitions=1', '--data', data], env).listening());
  // SQLite removes a temporary file as soon as it has made it, which only the folder's time shows.
  utimesSync(elsewhere, 0, 0);
  for (const batch of ['a', 'b', 'c']) {
    const topicOf = (index) => `${batch}.${index}.${'n'.repeat(240)}`;
    await publish(
      http,
      Array.from({ length: 5000 }, (_, index) => ({ topic: topicOf(index), data: 1 })),
    );
  }
  await erased(http, (await ok(http.delete('/v1/topics?match=a.1.*&erase=now'))).id);
  expect(statSync(elsewhere).mtimeMs).toBe(0);
});

test('where Node says that the system is Windows, the start says what to use and makes no folder', async () => {
  const data = join(temporaryFolder(), 'data');
  const platform = vi.spyOn(process, 'platform', 'get').mockReturnValue('win32');
  onTestFinished(() => platform.mockRestore());
  await expect(startTestGateway({ data, embedded: true })).rejects.toThrow(/does not run on Windows.*WSL 2/);
  expect(existsSync(data)).toBe(false);
});
