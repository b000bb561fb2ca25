import { expect, test } from 'vitest';
import { startCli } from '../../support/cli.js';
import { makeToken, openStream } from '../../support/requests.js';

test('connections are listed and ended, top and tenants show traffic, and an error names its request', async () => {
  const { gateway, ok, json, fails, seed } = await startCli();
  await seed([1, 2, 3].map((n) => ({ topic: n === 1 ? 'chat.a' : 'chat.b', data: n })));
  const token = await makeToken(gateway.http, 'ana\u202e', { subscribe: ['chat.*'] });
  const stream = await openStream(gateway.url, '/v1/topics/chat.a/messages?from=0', token);
  const [{ id }] = await json('connections', '--subject', 'ana\u202e');
  expect(await ok('connections')).toMatch(new RegExp(`\n${id} +event-stream +ana\\\\u202e +127.0.0.1 .* chat.a\n$`));
  await ok('connections', 'end', id);
  await stream.ended;
  expect(await fails('connections', 'end', id)).toMatch(/There is no connection .* \(request [0-9a-f-]{36}\)$/);

  expect(await ok('top')).toMatch(/^TOPIC +PUBLISHED +SIZE\nchat.b +2 +2 B\nchat.a +1 +1 B\n$/);
  expect(await json('top', '--all-tenants', '--limit', '1')).toMatchObject([{ tenant: 'default', topic: 'chat.b' }]);
  expect(await ok('top', 'tenants')).toMatch(/\ndefault +3 +3 B +1 +1 B\n$/);
  expect(await ok('tenants', 'get', 'default')).toMatch(/Published +3 messages, 3 B\nDelivered +1 message, 1 B\n/);
});
