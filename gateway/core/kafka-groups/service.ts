/**
 * Kafka groups for a caller. Using a group takes `consume` on its name, and its offsets in a topic take the right to
 * read that topic. What passes those checks goes to the coordinator.
 */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { hasWildcard } from '../../../sdk/protocol/names.js';
import type { Commit, CommitResult, CommitTarget, Committed } from '../../../storage/api/commits.js';
import type { Caller } from '../api/caller.js';
import { invalidRequest } from '../api/errors.js';
import type { Services } from '../api/services.js';
import type { AuditAhead } from '../audit/audit.js';
import { needsMembership } from '../auth/rights.js';
import { VIEWS } from '../control/facts.js';
import type { QuotaKeeper } from '../tenants/quotas.js';
import type { ViewDirectory } from '../views/directory.js';
import { type Coordinator, type CoordinatorCall, MAX_NAME_BYTES, type Method, type Placed } from './coordinator.js';
import { NOTHING } from './member.js';
import * as protocol from './protocol.js';

export interface TopicPartition {
  topic: string;
  partition: number;
}

/** Why a topic's partition was not asked about. */
export type Unplaced = 'forbidden' | 'missing';
type Refusal = protocol.Refusal;

interface Parts extends Pick<Services, 'store' | 'scheduler'> {
  quotas: Pick<QuotaKeeper, 'requireWritable'>;
  views: ViewDirectory;
  auditAhead: AuditAhead;
  /** Reaches the coordinator, wherever that runs. */
  coordinate(call: CoordinatorCall): Promise<unknown>;
}

export const MAX_METADATA_BYTES = 4096;
const TARGETS_PER_STEP = 64;
const GROUPS_PER_STEP = 256;

export function isGroupName(name: string): boolean {
  return name !== '' && Buffer.byteLength(name) <= MAX_NAME_BYTES;
}

export function checkKafkaGroupName(name: string): void {
  if (!isGroupName(name)) throw invalidRequest(`A Kafka group's name must have 1 to ${MAX_NAME_BYTES} bytes.`);
}

export class KafkaGroups {
  readonly #parts: Parts;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Throws unless the caller may use a group of this name. */
  address(caller: Caller, name: string): protocol.GroupAddress {
    checkKafkaGroupName(name);
    caller.require('consume', [name.normalize()]);
    const { id } = caller.tenant;
    const subject = caller.subject === undefined ? undefined : this.#parts.store.keyedHash(id, caller.subject);
    return { party: { tenant: { id }, subject }, name };
  }

  /** Resolves when the rebalance has a new generation, which can take as long as the members' rebalance timeouts. */
  join(caller: Caller, name: string, join: protocol.Join): Promise<protocol.Joined | { offer: string } | Refusal> {
    return this.#coordinate('join', this.address(caller, name), join);
  }

  /** Resolves when the leader has sent the assignments. */
  sync(caller: Caller, name: string, sync: protocol.Sync): Promise<protocol.Synced | Refusal> {
    return this.#coordinate('sync', this.address(caller, name), sync);
  }

  heartbeat(caller: Caller, name: string, claim: protocol.MemberClaim): Promise<Refusal | undefined> {
    return this.#coordinate('heartbeat', this.address(caller, name), claim);
  }

  leave(caller: Caller, name: string, members: protocol.MemberName[]): Promise<(Refusal | undefined)[]> {
    return this.#coordinate('leave', this.address(caller, name), members);
  }

  /** Resolves when the commits are durable. */
  commit(
    caller: Caller,
    name: string,
    claim: protocol.MemberClaim,
    commits: (TopicPartition & Omit<Commit, 'view'>)[],
  ): Promise<(CommitResult | Unplaced)[] | Refusal> {
    const address = this.address(caller, name);
    return this.#ask(
      caller,
      commits,
      async (placed): Promise<CommitResult[] | Refusal> =>
        placed.length === 0 ? [] : this.#coordinate('commit', address, claim, placed),
    );
  }

  uncommit(
    caller: Caller,
    name: string,
    targets: TopicPartition[],
  ): Promise<(CommitResult | Unplaced | 'subscribed')[] | Refusal> {
    const address = this.address(caller, name);
    this.#parts.quotas.requireWritable(caller);
    return this.#ask(caller, targets, (placed) => this.#coordinate('uncommit', address, placed));
  }

  async find(caller: Caller, name: string, targets: TopicPartition[]): Promise<(Committed | Unplaced)[]> {
    const address = this.address(caller, name);
    const found = await this.#ask(caller, targets, (placed) => this.#coordinate('find', address, placed));
    return (found as (Committed | Unplaced | undefined)[]).map((each) => each ?? 'missing');
  }

  /** All of the group's commits in the topics that the caller may read, in name order. */
  async findAll(caller: Caller, name: string): Promise<(Committed & TopicPartition)[]> {
    const commits = await this.#named(caller, name);
    const placed = await this.#place(caller, commits);
    return commits.filter((_, index) => typeof placed[index] !== 'string').sort(compareTopicPartitions);
  }

  /** A consumer's subscription and assignment are left out unless the caller may read all of its topics. */
  async describe(caller: Caller, name: string): Promise<protocol.GroupDescription | undefined> {
    const group = await this.#coordinate('describe', this.address(caller, name));
    if (group?.protocolType !== 'consumer' || caller.allows('subscribe', '**')) return group;
    for (const member of group.members) {
      const topics = protocol.subscribedTopics(member.metadata)?.map((topic) => ({ topic, partition: 0 }));
      const readable = topics?.every(({ topic }) => !hasWildcard(topic)) && (await this.#mayReadAll(caller, topics));
      if (!readable) member.metadata = member.assignment = NOTHING;
    }
    return group;
  }

  /** The groups that the caller may use, in name order. */
  async *list(caller: Caller, after?: string): AsyncGenerator<protocol.GroupSummary> {
    caller.require('consume', []);
    for (;;) {
      const page = await this.#coordinate('list', caller.tenant.id, { after, limit: GROUPS_PER_STEP });
      yield* page.filter(({ name }) => caller.allows('consume', name.normalize()));
      if (page.length < GROUPS_PER_STEP) return;
      after = page[page.length - 1].name;
      await this.#parts.scheduler.takeTurn(caller);
    }
  }

  /** Deletes a group without members, and its commits. */
  async delete(caller: Caller, name: string): Promise<Refusal | undefined> {
    const address = this.address(caller, name);
    this.#parts.quotas.requireWritable(caller);
    if (!caller.allows('subscribe', '**') && !(await this.#mayReadAll(caller, await this.#named(caller, name)))) {
      throw new TopicmuxError('forbidden', 'The group has offsets in topics that the credential may not read.');
    }
    const group = await this.#coordinate('describe', address);
    if (group?.state !== 'Empty') return group ? 'NON_EMPTY_GROUP' : 'GROUP_ID_NOT_FOUND';
    await this.#parts.auditAhead(caller, { action: 'kafkaGroups.delete', target: { kind: 'kafkaGroup' }, label: name });
    return this.#coordinate('delete', address);
  }

  /** All of the group's commits, with the views' names filled in. */
  async #named(caller: Caller, name: string): Promise<(Committed & TopicPartition)[]> {
    const all = await this.#coordinate('findAll', this.address(caller, name));
    const hasViews = all.some(({ view }) => view !== undefined);
    const facts = hasViews ? [...VIEWS.scan(this.#parts.store.control, caller.tenant.id)].flat() : [];
    const views = new Map(facts.map(({ key, value }) => [value.id, key]));
    return all.flatMap((found) => {
      const topic = found.view === undefined ? found.topic : views.get(found.view);
      return topic === undefined ? [] : { ...found, topic, partition: found.partition ?? 0 };
    });
  }

  async #mayReadAll(caller: Caller, targets: TopicPartition[]): Promise<boolean> {
    return !(await this.#place(caller, targets)).includes('forbidden');
  }

  #coordinate<M extends Method>(method: M, ...args: Parameters<Coordinator[M]>): ReturnType<Coordinator[M]> {
    return this.#parts.coordinate([method, ...args] as unknown as CoordinatorCall) as ReturnType<Coordinator[M]>;
  }

  /** Asks about the targets that can be placed, and gives one answer for each of all the targets. */
  async #ask<T extends TopicPartition, R>(
    caller: Caller,
    targets: T[],
    ask: (placed: Placed<Omit<T, 'partition'> & CommitTarget>[]) => Promise<R[] | Refusal>,
  ): Promise<(R | Unplaced)[] | Refusal> {
    const placed = await this.#place(caller, targets);
    const answers = await ask(placed.filter((each) => typeof each !== 'string'));
    if (typeof answers === 'string') return answers;
    let next = 0;
    return placed.map((each) => (typeof each === 'string' ? each : answers[next++]));
  }

  async #place<T extends TopicPartition>(
    caller: Caller,
    targets: T[],
  ): Promise<(Placed<Omit<T, 'partition'> & CommitTarget> | Unplaced)[]> {
    const { store, scheduler, views } = this.#parts;
    const tenant = caller.tenant.id;
    const placed: (Placed<Omit<T, 'partition'> & CommitTarget> | Unplaced)[] = [];
    for (const [index, target] of targets.entries()) {
      if ((index + 1) % TARGETS_PER_STEP === 0 && scheduler.turnIsOver()) await scheduler.takeTurn(caller);
      const { topic, partition } = target;
      const view = views.find(caller, topic);
      if (view) {
        if (view instanceof TopicmuxError) placed.push('forbidden');
        // An offset in a view is a place in the log, so it is never stale.
        else placed.push(store.partitions[partition] ? { ...target, view: view.id, topicId: undefined } : 'missing');
        continue;
      }
      let allowed = caller.allows('subscribe', topic);
      if (!allowed && needsMembership(caller, 'subscribe', topic)) {
        const [membership] = await store
          .partitionOf(tenant, topic)
          .findMemberships(tenant, caller.subject as string, [topic]);
        allowed = membership !== undefined;
      }
      placed.push(!allowed ? 'forbidden' : partition === 0 ? { ...target, partition: undefined } : 'missing');
    }
    return placed;
  }
}

export function compareTopicPartitions(one: TopicPartition, other: TopicPartition): number {
  return one.topic === other.topic ? one.partition - other.partition : one.topic < other.topic ? -1 : 1;
}
