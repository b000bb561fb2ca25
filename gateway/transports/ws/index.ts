/** The WebSocket transport: accepts sockets at `/v1/ws`, checks that they are alive, and closes them at shutdown. */
import { randomUUID } from 'node:crypto';
import type { IncomingMessage, Server } from 'node:http';
import type { Duplex } from 'node:stream';
import { type ServerOptions, type WebSocket, WebSocketServer } from 'ws';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { SOCKET_PATH } from '../../../sdk/protocol/frames.js';
import type { LinkServer } from '../../cluster/links/link-server.js';
import type { Core } from '../../core/api/core.js';
import { drainingError, invalidRequest } from '../../core/api/errors.js';
import { rawFailure } from '../http/failures.js';
import { REQUEST_ID_HEADER } from '../http/trace.js';
import { type Origin, SocketConnection } from './connection.js';
import { Handshake } from './handshake.js';
import { IntakeTotals } from './intake.js';

/** When this many sockets are waiting to authenticate, a new one closes the oldest. */
const MAX_HANDSHAKES = 4096;
/** How long a client has to take its last frames, and to answer the closing handshake. */
const CLOSE_TIMEOUT_MS = 2000;

export interface SocketTransport {
  /** Answers the requests that each socket has accepted, and resolves when all sockets have closed. */
  close(): Promise<void>;
}

export function attachWebSocket(server: Server, core: Core, links?: LinkServer): SocketTransport {
  const { config, clock } = core;
  const upgrader = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    perMessageDeflate: false,
    autoPong: false,
    maxPayload: config.limits.requestBytes,
    closeTimeout: CLOSE_TIMEOUT_MS,
  } as ServerOptions);
  const refuse = (stream: Duplex, error: TopicmuxError, headers?: string[]): void => {
    const answer = rawFailure(core, error, { transport: 'websocket', operation: 'upgrade' }, headers);
    stream.on('error', () => {}).end(answer, () => stream.destroy());
  };
  upgrader.on('headers', (headers) => headers.push(`${REQUEST_ID_HEADER}: ${randomUUID()}`));
  upgrader.on('wsClientError', ({ message }, stream) =>
    refuse(stream, invalidRequest(`The WebSocket handshake is not valid: ${message}.`), ['sec-websocket-version: 13']),
  );
  const totals = new IntakeTotals(config.limits.requestBytes, core.scheduler);
  const handshakes = new Map<WebSocket, Handshake>();
  const connections = new Map<WebSocket, SocketConnection>();
  let closed: Promise<void> | undefined;

  const accept = (socket: WebSocket, stream: Duplex, origin: Origin): void => {
    if (handshakes.size >= MAX_HANDSHAKES) {
      const [oldest] = handshakes.keys();
      handshakes.delete(oldest);
      oldest.terminate();
    }
    // `ws` closes the socket itself, with the code that says what was wrong.
    socket.on('error', () => {});
    socket.once('close', () => handshakes.delete(socket) || connections.delete(socket));
    const handshake = new Handshake(core, socket, stream, (accepted) => {
      handshakes.delete(socket);
      connections.set(socket, new SocketConnection(core, socket, stream, { ...accepted, ...origin }, totals));
    });
    handshakes.set(socket, handshake);
  };

  server.on('upgrade', (request: IncomingMessage, stream: Duplex, head: Buffer) => {
    if (request.headers.upgrade?.toLowerCase() !== 'websocket')
      return serveWithoutUpgrade(server, request, stream, head);
    if (links && request.url === links.path) {
      const refusal = links.upgrade(request, stream, head);
      return refusal && refuse(stream, refusal);
    }
    const refusal = closed || core.draining.aborted ? drainingError() : refusalOf(request, config.corsOrigins);
    const origin = { address: request.socket.remoteAddress, client: request.headers['user-agent'] };
    if (refusal) refuse(stream, refusal);
    else upgrader.handleUpgrade(request, stream, head, (socket) => accept(socket, stream, origin));
  });

  const beat = (): void => {
    cancelBeat = clock.after(config.heartbeatMs, beat);
    for (const connection of connections.values()) connection.heartbeat();
  };
  let cancelBeat = clock.after(config.heartbeatMs, beat);

  const closeAll = async (): Promise<void> => {
    cancelBeat();
    const open = [...handshakes, ...connections];
    const gone = open.map(([socket]) => new Promise((resolve) => socket.once('close', resolve)));
    const reason = drainingError();
    for (const [, holder] of open) holder.leave(reason);
    await Promise.all(gone);
  };
  const close = (): Promise<void> => {
    closed ??= closeAll();
    return closed;
  };
  core.draining.addEventListener('abort', close, { once: true });
  return { close };
}

function refusalOf({ url = '', headers }: IncomingMessage, origins: string[]): TopicmuxError | undefined {
  if (url.split('?')[0] !== SOCKET_PATH) {
    return new TopicmuxError('not_found', `There is no WebSocket at this path. Use ${SOCKET_PATH}.`);
  }
  const { origin, host } = headers;
  if (origin === undefined || origins.includes('*') || origins.includes(origin)) return undefined;
  if (URL.canParse(origin) && new URL(origin).host === host) return undefined;
  return new TopicmuxError('forbidden', `Pages from ${quote(origin)} may not connect. Add it to --cors-origins.`);
}

/**
 * Node hands over every request that offers an upgrade, and Java's client and `curl --http2` offer `h2c` with
 * ordinary ones. This gives the connection back to the server, with the request as it came but for the offer.
 * It then serves just that request, since the server adds listeners each time that it is given a connection.
 */
function serveWithoutUpgrade(server: Server, request: IncomingMessage, stream: Duplex, head: Buffer): void {
  const { method, url, httpVersion, rawHeaders } = request;
  let text = `${method} ${url} HTTP/${httpVersion}\r\n`;
  for (let at = 0; at < rawHeaders.length; at += 2) {
    if (!/^(upgrade|connection)$/i.test(rawHeaders[at])) text += `${rawHeaders[at]}: ${rawHeaders[at + 1]}\r\n`;
  }
  stream.unshift(Buffer.concat([Buffer.from(`${text}Connection: close\r\n\r\n`, 'latin1'), head]));
  server.emit('encrypted' in stream ? 'secureConnection' : 'connection', stream);
}
