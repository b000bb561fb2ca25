/** The whole gateway at a glance, over all tenants. */
import type { JSX } from 'preact';
import { bytes, count, counted, span } from '../../../codec/readable.js';
import type { History } from '../history.js';
import type { Loaded } from '../loading.js';
import { Chart } from '../parts/chart.js';
import { Badge, Figure, Heading } from '../parts/layout.js';
import { Segments } from '../parts/segments.js';
import { Await } from '../parts/states.js';
import { linkTo } from '../route.js';
import { useSession } from '../session.js';
import { BusiestLists, type SwitchesTenant } from './busiest.js';

const COUNT_STEPS = Array.from({ length: 30 }, (_, index) => [1, 2, 5][index % 3] * 10 ** Math.floor(index / 3));
const BYTE_STEPS = Array.from({ length: 52 }, (_, index) => 2 ** index);
const BUSIEST_ROWS = 5;
const compact = new Intl.NumberFormat('en', { notation: 'compact' });

export function Overview({ history, switchTo }: SwitchesTenant & { history: Loaded<History> }): JSX.Element {
  // Hide the last known health while the gateway is not answering, since it may no longer be true.
  const stats = useSession().client.state === 'connected' ? history.data?.stats : undefined;
  const healthy = stats?.ready && stats.partitions.every(({ refusing }) => refusing === null);
  const node = history.data?.stats.cluster?.node;
  return (
    <>
      <Heading title="Overview" about={`${node ? `The node ${node}` : 'The whole gateway'}, over all tenants.`}>
        {stats && (
          <>
            <span class="muted">
              Up {span(stats.at - stats.startedAt)} · {bytes(stats.memoryBytes)} of memory
            </span>
            <Badge tone={healthy ? 'good' : 'danger'}>{healthy ? 'Taking writes' : 'Refusing writes'}</Badge>
          </>
        )}
      </Heading>
      {stats?.problem && (
        <p class="notice danger" role="alert">
          {stats.problem}
        </p>
      )}
      <Await loaded={history}>{(data) => <Dashboard {...data} switchTo={switchTo} />}</Await>
    </>
  );
}

function Dashboard({ stats, samples, switchTo }: History & SwitchesTenant): JSX.Element {
  const isAdmin = useSession().role === 'admin';
  const latest = samples[samples.length - 1];
  const { pending, overdue } = stats.erasures;
  return (
    <>
      <div class="figures">
        <Figure
          label="Topics"
          value={count(stats.topics)}
          note={`in ${counted(stats.partitions.length, 'partition')}`}
        />
        <Figure
          label="Published"
          value={`${count(latest.published ?? 0)}/s`}
          note={`${bytes(latest.appendedBytes ?? 0)}/s to the log`}
        />
        <Figure label="Log size" value={bytes(stats.bytes)} note={`${bytes(stats.deadBytes)} dead`} />
        <Figure
          label="Connections"
          value={count(stats.connections)}
          note={counted(stats.subscriptions, 'subscription')}
        />
        <Figure
          label="Waiting for erasure"
          value={count(pending)}
          note={
            <>
              {overdue > 0 ? <Badge tone="danger">{count(overdue)} overdue</Badge> : 'none overdue'}
              {isAdmin && pending > 0 && (
                <>
                  {' · '}
                  <a href={linkTo('deletions', undefined, { pending: 'true' })}>List</a>
                </>
              )}
            </>
          }
        />
      </div>
      <div class="halves">
        <Chart
          title="Throughput"
          samples={samples}
          series={[
            { label: 'Published', field: 'published', colour: 'accent' },
            { label: 'Delivered', field: 'delivered', colour: 'second' },
          ]}
          format={(value) => `${count(value)}/s`}
          formatTick={compact.format}
          steps={COUNT_STEPS}
        />
        <Chart
          title="Storage"
          samples={samples}
          series={[
            { label: 'Live', field: 'liveBytes', colour: 'accent' },
            { label: 'Dead', field: 'deadBytes', colour: 'dead' },
          ]}
          format={bytes}
          formatTick={(value) => bytes(value).replace('.0', '')}
          steps={BYTE_STEPS}
        />
      </div>
      {isAdmin && <BusiestLists limit={BUSIEST_ROWS} switchTo={switchTo} />}
      <Segments partitions={stats.partitions} />
    </>
  );
}
