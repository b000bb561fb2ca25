import { expect, test } from 'vitest';
import { startCli } from '../../support/cli.js';
import { filesContaining } from '../../support/files.js';

const names = (rows: { topic: string }[]) => rows.map(({ topic }) => topic);

test('topics are listed across pages, in columns that line up under wide characters', async () => {
  const cli = await startCli();
  expect(await cli.run('topics')).toMatchObject({ code: 0, stdout: '', stderr: expect.stringContaining('No topics') });
  const many = Array.from({ length: 2100 }, (_, n) => `m.${String(n).padStart(4, '0')}`);
  await cli.seed([...many, 'w.abcd', 'w.订单'].map((topic) => ({ topic, data: 1 })));
  expect(names(await cli.json('topics', '--prefix', 'm.'))).toEqual(many);
  expect(names(await cli.json('topics', 'list', '--limit', '2'))).toEqual(many.slice(0, 2));
  const table = (await cli.ok('topics', '--prefix', 'w.')).split('\n');
  expect(table.slice(0, 3).map((row) => row.replace(/(MESSAGES| 1) .*/, '$1'))).toEqual([
    'TOPIC   MESSAGES',
    'w.abcd         1',
    'w.订单         1',
  ]);
});

test('settings reach a topic directly and through a policy', async () => {
  const cli = await startCli();
  await cli.ok('policies', 'put', 'logs.**', '--max-age', '7d', '--max-bytes', '1MiB', '--no-auto-create');
  expect(await cli.ok('policies')).toContain('logs.**  max age 7d, max bytes 1.0 MiB, auto-create off');
  await cli.ok('topics', 'put', 'logs.a', '--max-age', 'unlimited', '--max-messages', '5');
  expect(await cli.json('topics', 'get', 'logs.a')).toMatchObject([
    { effectiveConfig: { retention: { maxAge: null, maxMessages: 5, maxBytes: 2 ** 20 }, compact: false } },
  ]);
  expect(await cli.ok('topics', 'policies', 'logs.a')).toContain('logs.**  max age 7d');
  await cli.ok('policies', 'delete', 'logs.**');
  expect(await cli.fails('policies', 'get', 'logs.**')).toContain('logs.**');
});

test('with no terminal to ask on, a wide deletion needs --yes', async () => {
  const cli = await startCli();
  await cli.seed(['u.1.a', 'u.1.b', 'u.10.a'].map((topic) => ({ topic, data: 1 })));
  expect(await cli.fails('delete', 'u.1.**')).toContain('--yes');
  expect(await cli.fails('delete', 'u.1.a', '--publisher', 'ana')).toContain('--yes');
  expect(await cli.json('topics')).toHaveLength(3);
});

test('a selector deletes only its messages, and an empty or doubled one deletes nothing', async () => {
  const cli = await startCli();
  await cli.seed(Array.from({ length: 6 }, (_, n) => ({ topic: 'a', data: n, key: `k${n}` })));
  await cli.fails('delete', 'a', '--message-key', '', '--yes');
  await cli.fails('delete', 'a', '--offset', '');
  await cli.fails('delete', 'a', '--offset', '1', '--before', '3');
  await cli.fails('delete', '');
  await cli.ok('delete', 'a', '--offset', '0');
  expect(await cli.stored('a')).toHaveLength(5);
  await cli.ok('delete', 'a', '--before', '2');
  await cli.ok('delete', '*', '--message-key', 'k4', '--yes');
  expect((await cli.stored('a')).map(({ data }) => data)).toEqual([2, 3, 5]);
});

test('--wait returns when the data is in no file, and the receipt can be found again', async () => {
  const cli = await startCli();
  await cli.seed([{ topic: 'a', data: 'a-secret-marker' }]);
  const [receipt] = await cli.json('delete', 'a', '--wait');
  expect([receipt.state, filesContaining(cli.gateway.data, 'a-secret-marker')]).toEqual(['erased', []]);
  expect(await cli.json('deletions', 'get', receipt.id)).toEqual([receipt]);
  expect(await cli.ok('deletions')).toMatch(/ erased .* topic a\n$/);
  expect(await cli.ok('audit')).toMatch(/admin +topics\.delete +topic=a /);
  expect(await cli.ok('deletions', 'get', receipt.id)).toMatch(/Tenant +default\n.*Covered +1 message in 1 topic\n/s);
  expect(await cli.ok('delete', '**', '--publisher', 'nobdy', '--yes', '--wait')).toMatch(/Covered +NOTHING MATCHED\n/);
});

test('a waiting receipt is listed, and erased now', async () => {
  const cli = await startCli();
  await cli.seed([{ topic: 'a', data: 1 }]);
  const [{ id }] = await cli.json('delete', 'a');
  expect(await cli.json('deletions', '--pending')).toMatchObject([{ id, state: 'tombstoned' }]);
  expect(await cli.ok('deletions', 'erase', id, '--wait')).toMatch(/State +erased/);
  expect(await cli.json('deletions', '--pending')).toEqual([]);
});

test('a tenant is created, given a key and a token, suspended and deleted', async () => {
  const cli = await startCli();
  await cli.ok('tenants', 'create', 'acme', '--topics', '10', '--stored-bytes', '1MB');
  const key = (
    await cli.ok('keys', 'create', '--tenant', 'acme', '--name', 'api', '--publish', 'chat.*', '--subscribe', 'chat.*')
  ).trim();
  const token = (await cli.ok('token', 'ana', '--publish', 'chat.a,chat.b', '--key', key)).trim();
  await cli.ok('publish', 'chat.b', 'hi', '--key', token);
  expect(await cli.fails('publish', 'chat.c', 'hi', '--key', token)).toMatch(/grant/);
  expect(await cli.json('read', 'chat.b', '--tenant', 'acme')).toMatchObject([{ data: 'hi', publisher: 'ana' }]);

  await cli.ok('tenants', 'suspend', 'acme');
  expect(await cli.json('tenants', 'get', 'acme')).toMatchObject([
    { suspended: true, quotas: { topics: 10, storedBytes: 1e6 }, usage: { topics: 1 } },
  ]);
  const [{ id }] = await cli.json('keys', '--tenant', 'acme');
  await cli.ok('keys', 'revoke', id, '--tenant', 'acme');
  expect(await cli.fails('topics', '--key', key)).toContain('refused the key in --key');
  expect(await cli.fails('tenants', 'delete', 'acme')).toContain('--yes');
  await cli.ok('tenants', 'delete', 'acme', '--yes');
  expect(await cli.json('tenants')).toMatchObject([{ tenant: 'default' }]);
});

test('stats shows the totals under the metrics key', async () => {
  const cli = await startCli({ metricsKey: 'watcher', partitions: 2 });
  await cli.seed([
    { topic: 'a', data: 1 },
    { topic: 'b', data: 2 },
  ]);
  expect(await cli.ok('stats', '--key', 'watcher')).toMatch(
    /Topics +2\n.*Messages +2 published.*PARTITION.*ok\n.*ok\n$/s,
  );
});

test("tenants put sets a subject's quotas, and suspending keeps them", async () => {
  const cli = await startCli();
  const flags = [
    '--subject-messages-per-second',
    '5',
    '--subject-bytes-per-second',
    '1KB',
    '--subject-connections',
    '2',
  ];
  expect(await cli.ok('tenants', 'put', 'acme', ...flags)).toContain('each subject: 5 messages/s');
  const [{ quotas }] = await cli.json('tenants', 'suspend', 'acme');
  expect(quotas).toEqual({ perSubject: { messagesPerSecond: 5, bytesPerSecond: 1000, connections: 2 } });
});
