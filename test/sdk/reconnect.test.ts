import { expect, onTestFinished, test, vi } from 'vitest';
import { systemClock } from '../../storage/api/clock.js';
import { startTestGateway } from '../support/gateway.js';
import { connectTo, outcomeOf, range, startRelay, take, texts } from '../support/sdk.js';

const stored = async (gateway, topic = 't') => (await gateway.http.get(`/v1/topics/${topic}`)).body.messages;

/** A client whose publish is stored, but whose answer is lost along with the way back to the gateway. */
async function loseAnAnswer(gateway, options = {}) {
  const relay = await startRelay(gateway);
  const client = await connectTo(relay, options);
  relay.loseAnswers();
  const sent = client.publish('t', 'sent');
  const outcome = outcomeOf(sent);
  await expect.poll(() => stored(gateway)).toBe(1);
  relay.refusing = true;
  relay.cut();
  await expect.poll(() => client.state).toBe('reconnecting');
  return { relay, client, sent, outcome };
}

test('a publish whose answer was lost is stored once, at its first offset, across a restart too', async () => {
  const gateway = await startTestGateway();
  const { relay, client, sent } = await loseAnAnswer(gateway);
  const queued = client.publish('t', 'queued');
  await gateway.restart();
  await gateway.http.post('/v1/topics/t/messages', 'between');
  relay.refusing = false;
  expect([await sent, await queued]).toMatchObject([{ offset: 0, duplicate: false }, { offset: 2 }]);
  expect(texts((await client.read('t')).messages)).toEqual(['sent', 'between', 'queued']);
});

test("past the gateway's memory, a sent publish is outcome_unknown and an unsent one is stored", async () => {
  let aheadMs = 0;
  const clock = { ...systemClock, now: () => Date.now() + aheadMs, monotonic: () => performance.now() + aheadMs };
  const gateway = await startTestGateway({ clock });
  const { relay, client, outcome } = await loseAnAnswer(gateway);
  const queued = client.publish('t', 'queued');
  aheadMs = 11 * 60_000;
  relay.refusing = false;
  expect([await outcome, (await queued).offset]).toEqual(['outcome_unknown', 1]);

  // On an open socket the client's idea of the time is now stale, which must cost it nothing.
  aheadMs = 22 * 60_000;
  await client.publish('t', 'fresh');
  expect(texts((await client.read('t')).messages)).toEqual(['sent', 'queued', 'fresh']);
});

test('outcome_unknown comes when that time is up, even if the gateway never returns', async () => {
  const relay = await startRelay(await startTestGateway({ sessionRetention: '1s' }));
  const client = await connectTo(relay);
  // The client cannot know whether it is stored. It is not, if the second is up before the gateway reads it.
  relay.loseAnswers();
  const outcome = outcomeOf(client.publish('t', 'sent'));
  void client.flush();
  relay.refusing = true;
  relay.cut();
  expect([await outcome, client.state]).toEqual(['outcome_unknown', 'reconnecting']);
});

test("a step of the client's clock gives up no publish", async () => {
  const relay = await startRelay(await startTestGateway());
  const client = await connectTo(relay);
  relay.loseAnswers();
  relay.refusing = true;
  // Only the sending sees the wrong date: the gateway runs in this process too.
  const stepped = vi.spyOn(Date, 'now').mockReturnValue(0);
  const sent = client.publish('t', 'sent');
  void client.flush();
  stepped.mockRestore();
  relay.cut();
  await expect.poll(() => client.state).toBe('reconnecting');
  relay.refusing = false;
  expect((await sent).offset).toBe(0);
});

test('closing while away gives outcome_unknown for what was sent, and closed for what was not', async () => {
  const { client, outcome } = await loseAnAnswer(await startTestGateway());
  const unsent = [client.publish('t', 'queued'), client.topics.delete('t')].map(outcomeOf);
  await client.close();
  expect(await Promise.all([outcome, ...unsent])).toEqual(['outcome_unknown', 'closed', 'closed']);
});

test('a refusal of a resent publish does not claim that it was never stored', async () => {
  const gateway = await startTestGateway();
  const { relay, sent } = await loseAnAnswer(gateway);
  await gateway.http.put('/v1/tenants/default', { suspended: true });
  relay.refusing = false;
  await expect(sent).rejects.toMatchObject({ code: 'outcome_unknown', cause: { code: 'forbidden' } });
});

test('a publish is not sent again under another subject, which would store it twice', async () => {
  const gateway = await startTestGateway();
  let subject = 'ana';
  const getToken = async () =>
    (await gateway.http.post('/v1/tokens', { subject, ttl: '1h', grants: { publish: ['t'] } })).body.token;
  const { relay, outcome } = await loseAnAnswer(gateway, { getToken });
  subject = 'ben';
  const attempts = relay.attemptsAtMs.length;
  await expect.poll(() => relay.attemptsAtMs.length).toBeGreaterThan(attempts);
  relay.refusing = false;
  expect([await outcome, await stored(gateway)]).toEqual(['outcome_unknown', 1]);
});

test('after a lost answer a read is made again, and a deletion is outcome_unknown', async () => {
  const gateway = await startTestGateway();
  const relay = await startRelay(gateway);
  const client = await connectTo(relay);
  await Promise.all(['t', 'doomed'].map((topic) => client.publish(topic, 'x')));
  relay.loseAnswers();
  const [read, deletion] = [client.read('t'), outcomeOf(client.topics.delete('doomed'))];
  await expect.poll(() => stored(gateway, 'doomed')).toBeUndefined();
  relay.cut();
  expect([texts((await read).messages), await deletion]).toEqual([['x'], 'outcome_unknown']);
});

test('subscriptions resume with no gap or repeat, a quiet one and a full one too', async () => {
  const gateway = await startTestGateway();
  const relay = await startRelay(gateway);
  const [writer, reader] = [await connectTo(gateway), await connectTo(relay)];
  const states = [];
  reader.onStateChange((state, error) => states.push([state, error?.code]));
  const [quiet, full] = [reader.subscribe('quiet'), reader.subscribe('t.*', { bufferBytes: 500 })];
  await Promise.all([quiet.ready, full.ready]);
  await Promise.all(range(300).map((n) => writer.publish('t.0', n)));
  const before = await take(full, 3);

  relay.loseAnswers();
  await writer.publish('quiet', 'while away');
  relay.cut();
  await expect
    .poll(() => states)
    .toEqual([
      ['reconnecting', 'unavailable'],
      ['connected', undefined],
    ]);
  expect([...before, ...(await take(full, 297))].map(({ offset }) => offset)).toEqual(range(300));
  expect(texts(await take(quiet, 1))).toEqual(['while away']);
});

test('a shutdown answers what it took, so nothing is in doubt when the gateway is back', async () => {
  const gateway = await startTestGateway();
  const client = await connectTo(gateway);
  const subscription = client.subscribe('t', { from: 'earliest' });
  const acks = range(20_000).map((n) => client.publish('t', n));
  await acks[0];
  await gateway.restart();
  expect((await Promise.all(acks)).map(({ offset }) => offset)).toEqual(range(20_000));
  expect((await take(subscription, 20_000)).map((message) => message.json())).toEqual(range(20_000));
});

test('a silent gateway is given up for the next address, and a dead one is skipped at the start', async () => {
  const gateway = await startTestGateway();
  const [dead, first, second] = [await startRelay(gateway), await startRelay(gateway), await startRelay(gateway)];
  dead.refusing = true;
  expect(await outcomeOf(connectTo(dead))).toBe('unavailable');
  const client = await connectTo(gateway, { url: [dead.url, first.url, second.url], heartbeatMs: 500 });
  const subscription = client.subscribe('t');
  await subscription.ready;
  expect(second.attemptsAtMs).toEqual([]);

  first.freeze();
  expect((await client.publish('t', 'moved')).offset).toBe(0);
  expect([texts(await take(subscription, 1)), second.attemptsAtMs.length]).toEqual([['moved'], 1]);
});

test('clients that lose their sockets together do not return together, even on the first retry', async () => {
  const relay = await startRelay(await startTestGateway());
  const clients = await Promise.all(range(40).map(() => connectTo(relay)));
  // The delays are read where they are set: on a loaded machine, arrival times would bunch.
  const timers = vi.spyOn(globalThis, 'setTimeout');
  onTestFinished(() => timers.mockRestore());
  relay.cut();
  await expect.poll(() => relay.attemptsAtMs.length).toBe(80);
  const delays = timers.mock.calls.filter(([callback]) => /dial/.test(callback)).map(([, delayMs]) => delayMs);
  expect(new Set(delays).size).toBe(clients.length);
  expect(Math.max(...delays) - Math.min(...delays)).toBeGreaterThan(90);
});
