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
import type { GroupMembership, GroupTable, MemberSettings, PartitionCopy } from '../api/replication.js';
import { assign, type Member } from './assignment.js';
import type { PhysicalTopic } from './topic.js';

const PROTOCOL_TYPE = 'topicmux';
/** Nodes that differ in it cannot read each other's tables, and Kafka keeps them out of one group. */
const PROTOCOL = 'topicmux-2';
const LANE = 'group';
const HEARTBEAT_MS = 250;
/** No claim can be confirmed during a rebalance, so a node that has more copies to build asks for one only so often. */
const REBALANCE_PAUSE_MS = 500;
const NO_TABLE: GroupTable = { members: [], assignment: [], holders: [], leaving: [], rebuilding: [] };
const REJOIN = ['REBALANCE_IN_PROGRESS', 'ILLEGAL_GENERATION', 'UNKNOWN_MEMBER_ID', 'MEMBER_ID_REQUIRED'];

interface Options {
  topic: PhysicalTopic;
  self(): MemberSettings;
  /** Those of the data partitions. */
  copies: readonly Pick<PartitionCopy, 'index' | 'state' | 'position' | 'events'>[];
  sessionTimeoutMs: number;
  report: Report;
}

export class Membership implements GroupMembership {
  readonly events = new EventEmitter().setMaxListeners(0);
  members = NO_TABLE.members;
  assignment = NO_TABLE.assignment;
  holders = NO_TABLE.holders;
  leaving = NO_TABLE.leaving;
  rebuilding = NO_TABLE.rebuilding;
  refusal: Error | undefined;
  readonly #options: Options;
  readonly #group: string;
  #stop = new AbortController();
  #coordinator: BrokerAddress | undefined;
  #memberId = '';
  #generation: number | undefined;
  #running: Promise<void> | undefined;
  /** What this node said when it last joined. */
  #told: Member | undefined;
  #joinedAtMs = -Infinity;
  #wake = new AbortController();

  constructor(options: Options) {
    this.#options = options;
    this.#group = `topicmux.${options.topic.name}`;
    for (const { events } of options.copies) events.on('state', () => this.#wake.abort());
  }

  get active(): boolean {
    return this.#running !== undefined;
  }

  get informed(): boolean {
    const { standbys, draining, ready } = this.#describe();
    const told = this.#told;
    if (this.#generation === undefined) return false;
    return (
      told?.standbys === standbys && told.draining === draining && ready.every((index) => told.ready.includes(index))
    );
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
    this.#wake.abort();
    this.#options.topic.connections.interrupt(LANE);
    await this.#running;
    this.#running = this.#generation = this.#told = undefined;
    Object.assign(this, NO_TABLE);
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
      this.#wake = new AbortController();
      try {
        if (this.#hasNews()) this.#generation = undefined;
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
      await sleep(systemClock, HEARTBEAT_MS, this.#wake.signal);
    }
  }

  #hasNews(): boolean {
    if (this.informed) return false;
    const { copies, self } = this.#options;
    const { node } = self();
    const hasShare = copies.every(({ index, state }) => state === 'ready' || !this.holders[index]?.includes(node));
    return hasShare || performance.now() - this.#joinedAtMs >= REBALANCE_PAUSE_MS;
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
      INCONSISTENT_GROUP_PROTOCOL: 'A node of an earlier release, or another program, is in that group. Stop it.',
    };
    const remedy = remedies[brokerCodeOf(error) ?? ''];
    if (!remedy) return undefined;
    return misconfigured(`Cannot join the Kafka group ${this.#group} (${explain(error)}). ${remedy}`, error);
  }

  async #heartbeat(generation: number): Promise<void> {
    await heartbeatV3.api.async(await this.#connection(), this.#group, generation, this.#memberId, null);
  }

  #describe(): Member {
    const { copies } = this.#options;
    const self = this.#options.self();
    const owns = [...this.assignment.keys()].filter((index) => this.assignment[index] === self.node);
    const inState = (wanted: string): number[] => copies.flatMap(({ state, index }) => (state === wanted ? index : []));
    const offsets = copies.map(({ position }) => position.offset);
    return { ...self, owns, ready: inState('ready'), building: inState('building'), offsets };
  }

  async #join(): Promise<void> {
    const { copies, sessionTimeoutMs: timeoutMs } = this.#options;
    const connection = await this.#connection();
    const me = this.#describe();
    const protocols = [{ name: PROTOCOL, metadata: Buffer.from(JSON.stringify(me)) }];
    const group = this.#group;
    const join = joinGroupV5.api.async(
      connection,
      group,
      timeoutMs,
      timeoutMs,
      this.#memberId,
      null,
      PROTOCOL_TYPE,
      protocols,
    );
    const { memberId, generationId, members } = await join;
    this.#memberId = memberId;
    // Only the group's leader is told the members. It gives each of them the whole table.
    const all = members.map(({ metadata }) => JSON.parse(metadata.toString()) as Member);
    const table = all.length > 0 ? assign(all, copies.length) : NO_TABLE;
    const assignment = Buffer.from(JSON.stringify(table));
    const shares = members.map(({ memberId }) => ({ memberId, assignment }));
    const synced = await syncGroupV3.api.async(connection, group, generationId, memberId, null, null, null, shares);
    Object.assign(this, JSON.parse(synced.assignment.toString()) as GroupTable);
    this.#told = me;
    this.#joinedAtMs = performance.now();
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
