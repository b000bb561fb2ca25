/** `GET /v1/export`: messages in the form that a batch takes back, or with `exact` all that a tenant has. */
import type { FastifyInstance } from 'fastify';
import { exportPages } from '../../../sdk/protocol/export.js';
import { ExportedIds } from '../../../sdk/protocol/exported-ids.js';
import type { StoredMessage } from '../../../storage/api/message.js';
import { invalidRequest } from '../../core/api/errors.js';
import type { Page } from '../../core/api/messaging.js';
import { ExactExport } from '../../core/history/export.js';
import { overtakenOf } from '../../core/history/overtaken.js';
import { exportLine } from '../../core/messaging/read/message-json.js';
import { checkParameters } from '../../core/operations/schema-check.js';
import { Type } from '../../core/operations/typebox.js';
import { type Authenticated, CLIENT_GONE, type Exchange, type Listed } from './exchange.js';
import { content, describeRoute } from './openapi.js';
import { Outflow } from './outflow.js';
import { splitTopics } from './read-routes.js';
import { BatchMessage, ExportQuery } from './schemas.js';
import { traceOf } from './trace.js';

const PAGE = { limit: 10_000, maxBytes: 512 * 1024 };

export function addExportRoute(app: FastifyInstance, authenticated: Authenticated): void {
  app.get(
    '/v1/export',
    describeRoute('messages.export', 'Stream messages in the form that a batch takes back, or a whole tenant', {
      querystring: ExportQuery,
      response: { 200: content({ 'application/x-ndjson': BatchMessage, 'text/plain': Type.String() }) },
    }),
    authenticated(async (exchange) => {
      const { core, caller, query } = exchange;
      const { topics, filter, exact } = checkParameters(ExportQuery, query, 'query parameter');
      if (topics === undefined && !exact) throw invalidRequest('"topics" is missing. For every topic, give topics=**.');
      const selection = { topics: splitTopics(topics ?? '**'), filter };
      const listed: Listed = { transport: 'http' };
      const signal = exchange.watch(listed);
      if (exact) return send(exchange, new ExactExport(core, caller, selection).text(signal), signal);

      const ends = await Promise.all(core.store.partitions.map((partition) => partition.position()));
      const feed = await core.messaging.subscribe(caller, { ...selection, from: 'earliest', uncounted: true });
      listed.feed = feed;
      signal.addEventListener('abort', () => feed.close());
      const nextPage = async (): Promise<Page> => {
        const page = signal.aborted ? undefined : await feed.next(PAGE);
        if (!page) throw signal.reason;
        return page;
      };
      const overtaken = overtakenOf(core, caller, { ...selection, ends }, signal);
      const text = plainText(exchange, overtaken.after(exportPages(ends, nextPage, (message) => message)));
      return send(exchange, text, signal).finally(() => feed.close());
    }),
  );
}

async function* plainText({ core, caller }: Exchange, pages: AsyncGenerator<StoredMessage[]>): AsyncGenerator<string> {
  const ids = new ExportedIds();
  for await (const messages of pages) {
    const lines = messages.map((message) => exportLine(message, ids));
    const sent = messages.filter((_, at) => lines[at] !== '');
    core.meters.deliver(caller, sent);
    yield lines.join('');
  }
}

async function send(exchange: Exchange, text: AsyncIterable<string>, signal: AbortSignal): Promise<void> {
  const { core, caller } = exchange;
  // Generated clients know nothing of NDJSON, so they can ask for the same lines as text.
  const type = exchange.request.headers.accept === 'text/plain' ? 'text/plain' : 'application/x-ndjson';
  const headers = { 'content-type': `${type}; charset=utf-8` };
  const disconnect = await core.quotas.connect(caller);
  let outflow: Outflow | undefined;
  try {
    if (exchange.request.method === 'HEAD') return new Outflow(exchange, headers).end();
    for await (const lines of text) {
      signal.throwIfAborted();
      outflow ??= new Outflow(exchange, headers);
      outflow.write(lines);
      await outflow.drained(signal);
    }
    outflow?.end();
  } catch (error) {
    if (!outflow) throw error;
    if (error !== CLIENT_GONE) traceOf(core, exchange.request).cutShort(error);
    outflow.abort();
  } finally {
    disconnect();
  }
}
