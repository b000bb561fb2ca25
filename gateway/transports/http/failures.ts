/** Every failure leaves as the same JSON, whether it arose in the core, in Fastify or in Node's HTTP parser. */
import { STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';
import type { FastifyError, FastifyReply } from 'fastify';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Core } from '../../core/api/core.js';
import { RequestTrace, type TracedRequest } from '../../core/api/request-trace.js';
import { REQUEST_ID_HEADER, traceOf } from './trace.js';

export const JSON_TYPE = 'application/json; charset=utf-8';

/** Fastify's own messages may repeat the URL, which can hold a token. */
const FRAMEWORK_MESSAGES: Record<string, string> = {
  FST_ERR_BAD_URL: 'The path is not percent-encoded UTF-8. Encode each name, as encodeURIComponent does.',
  FST_ERR_CTP_INVALID_MEDIA_TYPE: 'The Content-Type header is not a content type. Give one such as "text/plain".',
};

function fromFramework(thrown: unknown): unknown {
  const { code = '', statusCode = 500 } = (thrown ?? {}) as Partial<FastifyError>;
  if (statusCode >= 500) return thrown;
  return new TopicmuxError('invalid_request', FRAMEWORK_MESSAGES[code] ?? 'The request is not valid HTTP.');
}

/** Logs the failure too. If it is `counted`, it shows in the metrics as a refusal. */
export function sendFailure(core: Core, reply: FastifyReply, thrown: unknown, counted: boolean): FastifyReply {
  const trace = traceOf(core, reply.request);
  const failure = fromFramework(thrown);
  const error = counted ? trace.refuse(failure) : TopicmuxError.fromJSON(trace.explain(failure));
  // No hook has run for a URL that the router could not read.
  reply.header(REQUEST_ID_HEADER, trace.id);
  if (error.status === 401) reply.header('www-authenticate', 'Bearer');
  if (error.retryable) reply.header('retry-after', Math.max(1, Math.ceil((error.retryAfterMs ?? 0) / 1000)));
  return reply.code(error.status).type(JSON_TYPE).send(JSON.stringify({ error }));
}

/** Answers a connection whose bytes Node could not parse as an HTTP request, or that timed out first. */
export function refuseConnection(core: Core, cause: Error & { code?: string }, socket: Duplex): void {
  // Anything written now could land in the middle of an earlier answer, or be taken for the answer to a later request.
  const answering = (socket as { _httpMessage?: { headersSent: boolean } })._httpMessage?.headersSent;
  if (socket.writable && !answering && cause.code !== 'ERR_HTTP_REQUEST_TIMEOUT') {
    const error =
      cause.code === 'HPE_HEADER_OVERFLOW'
        ? new TopicmuxError('too_large', "The request's URL and headers are too long. Send less in them.")
        : new TopicmuxError(
            'invalid_request',
            'The request is not valid HTTP. Percent-encode the URL, and check its scheme.',
          );
    socket.write(rawFailure(core, error, { transport: 'http', operation: 'unknown' }));
  }
  socket.destroy();
}

/** A whole HTTP response, for a socket that Fastify does not serve. */
export function rawFailure(core: Core, error: TopicmuxError, request: TracedRequest, headers: string[] = []): string {
  const trace = new RequestTrace(core, request);
  const body = JSON.stringify({ error: trace.explain(error) });
  return [
    `HTTP/1.1 ${error.status} ${STATUS_CODES[error.status]}`,
    'connection: close',
    `content-type: ${JSON_TYPE}`,
    `content-length: ${Buffer.byteLength(body)}`,
    `${REQUEST_ID_HEADER}: ${trace.id}`,
    ...headers,
    '',
    body,
  ].join('\r\n');
}
