/**
 * A partition as the core sees it in a cluster. Its calls go to the owner, which may be this node, and its events come
 * from there. So nothing but its statistics depends on whether this node holds a copy. Erasure reaches every node.
 */
import type { Partition, PartitionStats } from '../../../storage/api/partition.js';
import type { NodeAddress } from '../../../storage/api/replication.js';
import type { ArgumentsOf, OwnerMethod, PartitionCalls, ResultOf } from '../links/calls.js';
import { asMoved, Moved } from '../links/link-protocol.js';
import { within } from '../links/within.js';
import { OwnerStream, type OwnerStreamParts } from '../streams/owner-stream.js';
import type { Erasure } from './erasure.js';
import { PublishQueue } from './publish-queue.js';
import type { Route } from './route.js';

/** How long a question that will be asked again anyway waits for the owner. */
const GLANCE_TIMEOUT_MS = 1000;

interface Parts extends Pick<OwnerStreamParts, 'self' | 'lease' | 'closing'> {
  erasure: Erasure;
  reach(node: NodeAddress): Promise<PartitionCalls>;
}

export interface ClusterPartition extends Partition {
  /** The nodes on which any of the topic's members is reading. Undefined if the owner does not answer. */
  readingNodes(tenant: number, topic: string): Promise<string[] | undefined>;
}

type Forwarded<M extends OwnerMethod> = (...args: ArgumentsOf<M>) => Promise<ResultOf<M>>;

const UNHEARD: PartitionStats = {
  ...{ refusing: 'unavailable', sequence: 0, topics: 0, segments: [], progress: undefined },
  counters: {
    ...{ syncs: 0, syncMs: 0, checkpoints: 0, compactionPasses: 0 },
    ...{ bytesAppended: 0, bytesRewritten: 0, bytesReclaimed: 0 },
  },
};

export function clusterPartition(local: Partition, route: Route, parts: Parts): ClusterPartition {
  const { erasure, reach, self, lease, closing } = parts;
  const { index } = local;
  const queue = new PublishQueue(async () => lease.guardLane(await route.withOwner((owner) => owner.openLane(index))));
  const streams: OwnerStream[] = [];
  let lastStats = UNHEARD;

  /** An answer may be newer than a revocation, so it is held back until this node would know of that. */
  const confirmed = <T>(answer: T): T | Promise<T> => lease.confirm()?.then(() => answer) ?? answer;

  function withOwner<T>(work: (owner: PartitionCalls) => Promise<T>): Promise<T> {
    for (const stream of streams) stream.flush();
    return route.withOwner(work).then(confirmed);
  }

  /** For a call that fails if its owner does not answer, since it may have taken effect. */
  function once<M extends OwnerMethod>(method: M): Forwarded<M> {
    return (...args) => withOwner((owner) => owner.partition(index, method, args));
  }

  /** For a call that is safe to ask of the next owner. */
  function repeatable<M extends OwnerMethod>(method: M): Forwarded<M> {
    return (...args) => withOwner((owner) => owner.partition(index, method, args).catch(asMoved));
  }

  /** Asks the present owner once, and does not wait for another. */
  async function glance<T>(ask: (owner: PartitionCalls) => Promise<T>): Promise<T> {
    const { owner } = route.copy;
    if (!owner) throw new Moved();
    return within(GLANCE_TIMEOUT_MS, reach(owner).then(ask));
  }

  /** For a change that must have reached the subscribers of every node when it is answered. */
  async function announced<T>(owner: PartitionCalls, change: Promise<T>): Promise<T> {
    const result = await change;
    await owner.streams('delivered', index).catch(() => {});
    return result;
  }

  async function ownersStats(): Promise<PartitionStats> {
    const heard = await glance((owner) => owner.stats(index)).catch(() => undefined);
    return { ...(heard ?? { ...lastStats, refusing: 'unavailable' }), counters: lastStats.counters, elsewhere: true };
  }

  return {
    index,
    publish: (batch) => queue.publish(batch),
    changeMembers: (...args) => withOwner((owner) => announced(owner, owner.partition(index, 'changeMembers', args))),
    apply: (...args) => withOwner((owner) => announced(owner, owner.partition(index, 'apply', args).catch(asMoved))),
    watch() {
      const stream = new OwnerStream({ route, index, self, lease, closing });
      streams.push(stream);
      return stream;
    },
    readingNodes: (...args) => glance((owner) => owner.streams('readingNodes', index, ...args)).catch(() => undefined),
    listCorrections: (after) =>
      glance((owner) => owner.listCorrections(index, after)).catch(() => ({ notes: [], more: false })),
    erase: (deadlineMs) => erasure.erase(route, deadlineMs),
    async stats() {
      lastStats = await (route.copy.state === 'ready' ? local.stats() : ownersStats());
      return { ...lastStats, progress: erasure.progressOf(index) ?? lastStats.progress };
    },
    configure: once('configure'),
    pullGroup: once('pullGroup'),
    settleGroup: once('settleGroup'),
    abandonGroup: once('abandonGroup'),
    freeTopic: once('freeTopic'),
    redriveGroup: once('redriveGroup'),
    cancelScheduled: once('cancelScheduled'),
    commitOffsets: once('commitOffsets'),
    findCommits: repeatable('findCommits'),
    listCommits: repeatable('listCommits'),
    dropCommits: repeatable('dropCommits'),
    listScheduled: repeatable('listScheduled'),
    findScheduled: repeatable('findScheduled'),
    findMemberships: repeatable('findMemberships'),
    readTopic: repeatable('readTopic'),
    readTopics: repeatable('readTopics'),
    readMany: repeatable('readMany'),
    position: repeatable('position'),
    describe: repeatable('describe'),
    listTopics: repeatable('listTopics'),
    namesOf: repeatable('namesOf'),
    membershipsOf: repeatable('membershipsOf'),
    membersOf: repeatable('membersOf'),
    listMemberships: repeatable('listMemberships'),
    readMembershipEvents: repeatable('readMembershipEvents'),
    markRead: repeatable('markRead'),
    readInbox: repeatable('readInbox'),
    usage: repeatable('usage'),
    traffic: repeatable('traffic'),
    addDeliveries: repeatable('addDeliveries'),
    busiestTenants: repeatable('busiestTenants'),
    busiestTopics: repeatable('busiestTopics'),
    expire: repeatable('expire'),
    coverage: repeatable('coverage'),
    forgetCoverage: repeatable('forgetCoverage'),
    wouldRemove: repeatable('wouldRemove'),
    forgetCorrections: repeatable('forgetCorrections'),
    takeConfigurations: repeatable('takeConfigurations'),
    awaitGroup: repeatable('awaitGroup'),
    groupHoldings: repeatable('groupHoldings'),
    describeGroup: repeatable('describeGroup'),
    stuckTopics: repeatable('stuckTopics'),
    leasedTopic: repeatable('leasedTopic'),
    takeLetters: repeatable('takeLetters'),
    storeLetters: repeatable('storeLetters'),
    listTopicsAt: repeatable('listTopicsAt'),
    listCommitsAt: repeatable('listCommitsAt'),
    readProgress: repeatable('readProgress'),
    readRedriven: repeatable('readRedriven'),
    restoreProgress: repeatable('restoreProgress'),
    restoreMessages: repeatable('restoreMessages'),
    restoreTopics: repeatable('restoreTopics'),
  };
}
