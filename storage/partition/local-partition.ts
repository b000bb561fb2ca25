/** A data partition whose log is on this machine. */

import type * as group from '../api/groups.js';
import type * as api from '../api/partition.js';
import type { Rules, TopicSettings } from '../api/rules.js';
import { noteConfiguration, takeConfigurations } from '../engine/configurations.js';
import type { StoreContext } from '../engine/context.js';
import type { Engine } from '../engine/engine.js';
import { EngineHost } from '../engine/host.js';
import { CoverageCounter } from '../erasure/deletion/coverage.js';
import { Guards } from '../erasure/deletion/guards.js';
import { Housekeeping } from '../erasure/deletion/housekeeping.js';
import { type IntentParts, stageIntents } from '../erasure/deletion/intents.js';
import { Lifetimes } from '../erasure/deletion/lifetimes.js';
import { wouldRemove } from '../erasure/deletion/preview.js';
import { findRemovals } from '../erasure/deletion/removals.js';
import { Tombstones } from '../erasure/deletion/tombstones.js';
import { placeOf } from '../log/layout.js';
import { Groups } from './groups/groups.js';
import { Publisher } from './publish/publisher.js';
import { Watchers } from './publish/watchers.js';
import { ManyReader } from './read/many-reader.js';
import { TopicReader } from './read/topic-reader.js';
import { TopicView } from './read/topic-view.js';

export interface PartitionOptions {
  index: number;
  rules: Rules;
  /** What the tenant has in the other partitions, for its quotas. */
  usageElsewhere(tenant: number): api.Usage;
}

/** All that is built on one engine, and goes with it. */
interface Service extends IntentParts {
  groups: Groups;
  publisher: Publisher;
  view: TopicView;
  reader: TopicReader;
  many: ManyReader;
  housekeeping: Housekeeping;
}

function serve(engine: Engine, watchers: Watchers, { usageElsewhere }: PartitionOptions): Service {
  const removed = (tenant: number, topic: string | undefined, ending?: readonly string[]): void =>
    engine.committer.afterCommit(() => watchers.removed(tenant, topic, ending));
  const guards = new Guards(engine);
  const tombstones = new Tombstones(engine);
  const coverage = new CoverageCounter(engine, tombstones);
  const lifetimes = new Lifetimes({ engine, tombstones, coverage, dropped: removed });
  const view = new TopicView(engine, lifetimes, tombstones);
  const reader = new TopicReader(view);
  const many = new ManyReader(view);
  const publisher = new Publisher({ engine, guards, lifetimes, view, usageElsewhere });
  const housekeeping = new Housekeeping({ engine, coverage, guards, lifetimes, tombstones, many }, reader);
  const groups = new Groups({ engine, view, many, publisher, watch: (watcher) => watchers.add(watcher) });
  engine.onDurable = (records) => {
    watchers.published(records);
    if (!engine.committer.leading) findRemovals(records, watchers.removed.bind(watchers));
  };
  engine.compactor.settle = () => housekeeping.settle().then(() => groups.settle());
  return {
    engine,
    coverage,
    groups,
    guards,
    tombstones,
    lifetimes,
    removed,
    view,
    reader,
    many,
    publisher,
    housekeeping,
  };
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
    const { index, rules } = options;
    const watchers = new Watchers(index);
    const host = await EngineHost.open(context, {
      place: placeOf(context, index),
      rules,
      cacheBytes: context.settings.cacheBytes / context.partitions,
      serve: (engine) => serve(engine, watchers, options),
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
    return this.#host.read(({ engine: { log } }) => (timeMs === undefined ? log.sequence : log.positionAt(timeMs)));
  }

  watch(watcher: api.PartitionWatcher): () => void {
    return this.#watchers.add(watcher);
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
    return this.#host.write(async ({ engine, publisher, view }) => {
      await engine.relieve();
      // What the old settings have expired must be logged before they go.
      await view.describe(tenant, topic);
      engine.signal.throwIfAborted();
      const { created, head } = publisher.configure(tenant, topic, settings, by?.byToken);
      const state = view.stateOf(head);
      if (by) noteConfiguration(engine, { ...by, tenant, topicId: state.topicId, settings });
      await engine.committer.flush();
      return { created, state: (await view.describe(tenant, topic)) ?? state };
    });
  }

  takeConfigurations(recorded: number, limit: number): Promise<api.Configuration[]> {
    return this.#host.read(({ engine }) => takeConfigurations(engine, recorded, limit));
  }

  namesOf(tenant: number, topicIds: number[]): Promise<(string | undefined)[]> {
    return this.#host.read(({ engine: { state }, tombstones }) =>
      topicIds.map((topicId) => {
        const name = state.config.nameOf(tenant, topicId);
        const head = name === undefined ? undefined : state.catalog.named(tenant, name);
        return head && !tombstones.coveringTopic(head) ? name : undefined;
      }),
    );
  }

  usage(tenant: number): Promise<api.Usage> {
    return this.#host.read(() => this.usageNow(tenant));
  }

  usageNow(tenant: number): api.Usage {
    const { topics, storedBytes } = this.#host.use(({ engine }) => engine.state.tallies.usage(tenant));
    return { topics, storedBytes };
  }

  expire(): Promise<void> {
    return this.#host.write(({ housekeeping }) => housekeeping.expire());
  }

  apply(intents: api.Intent[]): Promise<void> {
    // A repeated intent is skipped, so this is as safe to try again as a read.
    return this.#host.read(async (service) => {
      await service.housekeeping.beforeHiding(intents);
      service.engine.signal.throwIfAborted();
      stageIntents(service, intents);
      await service.engine.committer.flush();
      service.housekeeping.sweepSoon();
    });
  }

  erase(deadlineMs: number): Promise<void> {
    return this.#host.read(({ engine }) => engine.compactor.erase(deadlineMs));
  }

  coverage(intentIds: number[]): Promise<api.Coverage[]> {
    return this.#host.read(({ coverage }) => intentIds.map((id) => coverage.totals(id)));
  }

  forgetCoverage(intentIds: number[]): Promise<void> {
    return this.#host.write(({ engine, coverage }) => {
      for (const id of intentIds) coverage.forget(id);
      return engine.committer.flush();
    });
  }

  wouldRemove(tenant: number, target: api.DeletionTarget): Promise<boolean> {
    return this.#host.read((service) => wouldRemove(service, tenant, target));
  }

  stats(): Promise<api.PartitionStats> {
    return this.#host.read(({ engine }) => {
      const { context, log, state, committer, compactor, checkpointer } = engine;
      return {
        refusing: engine.writable ? (context.space.full ? 'storage_full' : undefined) : 'unavailable',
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
