/** Answers a request that no route takes: 405 if its path has other methods, and otherwise 404. */
import type { FastifyReply, FastifyRequest } from 'fastify';
import { type ErrorCode, quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { SOCKET_PATH } from '../../../sdk/protocol/frames.js';
import type { Core } from '../../core/api/core.js';
import { sendFailure } from './failures.js';

const METHODS = ['GET', 'HEAD', 'POST', 'PUT', 'DELETE'] as const;

export function refuseUnrouted(core: Core, { server, method, url }: FastifyRequest, reply: FastifyReply): void {
  const refuse = (code: ErrorCode, message: string): unknown =>
    sendFailure(core, reply, new TopicmuxError(code, message), false);
  // The query is never repeated, since it can hold a token.
  const [path] = url.split(/[?#]/, 1);
  const allowed: string[] =
    path === SOCKET_PATH ? ['GET', 'HEAD'] : METHODS.filter((each) => server.findRoute({ method: each, url: path }));
  if (path === SOCKET_PATH && allowed.includes(method)) {
    const remedy = 'Connect with the SDK, and have any proxy pass on the Upgrade and Connection headers.';
    const message = `This is a WebSocket, but the request asks for no upgrade. ${remedy}`;
    refuse('invalid_request', message);
  } else if (allowed.length > 0) {
    const allow = allowed.join(', ');
    const message = `${quote(path)} does not take ${method}. It takes ${allow}.`;
    reply.header('allow', allow);
    refuse('method_not_allowed', message);
  } else {
    const message = `There is no route ${quote(`${method} ${path}`)}. /openapi.json lists them all.`;
    refuse('not_found', message);
  }
}
