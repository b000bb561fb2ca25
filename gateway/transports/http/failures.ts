/** Every failure leaves as the same JSON, whether it arose in the core, in Fastify or in Node's HTTP parser. */
import { STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';
import type { FastifyError, FastifyReply } from 'fastify';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { toTopicmuxError } from '../../core/api/errors.js';
import type { Log } from '../../core/api/services.js';

export const JSON_TYPE = 'application/json; charset=utf-8';

/** Fastify's own messages may repeat the URL, which can hold a token. */
const FRAMEWORK_MESSAGES: Record<string, string> = {
  FST_ERR_BAD_URL: 'The path is not percent-encoded UTF-8. Encode each name, as encodeURIComponent does.',
  FST_ERR_CTP_INVALID_MEDIA_TYPE: 'The Content-Type header is not a content type. Give one such as "text/plain".',
};

/** Returns what the client may see, and logs what is our own fault. */
export function reportFailure(thrown: unknown, log: Log): TopicmuxError {
  const { code = '', statusCode = 500 } = (thrown ?? {}) as Partial<FastifyError>;
  if (statusCode < 500)
    return new TopicmuxError('invalid_request', FRAMEWORK_MESSAGES[code] ?? 'The request is not valid HTTP.');
  const error = toTopicmuxError(thrown);
  if (error.code === 'internal') log.error('An HTTP request failed', { error: error.cause });
  return error;
}

export function sendFailure(reply: FastifyReply, error: TopicmuxError): FastifyReply {
  if (error.status === 401) reply.header('www-authenticate', 'Bearer');
  if (error.retryable) reply.header('retry-after', Math.max(1, Math.ceil((error.retryAfterMs ?? 0) / 1000)));
  return reply.code(error.status).type(JSON_TYPE).send(JSON.stringify({ error }));
}

/** Answers a connection whose bytes Node could not parse as an HTTP request, or that timed out first. */
export function refuseConnection(cause: Error & { code?: string }, socket: Duplex): void {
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
    socket.write(rawFailure(error));
  }
  socket.destroy();
}

/** A whole HTTP response, for a socket that Fastify does not serve. */
export function rawFailure(error: TopicmuxError): string {
  const body = JSON.stringify({ error });
  const headers = `connection: close\r\ncontent-type: ${JSON_TYPE}\r\ncontent-length: ${Buffer.byteLength(body)}`;
  return `HTTP/1.1 ${error.status} ${STATUS_CODES[error.status]}\r\n${headers}\r\n\r\n${body}`;
}
