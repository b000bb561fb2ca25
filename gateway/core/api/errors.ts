/** Turns whatever was thrown into what a client may see. A fault of ours reaches the log, never the client. */
import { type ErrorDetails, quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { formatSize } from '../../codec/units.js';

/** Anything but a `TopicmuxError` becomes `internal`, with the original as its `cause` for the adapter to log. */
export function toTopicmuxError(error: unknown): TopicmuxError {
  if (error instanceof TopicmuxError) return error;
  return new TopicmuxError('internal', "The gateway failed unexpectedly. The gateway's log has the cause.", {
    cause: error,
  });
}

/** The same error, said of one message in a batch. */
export function locateError(
  error: TopicmuxError,
  place: Pick<ErrorDetails, 'line'> & { index: number },
): TopicmuxError {
  const { code, message, ...details } = error.toJSON();
  const where = place.line === undefined ? `Message ${place.index}` : `Line ${place.line}`;
  return new TopicmuxError(code, `${where}: ${message.replace(/^Message \d+: /, '')}`, { ...details, ...place });
}

/** What a request gets that the gateway can no longer serve. */
export function drainingError(): TopicmuxError {
  return new TopicmuxError('unavailable', 'The gateway is shutting down. Try again shortly.');
}

export function tooLarge(what: string, maxBytes: number, flag: string): TopicmuxError {
  return new TopicmuxError('too_large', `${what} is over ${formatSize(maxBytes)}. Send less, or raise ${flag}.`);
}

export function malformed(field: string, demand: string): TopicmuxError {
  return new TopicmuxError('invalid_request', `${quote(field)} must be ${demand}.`);
}
