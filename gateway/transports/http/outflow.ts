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

export class Outflow {
  readonly #core: Core;
  readonly #response: ServerResponse;
  readonly #account: SendAccount;
  #closed = false;
  #cancelFarewell: (() => void) | undefined;

  /** Takes the response over from Fastify, with the headers that its hooks have set. */
  constructor({ core, request, reply, caller }: Exchange, headers: OutgoingHttpHeaders) {
    this.#core = core;
    this.#response = reply.hijack().raw;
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
    const closing = core.draining.aborted ? { connection: 'close' } : {};
    this.#response.writeHead(200, { ...(reply.getHeaders() as OutgoingHttpHeaders), ...closing, ...headers });
  }

  get congested(): boolean {
    return this.#response.writableNeedDrain;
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
  const body = Buffer.from(json);
  const outflow = new Outflow(exchange, { 'content-type': JSON_TYPE, 'content-length': body.length });
  outflow.write(body);
  outflow.end();
}
