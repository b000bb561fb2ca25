import { expect, test, vi } from 'vitest';
import { TopicmuxError } from '../../../../sdk/protocol/errors.js';
import { Draft, Format } from '../../../../storage/api/message.js';
import { startAdapter } from '../../../support/http-adapter.js';
import { byTopic, fill, mintToken, offsetsOf, publishAll, range } from '../../../support/http-clients.js';

const BOUNDS = { limit: 1000, maxBytes: 2 ** 20 };
const json = (topic, text = '1') => Draft.of(topic, Buffer.from(text), Format.Json);
const codesOf = (acks) => [...acks.offsets.keys()].map((index) => acks.errors.get(index)?.code);
const session = (number) => ({ id: 'client', number, confirmed: 0, keepUntilMs: Date.now() + 600_000 });

async function caughtUp(core, caller, request) {
  const feed = await core.messaging.subscribe(caller, request);
  while (!(await feed.next(BOUNDS)).upToDate);
  return feed;
}

test('outside an atomic batch each draft stands alone, and a resend gets the first answers', async () => {
  const { core, admin, http } = await startAdapter();
  const drafts = () => [json('a'), json('a', '{'), json('a b'), json('e\u0301'), json('a')];
  for (const attempt of [1, 2]) {
    const acks = await core.messaging.publish(admin, drafts(), { atomic: false, session: session(1) });
    expect(codesOf(acks), `attempt ${attempt}`).toEqual([
      undefined,
      'invalid_request',
      'invalid_topic',
      undefined,
      undefined,
    ]);
    expect(acks.offsets[4]).toBe(1);
  }
  expect(byTopic((await http.get('/v1/messages?topics=**')).body.messages)).toEqual({ a: [0, 1], é: [0] });
});

test('a JSON draft is stored without its byte order mark, and a mark alone is not JSON', async () => {
  const { core, admin, http } = await startAdapter();
  const acks = await core.messaging.publish(admin, [json('a', '\ufeff[1]'), json('a', '\ufeff')], { atomic: false });
  expect(codesOf(acks)).toEqual([undefined, 'invalid_request']);
  const { messages } = (await http.get('/v1/topics/a/messages?encoding=base64')).body;
  expect(messages.map(({ dataBase64 }) => atob(dataBase64))).toEqual(['[1]']);
});

test('a session follows its subject to a narrower token, and is out of reach of another subject', async () => {
  const { core, http } = await startAdapter();
  const send = async (publish, subject) => {
    const caller = await core.authenticate(await mintToken(http, { publish }, subject));
    const acks = await core.messaging.publish(caller, [json('a'), json('b')], { atomic: false, session: session(1) });
    return [codesOf(acks), [...acks.offsets]];
  };
  const stored = [undefined, undefined];
  expect(await send(['*'], 'ana')).toEqual([stored, [0, 0]]);
  expect(await send(['a'], 'ana')).toEqual([stored, [0, 0]]);
  expect(await send(['*'], 'bo')).toEqual([stored, [1, 1]]);
});

test("a partition's failure is reported at once, and only for its own drafts", async () => {
  const { core, admin } = await startAdapter();
  const error = new TopicmuxError('unavailable', 'The disk failed.');
  vi.spyOn(core.store.partitions[0], 'publish').mockRejectedValue(error);
  const onPartitionFailure = vi.fn();
  const drafts = range(40).map((n) => json(`t.${n}`));
  const publishing = core.messaging.publish(admin, drafts, { atomic: false, onPartitionFailure });
  await Promise.resolve();
  expect(onPartitionFailure).toHaveBeenCalledExactlyOnceWith(error);
  const acks = await publishing;
  expect(codesOf(acks)).toEqual([...acks.partitions].map((index) => (index === 0 ? 'unavailable' : undefined)));
  expect(acks.errors.size).toSatisfy((failed) => failed > 0 && failed < 40);
});

test('among 20,000 waiting feeds only those that match are woken, and no commit or deletion makes one read the log', async () => {
  const { core, admin, http } = await startAdapter();
  const requests = range(20_000).map((n) => ({ topics: n % 2 ? `user.${n}` : [`user.${n}.**`] }));
  const feeds = await Promise.all(requests.map((request) => caughtUp(core, admin, request)));
  const woken = [];
  for (const [n, feed] of feeds.entries())
    feed.next(BOUNDS).then((page) => page && woken.push([n, page.messages.length]));
  const reads = core.store.partitions.flatMap((partition) => [
    vi.spyOn(partition, 'readTopic'),
    vi.spyOn(partition, 'readMany'),
  ]);

  await publishAll(
    http,
    ['user.7', 'user.7', 'user.8.inbox', 'other'].map((topic) => ({ topic, data: 1 })),
  );
  await expect
    .poll(() => woken.toSorted())
    .toEqual([
      [7, 2],
      [8, 1],
    ]);
  expect((await http.delete('/v1/topics?match=other.**')).status).toBe(202);
  expect((await http.delete('/v1/messages?topics=**&key=k')).status).toBe(202);
  await fill(http, 'user.19999', 1);
  await expect.poll(() => woken.at(-1)).toEqual([19_999, 1]);
  expect(reads.flatMap((read) => read.mock.calls)).toEqual([]);
  for (const feed of feeds) feed.close();
  expect([core.messaging.subscriptions, await core.messaging.subscribedNames(admin.tenant.id, '**')]).toEqual([0, []]);
});

test.each([['a'], [['*']]])(
  'a feed of %j that nobody pulls holds nothing, so it misses what is deleted',
  async (topics) => {
    const { core, admin, http } = await startAdapter();
    const feed = await caughtUp(core, admin, { topics });
    await fill(http, 'a', 3);
    await http.delete('/v1/topics/a/messages/1');
    expect(offsetsOf((await feed.next(BOUNDS)).messages)).toEqual([0, 2]);
  },
);

test('feeds that are pulled at any pace, in pages of any size, deliver each message once and in order', async () => {
  const { core, admin } = await startAdapter();
  const topics = range(6).map((n) => `t.${n}`);
  const [rounds, each] = [150, 3];
  const follow = async (n) => {
    const single = n % 3 === 0;
    const filter = n % 2 ? 'offset % 2 == 0' : undefined;
    const feed = await core.messaging.subscribe(admin, {
      topics: single ? 't.1' : ['t.*', 't.2', '*.3'],
      from: 'earliest',
      filter,
    });
    const offsets = range(rounds * each).filter((offset) => !filter || offset % 2 === 0);
    const wanted = single ? ['t.1'] : topics;
    const messages = [];
    for (let page = 0; messages.length < wanted.length * offsets.length; page++) {
      messages.push(
        ...(await feed.next({ limit: 1 + ((n * 7 + page) % 23), maxBytes: n % 4 ? 2 ** 20 : 300 })).messages,
      );
      if ((page + n) % (2 + n) === 0) await new Promise((resolve) => setTimeout(resolve, n % 3));
    }
    expect(byTopic(messages)).toEqual(Object.fromEntries(wanted.map((topic) => [topic, offsets])));
  };
  const followers = range(12).map(follow);
  for (let round = 0; round < rounds; round++) {
    const drafts = range(each).flatMap(() => topics.map((topic) => json(topic)));
    await core.messaging.publish(admin, drafts, { atomic: false });
  }
  await Promise.all(followers);
});

test('a renewed feed outlives its first token, and ends under one that is too narrow', async () => {
  const { core, http } = await startAdapter();
  const callerFor = async (subscribe, subject) => core.authenticate(await mintToken(http, { subscribe }, subject));
  const feed = await caughtUp(core, await callerFor(['*'], 'first'), { topics: ['a', 'b'] });
  feed.renew(await callerFor(['a', 'b'], 'second'));
  await http.delete('/v1/tokens?subject=first');
  await fill(http, 'a', 1);
  expect(offsetsOf((await feed.next(BOUNDS)).messages)).toEqual([0]);

  const narrow = await callerFor(['a'], 'second');
  const waiting = feed.next(BOUNDS);
  expect(() => feed.renew(narrow)).toThrow(expect.objectContaining({ code: 'forbidden' }));
  await expect(waiting).rejects.toMatchObject({ code: 'forbidden' });
});
