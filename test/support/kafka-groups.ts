/** A consumer that sends the requests of Kafka's group protocol one by one. Call these inside a test. */
import { expect } from 'vitest';
import { Code } from '../../gateway/transports/kafka/errors.js';
import * as api from '../../gateway/transports/kafka/wire/group-apis.js';
import { connectKafka, type KafkaClient } from './kafka-client.js';

/** The name of an error code, which reads better in a failure. */
export function named({ errorCode }: { errorCode: number }) {
  return Object.keys(Code).find((name) => Code[name] === errorCode);
}

export function subscription(topics: string[]) {
  const names = topics.map((topic) => Buffer.concat([Buffer.from([0, topic.length]), Buffer.from(topic)]));
  return Buffer.concat([Buffer.from([0, 0, 0, 0, 0, topics.length]), ...names]);
}

export class Consumer {
  memberId = '';
  generation = -1;
  instanceId = null;

  constructor(
    public client: KafkaClient,
    readonly groupId: string,
    readonly settings: { topics?: string[]; protocols?: string[]; instanceId?: string; version?: number } & Record<
      string,
      unknown
    > = {},
  ) {
    this.instanceId = settings.instanceId ?? null;
  }

  get claim() {
    const { groupId, memberId, generation, instanceId } = this;
    return { groupId, memberId, generation, instanceId };
  }

  async join(changes = {}) {
    const { topics = ['orders'], protocols = ['range'], version = 9, ...settings } = this.settings;
    const joined = await this.client.send(api.JOIN_GROUP, version, {
      ...{ ...this.claim, sessionTimeoutMs: 600_000, rebalanceTimeoutMs: 300_000, protocolType: 'consumer' },
      ...{ ...settings, protocols: protocols.map((name) => ({ name, metadata: subscription(topics) })), ...changes },
    });
    this.memberId = joined.memberId;
    if (joined.errorCode === Code.MEMBER_ID_REQUIRED) return this.join(changes);
    if (joined.errorCode === Code.NONE) this.generation = joined.generation;
    return joined;
  }

  /** `assignments` maps member ids to text. */
  sync(assignments: Record<string, string> = {}) {
    return this.client.send(api.SYNC_GROUP, 5, {
      ...this.claim,
      assignments: Object.entries(assignments).map(([memberId, text]) => ({ memberId, assignment: Buffer.from(text) })),
    });
  }

  /** Joins and syncs until it has its share of `work`, which a leader deals out in turn. */
  async rebalance(work = ['all']): Promise<string[]> {
    const joined = await this.join();
    expect(named(joined)).toBe('NONE');
    const shares = joined.members.map(({ memberId }, index, { length }) => [
      memberId,
      work.filter((_, at) => at % length === index).join(),
    ]);
    const synced = await this.sync(Object.fromEntries(shares));
    if (named(synced) === 'REBALANCE_IN_PROGRESS') return this.rebalance(work);
    expect(named(synced)).toBe('NONE');
    return synced.assignment.toString().split(',').filter(Boolean);
  }

  async heartbeat() {
    return named(await this.client.send(api.HEARTBEAT, 4, this.claim));
  }

  async leave() {
    return named((await this.client.send(api.LEAVE_GROUP, 4, { ...this.claim, members: [this.claim] })).members[0]);
  }

  /** Takes `{ topic: offset }` or `{ 'view/partition': offset }`, and gives each one's error. */
  async commit(offsets: Record<string, number>, metadata = null) {
    const topics = Object.entries(offsets).map(([key, offset]) => {
      const [name, partition = 0] = key.split('/');
      return { name, partitions: [{ partition: Number(partition), offset, metadata }] };
    });
    const answer = await this.client.send(api.OFFSET_COMMIT, 8, { ...this.claim, topics });
    return answer.topics.flatMap(({ partitions }) => partitions.map(named));
  }

  /** Without names, it asks for all. */
  fetchOffsets(names?: string[]) {
    const topics = names?.map((name) => ({ name, partitions: [0] })) ?? null;
    return this.client.send(api.OFFSET_FETCH, 7, { groupId: this.groupId, topics });
  }

  async committed(names?: string[]) {
    const answer = await this.fetchOffsets(names);
    expect(named(answer)).toBe('NONE');
    const entries = answer.topics.flatMap(({ name, partitions }) =>
      partitions.map(({ partition, offset }) => [partition === 0 ? name : `${name}/${partition}`, offset]),
    );
    return Object.fromEntries(entries);
  }

  async describe() {
    return (await this.client.send(api.DESCRIBE_GROUPS, 5, { groups: [this.groupId] })).groups[0];
  }

  async delete() {
    return named((await this.client.send(api.DELETE_GROUPS, 2, { groups: [this.groupId] })).results[0]);
  }
}

export async function consumerOf(gateway, groupId: string, { user, password, ...settings }: Consumer['settings'] = {}) {
  return new Consumer(await connectKafka(gateway, { user, password } as object), groupId, settings);
}

export async function groupNames(client: KafkaClient, filter = {}) {
  return (await client.send(api.LIST_GROUPS, 5, filter)).groups.map(({ groupId }) => groupId);
}
