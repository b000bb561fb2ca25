/** Opens the store and builds the core on it. What is opened here is closed here, newest first. */

import { quote } from '../../sdk/protocol/errors.js';
import type { SteadyClock } from '../../storage/api/steady-clock.js';
import type { Store } from '../../storage/api/store.js';
import { openStore, type StoreOptions } from '../../storage/store/open.js';
import { Cluster } from '../cluster/cluster.js';
import { ClusterQuotas } from '../cluster/rates/cluster-quotas.js';
import { Agreement } from '../cluster/registry/agreement.js';
import { RelayReceiver } from '../cluster/relay/relay-receiver.js';
import { RelaySender } from '../cluster/relay/relay-sender.js';
import { Routing } from '../cluster/routing/routing.js';
import type { Core } from '../core/api/core.js';
import { type AskNodes, askAlone, type NodeQuestions } from '../core/api/nodes.js';
import type { Log } from '../core/api/services.js';
import { AuditAllowance } from '../core/audit/allowance.js';
import { Audit } from '../core/audit/audit.js';
import { Configurations } from '../core/audit/configurations.js';
import { auditOperations } from '../core/audit/operations.js';
import { Authenticator } from '../core/auth/authenticator.js';
import { usableAdminKeys } from '../core/auth/keys.js';
import { keyOperations, tokenOperations } from '../core/auth/operations.js';
import { ProviderTokens } from '../core/auth/provider-tokens.js';
import { TokenCodec } from '../core/auth/tokens.js';
import { connectionOperations } from '../core/connections/operations.js';
import { Connections } from '../core/connections/registry.js';
import type { ControlPlane, Plane, Restrictions } from '../core/control/control-plane.js';
import { IdCipher } from '../core/control/id-cipher.js';
import { skipLostNumbers } from '../core/control/lost-numbers.js';
import { CorrectionRecorder } from '../core/deletions/corrections.js';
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
import { importOperations } from '../core/history/operations.js';
import { overtakenOperations } from '../core/history/overtaken.js';
import { Coordinator } from '../core/kafka-groups/coordinator.js';
import { kafkaGroupOperations } from '../core/kafka-groups/operations.js';
import { KafkaGroups } from '../core/kafka-groups/service.js';
import { forgetOperations } from '../core/members/forget.js';
import { inboxOperations } from '../core/members/inbox.js';
import { memberOperations } from '../core/members/operations.js';
import { MessagingService } from '../core/messaging/service.js';
import { presenceOperation } from '../core/presence/operations.js';
import { PresenceService } from '../core/presence/service.js';
import { Signals } from '../core/presence/signals.js';
import { openRecords } from '../core/records/service.js';
import { scheduledOperations } from '../core/scheduled/operations.js';
import { tenantOperations } from '../core/tenants/operations.js';
import { QuotaKeeper } from '../core/tenants/quotas.js';
import { feedRules } from '../core/tenants/rule-feed.js';
import { Tenants } from '../core/tenants/tenants.js';
import { TopicDirectory } from '../core/topics/directory.js';
import { topicOperations } from '../core/topics/operations.js';
import { policyOperations } from '../core/topics/policies.js';
import { Deliveries } from '../core/traffic/deliveries.js';
import { trafficOperations } from '../core/traffic/operations.js';
import { ViewDirectory } from '../core/views/directory.js';
import { viewOperations } from '../core/views/operations.js';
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

/** The control plane's operations. Those that run on any node of a cluster are added in `openCore`. */
const OPERATIONS = [
  topicOperations,
  policyOperations,
  viewOperations,
  scheduledOperations,
  topicDeletionOperations,
  messageDeletionOperations,
  memberOperations,
  inboxOperations,
  forgetOperations,
  receiptOperations,
  groupOperations,
  importOperations,
  overtakenOperations,
  auditOperations,
  tenantOperations,
  keyOperations,
  tokenOperations,
  connectionOperations,
  trafficOperations,
];

const THREAD_ENTRY = new URL('./storage-thread.js', import.meta.url);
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
  started: Promise<void>,
  closers: Closers,
): Promise<{ store: Store; tenants: Tenants; routing: Routing | undefined }> {
  const { adminKeys, cluster } = own;
  const agreement = cluster && new Agreement(own, flagOf);
  const config = agreement?.applyTo(own) ?? own;
  const { store, replication, usage, close } = await openStore({
    ...{ folder: config.data, settings: config.store, clock, scheduler, disk, feedRules, skipLostNumbers },
    // A worker thread cannot share an injected disk.
    jobs: disk ? 'inline' : 'worker',
    threads: own.threads > 0 ? { count: own.threads, entry: THREAD_ENTRY } : undefined,
    report: (level, message, fields) => log[level](message, fields),
    // A group keeps working when the limit on a filter's size is lowered, or the checks grow stricter.
    compileFilter: storedFilter,
    started,
    reserved: {
      // In a cluster it can change while the node runs.
      get maxAgeMs() {
        return config.receiptRetentionMs;
      },
    },
    // Only an owner asks, and a node owns nothing until it has its routing.
    askForTurn: cluster && (async (...args): Promise<void> => routing?.storageQuotas.askForTurn(...args)),
    kafka: cluster && {
      ...{ kafka: cluster.kafka, adminKeys, sealingKeys: usableAdminKeys(adminKeys) },
      resume: (saved) => agreement?.resume(saved),
    },
  });
  closers.add(close);
  const tenants = new Tenants(store.control);
  const routing: Routing | undefined =
    replication &&
    usage &&
    agreement &&
    new Routing({ config, log, tls, store, replication, usage, agreement, tenants });
  return { store: routing?.store ?? store, tenants, routing };
}

async function runAlone(plane: Plane, closers: Closers): Promise<Plane> {
  closers.add(() => plane.close());
  await plane.start();
  return plane;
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
  let markStarted = (): void => {};
  const started = new Promise<void>((resolve) => {
    markStarted = resolve;
  });
  const { store, tenants, routing } = await openStorage(surroundings, scheduler, started, closers);

  const stored = givenKeys.length > 0 ? undefined : await loadAdminKeys(surroundings.config.data);
  if (stored) checkAdminKeys(stored.keys, quote(stored.file), log);
  const own = { ...surroundings.config, adminKeys: usableAdminKeys(stored?.keys ?? givenKeys) };
  const configWith = (restrictions?: Restrictions): Config =>
    routing?.agreement.applyTo({ ...own, ...restrictions }) ?? own;
  const config = configWith();
  const base = { config, clock, log, store, scheduler };

  const allowance = new AuditAllowance(base);
  const sharedQuotas = routing && new ClusterQuotas(routing, clock);
  const quotas = new QuotaKeeper(tenants, clock, config.limits, allowance, sharedQuotas);
  const sendBudget = new SendBudget(config.sendBudgetBytes, clock);
  const deliveries = new Deliveries(base, routing?.registration.id);
  const meters = new GatewayMeters(deliveries);
  const connections = new Connections(base);
  const questions: NodeQuestions = {
    listConnections: (search) => connections.list(search),
    countConnections: async (tenant) => quotas.connectionsOf(tenant),
    endConnection: async (tenant, id) => connections.end(tenant, id),
    storeDeliveries: () => deliveries.store(),
  };
  const askNodes: AskNodes = (name, ...args) => cluster?.ask(name, ...args) ?? askAlone(questions)(name, ...args);
  const views = new ViewDirectory(store);
  closers.add(views.close);
  const relay = routing && new RelaySender(routing);
  const messaging = new MessagingService({ ...base, views, sendBudget, quotas, draining, meters, relay });
  closers.add(() => messaging.close());
  const signals = new Signals({ ...base, messaging, quotas, relay });
  const presence = new PresenceService({ ...base, sendBudget, messaging, signals, relay });
  closers.add(() => presence.close());
  const relayed = relay && new RelayReceiver({ rooms: presence.rooms, signals, relay });
  closers.add(() => relayed?.close());

  const cipher = new IdCipher((purpose) => store.deriveSecret(purpose));
  const tokens = new TokenCodec(store.deriveSecret('tokens'), clock);
  const provider = config.provider && new ProviderTokens(config.provider, config.limits.keyBytes, clock, log);
  const authenticator = new Authenticator({ ...base, tenants, provider, tokens });
  const audit = new Audit({ ...base, cipher, allowance });
  const receipts = new Receipts({ ...base, cipher, publishInternal: messaging.publishInternal.bind(messaging) });
  const subscribedNames = messaging.subscribedNames.bind(messaging);
  const groups = new GroupService({ ...base, sendBudget, meters });
  const shared = { ...base, messaging, groups, tenants, quotas, tokens, provider, cipher, audit, receipts };
  const openPlane = (): Plane => {
    const intents = new Intents({
      ...base,
      onApplied: ({ tenant, id }) => receipts.announce([{ tenant, number: id }]),
    });
    const eraser = new Eraser({ ...base, receipts });
    const configurations = new Configurations({ ...base, audit, draining, clustered: routing !== undefined });
    const corrections = new CorrectionRecorder({ ...base, allowance, intents });
    const coordinator = new Coordinator({ ...base, tenants });
    const plane: ControlPlane = {
      ...shared,
      configurations,
      coordinator,
      intents,
      eraser,
      askNodes,
      searches: new Permits(),
      importing: new Set(),
      subscribedNames: async (tenant, pattern) =>
        cluster?.subscribedNames(tenant, pattern) ?? subscribedNames(tenant, pattern),
      waitingFor: routing && (() => routing.erasure.waitingFor),
    };
    return {
      operations: (restrictions) =>
        OPERATIONS.flatMap((define) => define({ ...plane, config: configWith(restrictions) })),
      coordinate: (call) => coordinator.answer(call),
      auditAhead: async (caller, entry) => void (await audit.commit(caller, entry, () => [])),
      async start() {
        await tenants.ensureDefault(clock.now());
        await intents.start();
        await configurations.start();
        corrections.start();
        eraser.start();
        coordinator.start();
        groups.resumeDeadLetters();
      },
      close: () =>
        eraser
          .close()
          .finally(() =>
            Promise.all([coordinator.close(), configurations.close(), corrections.close(), intents.close()]),
          ),
    };
  };
  const authenticate: Core['authenticate'] = (credential, options) => authenticator.authenticate(credential, options);
  const advertise = own.cluster?.advertise;
  const callers = { authenticate, identify: authenticator.identify.bind(authenticator), quotas };
  const cluster: Cluster | undefined =
    routing &&
    sharedQuotas &&
    relayed &&
    new Cluster(routing, {
      ...base,
      ...callers,
      sharedQuotas,
      advertise,
      openPlane,
      subscribedNames,
      questions,
      relayed,
    });
  closers.add(() => cluster?.close());
  closers.add(() => deliveries.close());
  closers.add(() => groups.close());
  const running = cluster ?? (await runAlone(openPlane(), closers));
  const { auditAhead } = running;
  const coordinate: Plane['coordinate'] = (call) => running.coordinate(call);
  const kafkaGroups = new KafkaGroups({ ...base, quotas, views, coordinate, auditAhead });
  const records = openRecords({ ...base, quotas, meters });
  markStarted();
  const operations = [
    ...running.operations(),
    ...kafkaGroupOperations(kafkaGroups, { store, views, messaging, records, quotas, auditAhead }),
    ...settleOperations(groups),
    presenceOperation(store, presence.rooms),
    statsOperation(() => core.stats()),
  ];
  const startedAtMs = clock.now();
  const core: Core = {
    ...base,
    messaging,
    topics: new TopicDirectory({ ...base, cipher }),
    views,
    records,
    signals,
    presence,
    groups,
    kafkaGroups,
    connections,
    sendBudget,
    quotas,
    draining,
    tls,
    meters,
    operations: operations.map((operation) => meters.timed(routing?.lease.guardOperation(operation) ?? operation)),
    authenticate: cluster ? cluster.authenticate.bind(cluster) : authenticate,
    confirm: () => routing?.lease.confirm(),
    problem() {
      if (store.failedSync) return FAILED_SYNC;
      return draining.aborted ? 'The gateway is shutting down. Try again shortly.' : cluster?.problem();
    },
    stats: () => collectStats({ ...core, cluster, meters, quotas, messaging, startedAtMs }),
    metrics: async () => formatMetrics(await core.stats(), meters, sendBudget),
  };
  return { core, cluster, adminKeyFile: stored?.file };
}
