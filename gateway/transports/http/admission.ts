/** Limits each client's share of the gateway. Every authenticated HTTP request passes here before its handler. */

import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Clock } from '../../../storage/api/clock.js';
import type { Caller } from '../../core/api/caller.js';
import type { Scheduler } from '../../scheduling/scheduler.js';
import { Tally } from '../../scheduling/tally.js';

/** One connection can carry any number of requests without waiting for their answers. */
const MAX_WAITING_REQUESTS = 4096;
/** A request's credential is watched after this long at most. If it stops working, the request has this long to end. */
const GRACE_MS = 1000;

/** A connection's requests share one timer, because nearly all of them end before they need watching. */
interface Connection {
  unwatched: { caller: Caller; response: ServerResponse } | undefined;
  cancelTimer: (() => void) | undefined;
}

export class Admission {
  readonly #clock: Clock;
  readonly #scheduler: Scheduler;
  readonly #waiting = new Tally();
  readonly #connections = new WeakMap<Socket, Connection>();

  constructor(clock: Clock, scheduler: Scheduler) {
    this.#clock = clock;
    this.#scheduler = scheduler;
  }

  /** A request made with a token waits for its subject's turn. One made with a key goes ahead at once. */
  enter(caller: Caller, response: ServerResponse): Promise<void> | undefined {
    this.#watchSoon(caller, response);
    return caller.subject === undefined ? undefined : this.#awaitTurn(caller);
  }

  async #awaitTurn(caller: Caller): Promise<void> {
    if (this.#waiting.of(caller).subject >= MAX_WAITING_REQUESTS) {
      const message = `The token's subject has ${MAX_WAITING_REQUESTS} requests waiting. Send fewer at a time.`;
      throw new TopicmuxError('rate_limited', message, { retryAfterMs: 1000 });
    }
    this.#waiting.count(caller, 1);
    await this.#scheduler.takeTurn(caller);
    this.#waiting.count(caller, -1);
  }

  #watchSoon(caller: Caller, response: ServerResponse): void {
    const { socket } = response.req;
    if (socket.destroyed) return;
    const connection = this.#connections.get(socket) ?? this.#add(socket);
    // The request before this one is still open only if the client pipelines.
    this.#watch(connection);
    connection.unwatched = { caller, response };
    connection.cancelTimer ??= this.#clock.after(GRACE_MS, () => {
      connection.cancelTimer = undefined;
      if (!socket.destroyed) this.#watch(connection);
    });
  }

  #add(socket: Socket): Connection {
    const connection: Connection = { unwatched: undefined, cancelTimer: undefined };
    this.#connections.set(socket, connection);
    socket.once('close', () => connection.cancelTimer?.());
    return connection;
  }

  #watch(connection: Connection): void {
    const { unwatched } = connection;
    connection.unwatched = undefined;
    if (unwatched && !unwatched.response.closed) this.#cutOffOnceInvalid(unwatched.caller, unwatched.response);
  }

  /** Once the credential stops working, closes the connection if the client has stalled in sending or reading. */
  #cutOffOnceInvalid(caller: Caller, response: ServerResponse): void {
    const { req: request } = response;
    const { socket } = request;
    const cutOff = (): void => {
      // A request that the gateway is still working on may have had its effect, and gets its answer.
      if (response.headersSent || !request.complete) socket.destroy();
      else cancel = this.#clock.after(GRACE_MS, cutOff);
    };
    let cancel = caller.onInvalid(() => {
      cancel = this.#clock.after(GRACE_MS, cutOff);
    });
    const stop = (): void => {
      cancel();
      socket.off('close', stop);
    };
    response.once('close', stop);
    // A pipelined response that is still queued gets no `close` event, so listen to the socket as well.
    if (response.socket !== socket) socket.setMaxListeners(0).once('close', stop);
  }
}
