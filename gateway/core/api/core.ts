/** Everything that an adapter (HTTP, SSE, WebSocket) may use. Each rule lives behind one of these. */
import type { Stats } from '../../../sdk/protocol/stats.js';
import type { Clock } from '../../../storage/api/clock.js';
import type { Store } from '../../../storage/store/store.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { SendBudget } from '../../scheduling/send-budget.js';
import type { Config } from '../../server/config.js';
import type { Log } from '../../server/log.js';
import type { Meters } from '../../server/metrics/meters.js';
import type { GroupService } from '../groups/service.js';
import type { Operation } from '../operations/operation.js';
import type { Caller } from './caller.js';
import type { Messaging } from './messaging.js';

export interface AuthenticateOptions {
  /** The tenant that the request names. The admin key acts on it; any other credential must belong to it. */
  tenant?: string;
  /** Refuses keys, for a credential that came in a URL. */
  tokenOnly?: boolean;
  /** For a route that only the admin and metrics keys may call. A node knows those without asking its cluster. */
  monitoring?: boolean;
}

export interface Quotas {
  /** Charges a publish to its tenant's and subject's rates. Throws `rate_limited`, or `forbidden` when the tenant is suspended. */
  admit(caller: Caller, messages: number, bytes: number): void;
  /** Counts a socket or a stream, or throws `quota_exceeded`. Returns its release, which may be called twice. */
  connect(caller: Caller): () => void;
}

export interface Core {
  readonly config: Config;
  readonly clock: Clock;
  readonly log: Log;
  readonly store: Store;
  readonly messaging: Messaging;
  readonly groups: Pick<GroupService, 'pull' | 'abandon'>;
  readonly sendBudget: SendBudget;
  readonly operations: Operation[];
  readonly quotas: Quotas;
  readonly meters: Meters;
  /** Aborts when the gateway begins to shut down. Whatever waits for messages must then end. */
  readonly draining: AbortSignal;
  /** The contents of the certificate and key files, when the gateway serves TLS. */
  readonly tls: { cert: Buffer; key: Buffer } | undefined;
  /** Rejects with `unauthorized` (for a missing credential too), `token_expired`, `forbidden` or `not_found`. */
  authenticate(credential: string | undefined, options?: AuthenticateOptions): Promise<Caller>;
  /** Undefined in the embedded mode. */
  readonly cluster: Cluster | undefined;
  /** Why a load balancer should send no requests here, in words for the operator. It never waits. */
  problem(): string | undefined;
  stats(): Promise<Stats>;
}
