/** Opens the store and builds the core on it. What is opened here is closed here, newest first. */

import { quote } from '../../sdk/protocol/errors.js';
import type { SteadyClock } from '../../storage/api/steady-clock.js';
import type { Store } from '../../storage/api/store.js';
import { openStore, type StoreOptions } from '../../storage/store/open.js';
import { Agreement } from '../cluster/agreement.js';
import { Cluster } from '../cluster/cluster.js';
import { Routing } from '../cluster/routing.js';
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
import { storedFilter } from '../core/filter/filter.js';
import { groupOperations } from '../core/groups/manage.js';
import { GroupService } from '../core/groups/service.js';
import { settleOperations } from '../core/groups/settle.js';
import { MessagingService } from '../core/messaging/service.js';
import type { Operation } from '../core/operations/operation.js';
import { tenantOperations } from '../core/tenants/operations.js';
import { QuotaKeeper } from '../core/tenants/quotas.js';
import { feedRules } from '../core/tenants/rule-feed.js';
import { Tenants } from '../core/tenants/tenants.js';
import { topicOperations } from '../core/topics/operations.js';
import { policyOperations } from '../core/topics/policies.js';
import { Permits } from '../scheduling/permits.js';
import { Scheduler } from '../scheduling/scheduler.js';
import { SendBudget } from '../scheduling/send-budget.js';
import { checkAdminKeys, loadAdminKeys } from './admin-key.js';
import type { Closers } from './closers.js';
import type { Config } from './config/config.js';
import { flagOf } from './config/settings.js';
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
  disk: StoreOptions['disk'];
}

/** In a cluster, the store that this gives has its calls routed to the partitions' owners. */
async function openStorage(
  { config: own, clock, log, disk, tls }: Surroundings,
  scheduler: Scheduler,
  closers: Closers,
): Promise<{ store: Store; tenants: Tenants; routing: Routing | undefined }> {
  const { adminKeys, cluster } = own;
  const agreement = cluster && new Agreement(own, flagOf);
  const config = agreement?.applyTo(own) ?? own;
  const { store, replication, close } = await openStore({
    ...{ folder: config.data, settings: config.store, clock, scheduler, disk, feedRules, skipLostNumbers },
    // A worker thread cannot share an injected disk.
    jobs: disk ? 'inline' : 'worker',
    report: (level, message, fields) => log[level](message, fields),
    // A group keeps working when the limit on a filter's size is lowered, or the checks grow stricter.
    compileFilter: storedFilter,
    reserved: {
      // In a cluster it can change while the node runs.
      get maxAgeMs() {
        return config.receiptRetentionMs;
      },
    },
    kafka: cluster && {
      ...{ kafka: cluster.kafka, adminKeys, sealingKeys: usableAdminKeys(adminKeys) },
      resume: (saved) => agreement?.resume(saved),
    },
  });
  closers.add(close);
  const tenants = new Tenants(store.control);
  const routing = replication && agreement && new Routing({ config, log, tls, store, replication, agreement, tenants });
  return { store: routing?.store ?? store, tenants, routing };
}

async function runAlone(plane: Plane, closers: Closers): Promise<Operation[]> {
  closers.add(() => plane.close());
  await plane.start();
  return plane.operations();
}

export async function openCore(
  surroundings: Surroundings,
  closers: Closers,
): Promise<{ core: Core; cluster: Cluster | undefined; adminKeyFile: string | undefined }> {
  const { clock, log, draining, tls } = surroundings;
  const givenKeys = surroundings.config.adminKeys;
  if (givenKeys.length > 0) checkAdminKeys(givenKeys, 'TOPICMUX_ADMIN_KEY or --admin-key', log);
  const scheduler = new Scheduler(clock);
  draining.addEventListener('abort', () => scheduler.stopThrottling());
  const { store, tenants, routing } = await openStorage(surroundings, scheduler, closers);

  const stored = givenKeys.length > 0 ? undefined : await loadAdminKeys(surroundings.config.data);
  if (stored) checkAdminKeys(stored.keys, quote(stored.file), log);
  const own = { ...surroundings.config, adminKeys: usableAdminKeys(stored?.keys ?? givenKeys) };
  const configWith = (restrictions?: Restrictions): Config =>
    routing?.agreement.applyTo({ ...own, ...restrictions }) ?? own;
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
  const shared = { ...base, messaging, groups, tenants, quotas, tokens, cipher, audit, receipts };
  const openPlane = (): Plane => {
    const intents = new Intents({
      ...base,
      onApplied: ({ tenant, id }) => receipts.announce([{ tenant, number: id }]),
    });
    const eraser = new Eraser({ ...base, receipts });
    const configurations = new Configurations({ ...base, audit, clustered: routing !== undefined });
    const plane: ControlPlane = {
      ...shared,
      configurations,
      intents,
      eraser,
      searches: new Permits(),
      subscribedNames: async (tenant, pattern) =>
        cluster?.subscribedNames(tenant, pattern) ?? subscribedNames(tenant, pattern),
      waitingFor: routing && (() => routing.erasure.waitingFor),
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
  const advertise = own.cluster?.advertise;
  const cluster: Cluster | undefined =
    routing && new Cluster(routing, { ...base, advertise, openPlane, authenticate, subscribedNames });
  closers.add(() => cluster?.close());
  closers.add(() => groups.close());
  const planeOperations = cluster?.operations() ?? (await runAlone(openPlane(), closers));
  const operations = [...planeOperations, ...settleOperations(groups), statsOperation(() => core.stats())];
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
    authenticate: cluster ? cluster.authenticate.bind(cluster) : authenticate,
    problem() {
      if (store.failedSync) return FAILED_SYNC;
      return draining.aborted ? 'The gateway is shutting down. Try again shortly.' : cluster?.problem();
    },
    stats: () => collectStats({ ...core, cluster, meters, quotas, messaging, startedAtMs }),
    metrics: async () => formatMetrics(await core.stats(), meters, sendBudget),
  };
  return { core, cluster, adminKeyFile: stored?.file };
}
