/** The requests that write and read records. */
import { array, bytes, defineApi, int8, int16, int32, int64, nullable, string, topicName } from './schema.js';

/** Versions 0 to 2 are refused. They are advertised because an older librdkafka compresses only if they are. */
export const PRODUCE = defineApi({
  key: 0,
  name: 'Produce',
  versions: [0, 9],
  flexibleFrom: 9,
  request: {
    transactionalId: nullable(string).since(3),
    acks: int16.or(-1),
    timeoutMs: int32,
    topics: array({ name: string, partitions: array({ index: int32, records: nullable(bytes) }) }),
  },
  response: {
    topics: array({
      name: string,
      partitions: array({
        index: int32,
        errorCode: int16,
        baseOffset: int64.or(-1),
        logAppendTimeMs: int64.since(2).or(-1),
        logStartOffset: int64.since(5).or(-1),
        recordErrors: array({ batchIndex: int32, message: nullable(string) }).since(8),
        errorMessage: nullable(string).since(8),
      }),
    }),
    throttleTimeMs: int32.since(1),
  },
});

export const INIT_PRODUCER_ID = defineApi({
  key: 22,
  name: 'InitProducerId',
  versions: [0, 4],
  flexibleFrom: 2,
  request: {
    transactionalId: nullable(string),
    transactionTimeoutMs: int32,
    producerId: int64.since(3).or(-1),
    producerEpoch: int16.since(3).or(-1),
  },
  response: { throttleTimeMs: int32, errorCode: int16, producerId: int64.or(-1), producerEpoch: int16.or(-1) },
});

export const FETCH = defineApi({
  key: 1,
  name: 'Fetch',
  versions: [4, 12],
  flexibleFrom: 12,
  request: {
    replicaId: int32.or(-1),
    maxWaitMs: int32,
    minBytes: int32,
    maxBytes: int32.or(2 ** 31 - 1),
    isolationLevel: int8,
    sessionId: int32.since(7),
    sessionEpoch: int32.since(7).or(-1),
    topics: array({
      name: topicName,
      partitions: array({
        index: int32,
        currentLeaderEpoch: int32.since(9).or(-1),
        fetchOffset: int64,
        lastFetchedEpoch: int32.since(12).or(-1),
        logStartOffset: int64.since(5).or(-1),
        maxBytes: int32,
      }),
    }),
    forgottenTopics: array({ name: topicName, partitions: array(int32) }).since(7),
    rackId: string.since(11),
  },
  response: {
    throttleTimeMs: int32,
    errorCode: int16.since(7),
    sessionId: int32.since(7),
    topics: array({
      name: string,
      partitions: array({
        index: int32,
        errorCode: int16,
        highWatermark: int64.or(-1),
        lastStableOffset: int64.or(-1),
        logStartOffset: int64.since(5).or(-1),
        abortedTransactions: nullable(array({ producerId: int64, firstOffset: int64 })).or([]),
        preferredReadReplica: int32.since(11).or(-1),
        records: nullable(bytes).or(Buffer.alloc(0)),
      }),
    }),
  },
});

export const LIST_OFFSETS = defineApi({
  key: 2,
  name: 'ListOffsets',
  versions: [1, 7],
  flexibleFrom: 6,
  request: {
    replicaId: int32.or(-1),
    isolationLevel: int8.since(2),
    topics: array({
      name: string,
      partitions: array({ index: int32, currentLeaderEpoch: int32.since(4).or(-1), timestamp: int64 }),
    }),
  },
  response: {
    throttleTimeMs: int32.since(2),
    topics: array({
      name: string,
      partitions: array({
        index: int32,
        errorCode: int16,
        timestamp: int64.or(-1),
        offset: int64.or(-1),
        leaderEpoch: int32.since(4).or(-1),
      }),
    }),
  },
});
