/** `/metrics`. Each scrape is written from one snapshot, so its figures agree with each other and with `/v1/stats`. */

import { Counter, Gauge, Registry } from 'prom-client';
import type { ErrorCode } from '../../../sdk/protocol/errors.js';
import type { ClusterStats, PartitionSummary, Stats } from '../../../sdk/protocol/stats.js';
import type { SendBudget } from '../../scheduling/send-budget.js';
import type { GatewayMeters } from './meters.js';

/** A name that ends in `_total` is a counter, and any other a gauge. */
type Series<Source> = [name: string, help: string, value: (source: Source) => number];

/** Prometheus sees no increase in a counter that first appears at 1, so those that alerts watch start at 0. */
const WATCHED_CODES: ErrorCode[] = ['data_corrupt', 'internal', 'rate_limited', 'storage_full', 'unavailable'];

// biome-ignore format: one series to a line
const GATEWAY: Series<Stats>[] = [
  ['ready', '1 while the gateway takes requests.', ({ ready }) => Number(ready)],
  ['start_time_seconds', 'When the gateway started.', ({ startedAt }) => startedAt / 1000],
  ['messages_published_total', 'Messages acknowledged.', ({ totals }) => totals.published],
  ['messages_delivered_total', 'Messages given to readers.', ({ totals }) => totals.delivered],
  ['appended_bytes_total', 'Bytes appended to the log.', ({ totals }) => totals.bytesAppended],
  ['syncs_total', 'Syncs of the log to stable storage.', ({ totals }) => totals.syncs],
  ['sync_seconds_total', 'Time spent in those syncs.', ({ totals }) => totals.syncMs / 1000],
  ['checkpoints_total', 'Checkpoints written.', ({ totals }) => totals.checkpoints],
  ['compaction_passes_total', 'Compaction passes.', ({ totals }) => totals.compactionPasses],
  ['compaction_rewritten_bytes_total', 'Live bytes that compaction copied.', ({ totals }) => totals.bytesRewritten],
  ['compaction_reclaimed_bytes_total', 'Bytes that compaction freed.', ({ totals }) => totals.bytesReclaimed],
  ['erasures_pending', 'Deletions that are not erased yet.', ({ erasures }) => erasures.pending],
  ['erasures_overdue', 'Deletions that are not erased and are past their deadline.', ({ erasures }) => erasures.overdue],
  ['connections', 'WebSockets, event streams, long-polls, exports and Kafka connections.', ({ connections }) => connections],
  ['subscriptions', 'Subscriptions and reads that are open.', ({ subscriptions }) => subscriptions],
  ['resident_memory_bytes', 'Resident memory of the process.', ({ memoryBytes }) => memoryBytes],
];

// biome-ignore format: one series to a line
const PROCESS: Series<SendBudget>[] = [
  ['send_queue_bytes', 'Bytes queued to sockets, out of --send-budget.', ({ queuedBytes }) => queuedBytes],
  ['cpu_seconds_total', 'Processor time of all threads.', () => (process.cpuUsage().user + process.cpuUsage().system) / 1e6],
  ['event_loop_busy_seconds_total', 'Time for which the main thread was busy.', () => performance.eventLoopUtilization().active / 1000],
];

// biome-ignore format: one series to a line
const PARTITION: Series<PartitionSummary>[] = [
  ['topics', 'Topics.', ({ topics }) => topics],
  ['log_bytes', 'Size of the log, dead bytes included.', ({ bytes }) => bytes],
  ['dead_bytes', 'Bytes that wait for compaction.', ({ deadBytes }) => deadBytes],
  ['segments', 'Files of the log.', ({ segments }) => segments.reduce((sum, { files }) => sum + files, 0)],
  ['compacting', '1 while compaction runs.', ({ compaction }) => Number(compaction !== null)],
  ['refusing_writes', '1 while the partition refuses writes.', ({ refusing }) => Number(refusing !== null)],
];

// biome-ignore format: one series to a line
const CLUSTER: Series<ClusterStats>[] = [
  ['kafka_up', '1 while Kafka answers.', ({ kafkaReachable }) => Number(kafkaReachable)],
  ['kafka_lag_seconds', 'How long ago this node last had all that Kafka had.', ({ kafkaLagMs }) => (kafkaLagMs ?? Infinity) / 1000],
  ['clock_skew_seconds', "How far this node's clock is ahead of the cluster's.", ({ clockSkewMs }) => clockSkewMs / 1000],
  ['settings_differing', 'Settings in which another node differs from this one.', ({ differingSettings }) => differingSettings.length],
];

export function formatMetrics(stats: Stats, meters: GatewayMeters, sendBudget: SendBudget): Promise<string> {
  const registry = new Registry();
  const define = (name: string, help: string, labelNames: string[] = []): Counter | Gauge => {
    const options = { name: `topicmux_${name}`, help, labelNames, registers: [registry] };
    return name.endsWith('_total') ? new Counter(options) : new Gauge(options);
  };
  for (const [name, help, value] of GATEWAY) define(name, help).inc(value(stats));
  for (const [name, help, value] of PROCESS) define(name, help).inc(value(sendBudget));
  if (stats.cluster) for (const [name, help, value] of CLUSTER) define(name, help).inc(value(stats.cluster));
  const held = stats.partitions.filter(({ elsewhere }) => !elsewhere);
  for (const [name, help, value] of PARTITION) {
    const metric = define(name, help, ['partition']);
    for (const summary of held) metric.inc({ partition: summary.partition }, value(summary));
  }
  const refusals = define('refusals_total', 'Requests and messages refused.', ['code']);
  for (const code of WATCHED_CODES) refusals.inc({ code }, 0);
  for (const [code, times] of Object.entries(stats.refusals)) refusals.inc({ code }, times);
  const { publishSeconds, readSeconds, operationSeconds } = meters;
  for (const histogram of [publishSeconds, readSeconds, operationSeconds]) registry.registerMetric(histogram);
  return registry.metrics();
}
