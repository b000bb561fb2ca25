import { expect, test } from 'vitest';
import { Code } from '../../../../gateway/transports/kafka/errors.js';
import { WireReader } from '../../../../gateway/transports/kafka/wire/bytes.js';
import { API_VERSIONS, METADATA, SASL_HANDSHAKE } from '../../../../gateway/transports/kafka/wire/connect-apis.js';
import { ADMIN_KEY, startTestGateway } from '../../../support/gateway.js';
import { connectKafka, openKafka, requestFrame } from '../../../support/kafka-client.js';

test('a client learns the versions, signs in, and is served nothing before that', async () => {
  const gateway = await startTestGateway({ kafkaApiPort: 0 });
  const client = await openKafka(gateway);
  client.socket.write(requestFrame(API_VERSIONS, 99, {}));
  const reader = new WireReader((await client.nextFrame()).subarray(4));
  expect(API_VERSIONS.codecs(0).response.read(reader).errorCode).toBe(Code.UNSUPPORTED_VERSION);
  const { apiKeys } = await client.send(API_VERSIONS, 3);
  expect(apiKeys).toContainEqual({ apiKey: METADATA.key, minVersion: 0, maxVersion: 12 });
  await expect(client.send(METADATA, 1)).rejects.toThrow('closed');

  for (const login of [{ password: 'wrong' }, { user: 'nobody' }, { user: '' }]) {
    const refused = await openKafka(gateway);
    expect((await refused.signIn(login)).errorCode).toBe(Code.SASL_AUTHENTICATION_FAILED);
    await expect(refused.send(METADATA, 1)).rejects.toThrow('closed');
  }
  const scram = await (await openKafka(gateway)).send(SASL_HANDSHAKE, 1, { mechanism: 'SCRAM-SHA-256' });
  expect(scram).toEqual({ errorCode: Code.UNSUPPORTED_SASL_MECHANISM, mechanisms: ['PLAIN'] });

  const old = await openKafka(gateway);
  await old.send(SASL_HANDSHAKE, 0, { mechanism: 'PLAIN' });
  const credentials = Buffer.from(`\0default\0${ADMIN_KEY}`);
  old.socket.write(Buffer.concat([Buffer.from([0, 0, 0, credentials.length]), credentials]));
  expect(await old.nextFrame()).toHaveLength(0);
  expect((await old.send(METADATA, 0, { topics: [] })).topics).toEqual([]);
});

test('Metadata shows the names that Kafka can spell, in every version, and creates nothing', async () => {
  const gateway = await startTestGateway({ kafkaApiPort: 0, kafkaApiMaxListedTopics: 2 });
  for (const topic of ['a.1', 'b', 'ünspellable']) await gateway.http.put(`/v1/topics/${topic}`, {});
  const client = await connectKafka(gateway);
  const versions = Array.from({ length: 12 }, (_, index) => index + 1);
  for (const { brokers, topics } of await Promise.all(versions.map((version) => client.send(METADATA, version)))) {
    expect(brokers.map(({ host, port }) => `${host}:${port}`)).toContain(gateway.kafkaAddress);
    expect(topics.map(({ name, partitions }) => [name, partitions.length])).toEqual([
      ['a.1', 1],
      ['b', 1],
    ]);
  }
  const codes = async (allowAutoTopicCreation: boolean) => {
    const topics = ['no..name', 'b', 'new'].map((name) => ({ name }));
    return (await client.send(METADATA, 12, { topics, allowAutoTopicCreation })).topics.map((each) => each.errorCode);
  };
  expect(await codes(true)).toEqual([Code.INVALID_TOPIC_EXCEPTION, 0, 0]);
  expect(await codes(false)).toEqual([Code.INVALID_TOPIC_EXCEPTION, 0, Code.UNKNOWN_TOPIC_OR_PARTITION]);

  await gateway.http.put('/v1/topics/one-too-many', {});
  await expect(client.send(METADATA, 12)).rejects.toThrow('closed');
});
