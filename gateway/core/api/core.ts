/** Everything that a transport may use. A transport only parses requests, calls this, and encodes the answers. */

import type { Stats } from '../../../sdk/protocol/stats.js';
import type { Connections } from '../connections/registry.js';
import type { GroupService } from '../groups/service.js';
import type { KafkaGroups } from '../kafka-groups/service.js';
import type { Operation } from '../operations/operation.js';
import type { PresenceService } from '../presence/service.js';
import type { Signals } from '../presence/signals.js';
import type { QuotaKeeper } from '../tenants/quotas.js';
import type { TopicDirectory } from '../topics/directory.js';
import type { ViewDirectory } from '../views/directory.js';
import type { AuthenticateOptions, Caller } from './caller.js';
import type { Messaging } from './messaging.js';
import type { Records } from './records.js';
import type { Services } from './services.js';

export interface Core extends Services {
  readonly messaging: Messaging;
  readonly topics: TopicDirectory;
  readonly views: ViewDirectory;
  readonly records: Records;
  readonly signals: Pick<Signals, 'send'>;
  readonly presence: Pick<PresenceService, 'enter' | 'admitData'>;
  readonly groups: Pick<GroupService, 'pull' | 'abandon'>;
  readonly kafkaGroups: KafkaGroups;
  readonly connections: Pick<Connections, 'add'>;
  readonly operations: Operation[];
  readonly quotas: Pick<QuotaKeeper, 'admit' | 'connect'>;
  /** The contents of the certificate and key files, when the gateway serves TLS. */
  readonly tls: { cert: Buffer; key: Buffer } | undefined;
  /** Rejects with `unauthorized` (for a missing credential too), `token_expired`, `forbidden` or `not_found`. */
  authenticate(credential: string | undefined, options?: AuthenticateOptions): Promise<Caller>;
  /**
   * An open connection calls it before a publish is admitted. Undefined if this node knows of every change to tenants
   * that has been answered. Otherwise it resolves when the node does, or rejects with `unavailable`.
   */
  confirm(): Promise<void> | undefined;
  /** Why a load balancer should send no requests here, in words for the operator. It never waits. */
  problem(): string | undefined;
  stats(): Promise<Stats>;
  /** The same figures and the timings, in Prometheus's text format. */
  metrics(): Promise<string>;
}
