/** Kafka's error codes, and the one that each core error becomes. The code decides whether a client retries. */
import { type ErrorCode, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { toTopicmuxError } from '../../core/api/errors.js';
import type { RequestTrace } from '../../core/api/request-trace.js';

export const Code = {
  UNKNOWN_SERVER_ERROR: -1,
  NONE: 0,
  OFFSET_OUT_OF_RANGE: 1,
  CORRUPT_MESSAGE: 2,
  UNKNOWN_TOPIC_OR_PARTITION: 3,
  LEADER_NOT_AVAILABLE: 5,
  NOT_LEADER_OR_FOLLOWER: 6,
  REQUEST_TIMED_OUT: 7,
  MESSAGE_TOO_LARGE: 10,
  OFFSET_METADATA_TOO_LARGE: 12,
  COORDINATOR_LOAD_IN_PROGRESS: 14,
  COORDINATOR_NOT_AVAILABLE: 15,
  NOT_COORDINATOR: 16,
  INVALID_TOPIC_EXCEPTION: 17,
  INVALID_REQUIRED_ACKS: 21,
  ILLEGAL_GENERATION: 22,
  INCONSISTENT_GROUP_PROTOCOL: 23,
  INVALID_GROUP_ID: 24,
  UNKNOWN_MEMBER_ID: 25,
  INVALID_SESSION_TIMEOUT: 26,
  REBALANCE_IN_PROGRESS: 27,
  INVALID_COMMIT_OFFSET_SIZE: 28,
  TOPIC_AUTHORIZATION_FAILED: 29,
  GROUP_AUTHORIZATION_FAILED: 30,
  CLUSTER_AUTHORIZATION_FAILED: 31,
  INVALID_TIMESTAMP: 32,
  UNSUPPORTED_SASL_MECHANISM: 33,
  ILLEGAL_SASL_STATE: 34,
  UNSUPPORTED_VERSION: 35,
  TOPIC_ALREADY_EXISTS: 36,
  INVALID_PARTITIONS: 37,
  INVALID_REPLICATION_FACTOR: 38,
  INVALID_REPLICA_ASSIGNMENT: 39,
  INVALID_CONFIG: 40,
  INVALID_REQUEST: 42,
  UNSUPPORTED_FOR_MESSAGE_FORMAT: 43,
  POLICY_VIOLATION: 44,
  OUT_OF_ORDER_SEQUENCE_NUMBER: 45,
  DUPLICATE_SEQUENCE_NUMBER: 46,
  INVALID_PRODUCER_EPOCH: 47,
  TRANSACTIONAL_ID_AUTHORIZATION_FAILED: 53,
  KAFKA_STORAGE_ERROR: 56,
  SASL_AUTHENTICATION_FAILED: 58,
  UNKNOWN_PRODUCER_ID: 59,
  NON_EMPTY_GROUP: 68,
  GROUP_ID_NOT_FOUND: 69,
  FETCH_SESSION_ID_NOT_FOUND: 70,
  INVALID_FETCH_SESSION_EPOCH: 71,
  TOPIC_DELETION_DISABLED: 73,
  UNSUPPORTED_COMPRESSION_TYPE: 76,
  MEMBER_ID_REQUIRED: 79,
  GROUP_MAX_SIZE_REACHED: 81,
  FENCED_INSTANCE_ID: 82,
  GROUP_SUBSCRIBED_TO_TOPIC: 86,
  INVALID_RECORD: 87,
  UNKNOWN_TOPIC_ID: 100,
} as const;

const NAMES = new Map<number, string>(Object.entries(Code).map(([name, code]) => [code, name]));

export function codeName(code: number): string {
  return NAMES.get(code) ?? String(code);
}

/** A failure that has its own code in Kafka's protocol. */
export class KafkaRefusal extends TopicmuxError {
  constructor(
    readonly kafkaCode: number,
    message: string,
  ) {
    super('invalid_request', message);
  }
}

/** What a request is about. Kafka has separate codes for each. */
export type Resource = 'topic' | 'group';

const FOR_TOPICS: Partial<Record<ErrorCode, number>> = {
  invalid_request: Code.INVALID_REQUEST,
  invalid_topic: Code.INVALID_TOPIC_EXCEPTION,
  unauthorized: Code.TOPIC_AUTHORIZATION_FAILED,
  // The connection closes, and the client may have a new token for the next.
  token_expired: Code.NOT_LEADER_OR_FOLLOWER,
  forbidden: Code.TOPIC_AUTHORIZATION_FAILED,
  deletion_disabled: Code.TOPIC_DELETION_DISABLED,
  quota_exceeded: Code.POLICY_VIOLATION,
  topic_not_found: Code.UNKNOWN_TOPIC_OR_PARTITION,
  topic_in_use: Code.POLICY_VIOLATION,
  topic_sealed: Code.POLICY_VIOLATION,
  topic_deleted: Code.POLICY_VIOLATION,
  conflict: Code.POLICY_VIOLATION,
  cursor_expired: Code.OFFSET_OUT_OF_RANGE,
  too_large: Code.MESSAGE_TOO_LARGE,
  rate_limited: Code.REQUEST_TIMED_OUT,
  unavailable: Code.NOT_LEADER_OR_FOLLOWER,
  storage_full: Code.KAFKA_STORAGE_ERROR,
};

const CODES: Record<Resource, typeof FOR_TOPICS> = {
  topic: FOR_TOPICS,
  group: {
    ...FOR_TOPICS,
    unauthorized: Code.GROUP_AUTHORIZATION_FAILED,
    token_expired: Code.COORDINATOR_NOT_AVAILABLE,
    forbidden: Code.GROUP_AUTHORIZATION_FAILED,
    not_found: Code.GROUP_ID_NOT_FOUND,
    too_large: Code.INVALID_REQUEST,
    rate_limited: Code.COORDINATOR_LOAD_IN_PROGRESS,
    unavailable: Code.COORDINATOR_NOT_AVAILABLE,
    storage_full: Code.COORDINATOR_NOT_AVAILABLE,
  },
};

export function errorCodeOf(thrown: unknown, resource: Resource = 'topic'): number {
  if (thrown instanceof KafkaRefusal) return thrown.kafkaCode;
  return CODES[resource][toTopicmuxError(thrown).code] ?? Code.UNKNOWN_SERVER_ERROR;
}

/** What a client is told of a failure. This counts it and logs it. Kafka has no field for the request's id. */
export function explain(
  trace: RequestTrace,
  thrown: unknown,
  errorCode = errorCodeOf(thrown),
): { errorCode: number; errorMessage: string } {
  const { message } = trace.refuse(thrown, codeName(errorCode));
  return { errorCode, errorMessage: `${message} (request ${trace.id})` };
}
