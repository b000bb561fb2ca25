/** What the log is told of an HTTP request. */
import type { FastifyRequest } from 'fastify';
import type { Core } from '../../core/api/core.js';
import { type Requester, RequestTrace } from '../../core/api/request-trace.js';

export const REQUEST_ID_HEADER = 'x-request-id';

declare module 'fastify' {
  interface FastifyRequest {
    /** Set once the request has authenticated. */
    caller: Requester | undefined;
  }
}

/** The path is never logged, since it holds names. */
export function traceOf(
  core: Core,
  request: FastifyRequest,
  stream?: { connection: string | undefined },
): RequestTrace {
  const { id, caller, routeOptions } = request;
  const operation = routeOptions.schema?.operationId ?? 'unknown';
  return new RequestTrace(core, { id, transport: stream ? 'event-stream' : 'http', operation, caller, ...stream });
}
