import { expect, test } from 'vitest';
import { startCli } from '../../../support/cli.js';
import { filesContaining } from '../../../support/files.js';
import { startTestGateway } from '../../../support/gateway.js';
import { exactExport } from '../../../support/history.js';
import { erased, makeKey, makeTenant, ok, outcome } from '../../../support/requests.js';
import { connectTo } from '../../../support/sdk.js';

test('a view is stored, audited and listed, and shares its name with no topic', async () => {
  const gateway = await startTestGateway();
  const { http } = gateway;
  const { views } = await connectTo(gateway);
  const made = await views.put('all', { topics: ['orders.**'] });
  const changed = await views.put('all', { topics: ['orders.*'], filter: 'key == "a"' });
  expect(changed).toEqual({ view: 'all', topics: ['orders.*'], filter: 'key == "a"', createdAt: made.createdAt });
  await gateway.restart();
  expect(await views.list()).toEqual({ views: [changed], next: null });
  expect(await outcome(http.post('/v1/topics/all/messages', 'x'))).toBe('403 forbidden');
  expect(await outcome(http.put('/v1/topics/all', {}))).toBe('409 conflict');

  expect(await views.delete('all')).toEqual(changed);
  expect(await outcome(http.get('/v1/views/all'))).toBe('404 not_found');
  expect((await ok(http.get('/v1/audit'))).entries.at(-1)).toMatchObject({
    action: 'views.delete',
    target: { view: 'all' },
  });
  await ok(http.post('/v1/topics/all/messages', 'x'));
  expect(await outcome(http.put('/v1/views/all', { topics: ['a'] }))).toBe('409 conflict');
});

test('when a view and a topic race for a name, they do not both get it', async () => {
  const client = await connectTo(await startTestGateway());
  for (let number = 0; number < 20; number++) {
    const name = `n${number}`;
    const view = client.views.put(name, { topics: ['a'] });
    for (let turn = 0; turn < number; turn++) await new Promise(setImmediate);
    const results = await Promise.allSettled([view, client.publish(name, 'x')]);
    expect(results.filter(({ status }) => status === 'fulfilled')).toHaveLength(1);
  }
});

test('defining a view takes a name that Kafka can spell, a valid filter, and the right to read all of it', async () => {
  const { http } = await startTestGateway();
  const narrow = (await makeKey(http, 'default', { manage: ['v'], subscribe: ['a.*'] })).http;
  expect(await outcome(narrow.put('/v1/views/v', { topics: ['a.*', 'b'] }))).toBe('403 forbidden');
  expect(await outcome(narrow.put('/v1/views/w', { topics: ['a.*'] }))).toBe('403 forbidden');
  expect(await outcome(narrow.put('/v1/views/v', { topics: ['a.*'] }))).toBe('201');
  expect(await outcome(http.put('/v1/views/a:b', { topics: ['a'] }))).toBe('400 invalid_request');
  expect(await outcome(http.put('/v1/views/v', { topics: ['$mine'] }))).toBe('400 invalid_request');
  expect(await outcome(http.put('/v1/views/v', { topics: ['a'], filter: '(' }))).toBe('400 invalid_filter');
});

test('views move with an exact export, and are erased with their tenant', async () => {
  const { http, data } = await startTestGateway();
  const [from, to] = [await makeTenant(http, 'from'), await makeTenant(http, 'to')];
  const view = await ok(from.http.put('/v1/views/DOOMED', { topics: ['DOOMED.*'], filter: 'key == "DOOMED"' }));
  await ok(to.http.post('/v1/import', await exactExport(from.http)));
  expect(await ok(to.http.get('/v1/views/DOOMED'))).toEqual(view);
  for (const name of ['from', 'to']) await erased(http, (await ok(http.delete(`/v1/tenants/${name}?erase=now`))).id);
  expect(filesContaining(data, 'DOOMED')).toEqual([]);
});

test('the command line defines, lists and removes a view', async () => {
  const { run } = await startCli();
  expect((await run('views', 'put', 'all', 'a.*, b', '--filter', 'key == "k"')).code).toBe(0);
  expect((await run('views')).stdout).toMatch(/all\s+a\.\*,b\s+key == "k"/);
  await run('views', 'delete', 'all');
  expect((await run('views', 'get', 'all')).stderr).toContain('There is no view "all"');
});
