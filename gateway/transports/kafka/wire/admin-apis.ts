/** The requests that administer topics and their settings. */
import { NO_OPERATIONS } from './group-apis.js';
import { array, boolean, defineApi, int8, int16, int32, int64, nullable, string, topicName, uuid } from './schema.js';

const RESOURCE = { resourceType: int8, resourceName: string };
const FAILURE = { errorCode: int16, errorMessage: nullable(string) };
const ALTERED = { throttleTimeMs: int32, results: array({ ...FAILURE, ...RESOURCE }) };

export const CREATE_TOPICS = defineApi({
  key: 19,
  name: 'CreateTopics',
  versions: [0, 7],
  flexibleFrom: 5,
  request: {
    topics: array({
      name: string,
      partitions: int32.or(-1),
      replicationFactor: int16.or(-1),
      assignments: array({ partition: int32, brokers: array(int32) }),
      configs: array({ name: string, value: nullable(string) }),
    }),
    timeoutMs: int32,
    validateOnly: boolean.since(1),
  },
  response: {
    throttleTimeMs: int32.since(2),
    topics: array({
      name: string,
      topicId: uuid.since(7),
      errorCode: int16,
      errorMessage: nullable(string).since(1),
      partitions: int32.since(5).or(-1),
      replicationFactor: int16.since(5).or(-1),
      configs: nullable(
        array({ name: string, value: nullable(string), readOnly: boolean, source: int8, sensitive: boolean }),
      ).since(5),
    }),
  },
});

export const CREATE_PARTITIONS = defineApi({
  key: 37,
  name: 'CreatePartitions',
  versions: [0, 3],
  flexibleFrom: 2,
  request: {
    topics: array({ name: string, count: int32, assignments: nullable(array({ brokers: array(int32) })) }),
    timeoutMs: int32,
    validateOnly: boolean,
  },
  response: { throttleTimeMs: int32, results: array({ name: string, ...FAILURE }) },
});

export const DELETE_TOPICS = defineApi({
  key: 20,
  name: 'DeleteTopics',
  versions: [0, 5],
  flexibleFrom: 4,
  request: { topics: array(string), timeoutMs: int32 },
  response: {
    throttleTimeMs: int32.since(1),
    results: array({ name: string, errorCode: int16, errorMessage: nullable(string).since(5) }),
  },
});

export const DELETE_RECORDS = defineApi({
  key: 21,
  name: 'DeleteRecords',
  versions: [0, 2],
  flexibleFrom: 2,
  request: {
    topics: array({ name: topicName, partitions: array({ partition: int32, offset: int64 }) }),
    timeoutMs: int32,
  },
  response: {
    throttleTimeMs: int32,
    topics: array({
      name: string,
      partitions: array({ partition: int32, lowWatermark: int64.or(-1), errorCode: int16 }),
    }),
  },
});

export const DESCRIBE_CONFIGS = defineApi({
  key: 32,
  name: 'DescribeConfigs',
  versions: [0, 4],
  flexibleFrom: 4,
  request: {
    resources: array({ ...RESOURCE, names: nullable(array(string)) }),
    includeSynonyms: boolean.since(1),
    includeDocumentation: boolean.since(3),
  },
  response: {
    throttleTimeMs: int32,
    results: array({
      ...FAILURE,
      ...RESOURCE,
      configs: array({
        name: string,
        value: nullable(string),
        readOnly: boolean,
        isDefault: boolean.until(0),
        source: int8.since(1),
        sensitive: boolean,
        synonyms: array({ name: string, value: nullable(string), source: int8 }).since(1),
        type: int8.since(3),
        documentation: nullable(string).since(3),
      }),
    }),
  },
});

export const ALTER_CONFIGS = defineApi({
  key: 33,
  name: 'AlterConfigs',
  versions: [0, 2],
  flexibleFrom: 2,
  request: {
    resources: array({ ...RESOURCE, configs: array({ name: string, value: nullable(string) }) }),
    validateOnly: boolean,
  },
  response: ALTERED,
});

export const INCREMENTAL_ALTER_CONFIGS = defineApi({
  key: 44,
  name: 'IncrementalAlterConfigs',
  versions: [0, 1],
  flexibleFrom: 1,
  request: {
    resources: array({ ...RESOURCE, configs: array({ name: string, operation: int8, value: nullable(string) }) }),
    validateOnly: boolean,
  },
  response: ALTERED,
});

export const DESCRIBE_CLUSTER = defineApi({
  key: 60,
  name: 'DescribeCluster',
  versions: [0, 0],
  flexibleFrom: 0,
  request: { includeAuthorizedOperations: boolean },
  response: {
    throttleTimeMs: int32,
    ...FAILURE,
    clusterId: string,
    controllerId: int32,
    brokers: array({ nodeId: int32, host: string, port: int32, rack: nullable(string) }),
    authorizedOperations: NO_OPERATIONS,
  },
});
