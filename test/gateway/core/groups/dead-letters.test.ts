import { expect, test } from 'vitest';
import { labels, names, startGroup } from '../../../support/groups.js';
import { HOUR, ok, publish, readAll } from '../../../support/requests.js';

test('a poison message holds up only its topic, then reaches the dead-letter topic once', async () => {
  const { group, fill, http, clock, restart } = await startGroup({
    maxDeliveries: 3,
    backoff: ['1h'],
    deadLetter: 'dead',
  });
  const fields = { key: 'k', publisher: 'ana', headers: { type: 'paid' }, contentType: 'application/ld+json' };
  await publish(http, [{ topic: 'orders.bad', data: 'poison', id: 'first', ...fields }]);
  await fill('bad');
  let poison: { generation: string };
  for (let attempt = 1; attempt <= 3; attempt++) {
    [poison] = await group.pull();
    expect(poison).toMatchObject({ topic: 'orders.bad', offset: 0, attempt });
    expect(await readAll(http, 'dead')).toEqual([]);
    await fill('good');
    expect(labels(await group.drain())).toEqual([`good${attempt - 1}`]);
    await group.nack(poison, { reason: `failure ${attempt}` });
    clock.jump(HOUR + 1);
  }
  await restart();
  expect(labels(await group.drain())).toEqual(['bad1']);
  const letters = await readAll(http, 'dead');
  expect(letters).toMatchObject([{ ...fields, dataBase64: btoa('"poison"') }]);
  expect(letters[0].id).toBeUndefined();
  expect(letters[0].headers).toEqual({
    type: 'paid',
    'topicmux-origin-topic': 'orders.bad',
    'topicmux-origin-generation': poison.generation,
    'topicmux-origin-offset': '0',
    'topicmux-group': 'workers',
    'topicmux-attempts': '3',
    'topicmux-reason': 'failure 3',
  });
});

test('a last delivery that times out moves although nobody pulls again', async () => {
  const { group, fill, http } = await startGroup({ maxDeliveries: 1, ackWait: '100ms', deadLetter: 'dead' });
  await fill('a');
  await group.pull();
  const { messages } = await ok(http.get('/v1/topics/dead/messages?wait=20s'));
  expect(messages).toMatchObject([{ headers: { 'topicmux-reason': 'timeout' } }]);
});

test('a terminal nack moves every message that it names, in order, and a final one seals nothing', async () => {
  const { group, fill, http } = await startGroup({ maxInFlightPerTopic: 9, deadLetter: 'dead' });
  await fill('a', 3);
  await publish(http, [{ topic: 'orders.a', data: 3, final: true }]);
  const [zero, one, , three] = await group.pull();
  await group.nack([three, one, zero, one], { terminal: true });
  await group.nack(await group.pull(), { terminal: true });
  expect((await readAll(http, 'dead')).map(({ dataBase64 }) => atob(dataBase64))).toEqual(['0', '1', '3', '2']);
  expect(await group.info()).toMatchObject({ lag: 0, stuck: 0 });
});

test('thousands of dead letters each arrive once', async () => {
  const { group, fill, http } = await startGroup({ maxDeliveries: 1, deadLetter: 'dead' }, { partitions: 1 });
  await fill(names(3000));
  while ((await group.info()).lag > 0) {
    const messages = await group.pull({ limit: 3000 });
    if (messages.length > 0) await group.nack(messages);
  }
  const origins = (await readAll(http, 'dead')).map(({ headers }) => headers['topicmux-origin-topic']);
  expect(origins.sort()).toEqual(names(3000, 'orders.t').sort());
});

test('a letter that its topic refuses waits in sight, and moves after a restart once it can', async () => {
  const { group, fill, http, restart } = await startGroup({ deadLetter: 'dead' }, { logLevel: 'silent' });
  await publish(http, [{ topic: 'dead', data: 'last', final: true }]);
  await fill('a', 2);
  expect(await group.nack(await group.pull(), { terminal: true })).toEqual(['ok']);
  expect(await group.stuck()).toMatchObject([{ offset: 0, state: 'deadLettering' }]);
  expect(await group.pull()).toEqual([]);
  await restart();
  await ok(http.delete('/v1/topics/dead'));
  await expect.poll(() => readAll(http, 'dead'), { timeout: 40_000 }).toMatchObject([{ dataBase64: btoa('0') }]);
  expect(labels(await group.pull({ wait: '20s' }))).toEqual(['a1']);
});

test('dead letters wait while the tenant stores twice its quota, and move once there is room', async () => {
  const { group, http, clock } = await startGroup({ maxDeliveries: 1, deadLetter: 'dead' });
  await ok(http.put('/v1/tenants/default', { quotas: { storedBytes: 12_000 } }));
  await publish(http, [{ topic: 'orders.big', data: 'x'.repeat(10_000) }]);
  for (let round = 0; round < 4; round++) {
    await ok(http.post(`${group.path}/seek`, { from: 'earliest' }));
    expect(await group.nack(await group.pull())).toEqual(['ok']);
  }
  expect(await readAll(http, 'dead')).toHaveLength(2);
  expect(await group.stuck()).toMatchObject([{ topic: 'orders.big', state: 'deadLettering' }]);

  await ok(http.put('/v1/tenants/default', {}));
  clock.jump(HOUR);
  await expect.poll(() => readAll(http, 'dead')).toHaveLength(3);
});
