/**
 * Server-sent events.
 *
 * Invariant: each id is a cursor that continues after everything sent so far, so a client that reconnects with its
 * last one sees no gap and no repeat. The next page is asked for only when the socket can take it.
 */
import { advanceCursor, type Cursor, formatCursor } from '../../../sdk/protocol/cursor.js';
import type { StoredMessage } from '../../../storage/api/message.js';
import { toTopicmuxError } from '../../core/api/errors.js';
import type { Feed, Page, ReadRequest } from '../../core/api/messaging.js';
import { messageMembers, type PayloadEncoding } from '../../core/messaging/read/message-json.js';
import { CLIENT_GONE, type Exchange, type Listed } from './exchange.js';
import { Outflow } from './outflow.js';
import { signalEvent } from './signal-events.js';
import { traceOf } from './trace.js';

const PAGE = { limit: 1000, maxBytes: 256 * 1024 };
/** A stream takes signals until this many bytes are queued. */
const SIGNAL_BACKLOG_BYTES = 256 * 1024;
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
  const listed: Listed = { transport: 'event-stream' };
  const signal = exchange.watch(listed);
  const disconnect = await core.quotas.connect(caller);
  try {
    const feed = await core.messaging.subscribe(caller, request, signal);
    listed.feed = feed;
    try {
      // Only this status stops an EventSource from reconnecting without calling it an error.
      if (feed.ended && request.cursor !== undefined) await reply.code(204).send();
      else if (exchange.request.method === 'HEAD') new Outflow(exchange, HEADERS).end();
      else await stream(exchange, feed, encoding, signal, listed.id);
    } finally {
      feed.close();
    }
  } finally {
    disconnect();
  }
}

async function stream(
  exchange: Exchange,
  feed: Feed,
  encoding: PayloadEncoding,
  signal: AbortSignal,
  connection: string | undefined,
): Promise<void> {
  const { core, request } = exchange;
  const { clock, config } = core;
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
    let draining = false;
    feed.onSignal({
      // Signals give way to a page that waits for room, so a flood of them cannot starve messages.
      behind: () => draining || outflow.queuedBytes > SIGNAL_BACKLOG_BYTES,
      queuedBytes: () => outflow.queuedBytes,
      send: (each) => outflow.write(signalEvent(each, encoding)),
    });
    for (let upToDate = false; ; ) {
      const page = signal.aborted ? undefined : await feed.next(PAGE);
      if (!page) throw signal.reason;
      let text = messageEvents(page, encoding);
      if (page.upToDate && !upToDate) text += mark('up-to-date', page.cursor);
      upToDate ||= page.upToDate;
      outflow.write(page.ended ? text + mark('end', page.cursor) : text);
      if (page.ended) return outflow.end();
      draining = outflow.congested;
      await outflow.drained(signal);
      draining = false;
    }
  } catch (thrown) {
    feed.close();
    if (thrown !== CLIENT_GONE) {
      const trace = traceOf(core, request, { connection });
      // It is an ordinary end when the client's credential runs out or the gateway stops.
      const ordinary = signal.aborted || toTopicmuxError(thrown).status === 401;
      const error = ordinary ? trace.explain(thrown) : trace.refuse(thrown);
      outflow.write(`event: failure\ndata: ${JSON.stringify({ error })}\n\n`);
    }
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
