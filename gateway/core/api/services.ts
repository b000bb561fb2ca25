/** What the server supplies to the core. Each part of the core picks from this only what it uses. */

import type { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Traffic } from '../../../sdk/protocol/traffic.js';
import type { Clock } from '../../../storage/api/clock.js';
import type { StoredMessage } from '../../../storage/api/message.js';
import type { Store } from '../../../storage/api/store.js';
import type { Scheduler } from '../../scheduling/scheduler.js';
import type { SendBudget } from '../../scheduling/send-budget.js';
import type { Caller } from './caller.js';
import type { CoreConfig } from './config.js';
import type { Acknowledgements } from './messaging.js';
import type { ProducedBatch, ProduceResult } from './records.js';

/**
 * Never pass it a credential, a URL with its query, or anything that erasure must remove, such as a topic's name.
 * An `Error` among the fields is written with its stack and its cause.
 */
export type Log = Record<
  'debug' | 'info' | 'warn' | 'error',
  (message: string, fields?: Record<string, unknown>) => void
>;

export interface Meters {
  /** Call it for the messages that a reader is given. They count for their tenants' bills if `isBilled`. */
  deliver(reader: Caller, messages: readonly StoredMessage[]): void;
  /** The same for Kafka's batches. */
  deliverBatches(reader: Caller, traffic: Traffic): void;
  readonly readSeconds: { startTimer(): () => void; observe(seconds: number): void };
  /** Counts and times a publish without delaying it. The caller still has to handle a rejection. */
  watchPublish(result: Promise<Acknowledgements>): void;
  /** The same for Kafka's batches. */
  watchProduce(batches: ProducedBatch[], results: Promise<ProduceResult[]>): void;
  /** `RequestTrace` calls it for each failure that a client is told of. */
  refused(error: TopicmuxError): void;
}

export interface Services {
  readonly config: CoreConfig;
  readonly clock: Clock;
  readonly log: Log;
  readonly meters: Meters;
  readonly store: Store;
  readonly scheduler: Scheduler;
  readonly sendBudget: SendBudget;
  /** Aborts when the gateway begins to shut down. Whatever waits for messages must then end. */
  readonly draining: AbortSignal;
}
