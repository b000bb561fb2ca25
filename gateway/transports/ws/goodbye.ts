/** How a socket is told of a failure. */
import type { WebSocket } from 'ws';
import type { ErrorBody } from '../../../sdk/protocol/errors.js';
import { jsonFrame, ServerFrame } from '../../../sdk/protocol/frames.js';

const CloseCode = { GoingAway: 1001, Refused: 1008 } as const;

export function sayGoodbye(socket: WebSocket, error: ErrorBody): void {
  if (socket.readyState !== socket.OPEN) return;
  socket.send(jsonFrame(ServerFrame.Goodbye, 0, error));
  socket.close(error.retryable ? CloseCode.GoingAway : CloseCode.Refused, error.code);
}
