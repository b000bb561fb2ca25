import { expect, test } from 'vitest';
import { startCli } from '../../support/cli.js';
import { makeToken } from '../../support/requests.js';
import { connectTo } from '../../support/sdk.js';

test('signal sends, signals prints, and presence lists', async () => {
  const { gateway, start, ok, json } = await startCli();
  const following = start('signals', 'chat.*', '--limit', '2', '--json');
  await expect.poll(() => following.output.stderr).toContain('Following');
  await gateway.http.post('/v1/topics/chat.a/messages', 'not a signal');
  await ok('signal', 'chat.a', '{"n":12345678901234567890}', '--publisher', 'ana');
  await ok('signal', 'chat.b', 'hello');
  expect(await following.exited).toMatchObject({
    code: 0,
    stdout:
      '{"type":"signal","topic":"chat.a","publisher":"ana","contentType":"application/json","data":{"n":12345678901234567890}}\n' +
      '{"type":"signal","topic":"chat.b","contentType":"text/plain","data":"hello"}\n',
  });

  const token = await makeToken(gateway.http, 'ana', { publish: ['chat.*'], subscribe: ['chat.*'] });
  await (await connectTo(gateway, { token })).presence('chat.a', { status: 'here' });
  expect(await json('presence', 'chat.a')).toEqual([{ subject: 'ana', data: { status: 'here' } }]);
});
