import { expect, test } from 'vitest';
import { JumpingClock } from '../../../support/clock.js';
import { filesContaining, removeCheckpoints } from '../../../support/files.js';
import { startTestGateway } from '../../../support/gateway.js';
import { DELETIONS, DOOMED, inBatches, isDoomed, message, SMALL_STORE } from '../../../support/markers.js';
import { erased, HOUR, makeTenant, ok, publish, readAll } from '../../../support/requests.js';

const later = (messages) => messages.map((one) => ({ ...one, delay: '1h' }));

test.each(['a topic', 'a pattern', 'a key', 'a publisher'])(
  'deleting %s erases its scheduled messages, counts them, and leaves the others',
  async (kind) => {
    const { messages, path } = DELETIONS[kind];
    const clock = new JumpingClock();
    const gateway = await startTestGateway({ ...SMALL_STORE, clock });
    const { http, data } = gateway;
    for (const batch of inBatches(later(messages), 30)) await publish(http, batch);
    expect(filesContaining(data, DOOMED)).not.toEqual([]);
    const { id } = await ok(http.delete(`${path}erase=now`));
    expect((await http.get(`/v1/topics/${messages[0].topic}/scheduled`)).text).not.toContain(`${DOOMED}-payload`);
    expect(JSON.stringify(await erased(http, id))).toContain('"messages":60');
    expect(filesContaining(data, DOOMED)).toEqual([]);

    await gateway.close();
    removeCheckpoints(data);
    await gateway.restart();
    clock.jump(HOUR);
    await expect.poll(() => readAll(http)).toHaveLength(60);
    expect((await readAll(http)).filter(isDoomed)).toEqual([]);
  },
);

test('deleting a tenant erases its scheduled messages', async () => {
  const { http, data } = await startTestGateway(SMALL_STORE);
  const acme = await makeTenant(http, 'acme');
  await publish(acme.http, later([message(`${DOOMED}.a`, DOOMED, 0), message('b', DOOMED, 1)]));
  expect(filesContaining(data, DOOMED)).not.toEqual([]);
  await erased(http, (await ok(http.delete('/v1/tenants/acme?erase=now'))).id);
  expect(filesContaining(data, DOOMED)).toEqual([]);
});

test("forgetting a member erases what they have scheduled, and nobody else's", async () => {
  const { http, data } = await startTestGateway(SMALL_STORE);
  for (const subject of [DOOMED, 'kept']) {
    await ok(http.put(`/v1/subjects/${subject}/topics/room`, {}));
    const member = http.as((await ok(http.post('/v1/tokens', { subject, ttl: '1h', member: true }))).token);
    await publish(member, later([{ topic: 'room', data: subject }]));
    expect((await ok(member.get('/v1/topics/room/scheduled'))).scheduled).toMatchObject([{ data: subject }]);
    expect((await member.post('/v1/topics/other/messages?delay=1h', {})).status).toBe(403);
  }
  await erased(http, (await ok(http.delete(`/v1/subjects/${DOOMED}?erase=now`))).id);
  expect(filesContaining(data, DOOMED)).toEqual([]);
  expect((await ok(http.get('/v1/topics/room/scheduled'))).scheduled).toMatchObject([{ data: 'kept' }]);
});

test('a cancelled or replaced message leaves the disk by the deadline, unasked', async () => {
  const clock = new JumpingClock();
  const { http, data } = await startTestGateway({ ...SMALL_STORE, clock, eraseWithin: '10m' });
  await publish(http, later([message('t', DOOMED, 0), { topic: 't', id: 'x', data: DOOMED }]));
  await publish(http, later([{ topic: 't', id: 'x', data: 'kept' }]));
  await ok(http.delete(`/v1/topics/t/scheduled/${DOOMED}-id-0`));
  expect(filesContaining(data, DOOMED)).not.toEqual([]);
  clock.jump(HOUR / 6 - 1000);
  await expect.poll(() => filesContaining(data, DOOMED)).toEqual([]);
  expect((await ok(http.get('/v1/topics/t/scheduled'))).scheduled).toMatchObject([{ data: 'kept' }]);
});
