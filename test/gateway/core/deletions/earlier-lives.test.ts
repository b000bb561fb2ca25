import { expect, test } from 'vitest';
import { filesContaining } from '../../../support/files.js';
import { startGroup } from '../../../support/groups.js';
import { erased, HOUR, ok, outcome, publish, readAll } from '../../../support/requests.js';

const erase = async (http, path) =>
  erased(http, (await ok(http.delete(`${path}${path.includes('?') ? '&' : '?'}erase=now`))).id);

test.each([
  ['is in use again', true, '/v1/topics/orders.bob'],
  ['has no topic', false, '/v1/topics/orders.bob'],
  ['has no topic, as a pattern', false, '/v1/topics?match=orders.bob'],
  ['has no topic, by publisher', false, '/v1/messages?topics=orders.bob&publisher=bob'],
])('deleting a name that %s erases the dead letters of its earlier lives', async (_, again, path) => {
  const { group, http, clock, data } = await startGroup({ deadLetter: 'dead' });
  await ok(http.put('/v1/policies/orders.*', { idleTtl: '1h' }));
  await publish(http, [
    { topic: 'orders.bob', data: 'PRIVATE-TO-BOB', publisher: 'bob' },
    { topic: 'orders.ana', data: 'kept' },
  ]);
  await group.nack(await group.pull(), { terminal: true });
  await expect.poll(async () => (await readAll(http, 'dead')).length).toBe(2);
  clock.jump(2 * HOUR);
  expect(await outcome(http.get('/v1/topics/orders.bob'))).toBe('404 topic_not_found');
  if (again) await publish(http, [{ topic: 'orders.bob', data: 'back again' }]);

  expect(await erase(http, path)).toMatchObject({ messages: again ? 2 : 1 });
  expect(await readAll(http, 'dead')).toMatchObject([{ headers: { 'topicmux-origin-topic': 'orders.ana' } }]);
  expect(filesContaining(data, 'PRIVATE-TO-BOB')).toEqual([]);
  expect(await outcome(http.delete(path))).toBe('404 topic_not_found');
});
