import type { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Caller } from '../../core/api/caller.js';
import type { Core } from '../../core/api/core.js';
import type { RequestTrace } from '../../core/api/request-trace.js';
import type { Outlet } from './outlet.js';

/** An authenticated socket, as its publishes, subscriptions and requests see it. */
export interface Peer {
  readonly core: Core;
  /** As the list of connections shows it. */
  readonly id: string;
  readonly outlet: Outlet;
  /** It changes when the credential is renewed. */
  readonly caller: Caller;
  /** Aborts when the socket starts to close, for any reason. Whatever the connection holds must then be let go. */
  readonly closing: AbortSignal;
  /** Each call is another request, with an id of its own. */
  trace(operation: string): RequestTrace;
  /**
   * Logs a failure, and gives what to tell the client. Undefined when the cause is that the credential has stopped
   * working: the socket then closes, and says why itself.
   */
  explain(error: unknown, operation: string): TopicmuxError | undefined;
}
