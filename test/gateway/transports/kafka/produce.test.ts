import { gzipSync } from 'node:zlib';
import { compressionsAlgorithms } from '@platformatic/kafka';
import { expect, test } from 'vitest';
import { Code } from '../../../../gateway/transports/kafka/errors.js';
import { INIT_PRODUCER_ID, PRODUCE } from '../../../../gateway/transports/kafka/wire/data-apis.js';
import { PRODUCER_MEMORY_MS } from '../../../../storage/api/producers.js';
import { JumpingClock } from '../../../support/clock.js';
import { startTestGateway } from '../../../support/gateway.js';
import { connectKafka, kafkaAddressOf, requestFrame } from '../../../support/kafka-client.js';
import { encodeBatch, fetchFrom, produce, produceRequest, withChecksum } from '../../../support/kafka-records.js';
import { spawnGateway } from '../../../support/process.js';
import { makeTenant, ok, topicNames } from '../../../support/requests.js';

const { snappy, lz4 } = compressionsAlgorithms;
const MIB = 2 ** 20;

function xerial(bytes: Buffer) {
  const blocks = [bytes.subarray(0, 10), bytes.subarray(10)].flatMap((part) => {
    const block = snappy.compressSync(part);
    return [Buffer.from(block.length.toString(16).padStart(8, '0'), 'hex'), block];
  });
  return Buffer.concat([Buffer.from('82534e41505059000000000100000001', 'hex'), ...blocks]);
}

/** A frame of stored blocks, and of blocks that repeat one byte. Node 20 cannot compress with zstd. */
function zstd(bytes: Buffer) {
  const parts = [Buffer.from('28b52ffd0058', 'hex')];
  for (let at = 0; at < bytes.length; at += 2 ** 16) {
    const block = bytes.subarray(at, at + 2 ** 16);
    const repeats = block.equals(Buffer.alloc(block.length, block[0]));
    const header = Buffer.alloc(3);
    header.writeUIntLE(8 * block.length + (repeats ? 2 : 0) + Number(at + block.length === bytes.length), 0, 3);
    parts.push(header, repeats ? block.subarray(0, 1) : block);
  }
  return Buffer.concat(parts);
}

const COMPRESSIONS = [
  { codec: 1, compress: gzipSync },
  { codec: 2, compress: snappy.compressSync },
  { codec: 2, compress: xerial },
  { codec: 3, compress: lz4.compressSync },
  { codec: 4, compress: zstd },
];

test('records come back as they were sent, in every compression, and a batch cannot inflate past the limit', async () => {
  const gateway = await startTestGateway({ kafkaApiPort: 0, maxRequestSize: MIB });
  const client = await connectKafka(gateway);
  const binary = Buffer.from([0xff, 0, 1]);
  const records = [
    {
      key: binary,
      value: null,
      timeMs: 5,
      headers: [
        ['h', binary],
        ['h', null],
        ['a', Buffer.alloc(0)],
      ],
    },
    { key: null, value: Buffer.alloc(0), timeMs: -1, headers: [] },
    { key: Buffer.from('k'), value: Buffer.from('again '.repeat(20_000)), timeMs: 1.8e12, headers: [] },
  ];
  for (const [round, options] of [{}, ...COMPRESSIONS].entries()) {
    const baseOffset = round * records.length;
    expect(await produce(client, 'all', records, options)).toMatchObject({ errorCode: 0, baseOffset });
    const expected = records.map((record, index) => ({ ...record, offset: baseOffset + index }));
    expect((await fetchFrom(client, 'all', baseOffset)).records).toEqual(expected);
  }
  for (const options of COMPRESSIONS) {
    const answer = await produce(client, 'bomb', Array(3).fill('x'.repeat(MIB / 2)), options);
    expect(answer).toMatchObject({ errorCode: Code.MESSAGE_TOO_LARGE, baseOffset: -1 });
    expect(answer.errorMessage).toContain('--max-request-size');
  }
  expect(await topicNames(gateway.http)).toEqual(['all']);
});

test("a batch's header is not trusted, and a bad batch fails alone, with offset -1", async () => {
  const gateway = await startTestGateway({ kafkaApiPort: 0 });
  const client = await connectKafka(gateway);
  const changed = (change: (batch: Buffer) => unknown) => {
    const batch = encodeBatch(['a', 'b']);
    change(batch);
    return batch;
  };
  const cases = {
    fewer: [encodeBatch(['a', 'b'], { count: 1 }), Code.INVALID_RECORD],
    more: [encodeBatch(['a', 'b'], { count: 3 }), Code.INVALID_RECORD],
    huge: [encodeBatch(['a'], { count: 2 ** 31 - 1 }), Code.MESSAGE_TOO_LARGE],
    offsets: [withChecksum(changed((batch) => batch.writeInt32BE(50, 23))), Code.INVALID_RECORD],
    flipped: [changed((batch) => batch.fill(1, batch.length - 2, batch.length - 1)), Code.CORRUPT_MESSAGE],
    short: [encodeBatch(['a']).subarray(0, 40), Code.CORRUPT_MESSAGE],
    two: [Buffer.concat([encodeBatch(['a']), encodeBatch(['b'])]), Code.INVALID_RECORD],
    control: [encodeBatch(['a'], { codec: 32 }), Code.INVALID_RECORD],
    codec: [encodeBatch(['a'], { codec: 7 }), Code.UNSUPPORTED_COMPRESSION_TYPE],
    reserved: [encodeBatch(['a', { value: 'b', headers: [['topicmux-x', '1']] }]), Code.INVALID_RECORD],
    large: [encodeBatch(['a', 'x'.repeat(MIB + 1)]), Code.MESSAGE_TOO_LARGE],
    'bad name': [encodeBatch(['a']), Code.INVALID_TOPIC_EXCEPTION],
    good: [changed((batch) => batch.writeInt32BE(77, 4)), Code.NONE],
  };
  const batches = Object.fromEntries(Object.entries(cases).map(([name, [batch]]) => [name, batch]));
  const { topics } = await client.send(PRODUCE, 3, produceRequest(batches));
  expect(topics.map(({ name, partitions: [{ errorCode, baseOffset }] }) => [name, errorCode, baseOffset])).toEqual(
    Object.entries(cases).map(([name, [, code]]) => [name, code, code ? -1 : 0]),
  );
  expect(await topicNames(gateway.http)).toEqual(['good']);

  const refusal = async (version: number, fields = {}) => {
    const answer = await client.send(PRODUCE, version, { ...produceRequest({ good: encodeBatch(['a']) }), ...fields });
    return answer.topics[0].partitions[0].errorCode;
  };
  expect(await refusal(2)).toBe(Code.UNSUPPORTED_VERSION);
  expect(await refusal(9, { acks: 2 })).toBe(Code.INVALID_REQUIRED_ACKS);
  expect(await refusal(9, { transactionalId: 't' })).toBe(Code.TRANSACTIONAL_ID_AUTHORIZATION_FAILED);
  const init = await client.send(INIT_PRODUCER_ID, 4, { transactionalId: 't' });
  expect(init).toMatchObject({ errorCode: Code.TRANSACTIONAL_ID_AUTHORIZATION_FAILED, producerId: -1 });
});

test('a retried batch gets its first offset, across a crash too, and a batch behind a failed one fails', async () => {
  const gateway = await spawnGateway({ kafkaApiPort: 0 });
  let client = await connectKafka(await kafkaAddressOf(gateway));
  const { producerId: id } = await client.send(INIT_PRODUCER_ID, 4);
  const send = async (topic: string, sequence: number, values) => {
    const { errorCode, baseOffset } = await produce(client, topic, values, { producer: { id, sequence } });
    return errorCode || `at ${baseOffset}`;
  };
  expect(await Promise.all([send('t', 0, ['a', 'b']), send('t', 2, ['c']), send('t', 0, ['a', 'b'])])).toEqual([
    'at 0',
    'at 2',
    'at 0',
  ]);
  const tooLarge = ['x'.repeat(MIB + 1)];
  const failures = [Code.MESSAGE_TOO_LARGE, Code.OUT_OF_ORDER_SEQUENCE_NUMBER];
  expect(await Promise.all([send('t', 3, tooLarge), send('t', 4, ['late'])])).toEqual(failures);
  expect(await Promise.all([send('new', 0, tooLarge), send('new', 1, ['late'])])).toEqual(failures);
  const corrupt = encodeBatch(['a'], { producer: { id, sequence: 0 } }).fill(9, 17, 21);
  expect(await Promise.all([send('newer', 0, corrupt), send('newer', 1, ['late'])])).toEqual([
    Code.CORRUPT_MESSAGE,
    failures[1],
  ]);

  await gateway.restart();
  client = await connectKafka(await kafkaAddressOf(gateway));
  expect(await Promise.all([send('t', 0, ['a', 'b']), send('t', 2, ['c']), send('t', 3, ['d'])])).toEqual([
    'at 0',
    'at 2',
    'at 3',
  ]);
  expect((await fetchFrom(client, 't', 0)).values).toEqual(['a', 'b', 'c', 'd']);
});

test('a batch behind an unreadable one fails too when its producer is old enough to have been forgotten', async () => {
  const clock = new JumpingClock();
  const gateway = await startTestGateway({ kafkaApiPort: 0, clock, embedded: true });
  const { producerId: id } = await (await connectKafka(gateway)).send(INIT_PRODUCER_ID, 4);
  clock.jump(2 * PRODUCER_MEMORY_MS);
  const client = await connectKafka(gateway);
  const send = async (sequence: number, values) =>
    (await produce(client, 't', values, { producer: { id, sequence } })).errorCode;
  const corrupt = encodeBatch(['a'], { producer: { id, sequence: 0 } }).fill(9, 17, 21);
  expect(await Promise.all([send(0, corrupt), send(1, ['b'])])).toEqual([
    Code.CORRUPT_MESSAGE,
    Code.OUT_OF_ORDER_SEQUENCE_NUMBER,
  ]);
  expect(await Promise.all([send(0, ['a']), send(1, ['b'])])).toEqual([Code.NONE, Code.NONE]);
  expect((await fetchFrom(client, 't', 0)).values).toEqual(['a', 'b']);
});

test('pipelined requests keep their order under a rate, and without acknowledgements', async () => {
  const gateway = await startTestGateway({ kafkaApiPort: 0 });
  const { key } = await makeTenant(gateway.http, 'slow', { quotas: { messagesPerSecond: 200 } });
  const slow = await connectKafka(gateway, { user: 'slow', password: key });
  const hundred = produceRequest({ t: encodeBatch(Array(100).fill('x')) });
  const answers = await Promise.all([0, 1, 2, 3, 4].map(() => slow.send(PRODUCE, 9, hundred)));
  expect(answers.map(({ topics }) => topics[0].partitions[0].baseOffset)).toEqual([0, 100, 200, 300, 400]);
  expect(answers.some(({ throttleTimeMs }) => throttleTimeMs > 0)).toBe(true);

  const client = await connectKafka(gateway);
  const values = Array.from({ length: 2000 }, (_, index) => String(index));
  for (const value of values) {
    client.socket.write(requestFrame(PRODUCE, 9, { ...produceRequest({ t: encodeBatch([value]) }), acks: 0 }));
  }
  client.socket.end();
  await client.closed;
  const read = async () => (await gateway.http.get('/v1/topics/t/messages?limit=10000')).body.messages;
  await expect.poll(async () => (await read())?.map(({ data }) => data)).toEqual(values);
  await ok(gateway.http.get('/readyz'));
});
