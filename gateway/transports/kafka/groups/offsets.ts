/** Committing, fetching and deleting a group's offsets. */
import type { CommitResult } from '../../../../storage/api/commits.js';
import type { Refusal } from '../../../core/kafka-groups/protocol.js';
import { MAX_METADATA_BYTES, type TopicPartition } from '../../../core/kafka-groups/service.js';
import { Code } from '../errors.js';
import { type Broker, type Handler, handle, type RequestContext } from '../handler.js';
import { isKafkaName } from '../names.js';
import { OFFSET_COMMIT, OFFSET_DELETE, OFFSET_FETCH } from '../wire/group-apis.js';
import type { RequestOf } from '../wire/schema.js';
import { byTopic } from './by-topic.js';
import { LifeMemory, type StaleCommit } from './lives.js';
import { codeOf, groupName } from './membership.js';

type Answer = TopicPartition & { errorCode: number; offset?: number; metadata?: string };
type Stale = StaleCommit & { answer: Required<Answer> };

const OUTCOME_CODES = {
  stored: Code.NONE,
  missing: Code.UNKNOWN_TOPIC_OR_PARTITION,
  stale: Code.UNKNOWN_TOPIC_OR_PARTITION,
  doubtful: Code.REBALANCE_IN_PROGRESS,
  full: Code.INVALID_COMMIT_OFFSET_SIZE,
  forbidden: Code.TOPIC_AUTHORIZATION_FAILED,
  subscribed: Code.GROUP_SUBSCRIBED_TO_TOPIC,
};

function outcomeCode(result: CommitResult | keyof typeof OUTCOME_CODES): number {
  return OUTCOME_CODES[typeof result === 'string' ? result : result.outcome];
}

/** A partition that is named twice is answered once, since its metadata may be large. */
function answersFor(topics: { name: string; partitions: number[] }[] | null, errorCode: number): Answer[] {
  const answers = new Map<string, Answer>();
  for (const { name, partitions } of topics ?? []) {
    for (const partition of partitions) answers.set(`${partition}/${name}`, { topic: name, partition, errorCode });
  }
  return [...answers.values()];
}

function commitAnswersFor({ topics }: RequestOf<typeof OFFSET_COMMIT>, errorCode: number): Required<Answer>[] {
  return topics.flatMap(({ name: topic, partitions }) =>
    partitions.map(({ partition, offset, metadata }) => ({
      topic,
      partition,
      offset,
      metadata: metadata ?? '',
      errorCode,
    })),
  );
}

export function offsetHandlers(broker: Broker): Handler[] {
  const groups = broker.core.kafkaGroups;
  const memory = new LifeMemory(broker);

  async function commit(
    request: RequestOf<typeof OFFSET_COMMIT>,
    { caller, session }: RequestContext,
  ): Promise<Answer[]> {
    const { generation, memberId, instanceId } = request;
    const name = groupName(request.groupId);
    const lives = memory.of(session, name, memberId);
    const answers = commitAnswersFor(request, Code.NONE);
    for (const answer of answers) {
      if (!isKafkaName(answer.topic)) answer.errorCode = Code.UNKNOWN_TOPIC_OR_PARTITION;
      else if (!Number.isSafeInteger(answer.offset)) answer.errorCode = Code.OFFSET_OUT_OF_RANGE;
      else if (Buffer.byteLength(answer.metadata) > MAX_METADATA_BYTES)
        answer.errorCode = Code.OFFSET_METADATA_TOO_LARGE;
    }
    /** Sets the answers' codes, and gives those whose topic has another life than the expected one. */
    const store = async (sent: typeof answers, topicIds?: (number | undefined)[]): Promise<Stale[]> => {
      const commits = sent.map(({ errorCode: _, ...commit }, index) => ({
        ...commit,
        topicId: topicIds?.[index],
        // Metadata shows a topic that a publish would create as an empty one.
        early: commit.offset === 0 && broker.core.topics.isCreatable(caller, commit.topic),
      }));
      const results = await groups.commit(caller, name, { generation, memberId, instanceId }, commits);
      return sent.flatMap((answer, index) => {
        const { topic, offset } = answer;
        const result = typeof results === 'string' ? undefined : results[index];
        answer.errorCode = result ? outcomeCode(result) : codeOf(results as Refusal);
        if (typeof result !== 'object' || result.outcome === 'full') return [];
        if (result.outcome !== 'stored' && lives.repeats(topic, offset)) answer.errorCode = Code.NONE;
        if (result.outcome === 'stored' && result.topicId !== 0 && topicIds) lives.note(topic, result.topicId, offset);
        return result.outcome === 'stale' ? { topic, offset, current: result, answer } : [];
      });
    };
    const valid = answers.filter(({ errorCode }) => errorCode === Code.NONE);
    await lives.withRoom(valid, async () => {
      const stale = await store(valid, lives.expected(valid.map(({ topic }) => topic)));
      const moved = await lives.movedOn(stale);
      // An offset of 0 skips nothing in any life, so it is stored even if the consumer may still be in one that ended.
      await store(stale.filter(({ offset }) => offset === 0).map(({ answer }) => answer));
      await store(
        moved.map(({ answer }) => answer),
        moved.map(({ current }) => current.topicId),
      );
    });
    if (generation >= 0 && answers.some(({ errorCode }) => errorCode === Code.NONE)) memory.keepFor(session, memberId);
    return answers;
  }

  async function fetch(
    { groupId, topics }: RequestOf<typeof OFFSET_FETCH>,
    { caller, session }: RequestContext,
  ): Promise<Answer[]> {
    const name = groupName(groupId);
    if (topics === null)
      return (await groups.findAll(caller, name)).map((found) => ({ ...found, errorCode: Code.NONE }));
    const lives = memory.of(session, name);
    const answers = answersFor(topics, Code.NONE);
    const asked = answers.filter(({ topic }) => isKafkaName(topic));
    const commits = await lives.withRoom(asked, () => groups.find(caller, name, asked));
    for (const [index, found] of commits.entries()) {
      const answer = asked[index];
      if (found === 'forbidden') answer.errorCode = Code.TOPIC_AUTHORIZATION_FAILED;
      if (found === 'missing') lives.forget(answer.topic);
      if (typeof found === 'string') continue;
      answer.offset = found.offset;
      answer.metadata = found.metadata;
      if (found.topicId === 0) lives.forget(answer.topic);
      else lives.note(answer.topic, found.topicId, found.offset);
    }
    return answers;
  }

  return [
    handle(
      OFFSET_COMMIT,
      async (request, context) => ({ topics: byTopic(await commit(request, context)) }),
      (request, errorCode) => ({ topics: byTopic(commitAnswersFor(request, errorCode)) }),
      'group',
    ),
    handle(
      OFFSET_FETCH,
      async (request, context) => ({ topics: byTopic(await fetch(request, context)) }),
      ({ topics }, errorCode) => ({ errorCode, topics: byTopic(answersFor(topics, errorCode)) }),
      'group',
    ),
    handle(
      OFFSET_DELETE,
      async ({ groupId, topics }, { caller }) => {
        const answers = answersFor(topics, Code.UNKNOWN_TOPIC_OR_PARTITION);
        const asked = answers.filter(({ topic }) => isKafkaName(topic));
        const results = await groups.uncommit(caller, groupName(groupId), asked);
        if (typeof results === 'string') return { errorCode: codeOf(results) };
        for (const [index, result] of results.entries()) asked[index].errorCode = outcomeCode(result);
        return { topics: byTopic(answers) };
      },
      (_, errorCode) => ({ errorCode }),
      'group',
    ),
  ];
}
