/** Record batches for tests, made and read without the gateway's own codec, and the requests that carry them. */
import { crc32c, Reader, readRecordsBatch, Writer } from '@platformatic/kafka';
import { FETCH, LIST_OFFSETS, PRODUCE } from '../../gateway/transports/kafka/wire/data-apis.js';
import type { KafkaClient } from './kafka-client.js';

type Bytes = string | Buffer | null;
type TestRecord = { key?: Bytes; value?: Bytes; timeMs?: number; headers?: [string, Bytes][] };

export interface BatchOptions {
  producer?: { id: number; epoch?: number; sequence: number };
  codec?: number;
  compress?: (records: Buffer) => Uint8Array;
  /** What the header claims, in place of the true count. */
  count?: number;
}

const TIME_MS = 1_700_000_000_000;

/** The library's own is wrong past 32 bits. */
const zigzag = (value: bigint) => (value << 1n) ^ (value >> 63n);

function sized(writer: Writer, bytes: Bytes = null) {
  if (bytes === null) return writer.appendVarInt(-1);
  return writer.appendVarInt(Buffer.byteLength(bytes)).append(Buffer.from(bytes));
}

export function encodeBatch(given: (string | TestRecord)[], options: BatchOptions = {}): Buffer {
  const { producer, codec = 0, compress = (bytes) => bytes, count = given.length } = options;
  const records = given.map((each, index) => {
    const {
      key,
      value,
      timeMs = TIME_MS,
      headers = [],
    }: TestRecord = typeof each === 'string' ? { value: each } : each;
    const body = Writer.create().appendInt8(0);
    sized(sized(body.appendUnsignedVarInt64(zigzag(BigInt(timeMs - TIME_MS))).appendVarInt(index), key), value);
    body.appendVarInt(headers.length);
    for (const [name, bytes] of headers) sized(sized(body, name), bytes);
    return sized(Writer.create(), body.buffer).buffer;
  });
  const batch = Buffer.concat([Buffer.alloc(61), compress(Buffer.concat(records))]);
  batch.writeInt32BE(batch.length - 12, 8);
  batch[16] = 2;
  batch.writeInt16BE(codec, 21);
  batch.writeInt32BE(count - 1, 23);
  batch.writeBigInt64BE(BigInt(TIME_MS), 27);
  batch.writeBigInt64BE(BigInt(producer?.id ?? -1), 43);
  batch.writeInt16BE(producer ? (producer.epoch ?? 0) : -1, 51);
  batch.writeInt32BE(producer?.sequence ?? -1, 53);
  batch.writeInt32BE(count, 57);
  return withChecksum(batch);
}

export function withChecksum(batch: Buffer) {
  batch.writeUInt32BE(crc32c(batch.subarray(21)) >>> 0, 17);
  return batch;
}

/** `next` is the offset that a consumer would fetch after these bytes. */
export function decodeBatch(bytes: Buffer | null) {
  if (!bytes?.length) return { records: [], next: undefined };
  if (!withChecksum(Buffer.from(bytes)).equals(bytes)) throw new Error('The checksum is wrong');
  const batch = readRecordsBatch(Reader.from(bytes));
  const records = (batch.attributes & 32 ? [] : batch.records).map((record) => ({
    offset: Number(batch.firstOffset) + record.offsetDelta,
    timeMs: Number(batch.firstTimestamp + record.timestampDelta),
    key: record.key,
    value: record.value,
    headers: record.headers.map(([name, value]) => [String(name), value]),
  }));
  return { records, next: Number(batch.firstOffset) + batch.lastOffsetDelta + 1 };
}

export function produceRequest(batches: Record<string, Buffer>) {
  return { topics: Object.entries(batches).map(([name, records]) => ({ name, partitions: [{ records }] })) };
}

export async function produce(
  client: KafkaClient,
  topic: string,
  records: Buffer | (string | TestRecord)[],
  options?: BatchOptions,
) {
  const batch = Array.isArray(records) ? encodeBatch(records, options) : records;
  return (await client.send(PRODUCE, 9, produceRequest({ [topic]: batch }))).topics[0].partitions[0];
}

export function fetchRequest(offsets: Record<string, number>, maxBytes = 2 ** 20) {
  const topics = Object.entries(offsets).map(([name, fetchOffset]) => ({
    name,
    partitions: [{ fetchOffset, maxBytes }],
  }));
  return { minBytes: 1, topics };
}

export async function fetchFrom(client: KafkaClient, topic: string, offset: number, options = {}) {
  const { topics } = await client.send(FETCH, 12, { ...fetchRequest({ [topic]: offset }), ...options });
  const [partition] = topics[0].partitions;
  const decoded = decodeBatch(partition.records);
  return { ...partition, ...decoded, values: decoded.records.map(({ value }) => String(value)) };
}

export async function listOffset(client: KafkaClient, name: string, timestamp: number) {
  return (await client.send(LIST_OFFSETS, 7, { topics: [{ name, partitions: [{ timestamp }] }] })).topics[0]
    .partitions[0];
}
