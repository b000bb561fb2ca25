/** Reading over HTTP: pages, long-polls and event streams. */
import type { FastifyInstance } from 'fastify';
import type { Static } from 'typebox';
import { advanceCursor, formatCursor } from '../../../sdk/protocol/cursor.js';
import { parseDuration } from '../../codec/units.js';
import { malformed } from '../../core/api/errors.js';
import type { Page, ReadRequest } from '../../core/api/messaging.js';
import { messageMembers, type PayloadEncoding } from '../../core/messaging/read/message-json.js';
import { checkParameters } from '../../core/operations/schema-check.js';
import { Type } from '../../core/operations/typebox.js';
import { prefersEventStream } from './accept.js';
import { streamEvents } from './event-stream.js';
import { type Authenticated, connectionSignal, type Exchange, type Listed } from './exchange.js';
import { content, describeRoute } from './openapi.js';
import { sendMessagesJson } from './outflow.js';
import { ManyReadQuery, PageAnswer, TopicParams, TopicReadQuery } from './schemas.js';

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
}

/** A topic name cannot contain white space, so spaces around the commas are dropped. */
export function splitTopics(list: string): string[] {
  return list.split(',').map((topic) => topic.trim());
}

async function read(exchange: Exchange, topics: ReadRequest['topics'], query: ReadQuery): Promise<void> {
  const { core, caller } = exchange;
  const { headers } = exchange.request.raw;
  const { from, last, lastPerTopic, filter, ifMissing, signals, limit, before, wait, encoding } = query;
  const cursor = (headers['last-event-id'] as string | undefined) || query.lastEventId || query.cursor;
  const waitMs = wait === undefined ? 0 : parseDuration(wait, '"wait"');
  if (prefersEventStream(headers.accept)) {
    if (before !== undefined) throw malformed('before', 'left out of a stream, which only goes forward');
    return streamEvents(exchange, { topics, from, cursor, last, lastPerTopic, filter, ifMissing, signals }, encoding);
  }
  if (signals) throw malformed('signals', 'left out of a page. Ask for text/event-stream to get them');
  const listed: Listed = { transport: 'http' };
  const onOpen = (feed: Listed['feed']): void => {
    listed.feed = feed;
  };
  const signal = waitMs > 0 ? exchange.watch(listed) : connectionSignal(exchange.request);
  const disconnect = waitMs > 0 ? await core.quotas.connect(caller) : undefined;
  const request = { topics, from, cursor, last, lastPerTopic, filter, ifMissing, before, limit, waitMs, onOpen };
  const reading = core.messaging.read(caller, request, signal);
  const page = await (disconnect ? reading.finally(disconnect) : reading);
  sendMessagesJson(exchange, pageJson(page, encoding));
}

function pageJson(page: Page, encoding: PayloadEncoding): string {
  let cursor = page.start;
  const messages = page.messages.map((message) => {
    cursor = advanceCursor(cursor, message);
    return `{${messageMembers(message, encoding)},"cursor":"${formatCursor(cursor)}"}`;
  });
  let rest = `"cursor":"${formatCursor(page.cursor)}","upToDate":${page.upToDate}`;
  if (page.ended) rest += ',"ended":true';
  if (page.before !== undefined) rest += `,"before":${page.before}`;
  return `{"messages":[${messages.join(',')}],${rest}}`;
}
