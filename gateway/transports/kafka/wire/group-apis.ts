/** The requests of consumer groups, in Kafka's classic protocol. */
import { array, boolean, bytes, defineApi, int8, int16, int32, int64, nullable, string, topicName } from './schema.js';

const CLAIM = { groupId: string, generation: int32, memberId: string, instanceId: nullable(string).since(3) };
const PARTITION_ERRORS = array({ name: string, partitions: array({ partition: int32, errorCode: int16 }) });
/** Stands for "not asked for" where a response could list the caller's rights. */
export const NO_OPERATIONS = int32.or(-(2 ** 31));

export const FIND_COORDINATOR = defineApi({
  key: 10,
  name: 'FindCoordinator',
  versions: [0, 3],
  flexibleFrom: 3,
  request: { key: string, keyType: int8.since(1) },
  response: {
    throttleTimeMs: int32.since(1),
    errorCode: int16,
    errorMessage: nullable(string).since(1),
    nodeId: int32.or(-1),
    host: string,
    port: int32.or(-1),
  },
});

export const JOIN_GROUP = defineApi({
  key: 11,
  name: 'JoinGroup',
  versions: [0, 9],
  flexibleFrom: 6,
  request: {
    groupId: string,
    sessionTimeoutMs: int32,
    rebalanceTimeoutMs: int32.since(1).or(-1),
    memberId: string,
    instanceId: nullable(string).since(5),
    protocolType: string,
    protocols: array({ name: string, metadata: bytes }),
    reason: nullable(string).since(8),
  },
  response: {
    throttleTimeMs: int32.since(2),
    errorCode: int16,
    generation: int32.or(-1),
    protocolType: nullable(string).since(7),
    protocol: string,
    leader: string,
    skipAssignment: boolean.since(9),
    memberId: string,
    members: array({ memberId: string, instanceId: nullable(string).since(5), metadata: bytes }),
  },
});

export const SYNC_GROUP = defineApi({
  key: 14,
  name: 'SyncGroup',
  versions: [0, 5],
  flexibleFrom: 4,
  request: {
    ...CLAIM,
    protocolType: nullable(string).since(5),
    protocol: nullable(string).since(5),
    assignments: array({ memberId: string, assignment: bytes }),
  },
  response: {
    throttleTimeMs: int32.since(1),
    errorCode: int16,
    protocolType: nullable(string).since(5),
    protocol: nullable(string).since(5),
    assignment: bytes,
  },
});

export const HEARTBEAT = defineApi({
  key: 12,
  name: 'Heartbeat',
  versions: [0, 4],
  flexibleFrom: 4,
  request: CLAIM,
  response: { throttleTimeMs: int32.since(1), errorCode: int16 },
});

export const LEAVE_GROUP = defineApi({
  key: 13,
  name: 'LeaveGroup',
  versions: [0, 4],
  flexibleFrom: 4,
  request: {
    groupId: string,
    memberId: string.until(2),
    members: array({ memberId: string, instanceId: nullable(string) }).since(3),
  },
  response: {
    throttleTimeMs: int32.since(1),
    errorCode: int16,
    members: array({ memberId: string, instanceId: nullable(string), errorCode: int16 }).since(3),
  },
});

export const OFFSET_COMMIT = defineApi({
  key: 8,
  name: 'OffsetCommit',
  versions: [0, 8],
  flexibleFrom: 8,
  request: {
    groupId: string,
    generation: int32.since(1).or(-1),
    memberId: string.since(1),
    instanceId: nullable(string).since(7),
    retentionTimeMs: int64.since(2).until(4).or(-1),
    topics: array({
      name: string,
      partitions: array({
        partition: int32,
        offset: int64,
        leaderEpoch: int32.since(6).or(-1),
        timestamp: int64.since(1).until(1).or(-1),
        metadata: nullable(string),
      }),
    }),
  },
  response: { throttleTimeMs: int32.since(3), topics: PARTITION_ERRORS },
});

export const OFFSET_FETCH = defineApi({
  key: 9,
  name: 'OffsetFetch',
  versions: [0, 7],
  flexibleFrom: 6,
  request: {
    groupId: string,
    topics: nullable(array({ name: topicName, partitions: array(int32) })),
    requireStable: boolean.since(7),
  },
  response: {
    throttleTimeMs: int32.since(3),
    topics: array({
      name: string,
      partitions: array({
        partition: int32,
        offset: int64.or(-1),
        leaderEpoch: int32.since(5).or(-1),
        metadata: nullable(string).or(''),
        errorCode: int16,
      }),
    }),
    errorCode: int16.since(2),
  },
});

export const OFFSET_DELETE = defineApi({
  key: 47,
  name: 'OffsetDelete',
  versions: [0, 0],
  flexibleFrom: Infinity,
  request: { groupId: string, topics: array({ name: topicName, partitions: array(int32) }) },
  response: { errorCode: int16, throttleTimeMs: int32, topics: PARTITION_ERRORS },
});

export const LIST_GROUPS = defineApi({
  key: 16,
  name: 'ListGroups',
  versions: [0, 5],
  flexibleFrom: 3,
  request: { states: array(string).since(4), types: array(string).since(5) },
  response: {
    throttleTimeMs: int32.since(1),
    errorCode: int16,
    groups: array({ groupId: string, protocolType: string, state: string.since(4), type: string.since(5) }),
  },
});

export const DESCRIBE_GROUPS = defineApi({
  key: 15,
  name: 'DescribeGroups',
  versions: [0, 5],
  flexibleFrom: 5,
  request: { groups: array(string), includeAuthorizedOperations: boolean.since(3) },
  response: {
    throttleTimeMs: int32.since(1),
    groups: array({
      errorCode: int16,
      groupId: string,
      state: string,
      protocolType: string,
      protocol: string,
      members: array({
        memberId: string,
        instanceId: nullable(string).since(4),
        clientId: string,
        clientHost: string,
        metadata: bytes,
        assignment: bytes,
      }),
      authorizedOperations: NO_OPERATIONS.since(3),
    }),
  },
});

export const DELETE_GROUPS = defineApi({
  key: 42,
  name: 'DeleteGroups',
  versions: [0, 2],
  flexibleFrom: 2,
  request: { groups: array(string) },
  response: { throttleTimeMs: int32, results: array({ groupId: string, errorCode: int16 }) },
});
