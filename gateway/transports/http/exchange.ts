/** What every authenticated route needs: its caller, its query, its body, and a signal for when to give up. */
import type { FastifyReply, FastifyRequest } from 'fastify';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Caller } from '../../core/api/caller.js';
import type { Core } from '../../core/api/core.js';
import { drainingError } from '../../core/api/errors.js';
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
  watch(): AbortSignal;
}

export type Handler = (request: FastifyRequest, reply: FastifyReply) => Promise<unknown>;

/** Makes a route's handler. Nothing of the body is read before the caller is known. */
export type Authenticated = (handle: (exchange: Exchange) => Promise<unknown>, access?: Operation['access']) => Handler;

const UNKNOWN_HEADER = /^topicmux(?!-tenant$|-header-)/;
const CLIENT_GONE = new TopicmuxError('unavailable', 'The connection closed.');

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
    const query = { ...(request.query as Record<string, unknown>) };
    const caller = await authenticate(core, request, query, access === 'metrics');
    await admission.enter(caller, reply);
    let stopWatching: (() => void) | undefined;
    const watch = (): AbortSignal => {
      const controller = new AbortController();
      const onClose = (): void => controller.abort(CLIENT_GONE);
      const cancel = caller.onInvalid((error) => controller.abort(error));
      watching.add(controller);
      reply.raw.on('close', onClose);
      stopWatching = () => {
        cancel();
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

/** Ignoring a mistyped `Topicmux-Tenant` would have the admin key act on `default`. */
function checkHeaderNames({ headers }: FastifyRequest): void {
  for (const name in headers) {
    if (UNKNOWN_HEADER.test(name)) throw unknownName('header', name, ['Topicmux-Tenant', 'Topicmux-Header-<name>']);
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
