/** How a socket is told of a failure. */
import type { WebSocket } from 'ws';
import type { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { jsonFrame, ServerFrame } from '../../../sdk/protocol/frames.js';
import type { Core } from '../../core/api/core.js';
import { toTopicmuxError } from '../../core/api/errors.js';

const CloseCode = { GoingAway: 1001, Refused: 1008 } as const;

/** What the client may see of an error. A fault of ours goes to the log. */
export function reportable(core: Core, thrown: unknown): TopicmuxError {
  const error = toTopicmuxError(thrown);
  if (error.code === 'internal') core.log.error('A WebSocket frame could not be served', { error: error.cause });
  core.meters.refused(error);
  return error;
}

export function sayGoodbye(socket: WebSocket, error: TopicmuxError): void {
  if (socket.readyState !== socket.OPEN) return;
  socket.send(jsonFrame(ServerFrame.Goodbye, 0, error));
  socket.close(error.retryable ? CloseCode.GoingAway : CloseCode.Refused, error.code);
}
