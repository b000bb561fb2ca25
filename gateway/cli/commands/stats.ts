/** `topicmux stats`, for the admin key or the metrics key. */
import type { Command } from 'commander';
import type { ClusterStats, PartitionSummary, Stats } from '../../../sdk/protocol/stats.js';
import { bytes, count, percent, span } from '../../codec/readable.js';
import { printLines, TablePrinter } from '../client/output.js';
import { action, clientCommand, type Session } from '../client/session.js';

export function addStatsCommand(program: Command): void {
  clientCommand(program, 'stats', "show the gateway's totals and partitions").action(action(stats));
}

function clusterRows({ node, kafkaReachable, differingSettings }: ClusterStats): Record<string, string> {
  return {
    Node: node,
    Kafka: kafkaReachable ? 'reachable' : 'unreachable',
    ...(differingSettings.length > 0 && { Settings: `nodes differ in ${differingSettings.join(', ')}` }),
  };
}

async function stats(session: Session): Promise<void> {
  const answer = await session.remote.call<Stats>('GET', '/v1/stats');
  const { totals, erasures } = answer;
  const refusals = Object.entries(answer.refusals).map(([code, times]) => `${count(times)} ${code}`);
  await session.show(answer, {
    State: `${answer.ready ? 'ready' : 'not ready'}, up for ${span(answer.at - answer.startedAt)}`,
    ...(answer.problem && { Problem: answer.problem }),
    ...(answer.cluster && clusterRows(answer.cluster)),
    Topics: count(answer.topics),
    Log: `${bytes(answer.bytes)}, of which ${bytes(answer.deadBytes)} dead`,
    Memory: bytes(answer.memoryBytes),
    Connections: `${count(answer.connections)}, with ${count(answer.subscriptions)} subscriptions and reads`,
    Messages: `${count(totals.published)} published and ${count(totals.delivered)} delivered since the start`,
    Syncs: `${count(totals.syncs)}, of ${(totals.syncMs / Math.max(1, totals.syncs)).toFixed(1)} ms on average`,
    Erasures: `${count(erasures.pending)} pending, ${count(erasures.overdue)} overdue`,
    Refusals: refusals.join(', ') || 'none',
  });
  if (session.json) return;
  await printLines(['']);
  await new TablePrinter<PartitionSummary>([
    { title: 'partition', value: ({ partition }) => String(partition), figure: true },
    { title: 'topics', value: ({ topics }) => count(topics), figure: true },
    {
      title: 'segments',
      value: ({ segments }) => count(segments.reduce((sum, { files }) => sum + files, 0)),
      figure: true,
    },
    { title: 'size', value: (partition) => bytes(partition.bytes), figure: true },
    { title: 'dead', value: (partition) => percent(partition.deadBytes / partition.bytes), figure: true },
    {
      title: 'state',
      value: ({ refusing, compaction }) =>
        refusing ?? (compaction === null ? 'ok' : `compacting ${percent(compaction)}`),
    },
  ]).print(answer.partitions);
}
