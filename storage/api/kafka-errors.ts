/** What the Kafka client's errors mean. They come as trees: a response has several, and each may have a cause. */
import { TopicmuxError } from '../../sdk/protocol/errors.js';

interface Failure extends Error {
  /** The protocol's name for it, such as `NOT_LEADER_OR_FOLLOWER`. */
  apiId?: string;
  serverErrorMessage?: string | null;
  errors?: unknown[];
}

function* failuresIn(error: unknown): Generator<Failure> {
  if (!(error instanceof Error)) return;
  const failure: Failure = error;
  yield failure;
  for (const inner of [...(failure.errors ?? []), failure.cause]) yield* failuresIn(inner);
}

/** The error code that a broker answered with, if one answered. */
export function brokerCodeOf(error: unknown): string | undefined {
  return [...failuresIn(error)].find((failure) => failure.apiId)?.apiId;
}

/** The innermost cause in words, for the operator. */
export function explain(error: unknown): string {
  const failure = [...failuresIn(error)].at(-1);
  if (!failure) return String(error);
  return (failure.apiId ? `${failure.apiId}: ${failure.serverErrorMessage ?? failure.message}` : failure.message)
    .replace(/\s+/g, ' ')
    .replace(/[. ]+$/, '');
}

export function kafkaUnavailable(cause?: unknown): TopicmuxError {
  const message =
    cause instanceof FatalKafkaError
      ? 'This node has stopped using its Kafka topic, and needs an operator. Its log and /readyz say why.'
      : 'The gateway cannot reach Kafka. Try again shortly.';
  return new TopicmuxError('unavailable', message, { cause });
}

/** Whether a broker has refused a request that it would refuse again. */
export function isRefusal(error: unknown): boolean {
  return /^(INVALID_(CONFIG|REQUEST)|POLICY_VIOLATION|\w+_AUTHORIZATION_FAILED)$/.test(brokerCodeOf(error) ?? '');
}

/** The node must stop using Kafka, since reading on cannot make its copy right. The message says what to do. */
export class FatalKafkaError extends Error {}

/** The advice whenever Kafka may not hold all that a data folder does. */
export const KEEP_FOLDERS =
  'Keep every node\'s data folder, since they may be the only copy. "topicmux recover" makes a store from them.';

export class RecordsLost extends FatalKafkaError {
  readonly partition: number;

  constructor(partition: number) {
    const without = 'To go on without those records, start each node with a new --data.';
    super(`Kafka has lost records of partition ${partition}. ${KEEP_FOLDERS} ${without}`);
    this.partition = partition;
  }
}

/** A reason not to start, which trying again will not cure. */
export function misconfigured(message: string, cause?: unknown): TopicmuxError {
  return new TopicmuxError('invalid_request', message, { cause });
}
