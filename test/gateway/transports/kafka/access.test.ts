import { expect, test } from 'vitest';
import { Code } from '../../../../gateway/transports/kafka/errors.js';
import { METADATA } from '../../../../gateway/transports/kafka/wire/connect-apis.js';
import { FETCH, LIST_OFFSETS, PRODUCE } from '../../../../gateway/transports/kafka/wire/data-apis.js';
import { startTestGateway } from '../../../support/gateway.js';
import { connectKafka, openKafka } from '../../../support/kafka-client.js';
import { encodeBatch, fetchFrom, listOffset, produce } from '../../../support/kafka-records.js';
import { addMember, memberToken, removeMember } from '../../../support/members.js';
import { makeKey, makeTenant, ok, publish } from '../../../support/requests.js';

const DENIED = Code.TOPIC_AUTHORIZATION_FAILED;
const UNKNOWN = Code.UNKNOWN_TOPIC_OR_PARTITION;

const listed = async (client) => (await client.send(METADATA, 12)).topics.map(({ name }) => name);

/** The codes of Metadata, ListOffsets, Fetch and Produce. */
async function codes(client, name: string) {
  const { topics } = await client.send(METADATA, 12, { topics: [{ name }] });
  const answers = [
    topics[0],
    await listOffset(client, name, -1),
    await fetchFrom(client, name, 0),
    await produce(client, name, ['x']),
  ];
  return answers.map(({ errorCode }) => errorCode);
}

test('a client sees nothing of another tenant, or outside its grants and memberships', async () => {
  const gateway = await startTestGateway({ kafkaApiPort: 0 });
  const acme = await makeTenant(gateway.http, 'acme');
  await publish(
    gateway.http,
    ['theirs', 'in.a'].map((topic) => ({ topic, data: 'of default' })),
  );
  await publish(
    acme.http,
    ['in.a', 'out.a', 'secret', 'room'].map((topic) => ({ topic, data: 'of acme' })),
  );
  const wrongTenant = await (await openKafka(gateway)).signIn({ user: 'default', password: acme.key });
  expect(wrongTenant.errorCode).toBe(Code.SASL_AUTHENTICATION_FAILED);

  const whole = await connectKafka(gateway, { user: 'acme', password: acme.key });
  expect(await listed(whole)).toEqual(['in.a', 'out.a', 'room', 'secret']);
  expect((await fetchFrom(whole, 'in.a', 0)).values).toEqual(['"of acme"']);
  expect(await fetchFrom(whole, 'theirs', 0)).toMatchObject({ values: [], highWatermark: 0 });

  const { key } = await makeKey(gateway.http, 'acme', { subscribe: ['in.**'], publish: ['out.**'] });
  const narrow = await connectKafka(gateway, { user: 'acme', password: key });
  expect(await listed(narrow)).toEqual(['in.a']);
  expect(await codes(narrow, 'in.a')).toEqual([0, 0, 0, DENIED]);
  expect(await codes(narrow, 'in.missing')).toEqual([UNKNOWN, UNKNOWN, UNKNOWN, DENIED]);
  expect(await codes(narrow, 'out.a')).toEqual([0, DENIED, DENIED, 0]);
  for (const name of ['secret', 'missing']) expect(await codes(narrow, name)).toEqual(Array(4).fill(DENIED));

  await addMember(acme.http, 'ann', 'room');
  const ann = await connectKafka(gateway, { user: 'acme', password: await memberToken(acme.http, 'ann') });
  expect(await listed(ann)).toEqual(['room']);
  expect(await codes(ann, 'room')).toEqual([0, 0, 0, 0]);
  for (const name of ['secret', 'missing']) expect(await codes(ann, name)).toEqual(Array(4).fill(DENIED));
  const waiting = fetchFrom(ann, 'room', 2, { maxWaitMs: 60_000 });
  await removeMember(acme.http, 'ann', 'room');
  await publish(acme.http, [{ topic: 'room', data: 'after' }]);
  expect(await waiting).toMatchObject({ errorCode: DENIED, values: [] });
});

test('no partition shows a client without grants whether a name is a view, a topic or nothing', async () => {
  const gateway = await startTestGateway({ kafkaApiPort: 0, partitions: 2 });
  await ok(gateway.http.put('/v1/views/view', { topics: ['a.*'] }));
  await ok(gateway.http.put('/v1/topics/topic', {}));
  const ask = async (client, name: string, index: number) => {
    const request = { topics: [{ name, partitions: [{ index, timestamp: -1, records: encodeBatch(['x']) }] }] };
    const answers = [
      client.send(LIST_OFFSETS, 7, request),
      client.send(FETCH, 12, request),
      client.send(PRODUCE, 9, request),
    ];
    return (await Promise.all(answers)).map(({ topics }) => topics[0].partitions[0].errorCode);
  };
  const { key } = await makeKey(gateway.http, 'default', { subscribe: ['own'], publish: ['own'] });
  for (const password of [key, await memberToken(gateway.http, 'ann')]) {
    const client = await connectKafka(gateway, { password });
    for (const index of [-1, 0, 1, 2]) {
      const answers = await Promise.all(['view', 'topic', 'nothing'].map((name) => ask(client, name, index)));
      expect(answers, `partition ${index}`).toEqual(Array(3).fill([DENIED, DENIED, DENIED]));
    }
  }
  expect(await ask(await connectKafka(gateway, { password: key }), 'own', 1)).toEqual([UNKNOWN, UNKNOWN, UNKNOWN]);
});

test('a connection counts against the quota, and closes when its key is revoked', async () => {
  const gateway = await startTestGateway({ kafkaApiPort: 0 });
  const { id, key } = await makeTenant(gateway.http, 'acme', { quotas: { connections: 1 } });
  const client = await connectKafka(gateway, { user: 'acme', password: key });
  await expect(connectKafka(gateway, { user: 'acme', password: key })).rejects.toThrow('quota of 1 connections');

  const waiting = fetchFrom(client, 't', 0, { maxWaitMs: 60_000 });
  await ok(gateway.http.delete(`/v1/tenants/acme/keys/${id}`));
  expect((await waiting).errorCode).toBe(DENIED);
  await expect(client.send(METADATA, 12)).rejects.toThrow('closed');
  const next = await makeKey(gateway.http, 'acme');
  expect(await listed(await connectKafka(gateway, { user: 'acme', password: next.key }))).toEqual([]);
});
