/** ListOffsets: where a topic or a view begins and ends, and where a time falls in it. */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { TopicState } from '../../../storage/api/partition.js';
import type { ViewFact } from '../../core/control/facts.js';
import { Code, explain } from './errors.js';
import { type Broker, type Handler, handle, type RequestContext } from './handler.js';
import { isKafkaName } from './names.js';
import { missingPartitionCode } from './partitions.js';
import { LIST_OFFSETS } from './wire/data-apis.js';

/** The timestamps that stand for something other than a time. */
const Asked = { Latest: -1, Earliest: -2, MaxTime: -3 } as const;

interface Found {
  errorCode?: number;
  offset?: number;
  timestamp?: number;
}

export function listOffsetsHandler(broker: Broker): Handler {
  return handle(
    LIST_OFFSETS,
    async (request, context) => {
      const names = [...new Set(request.topics.map(({ name }) => name))].filter(isKafkaName);
      const described = await broker.core.topics.describe(context.caller, names);
      const states = new Map(names.map((name, index) => [name, described[index]]));
      const topics = [];
      for (const { name, partitions } of request.topics) {
        const view = broker.core.views.find(context.caller, name);
        const answers = [];
        for (const { index, timestamp } of partitions) {
          const found: Found =
            view && index in broker.core.store.partitions
              ? await findInView(broker, context, view, index, timestamp)
              : index === 0 && states.has(name)
                ? await find(broker, context, name, states.get(name), timestamp)
                : { errorCode: missingPartitionCode(broker.core, context.caller, name) };
          answers.push({ index, ...found });
        }
        topics.push({ name, partitions: answers });
      }
      return { topics };
    },
    ({ topics }, errorCode) => ({
      topics: topics.map(({ name, partitions }) => ({
        name,
        partitions: partitions.map(({ index }) => ({ index, errorCode })),
      })),
    }),
  );
}

async function find(
  broker: Broker,
  { caller, signal, session, trace }: RequestContext,
  topic: string,
  state: TopicState | TopicmuxError | undefined,
  timestamp: number,
): Promise<Found> {
  const { core } = broker;
  if (state instanceof TopicmuxError) return explain(trace, state);
  // Metadata shows a topic that the caller could create as an empty one.
  if (!state && !core.topics.isCreatable(caller, topic)) return { errorCode: Code.UNKNOWN_TOPIC_OR_PARTITION };
  for (const { lives } of broker.sessionsLike(session)) lives.listed(topic);
  if (timestamp === Asked.Latest) return { offset: state?.nextOffset ?? 0 };
  if (timestamp === Asked.Earliest) return { offset: state?.firstOffset ?? 0 };
  if (timestamp < Asked.MaxTime) return { errorCode: Code.UNSUPPORTED_VERSION };
  if (!state) return {};
  try {
    const found = await core.records.offsetAtTime(
      caller,
      topic,
      timestamp === Asked.MaxTime ? 'max' : timestamp,
      signal,
    );
    return { offset: found?.offset, timestamp: found?.timeMs };
  } catch (thrown) {
    return explain(trace, thrown);
  }
}

async function findInView(
  { core }: Broker,
  { trace }: RequestContext,
  view: ViewFact | TopicmuxError,
  index: number,
  timestamp: number,
): Promise<Found> {
  if (view instanceof TopicmuxError) return explain(trace, view);
  if (timestamp === Asked.Earliest) return { offset: 0 };
  try {
    if (timestamp === Asked.Latest) return { offset: await core.views.endOffset(index) };
    if (timestamp < 0) return { errorCode: Code.UNSUPPORTED_VERSION };
    const offset = await core.views.offsetAtTime(index, timestamp);
    return offset === undefined ? {} : { offset, timestamp };
  } catch (thrown) {
    return explain(trace, thrown);
  }
}
