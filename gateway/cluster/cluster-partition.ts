/**
 * A partition as the core sees it in a cluster. Every method goes to the owner, whatever methods `Partition` has,
 * except the few here: live messages come from the local copy, and erasure must reach every node.
 */
import type { Partition, PartitionWatcher } from '../../storage/api/partition.js';
import type { Erasure } from './erasure.js';
import { asMoved, Moved } from './link-protocol.js';
import { type Lane, PublishQueue } from './publish-queue.js';
import type { Owner, Route } from './route.js';

/** These are safe to ask of the next owner when one has failed to answer. */
const REPEATABLE = new Set<string>([
  'readTopic',
  'readMany',
  'position',
  'describe',
  'listTopics',
  'namesOf',
  'usage',
  'expire',
  'apply',
  'coverage',
  'forgetCoverage',
  'wouldRemove',
  'takeConfigurations',
  'awaitGroup',
  'groupHoldings',
  'describeGroup',
  'stuckTopics',
  'leasedTopic',
  'takeLetters',
  'storeLetters',
] satisfies (keyof Partition)[]);

interface Parts {
  erasure: Erasure;
  /** Resolves when the other owners will count what the tenant has just stored here, if that could matter. */
  shareUsage(tenant: number, partition: number): Promise<unknown> | undefined;
}

export function clusterPartition(local: Partition, route: Route, { erasure, shareUsage }: Parts): Partition {
  const { index } = local;
  let lanes = 0;
  const laneTo = async (owner: Owner): Promise<Lane> => {
    if (owner.local) {
      if (!owner.local.serves(index)) throw new Moved();
      return owner.local.lane(index);
    }
    if (!(await owner.call<boolean>('serves', [index]).catch(asMoved))) throw new Moved();
    const id = ++lanes;
    return (batch) => owner.call('publish', [index, id, batch]);
  };
  const queue = new PublishQueue(() => route.withOwner(laneTo));
  const shared = <T>(tenant: number, write: Promise<T>): Promise<T> =>
    write.then((result) => shareUsage(tenant, index)?.then(() => result) ?? result);

  const own: Partial<Partition> = {
    index,
    publish: (batch) => shared(batch.tenant, queue.publish(batch)),
    configure: (...args) => shared(args[0], forward('configure', args) as ReturnType<Partition['configure']>),
    erase: (deadlineMs) => erasure.erase(route, deadlineMs),
    stats: async () => {
      const stats = await local.stats();
      return { ...stats, progress: erasure.progressOf(index) ?? stats.progress };
    },
    watch(watcher: PartitionWatcher) {
      const doubt = (tenants: () => number[]): void => {
        for (const tenant of tenants()) watcher.removed(tenant, undefined);
      };
      const unwatch = local.watch(watcher);
      route.copy.events.on('doubt', doubt);
      return () => {
        unwatch();
        route.copy.events.off('doubt', doubt);
      };
    },
  };
  const forward = (method: string, args: unknown[]): Promise<unknown> => {
    const cancel = args.find((each) => each instanceof AbortSignal);
    return route.withOwner((owner) => {
      const answer = owner.call('partition', [index, method, args], cancel);
      return REPEATABLE.has(method) ? answer.catch(asMoved) : answer;
    });
  };
  return new Proxy(own as Partition, {
    get(target, name) {
      if (name in target || typeof name !== 'string' || !(name in local)) return Reflect.get(target, name);
      return (...args: unknown[]) => forward(name, args);
    },
  });
}
