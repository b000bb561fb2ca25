/**
 * This node's place in the Kafka group that shares out the partitions.
 *
 * The group's assignment is only advice: the claims in each partition decide who may write.
 * So a node keeps what it was given through a rebalance, and
 * while the coordinator is out of reach, and stops only when the partition has been given to another.
 */
import { EventEmitter } from 'node:events';
import {
  type Connection,
  findCoordinatorV2,
  heartbeatV3,
  joinGroupV5,
  leaveGroupV3,
  syncGroupV3,
} from '@platformatic/kafka';
import { sleep, systemClock } from '../api/clock.js';
import type { Report } from '../api/failures.js';
import { brokerCodeOf, explain, misconfigured } from '../api/kafka-errors.js';
import type { BrokerAddress } from '../api/kafka-settings.js';
import type { GroupMembership } from '../api/replication.js';
import { assign, type Member } from './assignment.js';
import type { PhysicalTopic } from './topic.js';

const PROTOCOL = 'topicmux';
const LANE = 'group';
const HEARTBEAT_MS = 250;
const REJOIN = ['REBALANCE_IN_PROGRESS', 'ILLEGAL_GENERATION', 'UNKNOWN_MEMBER_ID', 'MEMBER_ID_REQUIRED'];

interface Options {
  topic: PhysicalTopic;
  self(): Omit<Member, 'owns'>;
  /** How many partitions there are, the control partition included. */
  partitions: number;
  sessionTimeoutMs: number;
  report: Report;
}

export class Membership implements GroupMembership {
  readonly events = new EventEmitter().setMaxListeners(0);
  assignment: readonly string[] = [];
  members: readonly string[] = [];
  refusal: Error | undefined;
  readonly #options: Options;
  readonly #group: string;
  #stop = new AbortController();
  #coordinator: BrokerAddress | undefined;
  #memberId = '';
  #generation: number | undefined;
  #running: Promise<void> | undefined;

  constructor(options: Options) {
    this.#options = options;
    this.#group = `topicmux.${options.topic.name}`;
  }

  get active(): boolean {
    return this.#running !== undefined;
  }

  start(): void {
    this.#stop = new AbortController();
    this.#running = this.#run();
  }

  async confirm(): Promise<boolean> {
    const generation = this.#generation;
    if (generation === undefined) return false;
    return this.#heartbeat(generation).then(
      () => generation === this.#generation,
      () => false,
    );
  }

  async leave(): Promise<void> {
    if (!this.#running) return;
    this.#stop.abort();
    this.#options.topic.connections.interrupt(LANE);
    await this.#running;
    this.#running = this.#generation = undefined;
    this.assignment = this.members = [];
    this.events.emit('changed');
    if (this.#memberId === '') return;
    const members = [{ memberId: this.#memberId, groupInstanceId: null }];
    this.#memberId = '';
    try {
      await leaveGroupV3.api.async(await this.#connection(), this.#group, members);
    } catch (error) {
      const message = 'Could not leave the Kafka group; the others take over when its session times out';
      this.#options.report('warn', message, { reason: explain(error) });
    }
  }

  async #run(): Promise<void> {
    const { signal } = this.#stop;
    let reported = false;
    while (!signal.aborted) {
      try {
        if (this.#generation === undefined) await this.#join();
        else await this.#heartbeat(this.#generation);
        reported = false;
      } catch (error) {
        if (signal.aborted) return;
        if (this.#mustRejoin(error)) continue;
        this.#coordinator = undefined;
        this.refusal = this.#refusalIn(error);
        if (!reported && (this.refusal || this.assignment.length > 0)) {
          this.#options.report('warn', "Cannot reach the Kafka group's coordinator", { reason: explain(error) });
          reported = true;
        }
        if (this.refusal) this.events.emit('changed');
      }
      await sleep(systemClock, HEARTBEAT_MS, signal);
    }
  }

  #mustRejoin(error: unknown): boolean {
    const code = brokerCodeOf(error) ?? '';
    if (!REJOIN.includes(code)) return false;
    this.#generation = undefined;
    if (code === 'UNKNOWN_MEMBER_ID') this.#memberId = '';
    if (code === 'MEMBER_ID_REQUIRED') this.#memberId = (error as { response: { memberId: string } }).response.memberId;
    return true;
  }

  #refusalIn(error: unknown): Error | undefined {
    const remedies: Record<string, string> = {
      GROUP_AUTHORIZATION_FAILED: 'Give this Kafka user Read on that group.',
      INVALID_SESSION_TIMEOUT: "Choose a --kafka-session-timeout within the brokers' group.*.session.timeout.ms.",
      INCONSISTENT_GROUP_PROTOCOL: 'Another program is using that group. Stop it.',
    };
    const remedy = remedies[brokerCodeOf(error) ?? ''];
    if (!remedy) return undefined;
    return misconfigured(`Cannot join the Kafka group ${this.#group} (${explain(error)}). ${remedy}`, error);
  }

  async #heartbeat(generation: number): Promise<void> {
    await heartbeatV3.api.async(await this.#connection(), this.#group, generation, this.#memberId, null);
  }

  async #join(): Promise<void> {
    const { self, partitions, sessionTimeoutMs: timeoutMs } = this.#options;
    const connection = await this.#connection();
    const owns = [...this.assignment.keys()].filter((index) => this.assignment[index] === self().node);
    const me: Member = { ...self(), owns };
    const protocols = [{ name: PROTOCOL, metadata: Buffer.from(JSON.stringify(me)) }];
    const group = this.#group;
    const join = joinGroupV5.api.async(
      connection,
      group,
      timeoutMs,
      timeoutMs,
      this.#memberId,
      null,
      PROTOCOL,
      protocols,
    );
    const { memberId, generationId, members } = await join;
    this.#memberId = memberId;
    // Only the group's leader is told the members. It gives each of them the whole table.
    const all = members.map(({ metadata }) => JSON.parse(metadata.toString()) as Member);
    const table = { members: all.map(({ node }) => node), assignment: assign(all, partitions) };
    const assignment = Buffer.from(JSON.stringify(table));
    const shares = members.map(({ memberId }) => ({ memberId, assignment }));
    const synced = await syncGroupV3.api.async(connection, group, generationId, memberId, null, null, null, shares);
    ({ members: this.members, assignment: this.assignment } = JSON.parse(synced.assignment.toString()));
    this.#generation = generationId;
    this.refusal = undefined;
    this.events.emit('changed');
  }

  async #connection(): Promise<Connection> {
    const { topic, sessionTimeoutMs } = this.#options;
    const find = (connection: Connection): Promise<findCoordinatorV2.FindCoordinatorResponse> =>
      findCoordinatorV2.api.async(connection, 0, [this.#group]);
    this.#coordinator ??= (await topic.askAny(find)).coordinators[0];
    // A join waits for the slowest member, for up to a session.
    return topic.connections.get(this.#coordinator, { name: LANE, timeoutMs: sessionTimeoutMs + 3000 });
  }
}
