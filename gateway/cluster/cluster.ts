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
import { sleep, systemClock } from '../../storage/clock.js';
import type { NodeAddress } from '../../storage/kafka/replay.js';
import { KafkaReplication } from '../../storage/kafka/replication.js';
import type { Store } from '../../storage/store.js';
import { usableAdminKeys } from '../core/auth/admin-key.js';
import type { Plane } from '../core/control-plane.js';
import type { Core } from '../core/core.js';
import type { Tenants } from '../core/tenants/tenants.js';
import { clusterPartition } from './cluster-partition.js';
import type { ClusterConfig } from './config.js';
import { ControlDuty } from './control-duty.js';
import { Erasure } from './erasure.js';
import { LINK_PATH, LinkKeys } from './link-protocol.js';
import { LinkServer } from './link-server.js';
import { type NodeMethod, NodeService } from './node-service.js';
import { nodeOperations } from './nodes.js';
import { Participation } from './participation.js';
import { Peers } from './peers.js';
import { isNearQuota } from './quota-margin.js';
import { Route } from './route.js';

/** A start that takes longer than this goes on in the background, and `/readyz` tells when it is over. */
const START_PATIENCE_MS = 30_000;
const PEER_PATIENCE_MS = 3000;
const POLL_MS = 20;

type Parts = Pick<Core, 'config' | 'log' | 'tls'> & { settings: ClusterConfig; tenant: Tenants['tenant'] };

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
  readonly #parts: Parts;
  readonly #closing = new AbortController();
  #core!: CoreParts;
  #duty!: ControlDuty;
  #service!: NodeService;
  #controlRoute!: Route;
  #peers: Peers | undefined;
  #links: LinkServer | undefined;
  #participation: Participation | undefined;
  #hasBeenReady = false;

  constructor(parts: Parts) {
    const { config, settings, log } = parts;
    const tenantNames = (id: number): string | undefined => parts.tenant(id)?.fact.name;
    this.#parts = parts;
    this.replication = new KafkaReplication({
      ...{ folder: config.data, kafka: settings.kafka, store: config.store, adminKeys: config.adminKeys, tenantNames },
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
    const { config, log, tls } = this.#parts;
    const { copies, control: controlCopy, nodeId } = this.replication;
    const { control, partitions } = store;
    const locals = [...partitions];
    const keys = new LinkKeys(store.deriveSecret('link'), config.adminKeys);
    const peers = new Peers(keys, tls?.cert, log);
    const service = new NodeService({
      ...{ copies, partitions: locals },
      runOperation: (operation, signal) => this.#duty.run(operation, signal),
      subscribedNames: (tenant, pattern) => this.#core.subscribedNames(tenant, pattern),
    });
    const routeParts = { nodeId, control: controlCopy, peers, service, closing: this.#closing.signal };
    const routes = copies.map((copy) => new Route(copy, routeParts));
    const controlRoute = routes[controlCopy.index];
    [this.#peers, this.#service, this.#controlRoute] = [peers, service, controlRoute];
    this.#links = new LinkServer({ node: nodeId, keys, log, open: () => service.overLink() });
    const shareUsage = (tenant: number, index: number): Promise<unknown> | undefined => {
      const rules = this.#parts.tenant(tenant);
      if (rules?.maxTopics === undefined && rules?.maxStoredBytes === undefined) return undefined;
      return isNearQuota(rules, tenant, locals).then((near) => (near ? this.#askMembers('catchUp', [index]) : []));
    };

    for (const local of locals)
      partitions[local.index] = clusterPartition(local, routes[local.index], { erasure: this.erasure, shareUsage });
    store.control = {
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
    this.#core = core;
    this.#duty = new ControlDuty(this.#controlRoute, { ...core, spread: () => this.#askMembers('serves', [0]) });
    const isUp = (node: NodeAddress): Promise<boolean> =>
      this.#ask(node, 'serves', [0], AbortSignal.timeout(PEER_PATIENCE_MS)).then(
        () => true,
        () => false,
      );
    return {
      operations: [...this.#duty.operations(), ...nodeOperations({ replication, log: this.#parts.log, isUp })],
      authenticate: async (credential, options) => {
        if (this.#hasBeenReady || this.ready()) return this.#duty.authenticate(credential, options);
        throw new TopicmuxError('unavailable', 'This node is catching up with Kafka. Try again shortly, or another.');
      },
    };
  }

  /** Resolves when the node can serve, or has tried for a while. */
  async join(listeningAt: string): Promise<void> {
    const { replication } = this;
    const { settings, log } = this.#parts;
    const { advertise = listeningAt, kafka } = settings;
    const url = advertise.includes('://') ? advertise : `${new URL(listeningAt).protocol}//${advertise}`;
    const self = { id: replication.nodeId, url };
    const { sessionTimeoutMs } = kafka;
    const participation = new Participation({ replication, self, sessionTimeoutMs, controlDuty: this.#duty, log });
    this.#participation = participation;
    for (const giveUpAt = performance.now() + START_PATIENCE_MS; performance.now() < giveUpAt; ) {
      if (participation.membership.refusal) throw participation.membership.refusal;
      if (this.ready() && participation.settled) return log.info('Joined the cluster', { node: self.id, url });
      await sleep(systemClock, POLL_MS);
    }
    log.warn('Not ready yet; /readyz will tell when this node can serve', { node: self.id, url });
  }

  ready(): boolean {
    const ready = this.#participation?.ready === true && (this.#hasBeenReady || this.#core.isFounded());
    this.#hasBeenReady ||= ready;
    return ready;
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

  /** The answers of those that give one in time. */
  async #askMembers<T>(method: NodeMethod, args: unknown[]): Promise<T[]> {
    const members = this.#participation?.membership.members ?? [];
    const nodes = this.replication.control.position.nodes.filter(({ id }) => members.includes(id));
    const asked = nodes.map((node) => this.#ask<T>(node, method, args, AbortSignal.timeout(PEER_PATIENCE_MS)));
    return (await Promise.allSettled(asked)).flatMap((answer) => (answer.status === 'fulfilled' ? [answer.value] : []));
  }

  /** The node answers once it has read the control partition as far as this one has. */
  async #ask<T>(node: NodeAddress, method: NodeMethod, args: unknown[], abandon: AbortSignal): Promise<T> {
    if (node.id === this.replication.nodeId || !this.#peers) return this.#service.call(method, args, () => undefined);
    const link = await this.#peers.link(node);
    return link.call(method, [this.replication.control.position.offset, ...args], { abandon });
  }
}
