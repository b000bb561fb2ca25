import { expect, test } from 'vitest';
import { startCli } from '../../../support/cli.js';
import { startTestGateway } from '../../../support/gateway.js';
import { consumerOf } from '../../../support/kafka-groups.js';
import { produce } from '../../../support/kafka-records.js';
import { connectClient, makeKey, ok, outcome } from '../../../support/requests.js';

test('a stopped group is moved to either end, a time or an offset, in topics and in views', async () => {
  const gateway = await startTestGateway({ kafkaApiPort: 0, partitions: 2 });
  const { kafkaGroups, views } = await connectClient(gateway.url, { key: gateway.adminKey });
  const consumer = await consumerOf(gateway, 'readers');
  for (const topic of ['a', 'b', 'c']) {
    await produce(
      consumer.client,
      topic,
      [1000, 2000, 3000].map((timeMs) => ({ value: 'x', timeMs })),
    );
  }
  await consumer.rebalance();
  await consumer.commit({ a: 1, b: 1 });
  await expect(kafkaGroups.seek('readers', 'latest')).rejects.toMatchObject({ code: 'conflict' });
  await expect(kafkaGroups.delete('readers')).rejects.toThrow('Stop its consumers');
  await consumer.leave();

  expect(await kafkaGroups.seek('readers', 'latest')).toEqual({ group: 'readers', moved: 2 });
  expect(await consumer.committed()).toEqual({ a: 3, b: 3 });
  await kafkaGroups.seek('readers', new Date(2500));
  await kafkaGroups.seek('readers', 1, { topic: 'c' });
  expect(await consumer.committed()).toEqual({ a: 2, b: 2, c: 1 });
  await ok(gateway.http.delete('/v1/topics/a/messages?before=1'));
  await kafkaGroups.seek('readers', 'earliest');
  await kafkaGroups.seek('readers', new Date(9000), { topic: 'b' });
  expect(await consumer.committed()).toEqual({ a: 1, b: 3, c: 0 });

  await views.put('all', { topics: ['*'] });
  const lagInView = async (from: string | Date) => {
    expect((await kafkaGroups.seek('readers', from, { topic: 'all' })).moved).toBe(2);
    return (await kafkaGroups.get('readers')).lag - 5;
  };
  expect([await lagInView('earliest'), await lagInView('latest'), await lagInView(new Date(0))]).toEqual([8, 0, 8]);

  const seek = (body: object, group = 'readers') => outcome(gateway.http.post(`/v1/kafka-groups/${group}/seek`, body));
  for (const body of [{ from: 1 }, { from: 1, topic: 'all' }, { from: 0, topic: 'a' }, { from: 'soon' }]) {
    expect(await seek(body)).toBe('400 invalid_request');
  }
  expect(await seek({ from: 'latest', topic: 'missing' })).toBe('404 topic_not_found');
  expect(await seek({ from: 'latest' }, 'missing')).toBe('404 not_found');

  const narrow = (await makeKey(gateway.http, 'default', { consume: ['readers'], subscribe: ['c'] })).http;
  expect(await outcome(narrow.post('/v1/kafka-groups/readers/seek', { from: 'latest', topic: 'a' }))).toBe(
    '403 forbidden',
  );
  expect(await outcome(narrow.delete('/v1/kafka-groups/readers'))).toBe('403 forbidden');
  expect((await ok(narrow.post('/v1/kafka-groups/readers/seek', { from: 'latest' }))).moved).toBe(1);
  expect(await consumer.committed(['a', 'c'])).toEqual({ a: 1, c: 3 });
});

test('a preview counts what a seek would skip, and each seek and deletion that is not refused is audited', async () => {
  const gateway = await startTestGateway({ kafkaApiPort: 0, partitions: 2 });
  const { kafkaGroups, views, audit } = await connectClient(gateway.url, { key: gateway.adminKey });
  await views.put('all', { topics: ['*'] });
  const consumer = await consumerOf(gateway, 'readers');
  await produce(consumer.client, 'a', ['1', '2', '3']);
  const between = Date.now() + 2;
  await expect.poll(Date.now).toBeGreaterThan(between);
  await produce(consumer.client, 'b', ['1', '2']);
  await consumer.rebalance();
  await consumer.commit({ a: 1, b: 0 });
  await expect(kafkaGroups.seek('readers', 'latest')).rejects.toMatchObject({ code: 'conflict' });
  await expect(kafkaGroups.delete('readers')).rejects.toMatchObject({ code: 'conflict' });
  await consumer.leave();

  const passed = async (from, topic?) => (await kafkaGroups.previewSeek('readers', from, { topic })).passesOver;
  expect([await passed('latest'), await passed('earliest'), await passed(2, 'a')]).toEqual([4, 0, 1]);
  expect([await passed('latest', 'all'), await passed(new Date(between), 'all')]).toEqual([5, 3]);
  expect(await ok(gateway.http.get('/v1/kafka-groups/readers/seek?from=3&topic=a'))).toEqual({ passesOver: 2 });
  expect(await consumer.committed()).toEqual({ a: 1, b: 0 });

  await kafkaGroups.seek('readers', 2, { topic: 'a' });
  await kafkaGroups.delete('readers');
  await expect(kafkaGroups.delete('readers')).rejects.toMatchObject({ code: 'not_found' });
  const target = { kind: 'kafkaGroup', group: 'readers' };
  expect((await audit.list()).entries.slice(1)).toMatchObject([
    { actor: 'admin', action: 'kafkaGroups.seek', target, settings: { from: 2, offsets: 1 } },
    { actor: 'admin', action: 'kafkaGroups.delete', target },
  ]);
});

test('the command line moves and deletes a Kafka group, after asking', async () => {
  const { gateway, json, fails, seed } = await startCli({ kafkaApiPort: 0 });
  await seed([1, 2].map((data) => ({ topic: 'a', data })));
  const consumer = await consumerOf(gateway, 'read/ers');
  await consumer.commit({ a: 0 });
  expect(await fails('kafka-groups', 'delete', 'read/ers')).toContain('--yes');
  expect(await json('kafka-groups', 'seek', 'read/ers', '1', '--topic', 'a', '--yes')).toMatchObject([{ moved: 1 }]);
  expect(await consumer.committed()).toEqual({ a: 1 });
  await json('kafka-groups', 'delete', 'read/ers', '--yes');
  expect((await ok(gateway.http.get('/v1/kafka-groups'))).groups).toEqual([]);
});
