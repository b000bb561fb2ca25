/** Fetch. A request that finds nothing waits in the core, which wakes it when one of its topics has news. */
import type { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Core } from '../../core/api/core.js';
import type { Fetched, Fetcher } from '../../core/api/fetching.js';
import type { RequestTrace } from '../../core/api/request-trace.js';
import { Code, errorCodeOf, explain } from './errors.js';
import { FetchSession, type Wanted } from './fetch-session.js';
import { type Broker, type Handler, handle, type RequestContext, type Session } from './handler.js';
import { isKafkaName } from './names.js';
import { missingPartitionCode } from './partitions.js';
import { FETCH } from './wire/data-apis.js';
import type { RequestOf, ResponseOf } from './wire/schema.js';

type Response = ResponseOf<typeof FETCH>;
type PartitionAnswer = NonNullable<NonNullable<Response['topics']>[number]['partitions']>[number];

export function fetchHandler({ core }: Broker): Handler {
  const consumers = new WeakMap<Session, Consumer>();
  return handle(
    FETCH,
    (request, context) => {
      const consumer = consumers.get(context.session) ?? new Consumer(core, context);
      consumers.set(context.session, consumer);
      return consumer.fetch(request, context.trace);
    },
    // Only a session's errors belong at the top. Clients would take any other there for a reason to ask again at once.
    ({ topics }, errorCode) =>
      errorCode === Code.FETCH_SESSION_ID_NOT_FOUND || errorCode === Code.INVALID_FETCH_SESSION_EPOCH
        ? { errorCode }
        : {
            topics: topics.map(({ name, partitions }) => ({
              name,
              partitions: partitions.map(({ index }) => ({ index, errorCode })),
            })),
          },
  );
}

/** The fetches of one connection. */
class Consumer {
  readonly #core: Core;
  readonly #context: Pick<RequestContext, 'caller' | 'signal' | 'session'>;
  readonly #fetcher: Fetcher;
  readonly #session: FetchSession;
  /** Many topics share one error, which is reported once. */
  readonly #reported = new WeakSet<TopicmuxError>();

  constructor(core: Core, { caller, signal, session }: RequestContext) {
    this.#core = core;
    this.#context = { caller, signal, session };
    this.#session = new FetchSession(session.memory);
    this.#fetcher = core.messaging.openFetcher(caller);
    signal.addEventListener('abort', () => this.#fetcher.close());
  }

  async fetch(request: RequestOf<typeof FETCH>, trace: RequestTrace): Promise<Response> {
    const { caller, signal, session } = this.#context;
    const { wanted, incremental } = this.#session.update(request);
    const views = this.#core.views.namesOf(caller);
    const { partitions } = this.#core.store;
    const starts = wanted.filter(({ topic, index }) =>
      index === 0 ? isKafkaName(topic) : views.has(topic) && index in partitions,
    );
    const { maxBytes, minBytes } = request;
    const waitMs = starts.length < wanted.length ? 0 : request.maxWaitMs;
    const accepts = (at: number, result: Fetched): boolean => this.#codeOf(starts[at], result) === Code.NONE;
    let results: Fetched[];
    session.progress.begin(starts, (topic) => views.has(topic));
    try {
      results = await this.#fetcher.fetch(starts, { maxBytes, minBytes, waitMs, signal }, accepts);
      session.progress.end(starts, results);
    } catch (thrown) {
      session.progress.end(starts);
      this.#session.end();
      throw thrown;
    } finally {
      if (signal.aborted) this.#fetcher.close();
    }

    for (const { error } of results) {
      if (!error || this.#reported.has(error)) continue;
      this.#reported.add(error);
      explain(trace, error);
    }
    const topics: { name: string; partitions: PartitionAnswer[] }[] = [];
    let at = 0;
    for (const each of wanted) {
      const answer = each === starts[at] ? this.#answer(each, results[at++], incremental) : this.#unknown(each);
      if (!answer) continue;
      if (topics.at(-1)?.name === each.topic) topics[topics.length - 1].partitions.push(answer);
      else topics.push({ name: each.topic, partitions: [answer] });
    }
    return { sessionId: this.#session.id, topics };
  }

  #codeOf({ topic, offset }: Wanted, { error, range, ofView }: Fetched): number {
    const { caller, session } = this.#context;
    if (error) return errorCodeOf(error);
    if (ofView) return Code.NONE;
    // Metadata shows a topic that the caller could create as an empty one.
    if (!range && !this.#core.topics.isCreatable(caller, topic)) return Code.UNKNOWN_TOPIC_OR_PARTITION;
    const inRange = offset >= (range?.firstOffset ?? 0) && offset <= (range?.nextOffset ?? 0);
    return inRange && !session.lives.isStale(topic, offset, range) ? Code.NONE : Code.OFFSET_OUT_OF_RANGE;
  }

  /** Undefined if the client knows all that the answer would say. */
  #answer(wanted: Wanted, result: Fetched, incremental: boolean): PartitionAnswer | undefined {
    const { lives } = this.#context.session;
    const { topic, index, offset } = wanted;
    const { range, batch, ofView } = result;
    const errorCode = this.#codeOf(wanted, result);
    if (errorCode !== Code.NONE) {
      if (errorCode === Code.OFFSET_OUT_OF_RANGE) lives.refused(topic);
      // A session holds only names that the core counts against the caller's memory.
      if (result.error?.code === 'forbidden') this.#session.end();
      wanted.highWatermark = -1;
      return { index, errorCode };
    }
    const highWatermark = range?.nextOffset ?? 0;
    const logStartOffset = range?.firstOffset ?? 0;
    const sameOffsets = highWatermark === wanted.highWatermark && logStartOffset === wanted.logStartOffset;
    // A view's offsets are places in the log, so they hold whatever becomes of the view.
    if (!ofView && !lives.fetched(topic, range, offset, batch?.continueOffset ?? offset)) {
      this.#session.end();
      return { index, errorCode: Code.POLICY_VIOLATION };
    }
    if (incremental && sameOffsets && !batch) return undefined;
    Object.assign(wanted, { highWatermark, logStartOffset });
    if (batch) this.#session.served(wanted);
    return { index, highWatermark, lastStableOffset: highWatermark, logStartOffset, records: batch?.bytes };
  }

  #unknown({ topic, index }: Wanted): PartitionAnswer {
    this.#session.end();
    return { index, errorCode: missingPartitionCode(this.#core, this.#context.caller, topic) };
  }
}
