/**
 * Tells a client of the nodes and of its topics. A view looks like a topic that has all of the store's partitions.
 *
 * It creates nothing. A missing topic that the client could create by producing to it is shown as if it were there and
 * empty, so a consumer that asks about a deleted name does not bring it back.
 */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { partitionOfTopic } from '../../../storage/api/topic-hash.js';
import type { Caller } from '../../core/api/caller.js';
import { SendBudget } from '../../scheduling/send-budget.js';
import { Code, errorCodeOf } from './errors.js';
import { type Broker, type Handler, handle, type RequestContext } from './handler.js';
import { isKafkaName } from './names.js';
import { METADATA } from './wire/connect-apis.js';
import type { RequestOf, ResponseOf } from './wire/schema.js';

type TopicMetadata = NonNullable<ResponseOf<typeof METADATA>['topics']>[number];
type Present = (name: string) => TopicMetadata;

/** For the lists of all topics that are being made. */
const LISTING_BUDGET_BYTES = 256 * 2 ** 20;
/** What a topic with a long name takes in such a list. */
const LISTED_TOPIC_BYTES = 400;

export function metadataHandler(broker: Broker): Handler {
  const { store, views } = broker.core;
  const listings = new SendBudget(LISTING_BUDGET_BYTES, broker.core.clock);
  return handle(METADATA, async (request, context) => {
    const { caller, version } = context;
    const nodes = broker.nodes();
    const self = broker.address();
    // Any node serves any topic. Naming the owner saves a hop, and every node gives the same answer.
    const layouts = store.partitions.map(({ index }) => {
      const { nodeId } = nodes.find(({ partitions }) => partitions.includes(index)) ?? self;
      return [{ leaderId: nodeId, replicaNodes: [nodeId], isrNodes: [nodeId] }];
    });
    const viewNames = views.namesOf(caller);
    const viewLayout = layouts.map(([layout], partitionIndex) => ({ ...layout, partitionIndex }));
    const present: Present = (name) => ({
      name,
      partitions: viewNames.has(name) ? viewLayout : layouts[partitionOfTopic(caller.tenant.id, name, layouts.length)],
    });
    const wantsAll = request.topics === null || (version === 0 && request.topics.length === 0);
    return {
      brokers: nodes,
      clusterId: store.id,
      controllerId: (nodes.find(({ control }) => control) ?? self).nodeId,
      topics: await (wantsAll
        ? withRoom(broker, listings, context, () => allTopics(broker, caller, present))
        : namedTopics(broker, caller, request, present)),
    };
  });
}

/** A list's length is not known beforehand, so it waits for room for the longest, and for room to be sent. */
async function withRoom<T>(
  { core, settings }: Broker,
  listings: SendBudget,
  { caller, signal }: RequestContext,
  list: () => Promise<T>,
): Promise<T> {
  for (;;) {
    const full = [listings, core.sendBudget].find((budget) => budget.allowance(caller) === 0);
    if (!full) break;
    if (signal.aborted) throw new TopicmuxError('unavailable', 'The connection is closing.');
    await new Promise<void>((resolve) => {
      const wake = (): void => {
        cancel();
        signal.removeEventListener('abort', wake);
        resolve();
      };
      const cancel = full.onRoom(caller, wake);
      signal.addEventListener('abort', wake);
    });
  }
  const account = listings.open(caller, () => {});
  account.charge(settings.maxListedTopics * LISTED_TOPIC_BYTES);
  return list().finally(account.close);
}

async function allTopics({ core, settings }: Broker, caller: Caller, present: Present): Promise<TopicMetadata[]> {
  const views = core.views.namesOf(caller);
  const topics = [...views].filter((name) => !(core.views.find(caller, name) instanceof TopicmuxError)).map(present);
  for await (const names of core.topics.list(caller)) {
    for (const name of names) if (isKafkaName(name) && !views.has(name)) topics.push(present(name));
    if (topics.length <= settings.maxListedTopics) continue;
    // The answer has no place for an error, and with part of the list a pattern's consumer would miss topics unawares.
    const message = `A Kafka client asked for all topics, and may see more than ${settings.maxListedTopics}. Have it name its topics, narrow its grants, or raise --kafka-api-max-listed-topics`;
    core.log.warn(message, { tenant: caller.tenant.id });
    throw new TopicmuxError('too_large', message);
  }
  return topics;
}

async function namedTopics(
  { core }: Broker,
  caller: Caller,
  { topics, allowAutoTopicCreation }: RequestOf<typeof METADATA>,
  present: Present,
): Promise<TopicMetadata[]> {
  const answers: TopicMetadata[] = [];
  const names = new Set<string>();
  for (const { name, topicId } of topics ?? []) {
    if (!name && topicId.some(Boolean)) answers.push({ name, topicId, errorCode: Code.UNKNOWN_TOPIC_ID });
    else if (name && isKafkaName(name)) names.add(name);
    else answers.push({ name: name ?? '', errorCode: Code.INVALID_TOPIC_EXCEPTION });
  }
  const found = await core.topics.find(caller, [...names]);
  for (const [index, name] of [...names].entries()) {
    const view = core.views.find(caller, name);
    const standing = view instanceof TopicmuxError ? view : view ? 'exists' : found[index];
    if (standing === 'exists' || (standing === 'creatable' && allowAutoTopicCreation)) answers.push(present(name));
    else if (typeof standing === 'string') answers.push({ name, errorCode: Code.UNKNOWN_TOPIC_OR_PARTITION });
    else answers.push({ name, errorCode: standing.retryable ? Code.LEADER_NOT_AVAILABLE : errorCodeOf(standing) });
  }
  return answers;
}
