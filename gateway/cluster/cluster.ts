/**
 * A gateway as one node of a cluster. It is the only way in to the Kafka client, and is loaded only with `--kafka`.
 *
 * Its steps come in this order: the constructor, `Store.open` with `replication`, `adopt`, `serve`, and `join` once
 * the gateway listens. At a shutdown `handOver` comes before the sockets drain, and `close` before the store closes.
 */

import { setMaxListeners } from 'node:events';
import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import type { ClusterStats } from '../../sdk/protocol/stats.js';
import { sleep, systemClock } from '../../storage/api/clock.js';
import type { Partition } from '../../storage/api/partition.js';
import { SteadyClock } from '../../storage/api/steady-clock.js';
import type { Store } from '../../storage/api/store.js';
import type { NodeAddress } from '../../storage/kafka/replay.js';
import { KafkaReplication } from '../../storage/kafka/replication.js';
import type { Core } from '../core/api/core.js';
import { hashKey, sameHash, usableAdminKeys } from '../core/auth/keys.js';
import type { Plane } from '../core/control/control-plane.js';
import type { Tenants } from '../core/tenants/tenants.js';
import { Agreement } from './agreement.js';
import { matchesBroker } from './broker-clock.js';
import { ClockCheck } from './clock-check.js';
import { clusterPartition } from './cluster-partition.js';
import type { ClusterConfig } from './config.js';
import { ControlDuty } from './control-duty.js';
import { Erasure } from './erasure.js';
import { CATCHING_UP, Health } from './health.js';
import { LINK_PATH, LinkKeys } from './link-protocol.js';
import { LinkServer } from './link-server.js';
import { readNodeFile } from './node-file.js';
import { type NodeMethod, NodeService, type NodeStatus } from './node-service.js';
import { nodeOperations } from './nodes.js';
import { Participation } from './participation.js';
import { Peers } from './peers.js';
import { isNearQuota } from './quota-margin.js';
import { Registration } from './registration.js';
import { Route } from './route.js';

/** A start that takes longer than this goes on in the background, and `/readyz` tells when it is over. */
const START_PATIENCE_MS = 30_000;
const PEER_PATIENCE_MS = 3000;
const POLL_MS = 20;

type Parts = Pick<Core, 'config' | 'log' | 'tls'> & {
  clock: SteadyClock;
  settings: ClusterConfig;
  tenant: Tenants['tenant'];
};

export interface CoreParts extends Pick<Core, 'authenticate'> {
  openPlane(): Plane;
  /** Those of this node's subscribers. */
  subscribedNames(tenant: number, pattern: string): string[];
  /** Whether the first owner of the control partition has made the default tenant. */
  isFounded(): boolean;
}

export class Cluster {
  readonly linkPath = LINK_PATH;
  readonly replication: KafkaReplication;
  readonly erasure: Erasure;
  readonly agreement: Agreement;
  readonly #parts: Parts;
  readonly #closing = new AbortController();
  #core!: CoreParts;
  #duty!: ControlDuty;
  #service!: NodeService;
  #controlRoute!: Route;
  #registration!: Registration;
  #clocks!: ClockCheck;
  #health: Health | undefined;
  #peers: Peers | undefined;
  #links: LinkServer | undefined;
  #participation: Participation | undefined;
  #hasBeenReady = false;

  constructor(parts: Parts) {
    const { config, settings, log } = parts;
    const tenantNames = (id: number): string | undefined => parts.tenant(id)?.fact.name;
    const saved = readNodeFile(config.data);
    const lastKnown = saved ? [saved] : [];
    this.#parts = parts;
    this.agreement = new Agreement(config, () =>
      this.#registration?.hasRegistered ? this.replication.control.position.nodes : lastKnown,
    );
    const { store } = this.agreement.applyTo(config);
    this.replication = new KafkaReplication({
      ...{ folder: config.data, kafka: settings.kafka, store, adminKeys: config.adminKeys, tenantNames },
      // Brokers keep real time, even when the gateway is given another clock. That clock reports any step.
      clock: new SteadyClock(systemClock, () => {}),
      sealingKeys: usableAdminKeys(config.adminKeys),
      report: (level, message, fields) => log[level](message, fields),
    });
    this.erasure = new Erasure({
      control: () => this.replication.control,
      purge: (node, args, abandon) => this.#ask(node, 'purge', args, abandon),
    });
    setMaxListeners(0, this.#closing.signal);
  }

  /** Makes the store's partitions stand for the cluster's. */
  adopt(store: Store): void {
    const { config, clock, log, tls } = this.#parts;
    const { replication } = this;
    const { copies, control: controlCopy } = replication;
    const { control, partitions } = store;
    const locals = [...partitions];
    const keys = new LinkKeys(store.deriveSecret('link'), config.adminKeys);
    const peers = new Peers(keys, tls?.cert, log);
    const reach = async (node: NodeAddress): Promise<() => Promise<NodeStatus>> => {
      const link = await peers.link(node, { quiet: true });
      return () => link.call('status', [0], { abandon: AbortSignal.timeout(PEER_PATIENCE_MS) });
    };
    const self = new Registration({
      ...{ replication, log, folder: config.data, settings: this.agreement.own },
      runAt: async (node) => (await this.#statusOf(node))?.run,
    });
    this.#registration = self;
    this.#clocks = new ClockCheck({
      ...{ clock, self, log, reach },
      registered: () => controlCopy.position.nodes,
      matchesBroker: () => matchesBroker(replication, clock),
    });
    const service = new NodeService({
      ...{ copies, partitions: locals },
      runOperation: (operation, signal) => this.#duty.run(operation, signal),
      subscribedNames: (tenant, pattern) => this.#core.subscribedNames(tenant, pattern),
      status: () => ({ ...this.#clocks.read(), run: self.run, problem: this.problem() }),
    });
    const routeParts = { self, control: controlCopy, peers, service, closing: this.#closing.signal };
    const routes = copies.map((copy) => new Route(copy, routeParts));
    const controlRoute = routes[controlCopy.index];
    [this.#peers, this.#service, this.#controlRoute] = [peers, service, controlRoute];
    this.#links = new LinkServer({ self, keys, log, open: () => service.overLink() });
    const shareUsage = (tenant: number, index: number): Promise<unknown> | undefined => {
      const rules = this.#parts.tenant(tenant);
      if (rules?.maxTopics === undefined && rules?.maxStoredBytes === undefined) return undefined;
      return isNearQuota(rules, tenant, locals).then((near) => (near ? this.#askMembers('catchUp', [index]) : []));
    };

    for (const local of locals)
      (partitions as Partition[])[local.index] = clusterPartition(local, routes[local.index], {
        erasure: this.erasure,
        shareUsage,
      });
    (store as { control: Store['control'] }).control = {
      get: control.get.bind(control),
      list: control.list.bind(control),
      watch: control.watch.bind(control),
      // Without changes it only waits for what it has seen to be durable, and a copy sees nothing else.
      write: async (changes) => (changes.length > 0 || controlCopy.leading ? control.write(changes) : undefined),
      erase: (deadlineMs) => this.erasure.erase(controlRoute, deadlineMs),
    };
  }

  serve(core: CoreParts): Pick<Core, 'authenticate' | 'operations'> {
    const { replication } = this;
    const { config, log } = this.#parts;
    const self = this.#registration;
    const restrictions = { allowDelete: config.allowDelete, limits: config.limits };
    const spread = (): Promise<unknown> => this.#askMembers('serves', [0]);
    const statusOf = async (node: NodeAddress): Promise<Partial<NodeStatus> | undefined> =>
      node.id === self.id ? { problem: this.problem() } : this.#statusOf(node);
    const metricsHashes = config.metricsKeys.map(hashKey);
    this.#core = core;
    this.#duty = new ControlDuty(this.#controlRoute, { ...core, restrictions, spread });
    return {
      operations: [...this.#duty.operations(), ...nodeOperations({ replication, self, log, statusOf })],
      authenticate: async (credential, options) => {
        // The metrics key opens nothing else, so its socket need not wait for Kafka either.
        const monitoring =
          options?.monitoring || metricsHashes.some((hash) => sameHash(hash, hashKey(credential ?? '')));
        if (monitoring && core.isFounded()) return core.authenticate(credential, options);
        const problem = this.#hasBeenReady ? this.#participation?.clockProblem : this.problem();
        if (problem) throw new TopicmuxError('unavailable', problem);
        return this.#duty.authenticate(credential, options);
      },
    };
  }

  /** Resolves when the node can serve, or has tried for a while, or has said what is wrong with its clock. */
  async join(listeningAt: string): Promise<void> {
    const { replication, agreement } = this;
    const { config, settings, log } = this.#parts;
    const { advertise = listeningAt, kafka } = settings;
    const url = advertise.includes('://') ? advertise : `${new URL(listeningAt).protocol}//${advertise}`;
    const registration = this.#registration;
    const shared = { replication, registration, agreement, clocks: this.#clocks, log };
    const participation = new Participation({
      ...{ ...shared, url, controlDuty: this.#duty },
      ...{ sessionTimeoutMs: kafka.sessionTimeoutMs, allowDelete: config.allowDelete },
    });
    this.#participation = participation;
    this.#health = new Health({ ...shared, participation, closing: this.#closing.signal });
    const giveUpAt = performance.now() + START_PATIENCE_MS;
    for (; performance.now() < giveUpAt && !participation.clockProblem; await sleep(systemClock, POLL_MS)) {
      if (participation.membership.refusal) throw participation.membership.refusal;
      if (!this.problem() && participation.settled)
        return log.info('Joined the cluster', { node: registration.id, url });
    }
    log.warn('Not ready yet; /readyz will tell when this node can serve', { node: registration.id, url });
  }

  /** Why the node is not ready. */
  problem(): string | undefined {
    if (!this.#health) return CATCHING_UP;
    const problem = this.#health.problem ?? (this.#hasBeenReady || this.#core.isFounded() ? undefined : CATCHING_UP);
    this.#hasBeenReady ||= problem === undefined;
    return problem;
  }

  stats(): ClusterStats | undefined {
    return this.#health?.stats;
  }

  /** A node that does not answer is taken to have no subscribers. */
  async subscribedNames(tenant: number, pattern: string): Promise<string[]> {
    return (await this.#askMembers<string[]>('subscribed', [tenant, pattern])).flat();
  }

  upgrade(request: IncomingMessage, stream: Duplex, head: Buffer): TopicmuxError | undefined {
    return this.#links?.upgrade(request, stream, head);
  }

  /** A node that is alone keeps its partitions until `close`, for the requests that it has accepted. */
  async handOver(): Promise<void> {
    if ((this.#participation?.membership.members.length ?? 0) > 1) await this.#participation?.leave();
    this.#links?.close();
  }

  async close(): Promise<void> {
    this.#closing.abort();
    this.#peers?.close();
    await this.#participation?.leave();
    await this.replication.close();
  }

  /** Undefined if the node cannot be linked to or stays silent. One of an earlier release refuses the call, but is up. */
  async #statusOf(node: NodeAddress): Promise<Partial<NodeStatus> | undefined> {
    const link = await this.#peers?.link(node).catch(() => undefined);
    const abandon = AbortSignal.timeout(PEER_PATIENCE_MS);
    return link
      ?.call<NodeStatus>('status', [0], { abandon })
      .catch(() => (abandon.aborted || link.closed ? undefined : {}));
  }

  /** The answers of those that give one in time. */
  async #askMembers<T>(method: NodeMethod, args: unknown[]): Promise<T[]> {
    const members = this.#participation?.membership.members ?? [];
    const nodes = this.replication.control.position.nodes.filter(({ id }) => members.includes(id));
    const asked = nodes.map((node) => this.#ask<T>(node, method, args, AbortSignal.timeout(PEER_PATIENCE_MS)));
    return (await Promise.allSettled(asked)).flatMap((answer) => (answer.status === 'fulfilled' ? [answer.value] : []));
  }

  /** The node answers once it has read the control partition as far as this one has. */
  async #ask<T>(node: NodeAddress, method: NodeMethod, args: unknown[], abandon: AbortSignal): Promise<T> {
    if (node.id === this.#registration.id || !this.#peers) return this.#service.call(method, args, () => undefined);
    const link = await this.#peers.link(node);
    return link.call(method, [this.replication.control.position.offset, ...args], { abandon });
  }
}
