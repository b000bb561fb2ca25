/** Opens the store and builds the core on it. What is opened here is closed here, newest first. */
import type { Clock } from '../../storage/clock.js';
import type { Disk } from '../../storage/disk.js';
import { Store } from '../../storage/store.js';
import type { Closers } from '../closers.js';
import type { Config } from '../config.js';
import type { Log } from '../log.js';
import { Meters } from '../metrics/meters.js';
import { statsOperation } from '../metrics/operation.js';
import { collectStats } from '../metrics/stats.js';
import { Audit } from './audit/audit.js';
import { auditOperations } from './audit/operations.js';
import { loadAdminKeys } from './auth/admin-key.js';
import { Authenticator } from './auth/authenticator.js';
import { keyOperations, tokenOperations } from './auth/operations.js';
import { TokenCodec } from './auth/tokens.js';
import type { ControlPlane } from './control-plane.js';
import type { Core } from './core.js';
import { messageDeletionOperations } from './deletions/delete-messages.js';
import { topicDeletionOperations } from './deletions/delete-topics.js';
import { Eraser } from './deletions/eraser.js';
import { Intents } from './deletions/intents.js';
import { receiptOperations } from './deletions/read-receipts.js';
import { Receipts } from './deletions/receipts.js';
import { MessagingService } from './messaging/service.js';
import { Sealer } from './sealer.js';
import { SendBudget } from './send-budget.js';
import { tenantOperations } from './tenants/operations.js';
import { QuotaKeeper } from './tenants/quotas.js';
import { Tenants } from './tenants/tenants.js';
import { topicOperations } from './topics/operations.js';
import { policyOperations } from './topics/policies.js';

const OPERATIONS = [
  topicOperations,
  policyOperations,
  topicDeletionOperations,
  messageDeletionOperations,
  receiptOperations,
  auditOperations,
  tenantOperations,
  keyOperations,
  tokenOperations,
];

export interface Surroundings extends Pick<Core, 'draining' | 'tls'> {
  config: Config;
  clock: Clock;
  log: Log;
  disk: Disk | undefined;
}

async function openStore({ config, clock, log, disk }: Surroundings): Promise<{ store: Store; tenants: Tenants }> {
  let tenants!: Tenants;
  const store = await Store.open({
    folder: config.data,
    settings: config.store,
    rules: (control) => {
      tenants = new Tenants(control, config.receiptRetentionMs);
      return tenants;
    },
    clock,
    disk,
    // A worker thread cannot share an injected disk.
    jobs: disk ? 'inline' : 'worker',
    report: (level, message, fields) => log[level](message, fields),
  });
  return { store, tenants };
}

export async function openCore(
  surroundings: Surroundings,
  closers: Closers,
): Promise<{ core: Core; adminKeyFile: string | undefined }> {
  const { clock, log, draining, tls } = surroundings;
  const { store, tenants } = await openStore(surroundings);
  closers.add(() => store.close());
  await tenants.ensureDefault(clock.now());

  const stored = surroundings.config.adminKeys.length > 0 ? undefined : await loadAdminKeys(surroundings.config.data);
  const config = { ...surroundings.config, adminKeys: stored?.keys ?? surroundings.config.adminKeys };
  const base = { config, clock, log, store };

  const quotas = new QuotaKeeper(tenants, clock);
  const sendBudget = new SendBudget(config.sendBudgetBytes, clock);
  const meters = new Meters();
  const messaging = new MessagingService({ ...base, sendBudget, quotas, draining, meters });
  closers.add(() => messaging.close());

  const sealer = new Sealer((purpose) => store.deriveSecret(purpose));
  const tokens = new TokenCodec(store.deriveSecret('tokens'), clock);
  const authenticator = new Authenticator({ ...base, tenants, tokens });
  const audit = new Audit({ ...base, sealer });
  const receipts = new Receipts({ ...base, sealer, publishInternal: messaging.publishInternal.bind(messaging) });
  const intents = new Intents({ ...base, onApplied: ({ tenant, id }) => receipts.announce([{ tenant, number: id }]) });
  closers.add(() => intents.close());
  await intents.start();
  const eraser = new Eraser({ ...base, receipts });
  closers.add(() => eraser.close());
  eraser.start();

  const plane: ControlPlane = { ...base, messaging, tenants, quotas, tokens, sealer, audit, intents, receipts, eraser };
  const operations = [...OPERATIONS.flatMap((define) => define(plane)), statsOperation(() => core.stats())];
  const startedAtMs = clock.now();
  const core: Core = {
    ...base,
    messaging,
    sendBudget,
    quotas,
    draining,
    tls,
    meters,
    operations: operations.map((operation) => meters.timed(operation)),
    authenticate: (credential, options) => authenticator.authenticate(credential, options),
    ready: () => !draining.aborted,
    stats: () => collectStats({ ...core, quotas, messaging, startedAtMs }),
  };
  return { core, adminKeyFile: stored?.file };
}
