/**
 * The members of one Kafka group, and their rebalances. In a rebalance every member joins again, the leader is sent
 * their subscriptions, and its assignments are handed out. Both are opaque bytes here, so any assignor works.
 *
 * Invariant: a generation begins only when every member of the last one has joined again, left or timed out. That
 * holds across a restart too, since the members are stored. Subscriptions and assignments hold topics' names, so they
 * never are: a restored group starts by rebalancing, and meanwhile takes its members' commits.
 */
import type { KafkaGroupState } from '../../../sdk/protocol/kafka-groups.js';
import type { Clock } from '../../../storage/api/clock.js';
import type { Party } from '../../scheduling/party.js';
import type { SharedMemory } from '../../scheduling/shared-memory.js';
import type { KafkaGroupFact, KafkaMemberFact } from '../control/facts.js';
import { Holding, Member, NOTHING } from './member.js';
import type { GroupDescription, Join, Joined, MemberClaim, MemberName, Refusal, Sync, Synced } from './protocol.js';

export const MAX_MEMBERS = 1000;
/** An empty group waits this long after each newcomer, so that members which start together rebalance once. */
const GATHER_MS = 250;

type Stored = Pick<KafkaGroupFact, 'protocolType' | 'generation' | 'beganAt' | 'members'>;

interface Parts {
  clock: Clock;
  memory: SharedMemory;
  /** Called when `stored` has changed in a way that must be durable before any member hears of it. */
  changed(): void;
}

export class Group {
  state: KafkaGroupState = 'Empty';
  readonly #parts: Parts;
  /** Oldest first. */
  readonly #members = new Map<string, Member>();
  readonly #assignments: Holding;
  #protocolType: string;
  #generation: number;
  #beganAt: number | undefined;
  /** Whether this generation began under another coordinator. */
  #restored: boolean;
  #protocol = '';
  #leader = '';
  #gathering = false;
  #cancelTimeout: (() => void) | undefined;

  constructor(stored: Stored, parts: Parts) {
    this.#parts = parts;
    this.#assignments = new Holding(parts.memory);
    this.#protocolType = stored.protocolType;
    this.#generation = stored.generation;
    this.#beganAt = stored.beganAt;
    this.#restored = stored.members.length > 0;
    for (const fact of stored.members) this.#add(this.#newMember(fact));
    if (this.#members.size > 0) this.#rebalance();
  }

  get stored(): Stored {
    const members = this.#all.map(({ fact }) => fact);
    return { protocolType: this.#protocolType, generation: this.#generation, beganAt: this.#beganAt, members };
  }

  /**
   * When the generation began, if that was before a restart. Nobody knows any more which life of a topic its members
   * were reading, so a topic that is younger may have taken the place of theirs.
   */
  get restoredFromMs(): number | undefined {
    return this.#restored ? this.#beganAt : undefined;
  }

  get memberCount(): number {
    return this.#members.size;
  }

  /** With `newId`, the client joins under that id: as a new member, or in the place of its static predecessor. */
  async join(party: Party, join: Join, newId: string | undefined): Promise<Joined | Refusal> {
    const known = newId === undefined ? this.#identify(join) : this.#withInstance(join.instanceId);
    if (typeof known === 'string') return known;
    if (!this.#accepts(join, known)) return 'INCONSISTENT_GROUP_PROTOCOL';
    if (!known && this.#members.size >= MAX_MEMBERS) return 'GROUP_MAX_SIZE_REACHED';
    const { instanceId, sessionTimeoutMs, rebalanceTimeoutMs } = join;
    const member = known ?? this.#newMember({ id: newId as string, instanceId, sessionTimeoutMs, rebalanceTimeoutMs });
    const { state } = this;
    const unchanged = member.hasProtocols(join.protocols);
    const topicsBefore = newId === undefined ? undefined : member.topicsFor(this.#protocol)?.join();
    if (!member.update(party, join)) return 'GROUP_MAX_SIZE_REACHED';
    this.#protocolType = join.protocolType;

    if (!known) this.#add(member);
    else if (newId !== undefined) {
      const leader = this.#leader;
      this.#succeed(member, newId);
      const sameTopics = member.topicsFor(this.#protocol)?.join() === topicsBefore;
      if (state === 'Stable' && sameTopics && elect(this.#all).includes(this.#protocol)) {
        const joined = this.#joined(member);
        if (join.skipsAssignment) return { ...joined, skipAssignment: newId === this.#leader };
        // Under its predecessor's name an older leader does not know itself, and so does not assign again.
        return { ...joined, leader, members: [] };
      }
    } else if (
      unchanged &&
      (state === 'CompletingRebalance' || (state === 'Stable' && join.memberId !== this.#leader))
    ) {
      // It has missed the answer. A leader that joins again wants to assign again, for example because of a new topic.
      member.heard();
      return this.#joined(member);
    }
    member.refuse('REBALANCE_IN_PROGRESS');
    return new Promise((resolve) => {
      member.joining = resolve;
      member.heard();
      this.#gathering ||= state === 'Empty';
      this.#rebalance();
    });
  }

  async sync(party: Party, sync: Sync): Promise<Synced | Refusal> {
    const member = this.#current(sync);
    if (typeof member === 'string') return member;
    if (this.state === 'PreparingRebalance') return 'REBALANCE_IN_PROGRESS';
    const differs = (given: string | null, own: string): boolean => given !== null && given !== own;
    if (differs(sync.protocolType, this.#protocolType) || differs(sync.protocol, this.#protocol)) {
      return 'INCONSISTENT_GROUP_PROTOCOL';
    }
    if (this.state === 'CompletingRebalance' && sync.memberId === this.#leader && !this.#assign(party, sync)) {
      return 'GROUP_MAX_SIZE_REACHED';
    }
    if (this.state === 'Stable') return this.#synced(member);
    member.refuse('REBALANCE_IN_PROGRESS');
    return new Promise((resolve) => {
      member.syncing = resolve;
      member.heard();
    });
  }

  heartbeat(claim: MemberClaim): Refusal | undefined {
    const member = this.#current(claim);
    if (typeof member === 'string') return member;
    return this.state === 'PreparingRebalance' ? 'REBALANCE_IN_PROGRESS' : undefined;
  }

  /** A static member can be removed by its instance id alone. */
  leave(name: MemberName): Refusal | undefined {
    const member = name.memberId === '' ? this.#withInstance(name.instanceId) : this.#identify(name);
    if (typeof member !== 'object') return member ?? 'UNKNOWN_MEMBER_ID';
    this.#expel(member);
    return undefined;
  }

  /** A member may commit until its generation is over. Anyone else may only while the group is empty. */
  admitCommit(claim: MemberClaim): Refusal | undefined {
    if (claim.generation < 0 && this.state === 'Empty') return undefined;
    const member = this.#current(claim);
    if (typeof member === 'string') return member;
    return this.state === 'CompletingRebalance' ? 'REBALANCE_IN_PROGRESS' : undefined;
  }

  /** The topics that the members read. Undefined if that cannot be told. */
  subscriptions(): Set<string> | undefined {
    const lists = this.#all.map((member) => member.topicsFor(member.protocols[0]?.name));
    const known = lists.length === 0 || (this.#protocolType === 'consumer' && !lists.includes(undefined));
    return known ? new Set((lists as string[][]).flat()) : undefined;
  }

  describe(): Omit<GroupDescription, 'name'> {
    const { state, memberCount } = this;
    const protocol = state === 'Stable' ? this.#protocol : '';
    const members = this.#all.map((member) => ({
      ...nameOf(member),
      clientId: member.clientId,
      clientHost: member.clientHost,
      metadata: member.metadataFor(protocol) ?? NOTHING,
      assignment: member.assignment,
    }));
    return { state, memberCount, protocolType: this.#protocolType, generation: this.#generation, protocol, members };
  }

  /** Stops its timers, and sends those who wait to look for the next coordinator. It changes nothing that is stored. */
  close(): void {
    this.#cancelTimeout?.();
    this.#assignments.release();
    for (const member of this.#all) member.end('NOT_COORDINATOR');
  }

  get #all(): Member[] {
    return [...this.#members.values()];
  }

  #newMember(fact: KafkaMemberFact): Member {
    const member: Member = new Member(fact, this.#parts, () => this.#expel(member));
    return member;
  }

  #add(member: Member): void {
    this.#members.set(member.fact.id, member);
    member.heard();
  }

  /** A static member has restarted. Its earlier process is fenced, if it still runs. */
  #succeed(member: Member, id: string): void {
    member.refuse('FENCED_INSTANCE_ID');
    this.#members.delete(member.fact.id);
    if (this.#leader === member.fact.id) this.#leader = id;
    member.fact = { ...member.fact, id };
    this.#add(member);
    this.#parts.changed();
  }

  #remove(member: Member): void {
    member.end('UNKNOWN_MEMBER_ID');
    this.#members.delete(member.fact.id);
  }

  #expel(member: Member): void {
    this.#remove(member);
    this.#rebalance();
  }

  #withInstance(instanceId: string | null): Member | undefined {
    return instanceId === null ? undefined : this.#all.find(({ fact }) => fact.instanceId === instanceId);
  }

  #identify({ memberId, instanceId }: MemberName): Member | Refusal {
    const member = this.#members.get(memberId);
    if (member && (instanceId === null || member.fact.instanceId === instanceId)) return member;
    return this.#withInstance(instanceId) ? 'FENCED_INSTANCE_ID' : 'UNKNOWN_MEMBER_ID';
  }

  /** The member, if it is of this generation. Any such request counts as a heartbeat. */
  #current(claim: MemberClaim): Member | Refusal {
    const member = this.#identify(claim);
    if (typeof member === 'string') return member;
    if (claim.generation !== this.#generation) return 'ILLEGAL_GENERATION';
    member.heard();
    return member;
  }

  /** Whether the client has a protocol that all the other members have too. */
  #accepts({ protocolType, protocols }: Join, self: Member | undefined): boolean {
    const others = this.#all.filter((member) => member !== self);
    if (others.length > 0 && protocolType !== this.#protocolType) return false;
    const heard = others.filter((member) => member.protocols.length > 0);
    return protocols.some(({ name }) => heard.every((member) => member.metadataFor(name)));
  }

  #after(delayMs: number, callback: () => void): void {
    this.#cancelTimeout?.();
    this.#cancelTimeout = this.#parts.clock.after(delayMs, callback);
  }

  get #rebalanceTimeoutMs(): number {
    return Math.max(0, ...this.#all.map(({ fact }) => fact.rebalanceTimeoutMs));
  }

  /** Starts a rebalance unless one is being prepared, and ends the preparation if no member is missing. */
  #rebalance(): void {
    const starting = this.state !== 'PreparingRebalance';
    this.state = 'PreparingRebalance';
    if (starting) {
      this.#assignments.release();
      for (const member of this.#all) {
        member.assignment = NOTHING;
        if (member.syncing) member.refuse('REBALANCE_IN_PROGRESS');
      }
    }
    if (this.#gathering && this.#members.size > 0) this.#after(GATHER_MS, () => this.#beginGeneration());
    else if (this.#all.every(({ joining }) => joining)) this.#beginGeneration();
    else if (starting) this.#after(this.#rebalanceTimeoutMs, () => this.#stopWaiting());
  }

  /** A static member keeps its place until its session ends, if its subscription is known. */
  #stopWaiting(): void {
    for (const member of this.#all) {
      if (!member.joining && (member.fact.instanceId === null || member.protocols.length === 0)) this.#remove(member);
    }
    if (this.#members.size === 0 || this.#all.some(({ joining }) => joining)) this.#beginGeneration();
    else this.#after(Math.max(this.#rebalanceTimeoutMs, GATHER_MS), () => this.#stopWaiting());
  }

  #beginGeneration(): void {
    this.#cancelTimeout?.();
    this.#gathering = false;
    this.#generation++;
    this.#beganAt = this.#parts.clock.now();
    this.#restored = false;
    const joined = this.#all.filter(({ joining }) => joining);
    const leader: Member | undefined = joined.find(({ fact }) => fact.id === this.#leader) ?? joined[0];
    this.state = leader ? 'CompletingRebalance' : 'Empty';
    this.#leader = leader?.fact.id ?? '';
    this.#protocol = leader ? elect(this.#all)[0] : '';
    if (leader) this.#after(this.#rebalanceTimeoutMs, () => this.#expel(leader));
    this.#parts.changed();
    for (const member of joined) {
      member.joining?.(this.#joined(member));
      member.joining = undefined;
      member.heard();
    }
  }

  #assign(party: Party, { assignments }: Sync): boolean {
    const bytes = assignments.reduce((sum, { assignment }) => sum + assignment.length, 0);
    if (!this.#assignments.replace(party, bytes)) return false;
    this.#cancelTimeout?.();
    this.state = 'Stable';
    for (const { memberId, assignment } of assignments) {
      const member = this.#members.get(memberId);
      if (member) member.assignment = new Uint8Array(assignment);
    }
    for (const member of this.#all.filter(({ syncing }) => syncing)) {
      member.syncing?.(this.#synced(member));
      member.syncing = undefined;
      member.heard();
    }
    return true;
  }

  #joined({ fact: { id: memberId } }: Member): Joined {
    const protocol = this.#protocol;
    const told = memberId === this.#leader ? this.#all : [];
    const members = told.map((member) => ({ ...nameOf(member), metadata: member.metadataFor(protocol) ?? NOTHING }));
    const generation = this.#generation;
    return { memberId, generation, protocolType: this.#protocolType, protocol, leader: this.#leader, members };
  }

  #synced({ assignment }: Member): Synced {
    return { protocolType: this.#protocolType, protocol: this.#protocol, assignment };
  }
}

function nameOf({ fact }: Member): MemberName {
  return { memberId: fact.id, instanceId: fact.instanceId };
}

/** Each member votes for its favourite among the protocols that all of them have. Gives those with the most votes. */
function elect(members: Member[]): string[] {
  const common = members[0].protocols.filter(({ name }) => members.every((member) => member.metadataFor(name)));
  const votes = new Map(common.map(({ name }) => [name, 0]));
  for (const { protocols } of members) {
    const favourite = protocols.find(({ name }) => votes.has(name))?.name as string;
    votes.set(favourite, (votes.get(favourite) as number) + 1);
  }
  const most = Math.max(...votes.values());
  return [...votes.keys()].filter((name) => votes.get(name) === most);
}
