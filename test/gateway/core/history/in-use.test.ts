import { expect, test, vi } from 'vitest';
import { SentMessages } from '../../../../sdk/protocol/sent-messages.js';
import { JumpingClock } from '../../../support/clock.js';
import { startTestGateway } from '../../../support/gateway.js';
import { groupAt } from '../../../support/groups.js';
import { createTenant, EventStream, range } from '../../../support/http-clients.js';
import { consumerOf } from '../../../support/kafka-groups.js';
import { spawnGateway } from '../../../support/process.js';
import { erased, HOUR, offsetsOf, ok, publish, readAll } from '../../../support/requests.js';
import { collect, connectTo } from '../../../support/sdk.js';

/** More than an export reads before its client does. */
async function publishBulk(http, fields = {}) {
  const large = range(150).map(() => ({ topic: 'bulk', data: 'x'.repeat(100_000), ...fields }));
  await publish(http, large);
  await publish(http, large);
}

/** Resolves once the export has sent a message. What that returns reads the rest, and imports it into a tenant. */
async function beginExport(gateway, way: 'plain' | 'exact' | 'SDK') {
  if (way === 'SDK') {
    const messages = (await connectTo(gateway)).export();
    const { value: first } = await messages.next();
    return async (tenant: string) => {
      const all = [first, ...(await collect(messages))];
      const client = await connectTo(gateway, { tenant });
      await client.publishBatch(all.filter(({ topic }) => topic !== 'bulk'));
    };
  }
  const { response } = await EventStream.open(`${gateway.url}/v1/export?topics=**&exact=${way === 'exact'}`, {
    stalled: true,
  });
  const chunks = response[Symbol.asyncIterator]();
  let text = '';
  while (!text.includes('"contentType"')) text += (await chunks.next()).value;
  return async (tenant: string) => {
    for await (const chunk of chunks) text += chunk;
    const lines = text.split('\n').filter((line) => line && line.length < 100_000);
    const body = lines.join('\n').replace(/"lines":\d+/, `"lines":${lines.length}`);
    await ok(gateway.http.as(gateway.adminKey, tenant).post(way === 'exact' ? '/v1/import' : '/v1/messages', body));
  };
}

const summaryOf = async (http) =>
  (await readAll(http)).map(({ topic, dataBase64 }) => `${topic} ${atob(dataBase64).replaceAll('"', '')}`).sort();
const each = (topic: string, texts: string[]) => texts.map((data) => ({ topic, data }));

test('a message that is edited or compacted during an export is in it, in its old form or its new', async () => {
  const clock = new JumpingClock();
  const gateway = await startTestGateway({ clock, heartbeat: '1d', partitions: 1 });
  const { http } = gateway;
  await ok(http.put('/v1/policies/state', { compact: true }));
  await ok(http.put('/v1/policies/short', { retention: { maxMessages: 3 } }));
  await publish(http, each('chat', ['early']));
  await publishBulk(http);
  await publish(http, [
    ...each('chat', ['once', 'twice', 'unsent', 'same']),
    ...each('short', ['first', 'second', 'third']),
    ...each('quiet', ['same']),
    ...['a', 'b'].map((key) => ({ topic: 'state', key, data: `${key} old` })),
  ]);
  const ways = ['plain', 'exact', 'SDK'] as const;
  const finishers = await Promise.all(ways.map((way) => beginExport(gateway, way)));

  const edit = async (topic: string, replaces: number, data: string) =>
    (await publish(http, [{ topic, replaces, data }]))[0].offset;
  await publish(http, [...each('quiet', ['later']), ...each('chat', Array(1200).fill('later'))]);
  await edit('chat', 0, 'early, edited');
  await edit('chat', 1, 'once, edited');
  await edit('chat', await edit('chat', 2, 'twice, edited'), 'twice, edited again');
  await edit('chat', 3, '');
  await edit('chat', 1000, 'later, edited');
  await edit('short', 0, 'first, edited');
  await publish(http, [...each('short', ['fourth']), { topic: 'state', key: 'a', data: 'a new' }]);
  clock.jump(HOUR);
  await expect.poll(() => offsetsOf(http, 'state')).toEqual([1, 2]);
  // An erasure takes the replaced messages out of the files too.
  await erased(http, (await ok(http.delete('/v1/topics/bulk/messages/299?erase=now'))).id);

  for (const [at, way] of ways.entries()) {
    const copy = await createTenant(http, `copy-${at}`);
    await finishers[at](`copy-${at}`);
    expect(await summaryOf(copy), way).toEqual([
      ...(way === 'exact' ? ['chat ', 'chat early, edited'] : ['chat early']),
      ...['chat once, edited', 'chat same', 'chat twice, edited again', 'quiet same'],
      ...['short first, edited', 'short third', 'state a new', 'state b old'],
    ]);
  }
});

test.each(['plain', 'exact'] as const)(
  'an export (%s) counts what it sends, and not what it looks through',
  async (way) => {
    const gateway = await startTestGateway({ partitions: 1 });
    const { http } = gateway;
    await publishBulk(http);
    await publish(http, each('chat', ['first']));
    const finish = await beginExport(gateway, way);
    await publish(http, [...each('chat', Array(50).fill('later')), { topic: 'chat', replaces: 0, data: 'edited' }]);
    const copy = await createTenant(http, 'copy');
    await finish('copy');

    expect(await summaryOf(copy)).toEqual(['chat edited']);
    expect((await ok(http.get('/v1/tenants/default'))).usage.delivered.messages).toBe(301);
  },
);

test('an edit that an exact export has sent is not imported beside a much later version', async () => {
  const gateway = await startTestGateway({ partitions: 1 });
  const { http } = gateway;
  const edit = (replaces: number) => publish(http, [{ topic: 'chat', replaces, data: `v${replaces + 1}` }]);
  await publish(http, each('chat', ['v0']));
  await edit(0);
  await publishBulk(http);
  const finish = await beginExport(gateway, 'exact');
  await edit(1);
  await edit(2);
  const copy = await createTenant(http, 'copy');
  await finish('copy');
  expect(await summaryOf(copy)).toEqual(['chat v3']);
});

test('an exact export that waits for its client holds back nothing that is deleted meanwhile', async () => {
  const gateway = await startTestGateway({ partitions: 2 });
  const { http } = gateway;
  await publishBulk(http);
  const topics = range(20).map((n) => `user.${n}`);
  await publish(
    http,
    topics.flatMap((topic) => ['kept', 'deleted'].map((data) => ({ topic, key: data, data }))),
  );
  const finish = await beginExport(gateway, 'exact');
  for (const topic of topics) await ok(http.delete(`/v1/topics/${topic}/messages/1`));
  const copy = await createTenant(http, 'copy');
  await finish('copy');
  expect(await summaryOf(copy)).toEqual(topics.map((topic) => `${topic} kept`).sort());
});

test('no group skips a message after a move because it was edited, or read past, during the export', async () => {
  const gateway = await startTestGateway({ partitions: 1, kafkaApiPort: 0 });
  const { http } = gateway;
  await groupAt(http).put({ topics: ['jobs'] });
  await publish(http, [...each('jobs', ['old']), ...each('read', ['first'])]);
  await publishBulk(http);
  const finish = await beginExport(gateway, 'exact');
  await publish(http, [{ topic: 'jobs', replaces: 0, data: 'new' }, ...each('read', ['later']), ...each('new', [''])]);
  await (await consumerOf(gateway, 'g')).commit({ jobs: 2, read: 2, new: 1 });
  const copy = await createTenant(http, 'copy');
  await finish('copy');
  expect(await groupAt(copy).drain()).toMatchObject([{ topic: 'jobs', data: 'new' }]);
  const { offsets } = await ok(copy.get('/v1/kafka-groups/g'));
  expect(offsets.map(({ topic, offset }) => `${topic} ${offset}`)).toEqual(['jobs 1', 'read 1']);
});

test('a scheduled message that is moved during an exact export is in it once', async () => {
  const gateway = await startTestGateway({ partitions: 1 });
  const { http } = gateway;
  await publishBulk(http, { delay: '2d' });
  const schedule = (id: string | undefined, delay: string) => publish(http, [{ topic: 'bulk', data: 0, id, delay }]);
  await schedule('put-off', '1d');
  await schedule('hurried', '3d');
  const [{ id: made }] = await schedule(undefined, '3d');
  const finish = await beginExport(gateway, 'exact');
  await schedule('hurried', '1h');
  await schedule(made, '2h');
  await schedule('put-off', '4d');
  const copy = await createTenant(http, 'copy');
  await finish('copy');
  const { scheduled } = await ok(copy.get('/v1/topics/bulk/scheduled'));
  expect(scheduled.map(({ id }) => id)).toEqual(['hurried', made, 'put-off']);
});

test('an export ends though a topic grows faster than it is read, and fails if edits outrun it too', async () => {
  const gateway = await startTestGateway({ partitions: 1 });
  const { http } = gateway;
  const client = await connectTo(gateway);
  const read = client.read.bind(client);
  let beforeRead: (options: { from?: unknown }) => Promise<unknown>;
  vi.spyOn(client, 'read').mockImplementation(async (topics, options) => {
    await beforeRead(options);
    return read(topics, options);
  });
  const exportWhileGrowing = async (topic: string, keepsEditing: boolean) => {
    await publish(http, each(topic, ['old']));
    let edits = 0;
    beforeRead = async ({ from }) => {
      if (from === 'latest') return;
      const [{ offset }] = await publish(http, each(topic, Array(1100).fill('later')));
      if (edits++ === 0) await publish(http, [{ topic, replaces: 0, data: 'new' }]);
      if (keepsEditing) await publish(http, [{ topic, replaces: offset + 500, data: 'later, edited' }]);
    };
    return (await collect(client.export(topic))).map(({ data }) => Buffer.from(data).toString());
  };
  expect(await exportWhileGrowing('growing', false)).toEqual(['"new"']);
  await expect(exportWhileGrowing('edited', true)).rejects.toMatchObject({
    code: 'unavailable',
    message: expect.stringContaining('"edited" changes faster than the export reads it'),
  });
});

test('the log says why an export was cut short', async () => {
  const gateway = await spawnGateway({ partitions: 1 });
  await publishBulk(gateway.http);
  const { id, key } = await ok(gateway.http.post('/v1/tenants/default/keys', {}));
  await EventStream.open(`${gateway.url}/v1/export?topics=bulk`, { stalled: true, key });
  await ok(gateway.http.delete(`/v1/tenants/default/keys/${id}`));
  await expect.poll(() => gateway.output().stderr).toMatch(/An answer was cut short.*messages\.export.*unauthorized/);
});

test('an export never takes a message for sent that was not, and forgets the oldest topics first', () => {
  const sent = new SentMessages();
  for (const offset of [0, 1, 4, 2]) sent.add('a', offset);
  expect(range(6).filter((offset) => sent.has('a', offset))).toEqual([0, 1, 2, 4]);
  for (const offset of range(5000)) sent.add('long', offset);
  expect(range(6000).filter((offset) => sent.has('long', offset))).toEqual(range(5000));
  for (const n of range(250_000)) sent.add(`t.${n}`, 7);
  expect([sent.has('a', 0), sent.has('t.150000', 7), sent.has('t.150000', 6)]).toEqual([false, true, false]);
});
