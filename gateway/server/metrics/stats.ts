/** Takes a snapshot of the whole gateway. Its cost grows with the number of segments, and with nothing else. */

import type { PartitionSummary, SegmentSpan, Stats, Totals } from '../../../sdk/protocol/stats.js';
import { nextTurn } from '../../../storage/api/clock.js';
import type { PartitionStats } from '../../../storage/api/partition.js';
import type { Core } from '../../core/api/core.js';
import { ERASURES, NO_TENANT } from '../../core/control/facts.js';
import type { GatewayMeters } from './meters.js';

const MAX_SPANS = 128;
/** Erasures are counted oldest first, so stopping here hides none that is overdue behind one that is not. */
const MAX_COUNTED_ERASURES = 10_000;

export interface StatsSources extends Pick<Core, 'clock' | 'store' | 'problem'> {
  cluster: { stats(): Stats['cluster'] } | undefined;
  meters: GatewayMeters;
  startedAtMs: number;
  quotas: { readonly connections: number };
  messaging: { readonly subscriptions: number };
}

function sum<T>(items: readonly T[], amountOf: (item: T) => number): number {
  return items.reduce((total, item) => total + amountOf(item), 0);
}

export async function collectStats(sources: StatsSources): Promise<Stats> {
  const { clock, store, meters } = sources;
  const erasures = await countErasures(sources);
  // One partition that cannot answer must not hide the others.
  const all = await Promise.all(store.partitions.map((partition) => partition.stats().catch(() => undefined)));
  const partitions = all.map(summarize);
  const problem = sources.problem();
  const total = (name: keyof Totals & keyof PartitionStats['counters']): number =>
    sum(all, (stats) => stats?.counters[name] ?? 0);
  return {
    at: clock.now(),
    startedAt: sources.startedAtMs,
    ready: problem === undefined,
    problem,
    cluster: sources.cluster?.stats(),
    topics: sum(partitions, ({ topics }) => topics),
    bytes: sum(partitions, ({ bytes }) => bytes),
    deadBytes: sum(partitions, ({ deadBytes }) => deadBytes),
    connections: sources.quotas.connections,
    subscriptions: sources.messaging.subscriptions,
    memoryBytes: process.memoryUsage.rss(),
    erasures,
    totals: {
      published: meters.published,
      delivered: meters.delivered,
      syncs: total('syncs'),
      syncMs: total('syncMs'),
      bytesAppended: total('bytesAppended'),
      bytesRewritten: total('bytesRewritten'),
      bytesReclaimed: total('bytesReclaimed'),
      compactionPasses: total('compactionPasses'),
      checkpoints: total('checkpoints'),
    },
    refusals: { ...meters.refusals },
    partitions,
  };
}

function summarize(stats: PartitionStats | undefined, partition: number): PartitionSummary {
  const segments = spansOf(stats?.segments ?? []);
  return {
    partition,
    elsewhere: stats?.elsewhere,
    refusing: stats ? (stats.refusing ?? null) : 'unavailable',
    topics: stats?.topics ?? 0,
    bytes: sum(segments, ({ bytes }) => bytes),
    deadBytes: sum(segments, ({ deadBytes }) => deadBytes),
    compaction: stats?.progress ?? null,
    segments,
  };
}

export function spansOf(segments: PartitionStats['segments']): SegmentSpan[] {
  const filesPerSpan = Math.ceil(segments.length / MAX_SPANS);
  const spans: SegmentSpan[] = [];
  for (let start = 0; start < segments.length; start += filesPerSpan) {
    const files = segments.slice(start, start + filesPerSpan);
    spans.push({
      files: files.length,
      bytes: sum(files, ({ bytes }) => bytes),
      deadBytes: sum(files, ({ deadBytes }) => deadBytes),
      sealed: files.every(({ sealed }) => sealed),
    });
  }
  return spans;
}

async function countErasures({ clock, store }: StatsSources): Promise<Stats['erasures']> {
  const nowMs = clock.now();
  let pending = 0;
  let overdue = 0;
  for (const facts of ERASURES.scan(store.control, NO_TENANT)) {
    const counted = facts.slice(0, MAX_COUNTED_ERASURES - pending);
    pending += counted.length;
    overdue += counted.filter(({ value }) => value.eraseBy < nowMs).length;
    if (pending === MAX_COUNTED_ERASURES) break;
    await nextTurn();
  }
  return { pending, overdue };
}
