/** Consumer groups: how far each is behind, and moving one, or giving it its dead letters again. */
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { GroupInfo } from '../../../../sdk/index.js';
import { visible } from '../../../../sdk/protocol/errors.js';
import { count, counted, passedOver, retries } from '../../../codec/readable.js';
import type { Attempt } from '../action.js';
import { unlessMissing, useLoad, usePages } from '../loading.js';
import { DialogButton, Field, splitNames, type Values, type Warning } from '../parts/forms.js';
import { EditGroup, NewGroup, tenantsOf } from '../parts/group-settings.js';
import { Badge, Card, Facts, Figure, Heading } from '../parts/layout.js';
import { Await, Empty } from '../parts/states.js';
import { StuckTopics } from '../parts/stuck-topics.js';
import { type Column, Table } from '../parts/table.js';
import { goTo, linkTo } from '../route.js';
import { useMay, useSession } from '../session.js';

/** Each row costs a request for its lag. */
const PAGE_GROUPS = 25;
const REFRESH_MS = 3000;

const COLUMNS: Column<GroupInfo>[] = [
  {
    title: 'Group',
    cell: ({ group, tenants }) => (
      <>
        <a class="name" href={linkTo('groups', group)}>
          {visible(group)}
        </a>
        {tenants && (
          <>
            {' '}
            <Badge>all tenants</Badge>
          </>
        )}
      </>
    ),
  },
  { title: 'Topics', cell: ({ topics }) => <code>{visible(topics.join(', '))}</code> },
  { title: 'Lag', cell: ({ lag }) => count(lag), figure: true },
  { title: 'In flight', cell: ({ inFlight }) => count(inFlight), figure: true },
  { title: 'Stuck topics', cell: ({ stuck }) => <Trouble amount={stuck} />, figure: true },
  { title: 'Filter failures', cell: ({ filterFailures }) => <Trouble amount={filterFailures} />, figure: true },
];

function Trouble({ amount }: { amount: number }): JSX.Element {
  return amount > 0 ? <Badge tone="warning">{count(amount)}</Badge> : <span>0</span>;
}

export function Groups(): JSX.Element {
  const { client } = useSession();
  const pages = usePages(
    async ({ after, signal }) => {
      const { groups, next } = await client.groups.list({ after, signal, limit: PAGE_GROUPS });
      const rows = await Promise.all(groups.map(({ group }) => unlessMissing(client.groups.get(group, { signal }))));
      return { rows: rows.filter((row) => row !== undefined), next };
    },
    [client],
    REFRESH_MS,
  );
  const [consumes, reads] = [useMay('consume'), useMay('subscribe')];
  const empty = (
    <Empty title="No groups">A group shares the messages of many topics between workers, in order within each.</Empty>
  );
  return (
    <>
      <Heading title="Groups" about="What each pool of workers has left to do.">
        {consumes && reads && <NewGroup />}
      </Heading>
      <Card>
        <Table
          pages={pages}
          columns={COLUMNS}
          keyOf={({ group }) => group}
          empty={empty}
          sight={{ what: 'groups', by: ['consume', 'consumeAcrossTenants'] }}
        />
      </Card>
    </>
  );
}

export function GroupView({ group }: { group: string }): JSX.Element {
  const { client, role } = useSession();
  const loaded = useLoad((signal) => client.groups.get(group, { signal }), [client, group], REFRESH_MS);
  const info = loaded.data;
  const [editing, setEditing] = useState<GroupInfo>();
  const [outcome, setOutcome] = useState('');
  const report = (words: string): void => {
    setOutcome(words);
    loaded.reload();
  };
  // Whoever changes a group must be able to read its topics. Only the admin defines one over all tenants.
  const mends = useMay('subscribe') && info !== undefined;
  const defines = mends && (!info.tenants || role === 'admin');

  const previewSeek = async ({ from }: Values, signal: AbortSignal): Promise<Warning> => {
    const preview = await client.groups.previewSeek(group, from.trim(), { signal });
    const title = `This passes over ${passedOver(preview, await client.groups.get(group, { signal }))}.`;
    const again = preview.from === 'earliest' ? 'that is stored' : `from ${preview.from} on`;
    const says = preview.from === 'latest' ? [] : [`Every message ${again} is delivered, even if it was finished.`];
    return { title, says, submit: 'Start again' };
  };
  const seek = async ({ from }: Values, { signal, send }: Attempt): Promise<void> => {
    const moved = await send(client, () => client.groups.seek(group, from.trim(), { signal }));
    report(`The group starts again from ${moved.from}.`);
  };
  const redrive = async (values: Values, { signal, send }: Attempt): Promise<void> => {
    const [topics, filter, tenant] = ['topics', 'filter', 'tenant'].map((name) => values[name]?.trim() || undefined);
    const request = { topics: topics === undefined ? undefined : splitNames(topics), filter, tenant, signal };
    const { redriven } = await send(client, () => client.groups.redrive(group, request));
    report(redriven > 0 ? `Redrove ${counted(redriven, 'dead letter')}.` : 'No dead letter was left that matches.');
  };
  const remove = (_values: Values, { signal, send }: Attempt): Promise<void> =>
    send(client, () => client.groups.delete(group, { signal })).then(() => goTo('groups'));
  return (
    <>
      <Heading title={visible(group)} parent="groups">
        {defines && (
          <button type="button" onClick={() => setEditing(info)}>
            Edit
          </button>
        )}
        {editing && <EditGroup group={editing} changed={() => report('Saved.')} closed={() => setEditing(undefined)} />}
        <DialogButton
          label="Redrive"
          title={`Redrive the dead letters of ${visible(group)}`}
          submit="Redrive"
          hidden={!mends || info.deadLetter === null}
          run={redrive}
        >
          <p>This group gets its dead letters again, with fresh attempts. Each letter is redriven only once.</p>
          {info?.tenants && <Field label="Only this tenant's" name="tenant" placeholder="every tenant's" />}
          <Field label="Only from these topics or patterns" name="topics" placeholder="all" />
          <Field label="Filter" name="filter" placeholder='headers["topicmux-reason"].contains("timeout")' />
        </DialogButton>
        <DialogButton
          label="Seek"
          title={`Start ${visible(group)} again`}
          submit="Continue"
          danger
          tenant={tenantsOf(info)}
          hidden={!mends}
          review={previewSeek}
          run={seek}
        >
          <p>The group forgets what it has finished, and what its workers hold.</p>
          <Field label="From" name="from" required hint="earliest, latest, or a time such as 2030-01-31T12:00:00Z" />
        </DialogButton>
        <DialogButton
          label="Delete group"
          title={`Delete ${visible(group)}`}
          submit="Delete"
          danger
          tenant={tenantsOf(info)}
          hidden={!defines}
          run={remove}
        >
          <p>Its progress is lost. Its topics and their messages stay.</p>
        </DialogButton>
      </Heading>
      <Await loaded={loaded}>{(data) => <Details info={data} outcome={outcome} report={report} />}</Await>
    </>
  );
}

function Details(props: { info: GroupInfo; outcome: string; report(outcome: string): void }): JSX.Element {
  const { info, outcome, report } = props;
  const facts = {
    ...(info.tenants && { Tenants: 'all' }),
    Topics: <code>{visible(info.topics.join(', '))}</code>,
    Filter: info.filter === null ? 'none' : <code>{visible(info.filter)}</code>,
    From: info.from,
    'Ack wait': info.ackWait,
    'In flight per topic': count(info.maxInFlightPerTopic),
    Failures: visible(retries(info)),
  };
  return (
    <>
      <p class="outcome" role="status">
        {outcome}
      </p>
      <div class="figures">
        <Figure label="Lag" value={count(info.lag)} note="unfinished messages, before the filter" />
        <Figure label="In flight" value={count(info.inFlight)} note="held by workers" />
        <Figure label="Stuck" value={count(info.stuck)} note="topics behind a failed message" />
        {info.filter !== null && (
          <Figure
            label="Filter failures"
            value={count(info.filterFailures)}
            note="skipped messages that it could not evaluate"
          />
        )}
      </div>
      <Card>
        <Facts facts={facts} />
      </Card>
      <StuckTopics info={info} report={report} />
    </>
  );
}
