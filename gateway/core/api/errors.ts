/** Turns whatever was thrown into what a client may see. A fault of ours reaches the log, never the client. */
import { type ErrorDetails, quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { formatSize } from '../../codec/units.js';

/** Anything but a `TopicmuxError` becomes `internal`, with the original as its `cause` for the transport to log. */
export function toTopicmuxError(error: unknown): TopicmuxError {
  if (error instanceof TopicmuxError) return error;
  return new TopicmuxError('internal', "The gateway failed unexpectedly. The gateway's log has the cause.", {
    cause: error,
  });
}

/** Adds to an error the index or the line of the message in a batch that caused it. */
export function locateError(error: TopicmuxError, place: Pick<ErrorDetails, 'line' | 'index'>): TopicmuxError {
  const { code, message, ...details } = error.toJSON();
  const where = place.line === undefined ? `Message ${place.index}` : `Line ${place.line}`;
  return new TopicmuxError(code, `${where}: ${message.replace(/^Message \d+: /, '')}`, { ...details, ...place });
}

/** The error for a request that comes, or is still waiting, while the gateway shuts down. */
export function drainingError(): TopicmuxError {
  return new TopicmuxError('unavailable', 'The gateway is shutting down. Try again shortly.');
}

export function tooLarge(what: string, maxBytes: number, flag: string): TopicmuxError {
  return new TopicmuxError('too_large', `${what} is over ${formatSize(maxBytes)}. Send less, or raise ${flag}.`);
}

export function invalidRequest(message: string): TopicmuxError {
  return new TopicmuxError('invalid_request', message);
}

export function malformed(field: string, demand: string): TopicmuxError {
  return invalidRequest(`${quote(field)} must be ${demand}.`);
}
