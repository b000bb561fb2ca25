import { expect, test } from 'vitest';
import { JumpingClock } from '../../../support/clock.js';
import { filesContaining, removeCheckpoints } from '../../../support/files.js';
import { startTestGateway } from '../../../support/gateway.js';
import { DOOMED, inBatches, isDoomed, message, SMALL_STORE } from '../../../support/markers.js';
import { HOUR, MINUTE, offsetsOf, ok, outcome, publish, readAll, topicNames } from '../../../support/requests.js';

const many = (count, topic, mark, fields = {}) =>
  Array.from({ length: count }, (_, index) => message(topic, mark, index, fields));

/** Each kind of expiry: its setting, what is published first, and what is published 50 minutes later. */
const EXPIRIES = {
  age: [{ retention: { maxAge: '100m' } }, many(20, 'e.a', DOOMED), []],
  count: [{ retention: { maxMessages: 5 } }, many(20, 'e.a', DOOMED), many(5, 'e.a', 'kept')],
  bytes: [
    { retention: { maxBytes: 2000 } },
    many(3, 'e.a', DOOMED, { data: DOOMED.repeat(250) }),
    many(1, 'e.a', 'kept', { data: 'x'.repeat(1500) }),
  ],
  'a newer message of its key': [
    { compact: true },
    many(20, 'e.a', DOOMED, { key: 'k' }),
    many(1, 'e.a', 'kept', { key: 'k' }),
  ],
  idleness: [{ idleTtl: '100m' }, many(20, `e.${DOOMED}-name`, DOOMED), []],
};

for (const [kind, [settings, early, late]] of Object.entries(EXPIRIES)) {
  test.each(['the topic', 'a later policy'])(
    `what expires by ${kind}, set on %s, leaves an idle gateway's disk by the deadline`,
    async (where) => {
      const clock = new JumpingClock();
      const gateway = await startTestGateway({ ...SMALL_STORE, clock, eraseWithin: '1h' });
      const { http, data } = gateway;
      if (where === 'the topic') await ok(http.put(`/v1/topics/${early[0].topic}`, settings));
      for (const batch of inBatches(early, 4)) await publish(http, [...batch, { topic: 'kept', data: batch.length }]);
      expect(filesContaining(data, DOOMED)).not.toEqual([]);
      clock.jump(50 * MINUTE);
      await publish(http, [...late, { topic: 'kept', data: 'late' }]);
      const kept = (await readAll(http)).filter((message) => !isDoomed(message));
      if (where !== 'the topic') await ok(http.put('/v1/policies/e.*', settings));
      // Writing any policy waits until the topics have been reviewed under the earlier ones.
      await ok(http.put('/v1/policies/unused.*'));

      // To just short of an hour after the data died.
      clock.jump((late.length > 0 ? 55 : 105) * MINUTE);
      await expect.poll(() => filesContaining(data, DOOMED)).toEqual([]);
      expect(await readAll(http)).toEqual(kept);
      await gateway.close();
      removeCheckpoints(data);
      await gateway.restart();
      expect(await readAll(http)).toEqual(kept);
      expect(filesContaining(data, DOOMED)).toEqual([]);
    },
  );
}

test.each([
  ['PUT', '/v1/topics/a'],
  ['PUT', '/v1/policies/*'],
  ['DELETE', '/v1/policies/*'],
])('what has expired does not return after %s %s relaxes the limit', async (method, path) => {
  const clock = new JumpingClock();
  const gateway = await startTestGateway({ clock });
  const { http } = gateway;
  await ok(http.put(path, { retention: { maxAge: '1h' } }));
  await publish(http, many(3, 'a', 'old'));
  clock.jump(50 * MINUTE);
  await publish(http, many(1, 'a', 'new'));
  clock.jump(20 * MINUTE);
  await ok(http.request(method, path));

  expect(await offsetsOf(http, 'a')).toEqual([3]);
  await gateway.close();
  removeCheckpoints(gateway.data);
  await gateway.restart();
  clock.jump(2 * HOUR);
  expect(await offsetsOf(http, 'a')).toEqual([3]);
});

test('a cursor that retention has passed says so, and offsets go on from where they were', async () => {
  const { http } = await startTestGateway();
  await ok(http.put('/v1/topics/a', { retention: { maxMessages: 2 } }));
  await publish(http, many(1, 'a', 'first'));
  const { cursor } = await ok(http.get('/v1/topics/a/messages'));
  await publish(http, many(4, 'a', 'more'));
  const { body } = await http.get(`/v1/topics/a/messages?cursor=${cursor}`);
  expect(body.error).toMatchObject({ code: 'cursor_expired', firstOffset: 3 });
  expect(await ok(http.get('/v1/topics/a'))).toMatchObject({ firstOffset: 3, nextOffset: 5, messages: 2 });
});

test('an idle topic goes without a guard or a receipt, and a busy one stays', async () => {
  const clock = new JumpingClock();
  const { http } = await startTestGateway({ clock });
  await ok(http.put('/v1/policies/*', { idleTtl: '1h' }));
  await publish(http, [...many(1, 'idle', 'a'), ...many(1, 'busy', 'a')]);
  clock.jump(40 * MINUTE);
  await publish(http, many(1, 'busy', 'b'));
  clock.jump(40 * MINUTE);

  await expect.poll(() => topicNames(http)).toEqual(['busy']);
  expect((await ok(http.get('/v1/deletions'))).deletions).toEqual([]);
  expect(await publish(http, many(1, 'idle', 'b'))).toMatchObject([{ offset: 0 }]);
});

test('a compacted topic needs keys, and forgets a removed key once its marker has been kept long enough', async () => {
  const clock = new JumpingClock();
  const { http, data } = await startTestGateway({ clock, eraseWithin: '1h', keyDeleteRetention: '5h' });
  await ok(http.put('/v1/topics/state', { compact: true }));
  expect(await outcome(http.post('/v1/topics/state/messages', 'x'))).toBe('400 invalid_request');
  await publish(http, [
    { topic: 'state', key: DOOMED, data: 1 },
    { topic: 'state', key: 'kept', data: 2 },
  ]);
  const { cursor } = await ok(http.get('/v1/topics/state/messages'));
  await publish(http, [{ topic: 'state', key: DOOMED, dataBase64: '' }]);

  clock.jump(HOUR);
  await expect.poll(() => offsetsOf(http, 'state')).toEqual([1, 2]);
  clock.jump(5 * HOUR);
  await expect.poll(() => filesContaining(data, DOOMED)).toEqual([]);
  expect(await offsetsOf(http, 'state')).toEqual([1]);
  expect(await outcome(http.get(`/v1/topics/state/messages?cursor=${cursor}`))).toBe('410 cursor_expired');
});
