/** The requests by which a client signs in and finds its topics. */
import { array, boolean, bytes, defineApi, int16, int32, int64, nullable, string, uuid } from './schema.js';

/** Stands for a set of authorized operations that is not given. */
const NOT_GIVEN = -(2 ** 31);

export const API_VERSIONS = defineApi({
  key: 18,
  name: 'ApiVersions',
  versions: [0, 3],
  flexibleFrom: 3,
  request: { clientSoftwareName: string.since(3), clientSoftwareVersion: string.since(3) },
  response: {
    errorCode: int16,
    apiKeys: array({ apiKey: int16, minVersion: int16, maxVersion: int16 }),
    throttleTimeMs: int32.since(1),
  },
});

export const SASL_HANDSHAKE = defineApi({
  key: 17,
  name: 'SaslHandshake',
  versions: [0, 1],
  flexibleFrom: Infinity,
  request: { mechanism: string },
  response: { errorCode: int16, mechanisms: array(string) },
});

export const SASL_AUTHENTICATE = defineApi({
  key: 36,
  name: 'SaslAuthenticate',
  versions: [0, 2],
  flexibleFrom: 2,
  request: { authBytes: bytes },
  response: { errorCode: int16, errorMessage: nullable(string), authBytes: bytes, sessionLifetimeMs: int64.since(1) },
});

export const METADATA = defineApi({
  key: 3,
  name: 'Metadata',
  versions: [0, 12],
  flexibleFrom: 9,
  request: {
    topics: nullable(array({ topicId: uuid.since(10), name: nullable(string) })),
    allowAutoTopicCreation: boolean.since(4).or(true),
    includeClusterAuthorizedOperations: boolean.since(8).until(10),
    includeTopicAuthorizedOperations: boolean.since(8),
  },
  response: {
    throttleTimeMs: int32.since(3),
    brokers: array({ nodeId: int32, host: string, port: int32, rack: nullable(string).since(1) }),
    clusterId: nullable(string).since(2),
    controllerId: int32.since(1).or(-1),
    topics: array({
      errorCode: int16,
      name: nullable(string),
      topicId: uuid.since(10),
      isInternal: boolean.since(1),
      partitions: array({
        errorCode: int16,
        partitionIndex: int32,
        leaderId: int32,
        leaderEpoch: int32.since(7).or(-1),
        replicaNodes: array(int32),
        isrNodes: array(int32),
        offlineReplicas: array(int32).since(5),
      }),
      topicAuthorizedOperations: int32.since(8).or(NOT_GIVEN),
    }),
    clusterAuthorizedOperations: int32.since(8).until(10).or(NOT_GIVEN),
  },
});
