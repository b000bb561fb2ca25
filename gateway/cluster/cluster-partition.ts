/**
 * A partition as the core sees it in a cluster. Its calls go to the owner, which may be this node. Live messages and
 * statistics come from the local copy, and erasure reaches every node.
 */
import type { Partition } from '../../storage/api/partition.js';
import type { ArgumentsOf, OwnerMethod, ResultOf } from './calls.js';
import type { Erasure } from './erasure.js';
import { asMoved } from './link-protocol.js';
import { PublishQueue } from './publish-queue.js';
import type { Route } from './route.js';

interface Parts {
  erasure: Erasure;
  /** Resolves when the other owners will count what the tenant has just stored here, if that could matter. */
  shareUsage(tenant: number, partition: number): Promise<unknown> | undefined;
}

type Forwarded<M extends OwnerMethod> = (...args: ArgumentsOf<M>) => Promise<ResultOf<M>>;

export function clusterPartition(local: Partition, route: Route, { erasure, shareUsage }: Parts): Partition {
  const { index } = local;
  const queue = new PublishQueue(() => route.withOwner((owner) => owner.openLane(index)));
  const shared = <T>(tenant: number, write: Promise<T>): Promise<T> =>
    write.then((result) => shareUsage(tenant, index)?.then(() => result) ?? result);

  /** For a call that fails if its owner does not answer, since it may have taken effect. */
  function once<M extends OwnerMethod>(method: M): Forwarded<M> {
    return (...args) => route.withOwner((owner) => owner.partition(index, method, args));
  }

  /** For a call that is safe to ask of the next owner. */
  function repeatable<M extends OwnerMethod>(method: M): Forwarded<M> {
    return (...args) => route.withOwner((owner) => owner.partition(index, method, args).catch(asMoved));
  }

  return {
    index,
    publish: (batch) => shared(batch.tenant, queue.publish(batch)),
    configure: (...args) => shared(args[0], once('configure')(...args)),
    watch: () => local.watch(),
    erase: (deadlineMs) => erasure.erase(route, deadlineMs),
    async stats() {
      const stats = await local.stats();
      return { ...stats, progress: erasure.progressOf(index) ?? stats.progress };
    },
    pullGroup: once('pullGroup'),
    settleGroup: once('settleGroup'),
    abandonGroup: once('abandonGroup'),
    readTopic: repeatable('readTopic'),
    readMany: repeatable('readMany'),
    position: repeatable('position'),
    describe: repeatable('describe'),
    listTopics: repeatable('listTopics'),
    namesOf: repeatable('namesOf'),
    usage: repeatable('usage'),
    expire: repeatable('expire'),
    apply: repeatable('apply'),
    coverage: repeatable('coverage'),
    forgetCoverage: repeatable('forgetCoverage'),
    wouldRemove: repeatable('wouldRemove'),
    takeConfigurations: repeatable('takeConfigurations'),
    awaitGroup: repeatable('awaitGroup'),
    groupHoldings: repeatable('groupHoldings'),
    describeGroup: repeatable('describeGroup'),
    stuckTopics: repeatable('stuckTopics'),
    leasedTopic: repeatable('leasedTopic'),
    takeLetters: repeatable('takeLetters'),
    storeLetters: repeatable('storeLetters'),
  };
}
