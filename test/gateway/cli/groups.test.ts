import { expect, test } from 'vitest';
import { startCli } from '../../support/cli.js';

test("a group's work is taken, failed, shown as stuck, and finished", async () => {
  const cli = await startCli();
  await cli.ok('publish', 'orders.1', '{"id":9007199254740993}');
  await cli.ok(
    'groups',
    'put',
    'billing',
    'orders.*',
    '--ack-wait',
    '10m',
    '--dead-letter',
    'dead',
    '--backoff',
    '1s,1m',
  );
  expect(await cli.ok('groups', 'get', 'billing')).toContain('retried after 1s, 1m; moved to dead after 5 attempts');

  const line = await cli.ok('groups', 'pull', 'billing');
  expect(line).toMatch(/orders\.1 #0 {2}\[attempt=1 delivery=\S+\] {2}\{"id":9007199254740993\}\n$/);
  const first = /delivery=(\S+)\]/.exec(line)[1];
  await cli.ok('groups', 'nack', 'billing', first, '--delay', '0s', '--reason', 'card\u001b declined');
  expect(await cli.ok('groups')).toMatch(/\nbilling +1 +0 +1 +0 +orders\.\*\n$/);
  expect(await cli.ok('groups', 'topics', 'billing')).toMatch(/\norders\.1 +0 +1 +waiting .* card\\u001b declined\n$/);

  await cli.ok('groups', 'release', 'billing', (await cli.json('groups', 'pull', 'billing'))[0].delivery);
  const [{ delivery, attempt }] = await cli.json('groups', 'pull', 'billing', '--wait', '30s');
  expect(attempt).toBe(2);
  expect(await cli.fails('groups', 'extend', 'billing', delivery, first)).toContain('1 of 2 failed, first number 2');
  await cli.ok('groups', 'ack', 'billing', delivery);
  expect(await cli.json('groups')).toMatchObject([{ group: 'billing', lag: 0, inFlight: 0, stuck: 0 }]);
});

test("a group's progress is given up only after a yes", async () => {
  const cli = await startCli();
  await cli.seed([{ topic: 'a', data: 1 }]);
  await cli.ok('groups', 'create', 'late', 'a', '--from', 'latest');
  expect(await cli.fails('groups', 'seek', 'late', 'earliest')).toContain('--yes');
  expect(await cli.fails('groups', 'delete', 'late')).toContain('--yes');
  expect(await cli.json('groups', 'pull', 'late')).toEqual([]);
  await cli.ok('groups', 'seek', 'late', 'earliest', '--yes');
  expect(await cli.ok('groups', 'seek', 'late', 'latest', '--dry-run')).toMatch(/Passes over +1 unfinished message\n/);
  expect(await cli.json('groups', 'pull', 'late')).toMatchObject([{ data: 1 }]);
  await cli.ok('groups', 'delete', 'late', '--yes');
  expect(await cli.json('groups')).toEqual([]);
});

test('a group over all tenants is defined, worked with its grant, retried, skipped and redriven', async () => {
  const cli = await startCli();
  await cli.ok('tenants', 'put', 'acme');
  await cli.ok('publish', 'orders.1', '{}', '--tenant', 'acme');
  const defined = await cli.ok('groups', 'put', 'jobs', 'orders.*', '--all-tenants', '--dead-letter', 'dead');
  expect(defined).toMatch(/Tenants:? +all/);
  const [{ key }] = await cli.json('keys', 'create', '--consume-across-tenants', 'jobs');
  const [job] = await cli.json('groups', 'pull', 'jobs', '--key', key);
  await cli.ok('groups', 'nack', 'jobs', job.delivery, '--delay', '1d');
  expect(await cli.ok('groups', 'topics', 'jobs')).toContain('acme/orders.1');

  await cli.ok('groups', 'retry', 'jobs', 'orders.1', '--of-tenant', 'acme');
  expect(await cli.ok('groups', 'pull', 'jobs')).toContain('[tenant=acme attempt=2 ');
  const skipped = await cli.json('groups', 'skip', 'jobs', 'orders.1', '--tenant', 'acme', '--offset', '0');
  expect(skipped).toEqual([{ topic: 'orders.1', offset: 0 }]);
  expect(await cli.json('groups', 'redrive', 'jobs', '--topics', 'orders.*', '--filter', 'offset == 0')).toEqual([
    { redriven: 1 },
  ]);
  expect(await cli.json('groups', 'pull', 'jobs')).toMatchObject([{ tenant: 'acme', topic: 'orders.1', attempt: 1 }]);
});
