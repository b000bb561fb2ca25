import { gzipSync } from 'node:zlib';
import { compressionsAlgorithms } from '@platformatic/kafka';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { resolveConfig } from '../../../../gateway/server/config/config.js';
import { parseBatch } from '../../../../gateway/transports/kafka/produced-batch.js';
import { DELETE_RECORDS } from '../../../../gateway/transports/kafka/wire/admin-apis.js';
import { MAX_ITEMS } from '../../../../gateway/transports/kafka/wire/bytes.js';
import { API_VERSIONS, METADATA } from '../../../../gateway/transports/kafka/wire/connect-apis.js';
import { FETCH, LIST_OFFSETS, PRODUCE } from '../../../../gateway/transports/kafka/wire/data-apis.js';
import { readHeader, readRequest } from '../../../../gateway/transports/kafka/wire/frames.js';
import { OFFSET_DELETE, OFFSET_FETCH } from '../../../../gateway/transports/kafka/wire/group-apis.js';
import { TopicmuxError } from '../../../../sdk/protocol/errors.js';
import { decompress } from '../../../../storage/batch/compression.js';
import { startTestGateway } from '../../../support/gateway.js';
import { connectKafka, openKafka, requestFrame } from '../../../support/kafka-client.js';
import { encodeBatch, fetchRequest, produce, produceRequest, withChecksum } from '../../../support/kafka-records.js';
import { ok } from '../../../support/requests.js';

const SEEDED = { seed: 21, numRuns: 3000 };
const { snappy, lz4 } = compressionsAlgorithms;
const COMPRESSORS = [(bytes) => bytes, gzipSync, snappy.compressSync, lz4.compressSync];
const RECORDS = ['abc'.repeat(30), { key: 'k', value: null, headers: [['h', 'v']] }];

const FRAMES = [
  [METADATA, { topics: [{ name: 'a' }, { name: 'b' }] }],
  [PRODUCE, produceRequest({ a: encodeBatch(RECORDS) })],
  [FETCH, fetchRequest({ a: 0, b: 1 })],
  [LIST_OFFSETS, { topics: [{ name: 'a', partitions: [{ timestamp: 5 }] }] }],
].flatMap(([api, request]) =>
  [4, api.versions[1]].map((version) => ({ api, frame: requestFrame(api, version, request) })),
);

/** Overwrites a few of the bytes from `start` on. */
function damaged(bytes: Buffer, start: number) {
  const byte = fc.oneof(fc.constantFrom(0, 1, 0x7f, 0x80, 0xff), fc.nat(255));
  const place = fc.noBias(fc.integer({ min: start, max: bytes.length - 1 }));
  return fc.array(fc.tuple(place, byte), { minLength: 1, maxLength: 4 }).map((changes) => {
    const copy = Buffer.from(bytes);
    for (const [at, value] of changes) copy[at] = value;
    return copy;
  });
}

/** Counts how many inputs were read and how many refused. Any other exception fails. */
function fuzz<T>(inputs: fc.Arbitrary<T>, decode: (input: T) => unknown) {
  const counts = { read: 0, refused: 0 };
  const property = fc.property(inputs, (input) => {
    try {
      decode(input);
      counts.read++;
    } catch (error) {
      if (!(error instanceof TopicmuxError)) throw error;
      counts.refused++;
    }
  });
  fc.assert(property, SEEDED);
  expect(Math.min(counts.read, counts.refused)).toBeGreaterThan(100);
}

test('a damaged request is read or refused, and nothing else', () => {
  const inputs = FRAMES.map(({ api, frame }) => fc.tuple(fc.constant(api), damaged(frame, 8), fc.nat(3)));
  fuzz(fc.oneof(...inputs), ([api, frame, cut]) => readRequest(api, readHeader(frame.subarray(4, frame.length - cut))));
});

test('so is a damaged batch whose checksum is right', () => {
  const { limits } = resolveConfig({});
  const batches = COMPRESSORS.map((compress, codec) => damaged(encodeBatch(RECORDS, { codec, compress }), 8));
  fuzz(fc.oneof(...batches), (batch) => parseBatch('t', withChecksum(batch), limits));
});

test('what another library has compressed comes back whole, or not at all if it is a byte over the limit', () => {
  const text = fc.array(fc.tuple(fc.string({ minLength: 1, maxLength: 80 }), fc.integer({ min: 1, max: 400 })), {
    minLength: 1,
  });
  const property = fc.property(text, fc.constantFrom(1, 2, 3), (runs, codec) => {
    const plain = Buffer.from(`${runs.map(([part, times]) => part.repeat(times)).join('')}.`);
    const packed = Buffer.from(COMPRESSORS[codec](plain));
    return (
      decompress(codec, packed, plain.length)?.equals(plain) === true && !decompress(codec, packed, plain.length - 1)
    );
  });
  fc.assert(property, { ...SEEDED, numRuns: 300 });
});

test('a long name is refused where it would be held once for each of its partitions', () => {
  for (const [api, version, list, partition] of [
    [FETCH, 12, 'topics', {}],
    [FETCH, 12, 'forgottenTopics', 0],
    [OFFSET_FETCH, 7, 'topics', 0],
    [OFFSET_DELETE, 0, 'topics', 0],
    [DELETE_RECORDS, 2, 'topics', {}],
  ]) {
    const read = (length: number) => {
      const frame = requestFrame(api, version, { [list]: [{ name: 'n'.repeat(length), partitions: [partition] }] });
      return readRequest(api, readHeader(frame.subarray(4)));
    };
    expect(read(255)[list][0].name).toHaveLength(255);
    expect(() => read(256)).toThrow('over 255 bytes');
  }
});

test('a stranger gets little memory and time, and a request past a limit costs only its own connection', async () => {
  const gateway = await startTestGateway({ kafkaApiPort: 0, authTimeout: '3s' });
  const silent = await openKafka(gateway);
  const bystander = await connectKafka(gateway);
  const length = (bytes: number) => Buffer.from(bytes.toString(16).padStart(8, '0'), 'hex');
  const closes = async (client, bytes: Buffer) => {
    client.socket.write(bytes);
    await expect(client.nextFrame()).rejects.toThrow('closed');
  };
  await closes(await openKafka(gateway), requestFrame(API_VERSIONS, 3, { clientSoftwareName: 'x'.repeat(17_000) }));
  const chatty = await openKafka(gateway);
  await expect(Promise.all(Array.from({ length: 10 }, () => chatty.send(API_VERSIONS, 3)))).rejects.toThrow('closed');
  await closes(await connectKafka(gateway), length(16 * 2 ** 20 + 1));
  await closes(await connectKafka(gateway), length(2 ** 32 - 1));
  await closes(await connectKafka(gateway), requestFrame(FETCH, 13, {}));
  await closes(
    await connectKafka(gateway),
    requestFrame(METADATA, 9, { topics: Array(MAX_ITEMS + 1).fill({ name: '' }) }),
  );

  const frames = fc.sample(fc.oneof(...FRAMES.map(({ frame }) => damaged(frame, 8))), { ...SEEDED, numRuns: 150 });
  for (const frame of frames) {
    const client = await connectKafka(gateway);
    client.socket.end(frame);
    await client.nextFrame().catch(() => {});
    client.close();
  }
  await silent.closed;
  expect(await produce(bystander, 'fine', ['x'])).toMatchObject({ errorCode: 0, baseOffset: 0 });
  const { text } = await gateway.http.get('/metrics');
  expect(text).toContain('code="invalid_request"');
  expect(text).not.toMatch(/code="internal"\} [1-9]/);
  await ok(gateway.http.get('/readyz'));
});
