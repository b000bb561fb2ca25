/** Reading over HTTP: pages, long-polls, event streams and exports. */
import type { FastifyInstance } from 'fastify';
import type { Static } from 'typebox';
import { advanceCursor, formatCursor } from '../../../sdk/protocol/cursor.js';
import { exportPages } from '../../../sdk/protocol/export.js';
import { ExportedIds } from '../../../sdk/protocol/exported-ids.js';
import { parseDuration } from '../../codec/units.js';
import { malformed } from '../../core/api/errors.js';
import type { Page, ReadRequest } from '../../core/api/messaging.js';
import { exportLine, messageMembers, type PayloadEncoding } from '../../core/messaging/read/message-json.js';
import { checkParameters } from '../../core/operations/schema-check.js';
import { Type } from '../../core/operations/typebox.js';
import { prefersEventStream } from './accept.js';
import { streamEvents } from './event-stream.js';
import type { Authenticated, Exchange } from './exchange.js';
import { reportFailure } from './failures.js';
import { content, describeRoute } from './openapi.js';
import { Outflow, sendMessagesJson } from './outflow.js';
import { BatchMessage, ExportQuery, ManyReadQuery, PageAnswer, TopicParams, TopicReadQuery } from './schemas.js';

const EXPORT_HEADERS = { 'content-type': 'application/x-ndjson; charset=utf-8' };
const EXPORT_PAGE = { limit: 10_000, maxBytes: 512 * 1024 };

type ReadQuery = Static<typeof TopicReadQuery> & { lastPerTopic?: number };

export function addReadRoutes(app: FastifyInstance, authenticated: Authenticated): void {
  const response = { 200: content({ 'application/json': PageAnswer, 'text/event-stream': Type.String() }) };

  app.get(
    '/v1/topics/:topic/messages',
    describeRoute('messages.read', 'Read one topic', { params: TopicParams, querystring: TopicReadQuery, response }),
    authenticated((exchange) => {
      const { topic } = exchange.request.params as Static<typeof TopicParams>;
      return read(exchange, topic, checkParameters(TopicReadQuery, exchange.query, 'query parameter'));
    }),
  );

  app.get(
    '/v1/messages',
    describeRoute('messages.readMany', 'Read names and patterns', { querystring: ManyReadQuery, response }),
    authenticated((exchange) => {
      const { topics, ...query } = checkParameters(ManyReadQuery, exchange.query, 'query parameter');
      return read(exchange, splitTopics(topics), query);
    }),
  );

  app.get(
    '/v1/export',
    describeRoute('messages.export', 'Stream messages in the form that a batch takes back', {
      querystring: ExportQuery,
      response: { 200: content({ 'application/x-ndjson': BatchMessage }) },
    }),
    authenticated((exchange) => {
      const { topics } = checkParameters(ExportQuery, exchange.query, 'query parameter');
      return exportTopics(exchange, splitTopics(topics));
    }),
  );
}

/** A topic name cannot contain white space, so spaces around the commas are dropped. */
function splitTopics(list: string): string[] {
  return list.split(',').map((topic) => topic.trim());
}

async function read(exchange: Exchange, topics: ReadRequest['topics'], query: ReadQuery): Promise<void> {
  const { core, caller } = exchange;
  const { encoding, wait, limit, before, lastEventId, ...rest } = query;
  const resumeFrom = (exchange.request.headers['last-event-id'] as string | undefined) || lastEventId;
  if (resumeFrom) rest.cursor = resumeFrom;
  const waitMs = wait === undefined ? 0 : parseDuration(wait, '"wait"');
  if (prefersEventStream(exchange.request.headers.accept)) {
    if (before !== undefined) throw malformed('before', 'left out of a stream, which only goes forward');
    return streamEvents(exchange, { topics, ...rest }, encoding);
  }
  const signal = exchange.watch();
  const disconnect = waitMs > 0 ? core.quotas.connect(caller) : undefined;
  const page = await core.messaging
    .read(caller, { topics, ...rest, before, limit, waitMs }, signal)
    .finally(disconnect);
  sendMessagesJson(exchange, pageJson(page, encoding));
}

function pageJson(page: Page, encoding: PayloadEncoding): string {
  let cursor = page.start;
  const messages = page.messages.map((message) => {
    cursor = advanceCursor(cursor, message);
    return `{${messageMembers(message, encoding)},"cursor":"${formatCursor(cursor)}"}`;
  });
  const { upToDate, ended, before } = page;
  const rest = JSON.stringify({ cursor: formatCursor(page.cursor), upToDate, ended: ended || undefined, before });
  return `{"messages":[${messages.join(',')}],${rest.slice(1)}`;
}

async function exportTopics(exchange: Exchange, topics: string[]): Promise<void> {
  const { core, caller } = exchange;
  const signal = exchange.watch();
  const ends = await Promise.all(core.store.partitions.map((partition) => partition.position()));
  const feed = await core.messaging.subscribe(caller, { topics, from: 'earliest' });
  signal.addEventListener('abort', () => feed.close());
  let disconnect: (() => void) | undefined;
  let outflow: Outflow | undefined;
  const ids = new ExportedIds();
  const nextPage = async (): Promise<Page> => {
    await outflow?.drained(signal);
    const page = signal.aborted ? undefined : await feed.next(EXPORT_PAGE);
    if (!page) throw signal.reason;
    return page;
  };
  try {
    disconnect = core.quotas.connect(caller);
    if (exchange.request.method === 'HEAD') return new Outflow(exchange, EXPORT_HEADERS).end();
    for await (const messages of exportPages(ends, nextPage, (message) => message)) {
      outflow ??= new Outflow(exchange, EXPORT_HEADERS);
      outflow.write(messages.map((message) => exportLine(message, ids)).join(''));
    }
    outflow?.end();
  } catch (error) {
    if (!outflow) throw error;
    reportFailure(error, core.log);
    outflow.abort();
  } finally {
    feed.close();
    disconnect?.();
  }
}
