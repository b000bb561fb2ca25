/**
 * A response that carries messages, written within the send budget.
 *
 * Invariant: every byte handed to the socket is charged until it has left, or until the socket has closed.
 */
import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { waitFor } from '../../../storage/api/clock.js';
import type { Core } from '../../core/api/core.js';
import type { SendAccount } from '../../scheduling/send-budget.js';
import type { Exchange } from './exchange.js';
import { JSON_TYPE } from './failures.js';

/** How long a client has to read the end of a stream that was cut short, before its socket is destroyed. */
const FAREWELL_MS = 1000;
const SMALL_ANSWER_CHARACTERS = 8192;

export class Outflow {
  readonly #core: Core;
  readonly #response: ServerResponse;
  readonly #account: SendAccount;
  #closed = false;
  #cancelFarewell: (() => void) | undefined;

  constructor(exchange: Exchange, headers: OutgoingHttpHeaders) {
    const { core, request, reply, caller } = exchange;
    this.#core = core;
    this.#response = reply.raw;
    this.#account = core.sendBudget.open(caller, () => this.abort());
    const { socket } = request;
    // A pipelined response that is still queued gets no `close` event, so listen to the socket as well.
    const release = (): void => {
      socket.off('close', release);
      this.#closed = true;
      this.#account.close();
      this.#cancelFarewell?.();
    };
    this.#response.once('close', release);
    if (socket.destroyed) release();
    else if (this.#response.socket !== socket) socket.once('close', release);
    this.#response.writeHead(200, { ...takeOver(exchange), ...headers });
  }

  get congested(): boolean {
    return this.#response.writableNeedDrain;
  }

  get queuedBytes(): number {
    return this.#account.queuedBytes;
  }

  write(content: string | Buffer): void {
    if (this.#closed) return;
    const bytes = typeof content === 'string' ? Buffer.from(content) : content;
    this.#response.write(bytes, this.#account.charge(bytes.length));
  }

  /** Resolves when the socket can take more, or `signal` aborts. */
  async drained(signal: AbortSignal): Promise<void> {
    if (!this.congested) return;
    await waitFor((wake) => {
      this.#response.on('drain', wake);
      return () => this.#response.off('drain', wake);
    }, signal);
  }

  end(): void {
    this.#response.end();
  }

  /** Ends a stream that was cut short. A client that has stalled must not keep it, and its memory, open. */
  endSoon(): void {
    this.end();
    if (!this.#closed) this.#cancelFarewell = this.#core.clock.after(FAREWELL_MS, () => this.abort());
  }

  /** Breaks the connection, so that the client cannot mistake a partial response for a complete one. */
  abort(): void {
    this.#response.destroy();
  }
}

export function sendMessagesJson(exchange: Exchange, json: string): void {
  const { request, reply } = exchange;
  // With nothing queued before it, a small answer goes to the kernel at once, and is charged only if that has no room.
  if (json.length <= SMALL_ANSWER_CHARACTERS && reply.raw.socket === request.socket) {
    sendJson(exchange, 200, json);
    if (reply.raw.writableLength > 0) chargeUntilClosed(exchange, reply.raw.writableLength);
    return;
  }
  const body = Buffer.from(json);
  const outflow = new Outflow(exchange, { 'content-type': JSON_TYPE, 'content-length': body.length });
  outflow.write(body);
  outflow.end();
}

/** Does what `reply.send` does for a string of JSON, at a fraction of its cost. */
export function sendJson(exchange: Exchange, status: number, json: string): void {
  const headers = takeOver(exchange);
  headers['content-type'] = JSON_TYPE;
  headers['content-length'] = Buffer.byteLength(json);
  exchange.reply.raw.writeHead(status, headers).end(json);
}

/** Takes the response over from Fastify, and returns the headers that its hooks would give it. */
function takeOver({ core, reply }: Exchange): OutgoingHttpHeaders {
  const headers = reply.hijack().getHeaders() as OutgoingHttpHeaders;
  if (core.draining.aborted) headers.connection = 'close';
  return headers;
}

function chargeUntilClosed({ core, request, reply, caller }: Exchange, bytes: number): void {
  if (request.socket.destroyed) return;
  const account = core.sendBudget.open(caller, () => reply.raw.destroy());
  account.charge(bytes);
  reply.raw.once('close', () => account.close());
}
