/** The log as it lies on disk: a row for each partition and a block for each file, all to one scale. */
import type { JSX } from 'preact';
import type { PartitionSummary, SegmentSpan } from '../../../../sdk/protocol/stats.js';
import { bytes, counted, percent } from '../../../codec/readable.js';
import { Badge, Card } from './layout.js';

const REFUSALS = { storage_full: 'disk full', unavailable: 'unavailable' };

export function Segments({ partitions }: { partitions: PartitionSummary[] }): JSX.Element {
  const largest = Math.max(1, ...partitions.map((partition) => partition.bytes));
  const legend = (
    <ul class="legend">
      <li class="accent">Live</li>
      <li class="dead">Dead, until compaction</li>
      <li class="open">Being written</li>
    </ul>
  );
  return (
    <Card title="Partitions" aside={legend}>
      <ol class="partitions">
        {partitions.map((partition) => (
          <Row key={partition.partition} partition={partition} largest={largest} />
        ))}
      </ol>
    </Card>
  );
}

function Row({ partition, largest }: { partition: PartitionSummary; largest: number }): JSX.Element {
  const { refusing, compaction, segments } = partition;
  const files = segments.reduce((sum, span) => sum + span.files, 0);
  return (
    <li>
      <div>
        <b>Partition {partition.partition}</b>
        <small>{counted(partition.topics, 'topic')}</small>
      </div>
      <div
        class="strip"
        role="img"
        aria-label={counted(files, 'segment')}
        style={{ width: `${(100 * partition.bytes) / largest}%` }}
      >
        {segments.map((span, index) => (
          <Block key={index} span={span} />
        ))}
      </div>
      <div class="number">
        <b>{bytes(partition.bytes)}</b>
        {refusing ? (
          <Badge tone="danger">{REFUSALS[refusing]}</Badge>
        ) : compaction === null ? (
          <small>{percent(partition.deadBytes / partition.bytes)} dead</small>
        ) : (
          <Badge tone="busy">compacting {percent(compaction)}</Badge>
        )}
      </div>
    </li>
  );
}

function Block({ span }: { span: SegmentSpan }): JSX.Element {
  const title = `${counted(span.files, 'segment')}: ${bytes(span.bytes - span.deadBytes)} live, ${bytes(span.deadBytes)} dead`;
  return (
    <div class={span.sealed ? 'segment' : 'segment open'} title={title} style={{ flexGrow: span.bytes }}>
      <div style={{ height: percent(span.deadBytes / span.bytes) }} />
    </div>
  );
}
