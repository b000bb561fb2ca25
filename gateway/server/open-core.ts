/** Opens the store and builds the core on it. What is opened here is closed here, newest first. */

import { quote } from '../../sdk/protocol/errors.js';
import { LostEnd } from '../../storage/api/failures.js';
import type { SteadyClock } from '../../storage/api/steady-clock.js';
import { type Disk, nodeDisk } from '../../storage/platform/disk.js';
import { LocalStore, type StoreOptions } from '../../storage/store/local-store.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Core } from '../core/api/core.js';
import type { Log } from '../core/api/services.js';
import { AuditAllowance } from '../core/audit/allowance.js';
import { Audit } from '../core/audit/audit.js';
import { Configurations } from '../core/audit/configurations.js';
import { auditOperations } from '../core/audit/operations.js';
import { Authenticator } from '../core/auth/authenticator.js';
import { usableAdminKeys } from '../core/auth/keys.js';
import { keyOperations, tokenOperations } from '../core/auth/operations.js';
import { TokenCodec } from '../core/auth/tokens.js';
import type { ControlPlane, Plane, Restrictions } from '../core/control/control-plane.js';
import { IdCipher } from '../core/control/id-cipher.js';
import { skipLostNumbers } from '../core/control/lost-numbers.js';
import { messageDeletionOperations } from '../core/deletions/delete-messages.js';
import { topicDeletionOperations } from '../core/deletions/delete-topics.js';
import { Eraser } from '../core/deletions/eraser.js';
import { Intents } from '../core/deletions/intents.js';
import { receiptOperations } from '../core/deletions/read-receipts.js';
import { Receipts } from '../core/deletions/receipts.js';
import { groupOperations } from '../core/groups/manage.js';
import { GroupService } from '../core/groups/service.js';
import { settleOperations } from '../core/groups/settle.js';
import { MessagingService } from '../core/messaging/service.js';
import type { Operation } from '../core/operations/operation.js';
import { tenantOperations } from '../core/tenants/operations.js';
import { QuotaKeeper } from '../core/tenants/quotas.js';
import { DEFAULT_TENANT, Tenants } from '../core/tenants/tenants.js';
import { topicOperations } from '../core/topics/operations.js';
import { policyOperations } from '../core/topics/policies.js';
import { Permits } from '../scheduling/permits.js';
import { Scheduler } from '../scheduling/scheduler.js';
import { SendBudget } from '../scheduling/send-budget.js';
import { checkAdminKeys, loadAdminKeys } from './admin-key.js';
import type { Closers } from './closers.js';
import type { Config } from './config.js';
import { GatewayMeters } from './metrics/meters.js';
import { statsOperation } from './metrics/operation.js';
import { formatMetrics } from './metrics/prometheus.js';
import { collectStats } from './metrics/stats.js';

const OPERATIONS = [
  topicOperations,
  policyOperations,
  topicDeletionOperations,
  messageDeletionOperations,
  receiptOperations,
  groupOperations,
  auditOperations,
  tenantOperations,
  keyOperations,
  tokenOperations,
];

const FAILED_SYNC = 'The disk failed a sync, so some writes are refused. Check the disk, then restart the gateway.';

export interface Surroundings extends Pick<Core, 'draining' | 'tls'> {
  config: Config;
  clock: SteadyClock;
  log: Log;
  disk: Disk | undefined;
}

/** The Kafka client is loaded here, and only with `--kafka`. */
async function newCluster(
  { config, clock, log, tls }: Surroundings,
  tenants: () => Tenants,
): Promise<Cluster | undefined> {
  if (!config.cluster) return undefined;
  const { Cluster } = await import('../cluster/cluster.js');
  return new Cluster({ config, clock, log, tls, settings: config.cluster, tenant: (id) => tenants().tenant(id) });
}

async function openStore(
  surroundings: Surroundings,
  scheduler: Scheduler,
  closers: Closers,
): Promise<{ store: LocalStore; tenants: Tenants; cluster: Cluster | undefined }> {
  const { clock, log, disk } = surroundings;
  let tenants!: Tenants;
  const cluster = await newCluster(surroundings, () => tenants);
  closers.add(() => cluster?.close());
  const config = cluster?.agreement.applyTo(surroundings.config) ?? surroundings.config;
  const options: StoreOptions = {
    folder: config.data,
    settings: config.store,
    rules: (control) => {
      tenants = new Tenants(control, () => config.receiptRetentionMs);
      return tenants;
    },
    clock,
    scheduler,
    disk,
    // A worker thread cannot share an injected disk.
    jobs: disk ? 'inline' : 'worker',
    report: (level, message, fields) => log[level](message, fields),
    replication: cluster?.replication,
  };
  const store = await LocalStore.open(options).catch(async (error) => {
    if (!(error instanceof LostEnd)) throw error;
    const { repairLostEnd } = await import('../../storage/tools/lost-end.js');
    await repairLostEnd(
      config.data,
      disk ?? nodeDisk,
      (level, message, fields) => log[level](message, fields),
      skipLostNumbers,
    );
    return LocalStore.open(options);
  });
  closers.add(() => store.close());
  cluster?.adopt(store);
  return { store, tenants, cluster };
}

async function runAlone(plane: Plane, closers: Closers): Promise<Operation[]> {
  closers.add(() => plane.close());
  await plane.start();
  return plane.operations();
}

export async function openCore(
  surroundings: Surroundings,
  closers: Closers,
): Promise<{ core: Core; adminKeyFile: string | undefined }> {
  const { clock, log, draining, tls } = surroundings;
  const givenKeys = surroundings.config.adminKeys;
  if (givenKeys.length > 0) checkAdminKeys(givenKeys, 'TOPICMUX_ADMIN_KEY or --admin-key', log);
  const scheduler = new Scheduler(clock);
  draining.addEventListener('abort', () => scheduler.stopThrottling());
  const { store, tenants, cluster } = await openStore(surroundings, scheduler, closers);

  const stored = givenKeys.length > 0 ? undefined : await loadAdminKeys(surroundings.config.data);
  if (stored) checkAdminKeys(stored.keys, quote(stored.file), log);
  const own = { ...surroundings.config, adminKeys: usableAdminKeys(stored?.keys ?? givenKeys) };
  const configWith = (restrictions?: Restrictions): Config =>
    cluster?.agreement.applyTo({ ...own, ...restrictions }) ?? own;
  const config = configWith();
  const base = { config, clock, log, store, scheduler };

  const allowance = new AuditAllowance(base);
  const quotas = new QuotaKeeper(tenants, clock, config.limits, allowance);
  const sendBudget = new SendBudget(config.sendBudgetBytes, clock);
  const meters = new GatewayMeters();
  const messaging = new MessagingService({ ...base, sendBudget, quotas, draining, meters });
  closers.add(() => messaging.close());

  const cipher = new IdCipher((purpose) => store.deriveSecret(purpose));
  const tokens = new TokenCodec(store.deriveSecret('tokens'), clock);
  const authenticator = new Authenticator({ ...base, tenants, tokens });
  const audit = new Audit({ ...base, cipher, allowance });
  const receipts = new Receipts({ ...base, cipher, publishInternal: messaging.publishInternal.bind(messaging) });
  const subscribedNames = messaging.subscribedNames.bind(messaging);
  const groups = new GroupService({ ...base, sendBudget, meters });
  const openPlane = (): Plane => {
    const intents = new Intents({
      ...base,
      onApplied: ({ tenant, id }) => receipts.announce([{ tenant, number: id }]),
    });
    const eraser = new Eraser({ ...base, receipts });
    const configurations = new Configurations({ ...base, audit, clustered: cluster !== undefined });
    const plane: ControlPlane = {
      ...{
        ...base,
        messaging,
        groups,
        tenants,
        quotas,
        tokens,
        cipher,
        audit,
        configurations,
        intents,
        receipts,
        eraser,
      },
      searches: new Permits(),
      subscribedNames: async (tenant, pattern) =>
        cluster?.subscribedNames(tenant, pattern) ?? subscribedNames(tenant, pattern),
      waitingFor: cluster && (() => cluster.erasure.waitingFor),
    };
    return {
      operations: (restrictions) =>
        OPERATIONS.flatMap((define) => define({ ...plane, config: configWith(restrictions) })),
      async start() {
        await tenants.ensureDefault(clock.now());
        await intents.start();
        await configurations.start();
        eraser.start();
        groups.resumeDeadLetters();
      },
      close: () => eraser.close().finally(() => Promise.all([configurations.close(), intents.close()])),
    };
  };
  const authenticate: Core['authenticate'] = (credential, options) => authenticator.authenticate(credential, options);
  const isFounded = (): boolean => tenants.find(DEFAULT_TENANT) !== undefined;
  closers.add(() => cluster?.close());
  closers.add(() => groups.close());
  const served = cluster?.serve({ openPlane, authenticate, subscribedNames, isFounded }) ?? {
    authenticate,
    operations: await runAlone(openPlane(), closers),
  };

  const operations = [...served.operations, ...settleOperations(groups), statsOperation(() => core.stats())];
  const startedAtMs = clock.now();
  const core: Core = {
    ...base,
    messaging,
    groups,
    sendBudget,
    quotas,
    draining,
    tls,
    meters,
    operations: operations.map((operation) => meters.timed(operation)),
    cluster,
    authenticate: served.authenticate,
    problem() {
      if (store.failedSync) return FAILED_SYNC;
      return draining.aborted ? 'The gateway is shutting down. Try again shortly.' : cluster?.problem();
    },
    stats: () => collectStats({ ...core, meters, quotas, messaging, startedAtMs }),
    metrics: async () => formatMetrics(await core.stats(), meters, sendBudget),
  };
  return { core, adminKeyFile: stored?.file };
}
