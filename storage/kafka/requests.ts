/**
 * Requests about one partition. Produce and Fetch carry record batches as bytes: the client's versions of these would
 * encode and decode every record. Every request that topicmux makes is in a version that Kafka 2.4 to 4 understand.
 */
import {
  type Connection,
  createAPI,
  listOffsetsV5,
  metadataV8,
  ProtocolError,
  type Reader,
  Writer,
} from '@platformatic/kafka';

const ALL_REPLICAS = -1;
const NONE = -1;

interface Answer {
  /** How long the broker will ignore this connection, because a quota has been used up. */
  throttleMs: number;
}

export interface Produced extends Answer {
  /** Of the batch's first record. */
  offset: number;
}

export interface Fetched extends Answer {
  batches: Buffer;
  /** The offset after the last record that all replicas in sync have. A throttled answer is empty, and has none. */
  endOffset: number | undefined;
}

function aboutPartition(writer: Writer, topic: string, partition: number): Writer {
  return writer.appendInt32(1).appendString(topic, false).appendInt32(1).appendInt32(partition);
}

function check(errorCode: number): void {
  if (errorCode !== 0) throw new ProtocolError(errorCode);
}

/** Call it after the number of topics. */
function enterPartition(reader: Reader): void {
  reader.readString(false);
  reader.readInt32();
  reader.readInt32();
  check(reader.readInt16());
}

export const produce = createAPI<[topic: string, partition: number, batch: Buffer, timeoutMs: number], Produced>(
  0,
  7,
  (topic: string, partition: number, batch: Buffer, timeoutMs: number) => {
    const writer = Writer.create().appendString(null, false).appendInt16(ALL_REPLICAS).appendInt32(timeoutMs);
    return aboutPartition(writer, topic, partition).appendBytes(batch, false);
  },
  (_id, _key, _version, reader) => {
    reader.readInt32();
    enterPartition(reader);
    const offset = Number(reader.readInt64());
    // The time of the append, and the partition's first offset.
    reader.skip(16);
    return { offset, throttleMs: reader.readInt32() };
  },
  false,
  false,
).async;

interface FetchRequest {
  offset: number;
  maxBytes: number;
  waitMs: number;
  /** With it, a broker that has since stopped leading refuses. Without it, any replica answers. */
  leaderEpoch?: number;
}

type FetchArguments = [topic: string, partition: number, request: FetchRequest];

/** The first batch comes whole even when it is over `maxBytes`. */
export const fetchBatches = createAPI<FetchArguments, Fetched>(
  1,
  11,
  (...[topic, partition, { offset, maxBytes, waitMs, leaderEpoch = NONE }]: FetchArguments) => {
    const writer = Writer.create().appendInt32(NONE).appendInt32(waitMs).appendInt32(1).appendInt32(maxBytes);
    // Read uncommitted, outside any fetch session.
    writer.appendInt8(0).appendInt32(0).appendInt32(NONE);
    aboutPartition(writer, topic, partition).appendInt32(leaderEpoch).appendInt64(BigInt(offset)).appendInt64(-1n);
    return writer.appendInt32(maxBytes).appendInt32(0).appendString('', false);
  },
  (_id, _key, _version, reader) => {
    const throttleMs = reader.readInt32();
    check(reader.readInt16());
    reader.readInt32();
    if (reader.readInt32() === 0) return { throttleMs, endOffset: undefined, batches: Buffer.alloc(0) };
    enterPartition(reader);
    const endOffset = Number(reader.readInt64());
    // The last stable and the first offset, the aborted transactions, and the preferred replica.
    reader.skip(16);
    reader.skip(16 * Math.max(0, reader.readInt32()) + 4);
    return { throttleMs, endOffset, batches: reader.readBytes(false) };
  },
  false,
  false,
).async;

/** The timestamps that stand for a partition's two ends. */
export const [LATEST, EARLIEST] = [-1n, -2n];

export interface ListedOffset {
  offset: bigint;
  timestamp: bigint;
}

/** With `leaderEpoch`, a broker that knows of a later one answers FENCED_LEADER_EPOCH, whether or not it leads. */
export async function listOffset(
  connection: Connection,
  name: string,
  partition: number,
  timestamp: bigint,
  leaderEpoch = NONE,
): Promise<ListedOffset> {
  const partitions = [{ partitionIndex: partition, currentLeaderEpoch: leaderEpoch, timestamp }];
  const { topics } = await listOffsetsV5.api.async(connection, NONE, 0, [{ name, partitions }]);
  return topics[0].partitions[0];
}

export type Metadata = metadataV8.MetadataResponse;

/** The topic's own error, and those of its partitions, are in the answer. */
export function describeTopic(connection: Connection, name: string): Promise<Metadata> {
  return metadataV8.api.async(connection, [name], false).catch((error: { response?: Metadata }) => {
    if (error.response) return error.response;
    throw error;
  });
}

export function partitionIn({ topics: [topic] }: Metadata, partition: number): metadataV8.MetadataResponsePartition {
  const found = topic.partitions.find(({ partitionIndex }) => partitionIndex === partition);
  if (!found) throw new ProtocolError(topic.errorCode || 'UNKNOWN_TOPIC_OR_PARTITION');
  return found;
}
