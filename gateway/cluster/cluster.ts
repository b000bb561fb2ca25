/**
 * The upper half of a cluster node. It stands on a core that was built on `Routing`'s store, answers other nodes'
 * links, and sends each operation to the node that must run it.
 *
 * Call `join` once the gateway listens. At a shutdown, `handOver` comes before the sockets drain, and `close` before
 * the store closes.
 */
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import type { ClusterStats } from '../../sdk/protocol/stats.js';
import { sleep, systemClock } from '../../storage/api/clock.js';
import type { NodeAddress } from '../../storage/api/replication.js';
import type { SteadyClock } from '../../storage/api/steady-clock.js';
import type { AuthenticateOptions, Caller } from '../core/api/caller.js';
import type { Core } from '../core/api/core.js';
import { hashKey, sameHash } from '../core/auth/keys.js';
import type { Plane } from '../core/control/control-plane.js';
import type { Operation } from '../core/operations/operation.js';
import type { GatewayCalls, NodeStatus } from './calls.js';
import { ClockCheck } from './clock-check.js';
import { MAX_SKEW_MS } from './clock-vote.js';
import { ControlDuty } from './control-duty.js';
import { CATCHING_UP, Health } from './health.js';
import { LinkServer } from './link-server.js';
import { linkService } from './link-service.js';
import { nodeOperations } from './nodes.js';
import { Participation } from './participation.js';
import { RemoteNode } from './remote-node.js';
import type { Routing } from './routing.js';

/** A start that takes longer than this goes on in the background, and `/readyz` tells when it is over. */
const START_TIMEOUT_MS = 30_000;
const POLL_MS = 20;

interface Parts extends Pick<Core, 'config' | 'log' | 'authenticate'> {
  clock: SteadyClock;
  /** Where other nodes reach this one, if that is not where it listens. */
  advertise: string | undefined;
  openPlane(): Plane;
  /** The names within a pattern that this node's own subscribers spell out. */
  subscribedNames(tenant: number, pattern: string): string[];
}

export class Cluster {
  readonly links: LinkServer;
  readonly #routing: Routing;
  readonly #parts: Parts;
  readonly #duty: ControlDuty;
  readonly #clocks: ClockCheck;
  readonly #metricsHashes: Buffer[];
  /** These two run from `join` on. */
  #joined: { participation: Participation; health: Health } | undefined;
  #hasBeenReady = false;

  constructor(routing: Routing, parts: Parts) {
    const { replication, registration: self, keys, local } = routing;
    const { config, clock, log, openPlane, authenticate } = parts;
    this.#routing = routing;
    this.#parts = parts;
    this.#metricsHashes = config.metricsKeys.map(hashKey);
    const restrictions = { allowDelete: config.allowDelete, limits: config.limits };
    this.#duty = new ControlDuty(routing, { restrictions, openPlane, authenticate });
    this.#clocks = new ClockCheck({
      ...{ clock, self, log },
      registered: () => replication.control.position.nodes,
      matchesBroker: () => replication.matchesBroker(clock, MAX_SKEW_MS),
      link: (node) => routing.link(node, { quiet: true }),
    });
    const gateway: GatewayCalls = {
      operation: (operation, signal) => this.#duty.operation(operation, signal),
      subscribed: async (tenant, pattern) => parts.subscribedNames(tenant, pattern),
      status: async () => ({ ...this.#clocks.read(), run: self.run, problem: this.problem() }),
    };
    this.links = new LinkServer({ self, keys, log, open: () => linkService(replication, local, gateway) });
  }

  /** The control plane's operations, and the cluster's own. */
  operations(): Operation[] {
    const { replication, registration: self } = this.#routing;
    const statusOf = async (node: NodeAddress): Promise<Partial<NodeStatus> | undefined> =>
      node.id === self.id ? { problem: this.problem() } : this.#routing.statusOf(node);
    return [...this.#duty.operations(), ...nodeOperations({ replication, self, log: this.#parts.log, statusOf })];
  }

  async authenticate(credential: string | undefined, options?: AuthenticateOptions): Promise<Caller> {
    // The metrics key opens nothing else, so its socket need not wait for Kafka either.
    const isMetricsKey = (hash: Buffer): boolean => sameHash(hash, hashKey(credential ?? ''));
    const monitoring = options?.monitoring || this.#metricsHashes.some(isMetricsKey);
    if (monitoring && this.#routing.isFounded()) return this.#parts.authenticate(credential, options);
    const problem = this.#hasBeenReady ? this.#joined?.participation.clockProblem : this.problem();
    if (problem) throw new TopicmuxError('unavailable', problem);
    return this.#duty.authenticate(credential, options);
  }

  /** Resolves when the node can serve, or has tried for a while, or has said what is wrong with its clock. */
  async join(listeningAt: string): Promise<void> {
    const { replication, registration, agreement, membership, closing } = this.#routing;
    const { advertise = listeningAt, log } = this.#parts;
    const url = advertise.includes('://') ? advertise : `${new URL(listeningAt).protocol}//${advertise}`;
    const shared = { replication, registration, agreement, membership, clocks: this.#clocks, log };
    const participation = new Participation({ ...shared, url, controlDuty: this.#duty });
    this.#joined = { participation, health: new Health({ ...shared, participation, closing }) };
    const giveUpAtMs = performance.now() + START_TIMEOUT_MS;
    for (; performance.now() < giveUpAtMs && !participation.clockProblem; await sleep(systemClock, POLL_MS)) {
      if (membership.refusal) throw membership.refusal;
      if (!this.problem() && participation.settled)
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

  stats(): ClusterStats | undefined {
    return this.#joined?.health.stats;
  }

  /** Over all nodes. One that does not answer is taken to have no subscribers. */
  async subscribedNames(tenant: number, pattern: string): Promise<string[]> {
    const answers = await this.#routing.askMembers(async (node) =>
      node instanceof RemoteNode ? node.subscribed(tenant, pattern) : this.#parts.subscribedNames(tenant, pattern),
    );
    return answers.flat();
  }

  /** A node that is alone keeps its partitions until `close`, for the requests that it has accepted. */
  async handOver(): Promise<void> {
    if (this.#routing.membership.members.length > 1) await this.#joined?.participation.leave();
    this.links.close();
  }

  async close(): Promise<void> {
    this.#routing.close();
    await this.#joined?.participation.leave();
    await this.#routing.replication.close();
  }
}
