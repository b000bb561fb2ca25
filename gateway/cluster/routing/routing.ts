/**
 * The lower half of a cluster node. It makes, from the local copies, a store whose calls reach each partition's owner.
 */
import { setMaxListeners } from 'node:events';
import type { Control } from '../../../storage/api/control.js';
import type { RoomHolder, StorageLimits } from '../../../storage/api/quota-turns.js';
import type { GroupMembership, NodeAddress, Replication } from '../../../storage/api/replication.js';
import type { Store } from '../../../storage/api/store.js';
import type { Core } from '../../core/api/core.js';
import { DEFAULT_TENANT, type Tenants } from '../../core/tenants/tenants.js';
import { Lease } from '../leases/lease.js';
import type { NodeStatus, PartitionCalls } from '../links/calls.js';
import { LinkKeys, Moved } from '../links/link-protocol.js';
import { Peers } from '../links/peers.js';
import { RemoteNode } from '../links/remote-node.js';
import type { Agreement } from '../registry/agreement.js';
import { Registration } from '../registry/registration.js';
import { type ClusterPartition, clusterPartition } from './cluster-partition.js';
import { Erasure } from './erasure.js';
import { LocalNode } from './local-node.js';
import { Route } from './route.js';
import { StorageQuotas } from './storage-quotas.js';

const PEER_TIMEOUT_MS = 3000;

export interface RoutingParts extends Pick<Core, 'config' | 'log' | 'tls'> {
  /** Its partitions are this node's copies. */
  store: Store;
  replication: Replication;
  usage: RoomHolder;
  agreement: Agreement;
  tenants: Pick<Tenants, 'tenant' | 'find'>;
}

export class Routing {
  /** The store that the core is built on. */
  readonly store: Store;
  readonly replication: Replication;
  readonly agreement: Agreement;
  readonly keys: LinkKeys;
  readonly lease: Lease;
  readonly local: LocalNode;
  readonly registration: Registration;
  readonly membership: GroupMembership;
  readonly erasure: Erasure;
  readonly controlRoute: Route;
  readonly storageQuotas: StorageQuotas;
  readonly #partitions: ClusterPartition[];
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
    this.lease = new Lease(replication.control);
    this.#peers = new Peers(this.keys, tls?.cert, log);
    this.local = new LocalNode(replication, store, () => this.isFounded());
    const runAt = async (node: NodeAddress): Promise<string | undefined> => (await this.statusOf(node))?.run;
    const self = new Registration({ replication, agreement, log, runAt });
    this.registration = self;
    this.membership = replication.createMembership(() => ({
      node: self.id,
      refusesDeletions: !config.allowDelete,
      standbys: agreement.inForce.standbys,
      draining: self.draining,
    }));
    this.erasure = new Erasure(replication.control, (node, abandon) => this.#reach(node, abandon));

    const routeParts = { self, replication, peers: this.#peers, local: this.local, closing: this.closing };
    const routes = replication.copies.map((copy) => new Route(copy, routeParts));
    this.controlRoute = routes[replication.control.index];
    const link = (node: NodeAddress): Promise<RemoteNode> => this.link(node, { quiet: true });
    const reach = async (node: NodeAddress): Promise<PartitionCalls> => (node.id === self.id ? this.local : link(node));
    const shared = { erasure: this.erasure, self, closing: this.closing, lease: this.lease, reach };
    this.#partitions = store.partitions.map((local) => clusterPartition(local, routes[local.index], shared));
    this.store = store.withPartitions(this.#routeControl(), this.#partitions);
    const limitsOf = this.#limitsOf.bind(this);
    const copies = { membership: this.membership, partitions: store.partitions, holder: parts.usage };
    this.storageQuotas = new StorageQuotas({ ...copies, self, replication, limitsOf, link });
  }

  /** Aborts when the node closes. */
  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  /**
   * Whether the default tenant, which the first owner of the control partition makes, has reached the partitions here.
   */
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

  /** For a routine call, which waits for no new owner. Undefined if this node is the owner. */
  async linkToControlOwner(): Promise<RemoteNode | undefined> {
    const { owner } = this.replication.control.position;
    if (!owner) throw new Moved();
    return owner.id === this.registration.id ? undefined : this.link(owner, { quiet: true });
  }

  /** Undefined if the node cannot be linked to or stays silent. */
  async statusOf(node: NodeAddress): Promise<NodeStatus | undefined> {
    const remote = await this.link(node).catch(() => undefined);
    return remote?.status().catch(() => undefined);
  }

  /** Asks every node in the Kafka group, this one too, and resolves with the answers that come in time. */
  async askMembers<T>(ask: (node: LocalNode | RemoteNode, id: string) => Promise<T>): Promise<T[]> {
    const nodes = this.replication.control.position.nodes.filter(({ id }) => this.membership.members.includes(id));
    const asked = nodes.map((node) =>
      this.#reach(node, AbortSignal.timeout(PEER_TIMEOUT_MS)).then((reached) => ask(reached, node.id)),
    );
    return (await Promise.allSettled(asked)).flatMap((answer) => (answer.status === 'fulfilled' ? [answer.value] : []));
  }

  /** The nodes on which any of the topic's members is reading. Undefined if its owner does not answer. */
  readingNodes(tenant: number, topic: string): Promise<string[] | undefined> {
    return this.#partitions[this.store.partitionOf(tenant, topic).index].readingNodes(tenant, topic);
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

  #limitsOf(tenant: number): StorageLimits {
    const quotas = this.#parts.tenants.tenant(tenant)?.fact.quotas;
    return { maxTopics: quotas?.topics ?? undefined, maxStoredBytes: quotas?.storedBytes ?? undefined };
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
