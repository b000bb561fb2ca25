/** A data partition whose log is open in this thread. */

import type { Partition } from '../api/partition.js';
import type { Rules } from '../api/rules.js';
import type { StoreContext } from '../engine/context.js';
import { placeOf } from '../log/layout.js';
import { deletionCalls } from './calls/deletions.js';
import { commitCalls, groupCalls, historyCalls, memberCalls, scheduleCalls, trafficCalls } from './calls/features.js';
import { topicCalls } from './calls/topics.js';
import { settleCommits } from './commits/commits.js';
import { EventQueue, type EventSink, EventSource } from './event-stream.js';
import { EngineHost, type ReplicaUpstream } from './host.js';
import type { UsageBoard } from './publish/usage-board.js';
import { Watchers } from './publish/watchers.js';
import { ROSTER_CACHE_BYTES } from './read/audiences.js';
import { type Host, serve } from './service.js';

export interface PartitionOptions {
  index: number;
  rules: Rules;
  upstream?: ReplicaUpstream;
  usage: UsageBoard;
  syncFailed(): void;
}

export class LocalPartition {
  /** What the gateway sees of it. */
  readonly calls: Partition;
  readonly #host: Host;
  readonly #watchers: Watchers;
  readonly #rosterBytes: number;

  private constructor(index: number, host: Host, watchers: Watchers, rosterBytes: number) {
    this.#host = host;
    this.#watchers = watchers;
    this.#rosterBytes = rosterBytes;
    this.calls = {
      index,
      watch: () => new EventQueue((sink) => this.watch(sink)),
      ...topicCalls(host),
      ...deletionCalls(host),
      ...scheduleCalls(host),
      ...memberCalls(host),
      ...groupCalls(host),
      ...commitCalls(host),
      ...historyCalls(host),
      ...trafficCalls(host),
    };
  }

  static async open(context: StoreContext, options: PartitionOptions): Promise<LocalPartition> {
    const { index, rules, upstream, usage, syncFailed } = options;
    const watchers = new Watchers(index);
    const host: Host = await EngineHost.open(context, {
      place: placeOf(context, index),
      rules,
      cacheBytes: context.settings.cacheBytes / context.partitions,
      upstream,
      syncFailed,
      serve: (engine) => serve(engine, index, watchers, usage),
      settle: async (service) => {
        const { housekeeping, groups, memberCleanup, busiest } = service;
        await housekeeping.settle();
        await groups.settle();
        await memberCleanup.settle();
        await settleCommits(service);
        busiest.forgetEnded();
      },
      committed: (records) => watchers.published(records),
    });
    return new LocalPartition(index, host, watchers, Math.floor(ROSTER_CACHE_BYTES / context.partitions));
  }

  /** `sink` is called inside the commit, so it may only queue the event. */
  watch(sink: EventSink): EventSource {
    return new EventSource(this.#watchers, (work) => this.#host.use(work), this.#rosterBytes, sink);
  }

  /** It rejects at once while the partition reopens, so that other partitions' writes do not wait for that. */
  async pushUsage(tenant: number): Promise<void> {
    this.#host.use(({ state, usage }) => usage.push(this.calls.index, tenant, state.tallies.usage(tenant)));
  }

  close(): Promise<void> {
    return this.#host.close();
  }
}
