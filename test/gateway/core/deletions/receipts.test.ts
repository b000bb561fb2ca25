import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { JumpingClock } from '../../../support/clock.js';
import { copyOf } from '../../../support/damage.js';
import { startTestGateway } from '../../../support/gateway.js';
import { erased, makeTenant, ok, outcome, publish, readAll } from '../../../support/requests.js';

test('a receipt names its tenant, and once erased says how many topics and messages it covered', async () => {
  const { http: admin } = await startTestGateway();
  const { http } = await makeTenant(admin, 'acme');
  const messages = Array.from({ length: 60 }, (_, n) => ({
    topic: `room.${n % 10}`,
    data: n,
    publisher: n < 15 ? 'ana' : 'bob',
  }));
  await publish(http, [...messages, { topic: 'keyed', key: 'k', data: 1 }]);
  await ok(http.put('/v1/topics/empty'));
  const cases = [
    ['/v1/messages?topics=**&publisher=Ana&', 0, 0],
    ['/v1/messages?topics=**&publisher=ana&', 10, 15],
    ['/v1/messages?topics=**&key=k&', 1, 1],
    ['/v1/topics/room.0/messages/2?', 1, 1],
    ['/v1/topics/room.0/messages?before=5&', 1, 2],
    ['/v1/topics/room.0/messages?before=5&', 0, 0],
    ['/v1/topics/room.9?', 1, 5],
    ['/v1/topics/empty?', 1, 0],
    ['/v1/topics?match=rooms.*&', 0, 0],
    ['/v1/topics?match=room.*&', 9, 37],
  ];
  for (const [path, topics, messages] of cases) {
    const first = await ok(http.delete(`${path}erase=now`));
    expect(first, path).toMatchObject({ tenant: 'acme', topics: null, messages: null });
    expect(await erased(http, first.id), path).toMatchObject({ tenant: 'acme', topics, messages });
  }
  const lastAnnounced = async () => (await ok(http.get('/v1/topics/$deletions/messages'))).messages.at(-1).data;
  await expect.poll(lastAnnounced).toMatchObject({ state: 'erased', tenant: 'acme', topics: 9, messages: 37 });

  await publish(http, [{ topic: 'last', data: 1 }]);
  const { id } = await ok(admin.delete('/v1/tenants/acme?erase=now'));
  expect(await erased(admin, id)).toMatchObject({ tenant: 'acme', topics: 2, messages: 1 });
});

test('a time that is given as an offset deletes nothing', async () => {
  const { http } = await startTestGateway();
  await publish(http, [{ topic: 'a', data: 1 }]);
  expect(await outcome(http.delete(`/v1/topics/a/messages?before=${Date.now()}`))).toBe('400 invalid_request');
  expect(await readAll(http, 'a')).toHaveLength(1);
});

test('a receipt of format 1 names its tenant, and claims no counts', async () => {
  const fixture = fileURLToPath(new URL('../../../fixtures/format-1', import.meta.url));
  const clock = new JumpingClock();
  clock.jump(JSON.parse(readFileSync(`${fixture}/answers.json`, 'utf8')).madeAt - Date.now());
  const { http } = await startTestGateway({ data: copyOf(`${fixture}/data`), clock, embedded: true });
  await erased(http, (await ok(http.delete('/v1/topics/kinds?erase=now'))).id);
  const old = (await ok(http.get('/v1/deletions'))).deletions.slice(0, -1);
  expect(old.map(({ target }) => target.kind)).toContain('tenant');
  expect(old).toMatchObject(
    old.map(({ target }) => ({ state: 'erased', tenant: target.tenant ?? 'default', topics: null, messages: null })),
  );
});
