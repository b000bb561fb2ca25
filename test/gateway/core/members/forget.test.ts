import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { nodeDisk } from '../../../../storage/platform/disk.js';
import { filesContaining, removeCheckpoints, temporaryFolder } from '../../../support/files.js';
import { startTestGateway } from '../../../support/gateway.js';
import { groupAt } from '../../../support/groups.js';
import { DOOMED, SMALL_STORE } from '../../../support/markers.js';
import { connectClient, endOf, erased, makeTenant, ok, outcome, publish, readAll } from '../../../support/requests.js';

const PERSON = `${DOOMED}@example.com`;
const ROOMS = ['room.0', 'room.1', 'room.2'];
const memberToken = async (http, subject) =>
  (await ok(http.post('/v1/tokens', { subject, ttl: '1h', member: true }))).token;
const inboxOf = async (http, subject) => (await ok(http.get(`/v1/subjects/${subject}/topics`))).topics;
const everyone = (subjects, topics) => subjects.flatMap((subject) => topics.map((topic) => ({ subject, topic })));

test("a forgotten person is in no file, and others' unread counts are right at once", async () => {
  const gateway = await startTestGateway(SMALL_STORE);
  const { http, url, data } = gateway;
  await ok(http.post('/v1/memberships', { add: everyone([PERSON, 'bob', 'eve'], [...ROOMS, 'left']) }));
  await ok(http.delete(`/v1/subjects/${PERSON}/topics/left`));
  const token = await memberToken(http, PERSON);
  const person = await connectClient(url, { token });
  for (const topic of ROOMS) {
    await publish(http, [{ topic, publisher: 'eve', data: 'kept' }]);
    for (let index = 0; index < 10; index++)
      await person.publish(topic, `${DOOMED} ${index}`, { id: `${DOOMED}${index}` });
    await person.publish(topic, `${DOOMED} edited`, { replaces: 1 });
    await person.publish(topic, `${DOOMED} later`, { delay: '1d' });
    await person.subjects.markRead(PERSON, topic, 3);
  }
  const group = groupAt(http);
  await group.put({ topics: ['room.0'], maxDeliveries: 1, backoff: [], deadLetter: 'failed' });
  for (let round = 0; round < 2; round++) {
    const [{ delivery }] = (await ok(http.post('/v1/groups/workers/pull', { limit: 1, wait: '5s' }))).messages;
    await ok(http.post('/v1/groups/workers/nack', { deliveries: [delivery], reason: round ? DOOMED : 'kept' }));
  }
  await expect.poll(async () => (await readAll(http, 'failed').catch(() => [])).length).toBe(2);
  expect((await inboxOf(http, 'bob')).map(({ unread }) => unread)).toEqual([0, 11, 11, 11]);
  const ended = endOf(await person.subscribe('room.0'));
  expect(filesContaining(data, DOOMED)).not.toEqual([]);

  const receipt = await ok(http.delete(`/v1/subjects/${PERSON}?erase=now`));
  expect(receipt.target).toEqual({ kind: 'subject', hash: expect.not.stringContaining(DOOMED) });
  const check = async () => {
    expect(await inboxOf(http, PERSON)).toEqual([]);
    const rooms = (await inboxOf(http, 'bob')).slice(1);
    expect(rooms).toMatchObject(ROOMS.map((topic) => ({ topic, unread: 1, lastMessage: { data: 'kept' } })));
    const { members } = await ok(http.get('/v1/topics/room.1/members'));
    expect(members.map(({ subject }) => subject)).toEqual(['bob', 'eve']);
    expect(await outcome(http.as(token).get('/v1/topics/room.1/messages'))).toBe('401 unauthorized');
  };
  await check();
  expect(await ended).toBe('unauthorized');
  await erased(http, receipt.id);
  expect(filesContaining(data, DOOMED)).toEqual([]);
  const storedBytes = async () => (await ok(http.get('/v1/tenants/default'))).usage.storedBytes;
  const compacted = await storedBytes();
  await gateway.close();
  removeCheckpoints(data);
  await gateway.restart();
  expect(await storedBytes()).toBe(compacted);
  await check();

  await ok(http.put(`/v1/subjects/${PERSON}/topics/room.0`));
  const again = http.as(await memberToken(http, PERSON));
  expect(await inboxOf(again, PERSON)).toMatchObject([{ topic: 'room.0', readThrough: null, unread: 1 }]);
});

test('a person who is publishing while they are forgotten leaves no message', async () => {
  const { http, url } = await startTestGateway({ partitions: 4 });
  await ok(http.post('/v1/memberships', { add: everyone(['ana'], ROOMS) }));
  const { token } = await ok(http.post('/v1/tokens', { subject: 'ana', ttl: '1h', grants: { publish: ['room.*'] } }));
  const ana = await connectClient(url, { token });
  let sent = 0;
  const floods = ROOMS.map(async (topic) => {
    for (; sent < 100_000; sent++) await ana.publish(topic, 'x');
  });
  const outcomes = Promise.allSettled(floods);
  await expect.poll(() => sent).toBeGreaterThan(20);
  await ok(http.delete('/v1/subjects/ana'));
  expect((await outcomes).map(({ status }) => status)).toEqual(ROOMS.map(() => 'rejected'));
  expect(await readAll(http, 'room.*')).toEqual([]);
});

test('stopped at any step, a person is wholly forgotten or not at all', async () => {
  // With an injected disk everything runs on this thread, so a copy is what `kill -9` would leave at that sync.
  const folder = temporaryFolder();
  let copies: string[];
  const open = (path, mode) => {
    const file = nodeDisk.open(path, mode);
    const sync = file.sync.bind(file);
    const copyFirst = () => {
      if (copies) copies.push(join(folder, String(copies.length)));
      if (copies) cpSync(gateway.data, copies.at(-1), { recursive: true });
      return sync();
    };
    return Object.assign(file, { sync: copyFirst });
  };
  const gateway = await startTestGateway({ partitions: 2, disk: { ...nodeDisk, open } });
  await ok(gateway.http.post('/v1/memberships', { add: everyone(['ana'], ROOMS) }));
  const token = await memberToken(gateway.http, 'ana');
  await publish(
    gateway.http.as(token),
    ROOMS.map((topic) => ({ topic, data: 1 })),
  );
  copies = [];
  await ok(gateway.http.delete('/v1/subjects/ana'));
  const taken = copies;
  copies = undefined;

  expect(taken.length).toBeGreaterThan(1);
  for (const data of taken) {
    const { http, close } = await startTestGateway({ partitions: 2, data, disk: nodeDisk });
    const left = [(await inboxOf(http, 'ana')).length, (await readAll(http, 'room.*')).length];
    const { status } = await http.as(token).get('/v1/topics');
    expect(left, data).toEqual(status === 200 ? [3, 3] : [0, 0]);
    await close();
  }
});

test('with deletion disabled a member can be removed, but nobody is forgotten or signed out', async () => {
  const { http } = await startTestGateway({ allowDelete: false });
  await ok(http.put('/v1/subjects/ana/topics/room'));
  const ana = http.as(await memberToken(http, 'ana'));
  expect((await http.delete('/v1/subjects/ana')).body.error.code).toBe('deletion_disabled');
  expect(await inboxOf(ana, 'ana')).toHaveLength(1);
  await ok(http.delete('/v1/subjects/ana/topics/room'));
});

test.each(['/v1/topics?match=gone.*&', '/v1/tenants/acme?'])('%s erases the memberships too', async (path) => {
  const { http: admin, adminKey, data } = await startTestGateway(SMALL_STORE);
  await makeTenant(admin, 'acme');
  const http = admin.as(adminKey, 'acme');
  const subjects = Array.from({ length: 150 }, (_, index) => `${DOOMED}-${index}`);
  await ok(http.post('/v1/memberships', { add: everyone(subjects, [`gone.${DOOMED}`, 'gone.2']) }));
  expect(filesContaining(data, DOOMED)).not.toEqual([]);
  await erased(admin, (await ok(http.delete(`${path}erase=now`))).id);
  expect(filesContaining(data, DOOMED)).toEqual([]);
});
