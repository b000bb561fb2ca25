/** What every authenticated route needs: its caller, its query, its body, and a signal for when to give up. */
import { setMaxListeners } from 'node:events';
import type { Socket } from 'node:net';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Caller } from '../../core/api/caller.js';
import type { Core } from '../../core/api/core.js';
import { drainingError } from '../../core/api/errors.js';
import type { Feed } from '../../core/api/messaging.js';
import type { Registration } from '../../core/connections/registry.js';
import type { Operation } from '../../core/operations/operation.js';
import { unknownName } from '../../core/operations/schema-check.js';
import { Admission } from './admission.js';
import { BodyReader } from './body.js';

export interface Exchange {
  core: Core;
  bodies: BodyReader;
  request: FastifyRequest;
  reply: FastifyReply;
  caller: Caller;
  /** The query parameters, except `token`. */
  query: Record<string, unknown>;
  /** Aborts, with the error to report, when the client has gone, its credential stops working or the gateway drains. */
  watch(listed?: Listed): AbortSignal;
}

/** A request that stays open. It is in the list of connections until its handler ends, and ending it aborts it. */
export interface Listed {
  readonly transport: 'event-stream' | 'http';
  /** Its subscription, once that has opened. */
  feed?: Pick<Feed, 'reading'>;
  /** `watch` sets it. */
  id?: string;
}

export type Handler = (request: FastifyRequest, reply: FastifyReply) => Promise<unknown>;

/** Makes a route's handler. Nothing of the body is read before the caller is known. */
export type Authenticated = (handle: (exchange: Exchange) => Promise<unknown>, access?: Operation['access']) => Handler;

const UNKNOWN_HEADER = /^topicmux(?!-tenant$|-header-)/;
export const CLIENT_GONE = new TopicmuxError('unavailable', 'The connection closed.');

export function createAuthenticated(core: Core): Authenticated {
  const bodies = new BodyReader(core.config.limits, core.scheduler);
  const admission = new Admission(core.clock, core.scheduler);
  // One drain listener aborts all of these. A listener for each request would be slow to remove from a long list.
  const watching = new Set<AbortController>();
  core.draining.addEventListener('abort', () => {
    const error = drainingError();
    for (const controller of watching) controller.abort(error);
  });

  return (handle, access) => async (request, reply) => {
    if (core.draining.aborted) throw drainingError();
    checkHeaderNames(request);
    checkQueryEncoding(request.url);
    const query = request.url.includes('?') ? { ...(request.query as Record<string, unknown>) } : {};
    const caller = await authenticate(core, request, query, access === 'metrics');
    request.caller = caller;
    const turn = admission.enter(caller, reply.raw);
    if (turn) await turn;
    let stopWatching: (() => void) | undefined;
    const watch = (listed?: Listed): AbortSignal => {
      const controller = new AbortController();
      const registration = listed && register(core, caller, reply, listed, controller);
      const onClose = (): void => controller.abort(CLIENT_GONE);
      const cancel = caller.onInvalid((error) => controller.abort(error));
      watching.add(controller);
      reply.raw.on('close', onClose);
      stopWatching = () => {
        cancel();
        registration?.remove();
        watching.delete(controller);
        reply.raw.off('close', onClose);
      };
      if (core.draining.aborted) controller.abort(drainingError());
      if (request.socket.destroyed) onClose();
      return controller.signal;
    };
    try {
      return await handle({ core, bodies, request, reply, caller, query, watch });
    } finally {
      stopWatching?.();
    }
  };
}

function register(
  core: Core,
  caller: Caller,
  { request, raw }: FastifyReply,
  listed: Listed,
  controller: AbortController,
): Registration {
  const registration = core.connections.add(caller, {
    transport: listed.transport,
    address: request.socket.remoteAddress,
    describe: () => ({
      client: request.headers['user-agent'],
      queuedBytes: raw.writableLength,
      readings: listed.feed ? [listed.feed.reading] : [],
    }),
    end: (reason) => controller.abort(reason),
  });
  listed.id = registration.id;
  return registration;
}

const connectionSignals = new WeakMap<Socket, AbortSignal>();

/** Aborts when the client has gone. Its requests share it, which suits those that are too brief to pay for `watch`. */
export function connectionSignal({ socket }: FastifyRequest): AbortSignal {
  const known = connectionSignals.get(socket);
  if (known) return known;
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  if (socket.destroyed) controller.abort(CLIENT_GONE);
  else socket.once('close', () => controller.abort(CLIENT_GONE));
  connectionSignals.set(socket, controller.signal);
  return controller.signal;
}

/** Ignoring a mistyped `Topicmux-Tenant` would have the admin key act on `default`. */
function checkHeaderNames({ headers }: FastifyRequest): void {
  for (const name in headers) {
    if (name.startsWith('topicmux') && UNKNOWN_HEADER.test(name))
      throw unknownName('header', name, ['Topicmux-Tenant', 'Topicmux-Header-<name>']);
  }
}

/** The router passes on badly encoded values unchanged, so a request could name the wrong key or publisher. */
function checkQueryEncoding(url: string): void {
  const start = url.indexOf('?');
  if (start < 0 || !url.includes('%', start)) return;
  for (const parameter of url.slice(start + 1).split('&')) {
    try {
      decodeURIComponent(parameter);
    } catch {
      const problem = `The query parameter ${quote(parameter.split(/[=%]/, 1)[0])} is not percent-encoded UTF-8.`;
      throw new TopicmuxError('invalid_request', `${problem} Encode it as encodeURIComponent does, with %25 for "%".`);
    }
  }
}

function authenticate(
  core: Core,
  request: FastifyRequest,
  query: Record<string, unknown>,
  monitoring: boolean,
): Promise<Caller> {
  const { authorization, 'topicmux-tenant': tenant } = request.headers as Record<string, string | undefined>;
  const token = request.method === 'GET' || request.method === 'HEAD' ? query.token : undefined;
  if (token !== undefined) delete query.token;
  if (authorization === undefined) {
    if (Array.isArray(token))
      throw new TopicmuxError('invalid_request', '"token" is given more than once. Give it once.');
    return core.authenticate(token as string | undefined, { tenant, tokenOnly: token !== undefined });
  }
  if (!/^bearer[ \t]/i.test(authorization)) {
    throw new TopicmuxError('unauthorized', 'The Authorization header must be "Bearer <key or token>".');
  }
  return core.authenticate(authorization.slice('bearer '.length).trim(), { tenant, monitoring });
}
