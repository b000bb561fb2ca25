/** The topics that a failed message holds up, and what to do about each: retry it now, or skip the message. */
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { GroupInfo, StuckTopic } from '../../../../sdk/index.js';
import { visible } from '../../../../sdk/protocol/errors.js';
import { count, failure } from '../../../codec/readable.js';
import { type Attempt, useAction } from '../action.js';
import { usePages } from '../loading.js';
import { useMay, useSession } from '../session.js';
import { Dialog } from './forms.js';
import { Badge, Card, When } from './layout.js';
import { TopicLink } from './messages.js';
import { Empty, Problem } from './states.js';
import { type Column, PAGE_ROWS, Table } from './table.js';

const REFRESH_MS = 3000;

function isPaused({ state, retryAt }: StuckTopic): boolean {
  return state === 'waiting' && retryAt !== null && retryAt > Date.now();
}

function NextStep({ stuck }: { stuck: StuckTopic }): JSX.Element {
  if (stuck.state === 'inFlight') return <Badge tone="busy">with a worker</Badge>;
  if (stuck.state === 'deadLettering') return <Badge tone="danger">to dead letters</Badge>;
  return isPaused(stuck) ? <When ms={stuck.retryAt} /> : <Badge>waits for a worker</Badge>;
}

function messageOf({ topic, offset }: StuckTopic): string {
  return `message ${offset} of ${visible(topic)}`;
}

export function StuckTopics({ info, report }: { info: GroupInfo; report(outcome: string): void }): JSX.Element {
  const { client } = useSession();
  const { group, deadLetter } = info;
  const mends = useMay('subscribe');
  const retrying = useAction();
  /** The dialog is kept apart from its row, which a refresh may take away. */
  const [skipping, setSkipping] = useState<StuckTopic>();
  const pages = usePages(
    async (query) => {
      const { topics, next } = await client.groups.topics(group, { ...query, limit: PAGE_ROWS });
      return { rows: topics, next };
    },
    [client, group],
    REFRESH_MS,
  );
  /** It names the offset, so it never acts on a later message than the one that the user saw. */
  const free = async (verb: 'retry' | 'skip', stuck: StuckTopic, { signal, send }: Attempt): Promise<void> => {
    const { tenant, topic, offset } = stuck;
    report('');
    await send(client, () => client.groups[verb](group, topic, { tenant, offset, signal })).finally(pages.reload);
    report(verb === 'retry' ? `The next worker gets ${messageOf(stuck)}.` : `Skipped ${messageOf(stuck)}.`);
  };
  const actions = (stuck: StuckTopic): JSX.Element => (
    <div class="actions">
      {isPaused(stuck) && (
        <button type="button" onClick={() => retrying.start((attempt) => free('retry', stuck, attempt))}>
          Retry now
        </button>
      )}
      {stuck.state !== 'deadLettering' && (
        <button type="button" onClick={() => setSkipping(stuck)}>
          Skip
        </button>
      )}
    </div>
  );
  const columns: Column<StuckTopic>[] = [
    ...(info.tenants ? [{ title: 'Tenant', cell: ({ tenant }: StuckTopic) => tenant ?? '–' }] : []),
    {
      title: 'Topic',
      // A link would lead to the topic of this name in the tenant that the user is signed in to.
      cell: ({ topic, tenant }) =>
        info.tenants && tenant !== client.tenant ? <code>{visible(topic)}</code> : <TopicLink topic={topic} />,
    },
    { title: 'Last failure', cell: (stuck) => visible(failure(stuck)) },
    { title: 'Offset', cell: ({ offset }) => offset, figure: true },
    { title: 'Attempts', cell: ({ attempts }) => count(attempts), figure: true },
    { title: 'Next', cell: (stuck) => <NextStep stuck={stuck} />, figure: true },
    ...(mends ? [{ title: 'Actions', cell: actions, figure: true }] : []),
  ];
  const empty = (
    <Empty title="No topic is stuck">A message that fails holds up its own topic, and is listed here.</Empty>
  );
  return (
    <Card title="Stuck topics">
      <Problem error={retrying.error} />
      <Table pages={pages} columns={columns} keyOf={(stuck) => `${stuck.generation}/${stuck.offset}`} empty={empty} />
      {skipping && (
        <Dialog
          title={`Skip ${messageOf(skipping)}`}
          submit="Skip message"
          danger
          tenant={skipping.tenant}
          run={(_values, attempt) => free('skip', skipping, attempt)}
          closed={() => setSkipping(undefined)}
        >
          <p>
            This group gives it up, and goes on with the topic's next message.{' '}
            {deadLetter === null
              ? 'The group has no dead-letter topic, so only a seek brings it back.'
              : `It is copied to ${visible(deadLetter)}, from where you can redrive it.`}
          </p>
        </Dialog>
      )}
    </Card>
  );
}
