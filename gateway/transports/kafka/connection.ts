/**
 * A connection that has signed in.
 *
 * Invariant: requests start in order and are answered in order. One runs at a time, unless it lets the next of its own
 * kind proceed, as Produce does. A request is read, and then started, only while its party has room in each budget.
 */
import { setMaxListeners } from 'node:events';
import type { Socket } from 'node:net';
import { shorten } from '../../../sdk/protocol/errors.js';
import type { Caller } from '../../core/api/caller.js';
import type { Core } from '../../core/api/core.js';
import { RequestTrace } from '../../core/api/request-trace.js';
import type { Registration } from '../../core/connections/registry.js';
import type { SendAccount, SendBudget } from '../../scheduling/send-budget.js';
import { answerApiVersions, serves } from './api-versions.js';
import type { FrameReader } from './frame-reader.js';
import type { Handler, RequestContext, Session } from './handler.js';
import { MAX_CLIENT_ID_LENGTH, type Sessions } from './sessions.js';
import { type FrameParts, lengthOf, malformedRequest } from './wire/bytes.js';
import { API_VERSIONS } from './wire/connect-apis.js';
import { type RequestHeader, readHeader } from './wire/frames.js';

const MAX_OPEN_REQUESTS = 1024;
const MAX_RUNNING_BYTES = 16 * 2 ** 20;
/** No request starts while the client has left this many bytes of answers unread. */
const MAX_UNREAD_BYTES = 2 ** 20;
/** The memory that a request or an answer takes in addition to its own bytes. */
const FRAME_OVERHEAD_BYTES = 512;
/** Stands for the answer to a request that has none but to close the connection. */
const NO_MORE: FrameParts = [];

/** What all connections share. */
export interface Listener {
  core: Core;
  handlers: readonly Handler[];
  sessions: Sessions;
  /** Memory for requests being read, and for those that run. With one budget, each could wait for the other. */
  arriving: SendBudget;
  running: SendBudget;
}

interface OpenRequest {
  key: number;
  done: boolean;
  answer?: FrameParts;
}

export class KafkaConnection {
  readonly #listener: Listener;
  readonly #socket: Socket;
  readonly #frames: FrameReader;
  readonly #caller: Caller;
  readonly #accounts: Record<'arriving' | 'running' | 'sending', SendAccount>;
  readonly #closing = new AbortController();
  readonly #open: OpenRequest[] = [];
  readonly #registration: Registration;
  #session: Session | undefined;
  #clientId: string | undefined;
  #leaving = false;
  /** Whether the log has been told why the connection closes. */
  #failed = false;
  #wake: (() => void) | undefined;

  constructor(listener: Listener, socket: Socket, frames: FrameReader, caller: Caller) {
    this.#listener = listener;
    this.#socket = socket;
    this.#frames = frames;
    this.#caller = caller;
    const open = (budget: SendBudget): SendAccount => budget.open(caller, () => socket.destroy());
    const { arriving, running, core } = listener;
    this.#accounts = { arriving: open(arriving), running: open(running), sending: open(core.sendBudget) };
    setMaxListeners(0, this.#closing.signal);
    this.#registration = core.connections.add(caller, {
      transport: 'kafka',
      address: socket.remoteAddress,
      describe: () => {
        const { readings = [], count } = this.#session?.progress ?? {};
        const { queuedBytes } = this.#accounts.sending;
        return { client: this.#clientId, queuedBytes, readings, subscriptionCount: count };
      },
      end: (reason) => this.#end(reason),
    });
  }

  /** Ends when every request that was started has been answered. */
  async serve(): Promise<void> {
    const { core } = this.#listener;
    const leave = (): void => this.#leave();
    const stopWatching = this.#caller.onInvalid((error) => this.#end(error));
    core.draining.addEventListener('abort', leave);
    if (core.draining.aborted) leave();
    this.#socket.setTimeout(core.config.keepAliveMs).on('timeout', () => {
      if (this.#open.length === 0) this.#socket.destroy();
    });
    // What a producer without acknowledgements sent before it closed is still stored.
    this.#socket.once('close', () => {
      this.#closing.abort();
      this.#accounts.sending.close();
      this.#wake?.();
    });
    try {
      while (await this.#startNext());
    } catch (error) {
      this.#fail(this.#trace('connection'), error);
    }
    this.#leave();
    while (this.#open.length > 0) await this.#change();
    stopWatching();
    if (this.#session) this.#listener.sessions.close(this.#session);
    core.draining.removeEventListener('abort', leave);
    this.#accounts.arriving.close();
    this.#accounts.running.close();
  }

  #trace(operation: string): RequestTrace {
    const who = { caller: this.#caller, connection: this.#registration.id };
    return new RequestTrace(this.#listener.core, { transport: 'kafka', operation, ...who });
  }

  #fail(trace: RequestTrace, thrown: unknown): void {
    if (!this.#failed) trace.refuse(thrown);
    this.#failed = true;
  }

  /** Kafka's protocol cannot tell a client why its connection ends, so only the log learns that. */
  #end(reason: Error): void {
    if (!this.#leaving) this.#trace('connection').explain(reason);
    this.#leave();
  }

  #leave(): void {
    this.#leaving = true;
    this.#registration.remove();
    this.#frames.stop();
    this.#closing.abort();
    this.#wake?.();
  }

  /** Resolves when the request after this one may be read, or with false if there will be none. */
  async #startNext(): Promise<boolean> {
    const { core, arriving, running } = this.#listener;
    const length = await this.#frames.length(core.config.limits.requestBytes);
    if (length === undefined) return false;
    while (!this.#leaving && arriving.allowance(this.#caller) === 0) await this.#room(arriving);
    const arrived = this.#accounts.arriving.charge(length);
    const frame = await this.#frames.take(length);
    if (!frame) return false;
    const header = readHeader(frame);
    while (!this.#leaving) {
      if (core.scheduler.turnIsOver()) await core.scheduler.takeTurn(this.#caller);
      const full = [running, core.sendBudget].find((budget) => budget.allowance(this.#caller) === 0);
      if (this.#leaving) break;
      if (this.#mustWait(header)) await this.#change();
      else if (full) await this.#room(full);
      else break;
    }
    if (this.#leaving) return false;
    this.#caller.assertValid();
    arrived();
    await new Promise<void>((proceed) => void this.#run(header, length, proceed));
    return true;
  }

  #mustWait({ key }: RequestHeader): boolean {
    const { running, sending } = this.#accounts;
    if (sending.queuedBytes > MAX_UNREAD_BYTES) return true;
    if (this.#open.length === 0) return false;
    return (
      this.#open[0].key !== key || this.#open.length >= MAX_OPEN_REQUESTS || running.queuedBytes > MAX_RUNNING_BYTES
    );
  }

  async #run(header: RequestHeader, length: number, proceed: () => void): Promise<void> {
    const request: OpenRequest = { key: header.key, done: false };
    const hold = (bytes: number): (() => void) => this.#accounts.running.charge(bytes);
    const release = hold(length + FRAME_OVERHEAD_BYTES);
    const clientHost = this.#socket.remoteAddress ?? '';
    this.#session ??= this.#listener.sessions.open(this.#caller, header.clientId, clientHost);
    this.#clientId ??= shorten(header.clientId, MAX_CLIENT_ID_LENGTH);
    const handler = this.#listener.handlers.find(({ api }) => serves(api, header));
    const trace = this.#trace(handler?.api.name ?? 'unknown');
    this.#open.push(request);
    try {
      request.answer = await this.#answer(handler, header, {
        ...{ caller: this.#caller, version: header.version, clientId: header.clientId, proceed, hold },
        ...{ clientHost, signal: this.#closing.signal, session: this.#session, trace },
      });
    } catch (error) {
      this.#fail(trace, error);
      // A client matches answers to requests by their order, so none may follow the one that is missing.
      request.answer = NO_MORE;
      this.#leave();
    }
    request.done = true;
    release();
    this.#flush();
    proceed();
  }

  #answer(
    handler: Handler | undefined,
    header: RequestHeader,
    context: RequestContext,
  ): Promise<FrameParts | undefined> | FrameParts {
    const { core, handlers } = this.#listener;
    if (header.key === API_VERSIONS.key) return [answerApiVersions(handlers, header)];
    if (!handler) throw malformedRequest(`version ${header.version} of request ${header.key} is not served`);
    return handler.serve(core, header, context);
  }

  #flush(): void {
    const socket = this.#socket;
    // The answers to one commit's requests share a write.
    socket.cork();
    process.nextTick(() => socket.uncork());
    while (this.#open[0]?.done) {
      const { answer } = this.#open.shift() as OpenRequest;
      if (answer === NO_MORE) socket.end();
      if (!answer || !socket.writable) continue;
      const release = this.#accounts.sending.charge(lengthOf(answer) + FRAME_OVERHEAD_BYTES);
      for (const part of answer.slice(0, -1)) socket.write(part);
      socket.write(answer[answer.length - 1], () => {
        release();
        this.#wake?.();
      });
    }
    this.#wake?.();
  }

  /** Resolves when a request has ended, an answer has left, or the connection is closing. */
  #change(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }

  async #room(budget: SendBudget): Promise<void> {
    if (this.#socket.destroyed) return this.#leave();
    const cancel = budget.onRoom(this.#caller, () => this.#wake?.());
    await this.#change();
    cancel();
  }
}
