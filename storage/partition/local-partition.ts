/** A data partition whose log is on this machine. */

import type * as group from '../api/groups.js';
import type * as api from '../api/partition.js';
import type { Rules, TopicSettings } from '../api/rules.js';
import type { StoreContext } from '../engine/context.js';
import { CoverageCounter } from '../erasure/deletion/coverage.js';
import { Guards } from '../erasure/deletion/guards.js';
import { Housekeeping } from '../erasure/deletion/housekeeping.js';
import { type IntentParts, stageIntents } from '../erasure/deletion/intents.js';
import { Lifetimes } from '../erasure/deletion/lifetimes.js';
import { findRemovals } from '../erasure/deletion/removals.js';
import { Tombstones } from '../erasure/deletion/tombstones.js';
import { placeOf } from '../log/layout.js';
import { EventStream } from './event-stream.js';
import { Groups } from './groups/groups.js';
import { EngineHost, type OpenLog, type ReplicaUpstream } from './host.js';
import { noteConfiguration, takeConfigurations } from './publish/configurations.js';
import { PartitionPublisher } from './publish/publisher.js';
import type { UsageBoard } from './publish/usage-board.js';
import { Watchers } from './publish/watchers.js';
import { wouldRemove } from './read/deletion-preview.js';
import { ManyReader } from './read/many-reader.js';
import { TopicReader } from './read/topic-reader.js';
import { TopicView } from './read/topic-view.js';

export interface PartitionOptions {
  index: number;
  rules: Rules;
  upstream?: ReplicaUpstream;
  usage: UsageBoard;
}

/** All that is built on one engine, and goes with it. */
interface Service extends OpenLog, IntentParts {
  usage: UsageBoard;
  groups: Groups;
  publisher: PartitionPublisher;
  view: TopicView;
  reader: TopicReader;
  many: ManyReader;
  housekeeping: Housekeeping;
}

function serve(engine: OpenLog, watchers: Watchers, { index, usage }: PartitionOptions): Service {
  const { tallies } = engine.state;
  tallies.watch((tenant, totals) => usage.push(index, tenant, totals));
  // The engine before this one may have pushed changes that never became durable.
  for (const tenant of usage.tenants()) usage.push(index, tenant, tallies.usage(tenant));
  const removed = (tenant: number, topic: string | undefined, ending?: readonly string[]): void =>
    engine.committer.afterCommit(() => watchers.removed(tenant, topic, ending));
  const guards = new Guards(engine);
  const tombstones = new Tombstones(engine);
  const coverage = new CoverageCounter({ ...engine, tombstones });
  const lifetimes = new Lifetimes({ ...engine, tombstones, coverage, dropped: removed });
  const view = new TopicView({ ...engine, lifetimes, tombstones });
  const reader = new TopicReader({ ...engine, view });
  const many = new ManyReader({ ...engine, view });
  const parts = { ...engine, usage, removed, guards, tombstones, coverage, lifetimes, view, reader, many };
  const publisher = new PartitionPublisher(parts);
  const housekeeping = new Housekeeping(parts);
  const groups = new Groups({ ...parts, publisher, watch: (watcher) => watchers.add(watcher) });
  return { ...parts, publisher, housekeeping, groups };
}

export class LocalPartition implements api.Partition {
  readonly index: number;
  readonly #host: EngineHost<Service>;
  readonly #watchers: Watchers;

  private constructor(index: number, host: EngineHost<Service>, watchers: Watchers) {
    this.index = index;
    this.#host = host;
    this.#watchers = watchers;
  }

  static async open(context: StoreContext, options: PartitionOptions): Promise<LocalPartition> {
    const { index, rules, upstream } = options;
    const watchers = new Watchers(index);
    const host = await EngineHost.open(context, {
      place: placeOf(context, index),
      rules,
      cacheBytes: context.settings.cacheBytes / context.partitions,
      upstream,
      serve: (engine) => serve(engine, watchers, options),
      settle: ({ housekeeping, groups }) => housekeeping.settle().then(() => groups.settle()),
      committed: (records, leading) => {
        watchers.published(records);
        if (!leading) findRemovals(records, watchers.removed.bind(watchers));
      },
    });
    return new LocalPartition(index, host, watchers);
  }

  publish(batch: api.PublishBatch): Promise<api.PublishResults> {
    return this.#host.write(({ publisher }) => publisher.publish(batch));
  }

  readTopic(request: api.TopicRead): Promise<api.TopicSlice> {
    return this.#host.read(({ reader }) => reader.read(request));
  }

  readMany(request: api.ManyRead): Promise<api.ManySlice> {
    return this.#host.read(({ many }) => many.read(request));
  }

  position(timeMs?: number): Promise<number> {
    return this.#host.read(({ log }) => (timeMs === undefined ? log.sequence : log.positionAt(timeMs)));
  }

  watch(): api.PartitionStream {
    return new EventStream(this.#watchers);
  }

  /** Tells those who watch that anything of these tenants' may have been deleted. */
  announceRemovals(tenants: number[]): void {
    for (const tenant of tenants) this.#watchers.removed(tenant, undefined);
  }

  describe(tenant: number, topic: string): Promise<api.TopicState | undefined> {
    return this.#host.read(({ view }) => view.describe(tenant, topic));
  }

  listTopics(tenant: number, range: { prefix: string; after?: string; limit: number }): Promise<api.TopicState[]> {
    return this.#host.read(({ view }) => view.list(tenant, range));
  }

  configure(
    tenant: number,
    topic: string,
    settings: TopicSettings,
    by?: api.Author,
  ): ReturnType<api.Partition['configure']> {
    return this.#host.write(async (service) => {
      const { committer, flow, signal, publisher, view } = service;
      await flow.waitForCapacity();
      // What the old settings have expired must be logged before they go.
      await view.describe(tenant, topic);
      await publisher.learnUsage(tenant);
      signal.throwIfAborted();
      const { created, head } = publisher.configure(tenant, topic, settings, by?.byToken);
      const state = view.stateOf(head);
      if (by) noteConfiguration(service, { ...by, tenant, topicId: state.topicId, settings });
      await committer.flush();
      return { created, state: (await view.describe(tenant, topic)) ?? state };
    });
  }

  takeConfigurations(recorded: number, limit: number): Promise<api.Configuration[]> {
    return this.#host.read((service) => takeConfigurations(service, recorded, limit));
  }

  namesOf(tenant: number, topicIds: number[]): Promise<(string | undefined)[]> {
    return this.#host.read(({ state, tombstones }) =>
      topicIds.map((topicId) => {
        const name = state.config.nameOf(tenant, topicId);
        const head = name === undefined ? undefined : state.catalog.named(tenant, name);
        return head && !tombstones.coveringTopic(head) ? name : undefined;
      }),
    );
  }

  usage(tenant: number): Promise<api.Usage> {
    return this.#host.read(({ state }) => {
      const { topics, storedBytes } = state.tallies.usage(tenant);
      return { topics, storedBytes };
    });
  }

  /** It rejects at once while the partition is being reopened, so that other partitions' writes do not wait for that. */
  async pushUsage(tenant: number): Promise<void> {
    this.#host.use(({ state, usage }) => usage.push(this.index, tenant, state.tallies.usage(tenant)));
  }

  expire(): Promise<void> {
    return this.#host.write(({ housekeeping }) => housekeeping.expire());
  }

  apply(intents: api.Intent[]): Promise<void> {
    // A repeated intent is skipped, so this is as safe to try again as a read.
    return this.#host.read(async (service) => {
      await service.housekeeping.beforeHiding(intents);
      service.signal.throwIfAborted();
      stageIntents(service, intents);
      await service.committer.flush();
      service.housekeeping.sweepSoon();
    });
  }

  erase(deadlineMs: number): Promise<void> {
    return this.#host.read(({ eraser }) => eraser.erase(deadlineMs));
  }

  coverage(intentIds: number[]): Promise<api.Coverage[]> {
    return this.#host.read(({ coverage }) => intentIds.map((id) => coverage.totals(id)));
  }

  forgetCoverage(intentIds: number[]): Promise<void> {
    return this.#host.write(({ committer, coverage }) => {
      for (const id of intentIds) coverage.forget(id);
      return committer.flush();
    });
  }

  wouldRemove(tenant: number, target: api.DeletionTarget): Promise<boolean> {
    return this.#host.read((service) => wouldRemove(service, tenant, target));
  }

  stats(): Promise<api.PartitionStats> {
    return this.#host.read(({ log, state, committer, checkpointer, eraser, space, writable }) => {
      const { compactor } = eraser;
      return {
        refusing: writable ? (space.full ? 'storage_full' : undefined) : 'unavailable',
        sequence: log.sequence,
        topics: state.catalog.count,
        segments: log.segments.map((segment) => ({
          file: segment.name,
          bytes: segment.bytes,
          deadBytes: state.garbage.deadBytes(segment),
          sealed: segment !== log.active,
        })),
        progress: compactor.progress,
        counters: { ...committer.counters, ...compactor.counters, checkpoints: checkpointer.count },
      };
    });
  }

  pullGroup(spec: group.GroupSpec, request: group.GroupPull): Promise<group.Pulled> {
    return this.#host.write(({ groups }) => groups.pullGroup(spec, request));
  }

  awaitGroup(spec: group.GroupSpec, waitMs: number, signal?: AbortSignal): Promise<void> {
    return this.#host.write(({ groups }) => groups.awaitGroup(spec, waitMs, signal));
  }

  settleGroup(spec: group.GroupSpec, request: group.GroupSettlement): Promise<group.Settled> {
    return this.#host.write(({ groups }) => groups.settleGroup(spec, request));
  }

  abandonGroup(spec: group.GroupSpec, request: group.Abandonment): Promise<group.LetterNotice & group.SuspectNotice> {
    return this.#host.write(({ groups }) => groups.abandonGroup(spec, request));
  }

  groupHoldings(spec: group.GroupSpec, holder: string | undefined): Promise<group.Holdings> {
    return this.#host.write(({ groups }) => groups.groupHoldings(spec, holder));
  }

  describeGroup(spec: group.GroupSpec): Promise<group.GroupCounts & group.LetterNotice> {
    return this.#host.write(({ groups }) => groups.describeGroup(spec));
  }

  stuckTopics(spec: group.GroupSpec, range: { after: number; limit: number }): Promise<group.StuckPage> {
    return this.#host.write(({ groups }) => groups.stuckTopics(spec, range));
  }

  leasedTopic(tenant: number, pattern: string): Promise<string | undefined> {
    return this.#host.read(({ groups }) => groups.leasedTopic(tenant, pattern));
  }

  takeLetters(spec: group.GroupSpec, stored: number): Promise<group.Letters> {
    return this.#host.write(({ groups }) => groups.takeLetters(spec, stored));
  }

  storeLetters(spec: group.GroupSpec, request: group.LetterCopies): Promise<boolean> {
    return this.#host.write(({ groups }) => groups.storeLetters(spec, request));
  }

  get failedSync(): boolean {
    return this.#host.failedSync !== undefined;
  }

  close(): Promise<void> {
    return this.#host.close();
  }
}
