import { expect, test } from 'vitest';
import { startTestGateway } from '../../../support/gateway.js';
import { EventStream } from '../../../support/http-clients.js';
import { memberToken } from '../../../support/members.js';
import { makeToken, ok, outcome } from '../../../support/requests.js';
import { connectTo, outcomeOf, startRelay } from '../../../support/sdk.js';

async function scene() {
  const gateway = await startTestGateway();
  const { http } = gateway;
  const { token } = await ok(http.post('/v1/tokens', { subject: 'ana', member: true, ttl: '1h' }));
  const add = (topic, body = {}) => ok(http.put(`/v1/subjects/ana/topics/${topic}`, body));
  return { ...gateway, token, add, ana: await connectTo(gateway, { token }) };
}

test("a reader of $mine gets its topics' signals between joined and left, and no others", async () => {
  const { url, http, token, add, ana } = await scene();
  const subscription = ana.subscribe('$mine', { signals: true });
  const heard = [];
  subscription.onSignal((signal) => heard.push(`${signal.type} ${signal.topic} ${signal.text()}`.trim()));
  await subscription.ready;
  const stream = await EventStream.open(`${url}/v1/messages?topics=$mine&signals=true`, { key: token });
  await stream.event('ready');
  const signal = (text) => ok(http.post('/v1/topics/chat.a/signals', text));

  await signal('before');
  await add('chat.a');
  await signal('during');
  await ok(http.delete('/v1/subjects/ana/topics/chat.a'));
  await signal('after');
  await add('chat.b');
  await expect.poll(() => heard).toEqual(['joined chat.a', 'signal chat.a during', 'left chat.a', 'joined chat.b']);
  await expect
    .poll(() => stream.events.filter(({ data }) => data.type).map(({ event, data }) => `${event} ${data.topic}`))
    .toEqual(['joined chat.a', 'signal chat.a', 'left chat.a', 'joined chat.b']);
});

test('a membership gives the rights to signal and to be present, and no more than it says', async () => {
  const { http, token, add, ana } = await scene();
  await add('chat.a');
  await add('chat.quiet', { publish: false });
  const tries = async (topic) => [
    await outcomeOf(ana.presence(topic)),
    await outcome(http.as(token).get(`/v1/topics/${topic}/presence`)),
    await outcomeOf(ana.presence(topic, 'data')),
    await outcomeOf(ana.signal(topic, 'typing')),
  ];
  expect(await tries('chat.a')).toEqual(['stored', '200', 'stored', 'stored']);
  expect(await tries('chat.quiet')).toEqual(['stored', '200', 'forbidden', 'forbidden']);
  expect(await tries('chat.other')).toEqual(['forbidden', '403 forbidden', 'forbidden', 'forbidden']);
});

test.each([
  ['its membership is removed', '/v1/subjects/ana/topics/chat.a'],
  ['its topic is deleted', '/v1/topics/chat.a'],
  ['it is forgotten', '/v1/subjects/ana'],
])('a member leaves when %s', async (_, path) => {
  const { http, add, ana } = await scene();
  await add('chat.a');
  const presence = await ana.presence('chat.a', 'here');
  await ok(http.delete(path));
  expect((await presence.closed).code).toMatch(/forbidden|unauthorized/);
  expect(await ok(http.get('/v1/topics/chat.a/presence'))).toEqual({ count: 0, present: [], next: null });
});

test('a subject that may no longer publish stays present without its data, across a reconnection too', async () => {
  const gateway = await scene();
  const { http, token, add } = gateway;
  await add('chat.a');
  await ok(http.put('/v1/subjects/bob/topics/chat.a', {}));
  const relay = await startRelay(gateway);
  const ana = await connectTo(relay, { token });
  const presence = await ana.presence('chat.a', 'rude');
  // Bob reads by a grant and publishes as a member. Cy has only grants, and renews to a token with fewer.
  const bob = await connectTo(gateway, { token: await memberToken(http, 'bob', { subscribe: ['chat.a'] }) });
  await bob.presence('chat.a', 'rude');
  const grants = { subscribe: ['chat.a'], publish: ['chat.a'] };
  const cy = await connectTo(gateway, { getToken: () => makeToken(http, 'cy', grants) });
  await cy.presence('chat.a', 'rude');
  const present = async () => (await ok(http.get('/v1/topics/chat.a/presence'))).present;

  await add('chat.a', { history: false });
  await cy.renew();
  expect((await present()).map(({ data }) => data)).toEqual(['rude', 'rude', 'rude']);
  await add('chat.a', { publish: false });
  await ok(http.delete('/v1/subjects/bob/topics/chat.a'));
  grants.publish = [];
  await cy.renew();
  await expect.poll(present).toEqual([{ subject: 'ana' }, { subject: 'bob' }, { subject: 'cy' }]);

  relay.refusing = true;
  relay.cut();
  await expect.poll(() => ana.state).toBe('reconnecting');
  await (await connectTo(gateway, { token: await makeToken(http, 'dee', grants) })).presence('chat.a');
  relay.refusing = false;
  await expect.poll(() => presence.members).toContainEqual({ subject: 'dee' });
  expect(presence.members).toContainEqual({ subject: 'ana' });
});
