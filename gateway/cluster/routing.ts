/** The lower half of a cluster node. It makes, from the local copies, a store whose calls reach each partition's owner. */
import { setMaxListeners } from 'node:events';
import type { Control } from '../../storage/api/control.js';
import type { GroupMembership, NodeAddress, Replication } from '../../storage/api/replication.js';
import type { Store } from '../../storage/api/store.js';
import type { Core } from '../core/api/core.js';
import { DEFAULT_TENANT, type Tenants } from '../core/tenants/tenants.js';
import type { Agreement } from './agreement.js';
import type { NodeStatus, PartitionCalls } from './calls.js';
import { clusterPartition } from './cluster-partition.js';
import { Erasure } from './erasure.js';
import { LinkKeys } from './link-protocol.js';
import { LocalNode } from './local-node.js';
import { Peers } from './peers.js';
import { isNearQuota } from './quota-margin.js';
import { Registration } from './registration.js';
import { RemoteNode } from './remote-node.js';
import { Route } from './route.js';

const PEER_TIMEOUT_MS = 3000;

export interface RoutingParts extends Pick<Core, 'config' | 'log' | 'tls'> {
  /** Its partitions are this node's copies. */
  store: Store;
  replication: Replication;
  agreement: Agreement;
  tenants: Pick<Tenants, 'tenant' | 'find'>;
}

export class Routing {
  /** The store that the core is built on. */
  readonly store: Store;
  readonly replication: Replication;
  readonly agreement: Agreement;
  readonly keys: LinkKeys;
  readonly local: LocalNode;
  readonly registration: Registration;
  readonly membership: GroupMembership;
  readonly erasure: Erasure;
  readonly controlRoute: Route;
  readonly #parts: RoutingParts;
  readonly #peers: Peers;
  readonly #closing = new AbortController();
  #founded = false;

  constructor(parts: RoutingParts) {
    const { config, log, tls, store, replication, agreement } = parts;
    setMaxListeners(0, this.closing);
    this.#parts = parts;
    this.replication = replication;
    this.agreement = agreement;
    this.keys = new LinkKeys(store.deriveSecret('link'), config.adminKeys);
    this.#peers = new Peers(this.keys, tls?.cert, log);
    this.local = new LocalNode(replication, store.partitions, () => this.isFounded());
    const runAt = async (node: NodeAddress): Promise<string | undefined> => (await this.statusOf(node))?.run;
    const self = new Registration({ replication, agreement, log, runAt });
    this.registration = self;
    this.membership = replication.createMembership(() => ({ node: self.id, refusesDeletions: !config.allowDelete }));
    this.erasure = new Erasure(replication.control, (node, abandon) => this.#reach(node, abandon));

    const routeParts = { self, replication, peers: this.#peers, local: this.local, closing: this.closing };
    const routes = replication.copies.map((copy) => new Route(copy, routeParts));
    this.controlRoute = routes[replication.control.index];
    const shared = { erasure: this.erasure, shareUsage: this.#shareUsage.bind(this) };
    const partitions = store.partitions.map((local) => clusterPartition(local, routes[local.index], shared));
    this.store = store.withPartitions(this.#routeControl(), partitions);
  }

  /** Aborts when the node closes. */
  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  /** Whether the default tenant, which the first owner of the control partition makes, has reached the partitions here. */
  isFounded(): boolean {
    const { tenants, store } = this.#parts;
    this.#founded ||= store.hasRules(tenants.find(DEFAULT_TENANT)?.id ?? 0);
    return this.#founded;
  }

  /** Links to a node. What the result gives has a few seconds to answer. `quiet` leaves a failure out of the log. */
  async link(node: NodeAddress, options?: { quiet: boolean }): Promise<RemoteNode> {
    const link = await this.#peers.link(node, options);
    return new RemoteNode(link, this.replication, { abandon: AbortSignal.timeout(PEER_TIMEOUT_MS) });
  }

  /** Undefined if the node cannot be linked to or stays silent. One of an earlier release refuses the call, but is up. */
  async statusOf(node: NodeAddress): Promise<Partial<NodeStatus> | undefined> {
    const remote = await this.link(node).catch(() => undefined);
    return remote?.status().catch(() => (remote.silent ? undefined : {}));
  }

  /** Asks every node in the Kafka group, this one too, and resolves with the answers that come in time. */
  async askMembers<T>(ask: (node: LocalNode | RemoteNode) => Promise<T>): Promise<T[]> {
    const nodes = this.replication.control.position.nodes.filter(({ id }) => this.membership.members.includes(id));
    const asked = nodes.map((node) => this.#reach(node, AbortSignal.timeout(PEER_TIMEOUT_MS)).then(ask));
    return (await Promise.allSettled(asked)).flatMap((answer) => (answer.status === 'fulfilled' ? [answer.value] : []));
  }

  /** Fails the calls that are waiting for an owner or for another node. */
  close(): void {
    this.#closing.abort();
    this.#peers.close();
  }

  async #reach(node: NodeAddress, abandon: AbortSignal): Promise<LocalNode | RemoteNode> {
    if (node.id === this.registration.id) return this.local;
    return new RemoteNode(await this.#peers.link(node), this.replication, { abandon });
  }

  #shareUsage(tenant: number, index: number): Promise<unknown> | undefined {
    const { tenants, store } = this.#parts;
    const quotas = tenants.tenant(tenant)?.fact.quotas;
    if (!quotas || (typeof quotas.topics !== 'number' && typeof quotas.storedBytes !== 'number')) return undefined;
    const catchUp = (node: PartitionCalls): Promise<void> => node.catchUp(index);
    return isNearQuota(quotas, tenant, store.partitions).then((near) => (near ? this.askMembers(catchUp) : []));
  }

  /** Every node reads its own copy of the control partition. Only its owner runs the operations that write to it. */
  #routeControl(): Control {
    const { control } = this.#parts.store;
    const copy = this.replication.control;
    return {
      get: control.get.bind(control),
      list: control.list.bind(control),
      mapAll: control.mapAll.bind(control),
      watch: control.watch.bind(control),
      // A write without changes only waits for earlier ones to be durable. All that a follower holds already is.
      write: async (changes) => (changes.length > 0 || copy.leading ? control.write(changes) : undefined),
      erase: (deadlineMs) => this.erasure.erase(this.controlRoute, deadlineMs),
    };
  }
}
