/**
 * Server-sent events.
 *
 * Invariant: each id is a cursor that continues after everything sent so far, so a client that reconnects with its
 * last one sees no gap and no repeat. The next page is asked for only when the socket can take it.
 */
import { advanceCursor, type Cursor, formatCursor } from '../../../sdk/protocol/cursor.js';
import type { StoredMessage } from '../../../storage/api/message.js';
import type { Feed, Page, ReadRequest } from '../../core/api/messaging.js';
import { messageMembers, type PayloadEncoding } from '../../core/messaging/read/message-json.js';
import type { Exchange } from './exchange.js';
import { reportFailure } from './failures.js';
import { Outflow } from './outflow.js';

const PAGE = { limit: 1000, maxBytes: 256 * 1024 };
const MIN_RETRY_MS = 500;
const RETRY_JITTER_MS = 2000;

const HEADERS = {
  'content-type': 'text/event-stream; charset=utf-8',
  'cache-control': 'no-store, no-transform',
  'x-accel-buffering': 'no',
  // A stream that ends on a drain must not leave its connection open behind it.
  connection: 'close',
};

/** A live message goes to many streams, so it is encoded once and kept here. */
const encoded = new WeakMap<StoredMessage, string>();

export async function streamEvents(exchange: Exchange, request: ReadRequest, encoding: PayloadEncoding): Promise<void> {
  const { core, caller, reply } = exchange;
  const signal = exchange.watch();
  const disconnect = core.quotas.connect(caller);
  try {
    const feed = await core.messaging.subscribe(caller, request, signal);
    try {
      // Only this status stops an EventSource from reconnecting without calling it an error.
      if (feed.ended && request.cursor !== undefined) await reply.code(204).send();
      else if (exchange.request.method === 'HEAD') new Outflow(exchange, HEADERS).end();
      else await stream(exchange, feed, encoding, signal);
    } finally {
      feed.close();
    }
  } finally {
    disconnect();
  }
}

async function stream(exchange: Exchange, feed: Feed, encoding: PayloadEncoding, signal: AbortSignal): Promise<void> {
  const { clock, config, log, meters } = exchange.core;
  const outflow = new Outflow(exchange, HEADERS);
  signal.addEventListener('abort', () => feed.close());
  let sent = feed.cursor;

  const beat = (): void => {
    cancelBeat = clock.after(config.heartbeatMs, beat);
    if (outflow.congested) return;
    // An event without data fires nothing, but its id moves the client's cursor past filtered-out messages. Some
    // libraries report it anyway, so it has a name that tells it apart from an empty message.
    const moved = feed.cursor !== sent;
    sent = feed.cursor;
    outflow.write(`: keep-alive\nevent: keep-alive\n${moved ? `id: ${formatCursor(sent)}\n` : ''}\n`);
  };
  let cancelBeat = clock.after(config.heartbeatMs, beat);

  try {
    outflow.write(`retry: ${MIN_RETRY_MS + Math.floor(Math.random() * RETRY_JITTER_MS)}\n${mark('ready', sent)}`);
    for (let upToDate = false; ; ) {
      const page = signal.aborted ? undefined : await feed.next(PAGE);
      if (!page) throw signal.reason;
      let text = messageEvents(page, encoding);
      if (page.upToDate && !upToDate) text += mark('up-to-date', page.cursor);
      upToDate ||= page.upToDate;
      outflow.write(page.ended ? text + mark('end', page.cursor) : text);
      if (page.ended) return outflow.end();
      await outflow.drained(signal);
    }
  } catch (thrown) {
    const error = reportFailure(thrown, log);
    // It is an ordinary end when the client hangs up, its credential runs out or the gateway stops.
    if (!signal.aborted && error.status !== 401) meters.refused(error);
    outflow.write(`event: failure\ndata: ${JSON.stringify({ error })}\n\n`);
    outflow.endSoon();
  } finally {
    cancelBeat();
  }
}

function mark(name: string, cursor: Cursor): string {
  const id = formatCursor(cursor);
  return `event: ${name}\nid: ${id}\ndata: {"cursor":"${id}"}\n\n`;
}

function messageEvents(page: Page, encoding: PayloadEncoding): string {
  let text = '';
  let cursor = page.start;
  for (const message of page.messages) {
    cursor = advanceCursor(cursor, message);
    const id = formatCursor(cursor);
    text += `id: ${id}\ndata: {${encoding ? messageMembers(message, encoding) : oneLine(message)},"cursor":"${id}"}\n\n`;
  }
  return text;
}

/** A line break can only be white space in a JSON payload, and would end the event's line. */
function oneLine(message: StoredMessage): string {
  let members = encoded.get(message);
  if (members === undefined) {
    members = messageMembers(message, undefined).replace(/[\r\n]/g, ' ');
    encoded.set(message, members);
  }
  return members;
}
