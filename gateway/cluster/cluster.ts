/**
 * The upper half of a cluster node. It stands on a core that was built on `Routing`'s store, answers other nodes'
 * links, and sends each operation to the node that must run it.
 *
 * Call `join` once the gateway listens. At a shutdown, `handOver` comes before the sockets drain, and `close` before
 * the store closes.
 */
import type { ClusterNode } from '../../sdk/protocol/api.js';
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import type { ClusterStats } from '../../sdk/protocol/stats.js';
import { sleep, systemClock } from '../../storage/api/clock.js';
import type { NodeAddress, RegisteredNode } from '../../storage/api/replication.js';
import type { SteadyClock } from '../../storage/api/steady-clock.js';
import type { AuthenticateOptions, Caller } from '../core/api/caller.js';
import type { Core } from '../core/api/core.js';
import { answerQuestion, type NodeAnswers, type NodeQuestions, type Question } from '../core/api/nodes.js';
import type { AuditAhead } from '../core/audit/audit.js';
import { Identity } from '../core/auth/identity.js';
import { hashKey, sameHash } from '../core/auth/keys.js';
import type { Principal } from '../core/auth/principal.js';
import type { Plane } from '../core/control/control-plane.js';
import type { CoordinatorCall } from '../core/kafka-groups/coordinator.js';
import type { Operation } from '../core/operations/operation.js';
import type { QuotaKeeper } from '../core/tenants/quotas.js';
import { ClockCheck } from './clocks/clock-check.js';
import { MAX_SKEW_MS } from './clocks/clock-vote.js';
import { CATCHING_UP, Health } from './health.js';
import type { GatewayCalls, NodeStatus } from './links/calls.js';
import { LinkServer } from './links/link-server.js';
import { Reachability } from './links/reachability.js';
import { RemoteNode } from './links/remote-node.js';
import { within } from './links/within.js';
import { holdingsOf, nodeOperations, ownCopies, presentLag } from './nodes.js';
import { ControlDuty } from './ownership/control-duty.js';
import { Participation } from './ownership/participation.js';
import type { ClusterQuotas } from './rates/cluster-quotas.js';
import type { RelayReceiver } from './relay/relay-receiver.js';
import { linkService } from './routing/link-service.js';
import type { Routing } from './routing/routing.js';

/** A start that takes longer than this goes on in the background, and `/readyz` tells when it is over. */
const START_TIMEOUT_MS = 30_000;
/** A node that can serve waits this long for its share, so that a small cluster is in balance when a start returns. */
const SETTLE_MS = 5000;
const POLL_MS = 20;
/** Less than the asking node waits, so that it hears of an address that drops packets. */
const REACH_TIMEOUT_MS = 2000;

interface Parts extends Pick<Core, 'config' | 'log' | 'authenticate'> {
  clock: SteadyClock;
  /** Where other nodes reach this one, if that is not where it listens. */
  advertise: string | undefined;
  openPlane(): Plane;
  identify(principal: Principal): Caller;
  quotas: Pick<QuotaKeeper, 'countConnections'>;
  sharedQuotas: Pick<ClusterQuotas, 'charge'>;
  /** The names within a pattern that this node's own subscribers spell out. */
  subscribedNames(tenant: number, pattern: string): Promise<string[]>;
  questions: NodeQuestions;
  relayed: Pick<RelayReceiver, 'receive'>;
}

type Member = Pick<ClusterNode, 'id' | 'self' | 'partitions' | 'control'> & Pick<RegisteredNode, 'kafkaApi'>;

/** This node's listener for Kafka's clients. */
export interface KafkaListener extends Pick<GatewayCalls, 'livesRead'> {
  /** Where clients are told to connect. */
  readonly address: { host: string; port: number };
}

export class Cluster {
  readonly links: LinkServer;
  readonly #routing: Routing;
  readonly #parts: Parts;
  readonly #duty: ControlDuty;
  readonly #clocks: ClockCheck;
  readonly #metricsHashes: Buffer[];
  /** These run from `join` on. */
  #joined: { participation: Participation; health: Health; kafka: KafkaListener | undefined } | undefined;
  /** A node whose links have closed cannot confirm a change, so each would wait for the end of its lease. */
  readonly #stopRenewing = new AbortController();
  #hasBeenReady = false;

  constructor(routing: Routing, parts: Parts) {
    const { replication, registration: self, keys, local } = routing;
    const { config, clock, log, openPlane, identify } = parts;
    this.#routing = routing;
    this.#parts = parts;
    this.#metricsHashes = config.metricsKeys.map(hashKey);
    const restrictions = { allowDelete: config.allowDelete, limits: config.limits };
    this.#duty = new ControlDuty(routing, { restrictions, openPlane, identify });
    this.#clocks = new ClockCheck({
      ...{ clock, self, log },
      registered: () => replication.control.position.nodes,
      matchesBroker: () => replication.matchesBroker(clock, MAX_SKEW_MS),
      link: (node) => routing.link(node, { quiet: true }),
    });
    const gateway: GatewayCalls = {
      operation: (operation, signal) => this.#duty.operation(operation, signal),
      ask: (name, args) => this.#answer(name, args),
      subscribed: (tenant, pattern) => parts.subscribedNames(tenant, pattern),
      coordinate: (call) => this.#duty.coordinate(call),
      audit: (principal, entry) => this.#duty.audit(principal, entry),
      lease: (node) => this.#duty.lease(node),
      charge: (charges) => parts.sharedQuotas.charge(charges),
      countConnections: async (party) => parts.quotas.countConnections(party),
      livesRead: (client, topics) => this.#livesReadHere(client, topics),
      relay: async (batch) => parts.relayed.receive(batch),
      quotas: routing.storageQuotas.calls,
      drain: () => this.#drain(),
      reaches: (node) => this.#reaches(node),
      status: async () => this.#status(),
    };
    this.links = new LinkServer({ self, keys, log, open: () => linkService(replication, local, gateway) });
  }

  /** The control plane's operations, and the cluster's own. */
  operations(): Operation[] {
    const { replication, membership, registration: self } = this.#routing;
    const statusOf = async (node: NodeAddress): Promise<NodeStatus | undefined> =>
      node.id === self.id ? this.#status() : this.#routing.statusOf(node);
    const drain = async (node: NodeAddress): Promise<void> =>
      node.id === self.id ? this.#drain() : (await this.#routing.link(node)).drain();
    const { log } = this.#parts;
    const { auditAhead } = this;
    const own = nodeOperations({ replication, membership, self, log, statusOf, drain, auditAhead });
    return [...this.#duty.operations(), ...own];
  }

  /** Calls the coordinator of Kafka groups, on the control partition's owner. */
  coordinate(call: CoordinatorCall): Promise<unknown> {
    const { controlRoute } = this.#routing;
    return controlRoute.withOwner((owner) => (owner instanceof RemoteNode ? owner : this.#duty).coordinate(call));
  }

  readonly auditAhead: AuditAhead = (caller, entry) =>
    this.#routing.controlRoute.withOwner((owner) =>
      (owner instanceof RemoteNode ? owner : this.#duty).audit(Identity.of(caller).principal, entry),
    );

  /** Sees every key, token and revocation that any node had answered for before the call. */
  async authenticate(credential: string | undefined, options?: AuthenticateOptions): Promise<Caller> {
    // The metrics key opens nothing else, so its socket need not wait for Kafka either.
    const isMetricsKey = (hash: Buffer): boolean => sameHash(hash, hashKey(credential ?? ''));
    const monitoring = options?.monitoring || this.#metricsHashes.some(isMetricsKey);
    if (monitoring && this.#routing.isFounded()) return this.#parts.authenticate(credential, options);
    const problem = this.#hasBeenReady ? this.#joined?.participation.clockProblem : this.problem();
    if (problem) throw new TopicmuxError('unavailable', problem);
    if (credential) await this.#routing.lease.confirm();
    return this.#parts.authenticate(credential, options);
  }

  /** Resolves when the node can serve, or has tried for a while, or has said why it cannot. */
  async join(listeningAt: string, kafka: KafkaListener | undefined): Promise<void> {
    const { replication, registration, agreement, membership, store, closing } = this.#routing;
    const { advertise = listeningAt, log } = this.#parts;
    const url = advertise.includes('://') ? advertise : `${new URL(listeningAt).protocol}//${advertise}`;
    const reachability = new Reachability({
      ...{ self: registration, url, log },
      registered: () => replication.control.position.nodes,
      link: (node) => this.#routing.link(node, { quiet: true }),
    });
    const shared = { replication, registration, agreement, membership, clocks: this.#clocks, reachability, log };
    const duties = { controlDuty: this.#duty, store, obstacle: () => this.#obstacleToCopying() };
    const participation = new Participation({ ...shared, ...duties, url, kafkaApi: kafka?.address });
    this.#joined = { participation, health: new Health({ ...shared, participation, closing }), kafka };
    const askForLease = async (): Promise<number> =>
      ((await this.#routing.linkToControlOwner()) ?? this.#duty).lease(registration.id);
    void this.#routing.lease.keep(askForLease, this.#stopRenewing.signal);
    const giveUpAtMs = performance.now() + START_TIMEOUT_MS;
    let settleByMs = Infinity;
    for (; performance.now() < giveUpAtMs; await sleep(systemClock, POLL_MS)) {
      if (participation.clockProblem ?? participation.loss ?? reachability.problem) break;
      if (membership.refusal) throw membership.refusal;
      if (this.problem()) continue;
      settleByMs = Math.min(settleByMs, performance.now() + SETTLE_MS);
      if (participation.settled || performance.now() > settleByMs)
        return log.info('Joined the cluster', { node: registration.id, url });
    }
    log.warn('Not ready yet; /readyz will tell when this node can serve', { node: registration.id, url });
  }

  /** Why the node is not ready. */
  problem(): string | undefined {
    if (!this.#joined) return CATCHING_UP;
    const { health } = this.#joined;
    const problem = health.problem ?? (this.#hasBeenReady || this.#routing.isFounded() ? undefined : CATCHING_UP);
    this.#hasBeenReady ||= problem === undefined;
    return problem;
  }

  /** The nodes that are in the Kafka group, in the order of their ids. This one is always among them. */
  members(): Member[] {
    const { replication, registration, membership } = this.#routing;
    return [...new Set([registration.id, ...membership.members])].sort().map((id) => ({
      ...holdingsOf(replication, id),
      id,
      self: id === registration.id,
      kafkaApi: replication.control.position.nodes.find((node) => node.id === id)?.kafkaApi,
    }));
  }

  stats(): ClusterStats | undefined {
    return this.#joined?.health.stats;
  }

  /** This node answers even while it is out of the Kafka group. */
  async ask<Name extends Question>(name: Name, ...args: Parameters<NodeQuestions[Name]>): Promise<NodeAnswers<Name>> {
    const { members } = this.#routing.membership;
    const [own, others] = await Promise.all([
      this.#answer(name, args),
      this.#routing.askMembers(async (node) => (node instanceof RemoteNode ? [await node.ask(name, args)] : [])),
    ]);
    const answers = [own, ...others.flat()] as NodeAnswers<Name>['answers'];
    const silent = members.filter((id) => !answers.some(({ node }) => node === id));
    return { answers, unreachable: silent.length > 0 ? silent : undefined };
  }

  async #answer(name: Question, args: unknown[]): ReturnType<GatewayCalls['ask']> {
    return { node: this.#routing.registration.id, answer: await answerQuestion(this.#parts.questions, name, args) };
  }

  /** Over all nodes. One that does not answer is taken to have no subscribers. */
  async subscribedNames(tenant: number, pattern: string): Promise<string[]> {
    const answers = await this.#routing.askMembers(async (node) =>
      node instanceof RemoteNode ? node.subscribed(tenant, pattern) : this.#parts.subscribedNames(tenant, pattern),
    );
    return answers.flat();
  }

  /** Over all nodes. One that does not answer is taken to have no connections. */
  async livesRead(client: string, topics: string[]): Promise<number[][]> {
    const answers = await this.#routing.askMembers((node) =>
      node instanceof RemoteNode ? node.livesRead(client, topics) : this.#livesReadHere(client, topics),
    );
    return topics.map((_, index) => answers.flatMap((answer) => answer[index]));
  }

  async #drain(): Promise<void> {
    const { registration } = this.#routing;
    if (!registration.draining) this.#parts.log.info("Handing this node's share to the others");
    registration.draining = true;
  }

  async #reaches(id: string): Promise<boolean> {
    const node = this.#routing.replication.control.position.nodes.find((each) => each.id === id);
    const link = node && (await within(REACH_TIMEOUT_MS, this.#routing.link(node)).catch(() => undefined));
    return link !== undefined;
  }

  #status(): NodeStatus {
    const { replication, registration, membership } = this.#routing;
    return {
      ...this.#clocks.read(),
      run: registration.run,
      problem: this.problem(),
      draining: registration.draining,
      loss: this.#joined?.participation.loss,
      copies: ownCopies(replication, membership, registration.id),
      lagMs: presentLag(this.#joined?.participation.lagMs ?? Infinity),
    };
  }

  /** A new copy would lack what Kafka has lost. The note of a loss may be on its way, and binds no node that is newer. */
  async #obstacleToCopying(): Promise<string | undefined> {
    const { replication, membership } = this.#routing;
    const away = replication.control.position.nodes.filter(({ id }) => !membership.members.includes(id));
    const statuses = await Promise.all(away.map((node) => this.#routing.statusOf(node)));
    const at = statuses.findIndex((status) => status?.loss);
    if (at >= 0) return `Node ${away[at].id} has stopped serving: ${statuses[at]?.loss}`;
    await replication.control.current();
    return this.#joined?.participation.loss;
  }

  async #livesReadHere(client: string, topics: string[]): Promise<number[][]> {
    return this.#joined?.kafka?.livesRead(client, topics) ?? topics.map(() => []);
  }

  /** A node that is alone keeps its partitions until `close`, for the requests that it has accepted. */
  async handOver(): Promise<void> {
    this.#stopRenewing.abort();
    if (this.#routing.membership.members.length > 1) await this.#joined?.participation.leave();
    this.links.close();
  }

  async close(): Promise<void> {
    this.#stopRenewing.abort();
    this.#routing.close();
    await this.#joined?.participation.leave();
    await this.#routing.replication.close();
  }
}
