/** The parts that the operations are built from. They all work on the control partition, or through it. */
import type { Permits } from '../../scheduling/permits.js';
import type { CoreConfig } from '../api/config.js';
import type { AskNodes } from '../api/nodes.js';
import type { Services } from '../api/services.js';
import type { Audit, AuditAhead } from '../audit/audit.js';
import type { Configurations } from '../audit/configurations.js';
import type { ProviderTokens } from '../auth/provider-tokens.js';
import type { TokenCodec } from '../auth/tokens.js';
import type { Eraser } from '../deletions/eraser.js';
import type { Intents } from '../deletions/intents.js';
import type { Receipts } from '../deletions/receipts.js';
import type { GroupService } from '../groups/service.js';
import type { Coordinator, CoordinatorCall } from '../kafka-groups/coordinator.js';
import type { Operation } from '../operations/operation.js';
import type { QuotaKeeper } from '../tenants/quotas.js';
import type { Tenants } from '../tenants/tenants.js';
import type { IdCipher } from './id-cipher.js';

/** The flags by which a gateway refuses requests. */
export type Restrictions = Pick<CoreConfig, 'allowDelete' | 'limits'>;

/** The operations and their background tasks. A node opens one each time it gains the control partition. */
export interface Plane {
  /** Without `restrictions`, they follow this gateway's own. */
  operations(restrictions?: Restrictions): Operation[];
  coordinate(call: CoordinatorCall): Promise<unknown>;
  auditAhead: AuditAhead;
  start(): Promise<void>;
  close(): Promise<void>;
}

export interface ControlPlane extends Pick<Services, 'config' | 'clock' | 'store' | 'scheduler'> {
  readonly groups: GroupService;
  readonly coordinator: Pick<Coordinator, 'commit' | 'find'>;
  readonly tenants: Tenants;
  readonly quotas: QuotaKeeper;
  readonly tokens: TokenCodec;
  readonly provider: ProviderTokens | undefined;
  readonly cipher: IdCipher;
  readonly audit: Audit;
  readonly configurations: Configurations;
  readonly intents: Intents;
  readonly receipts: Receipts;
  readonly eraser: Eraser;
  readonly askNodes: AskNodes;
  /** Lets each subject run one search for a deletion's matches at a time, since storage is fair only to tenants. */
  readonly searches: Permits;
  /** The tenants for which a request of an import is running. */
  readonly importing: Set<number>;
  /** The names within a pattern that have a live one-topic subscriber, on any node. */
  subscribedNames(tenant: number, pattern: string): Promise<string[]>;
  /** In a cluster: the nodes that the erasure under way is waiting for. */
  waitingFor?(): string[];
}
