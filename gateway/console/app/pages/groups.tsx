/** Consumer groups: how far each is behind, and which topics a failed message holds up. */
import type { JSX } from 'preact';
import type { GroupInfo, StuckTopic } from '../../../../sdk/index.js';
import { visible } from '../../../../sdk/protocol/errors.js';
import { count, failure, retries } from '../../../codec/readable.js';
import type { Attempt } from '../action.js';
import { unlessMissing, useLoad, usePages } from '../loading.js';
import { DialogButton, Field, splitNames, type Values } from '../parts/forms.js';
import { Badge, Card, Facts, Figure, Heading, When } from '../parts/layout.js';
import { TopicLink } from '../parts/messages.js';
import { Await, Empty } from '../parts/states.js';
import { type Column, PAGE_ROWS, Table } from '../parts/table.js';
import { goTo, linkTo } from '../route.js';
import { useSession } from '../session.js';

/** Each row costs a request for its lag. */
const PAGE_GROUPS = 25;
const REFRESH_MS = 3000;

const COLUMNS: Column<GroupInfo>[] = [
  {
    title: 'Group',
    cell: ({ group }) => (
      <a class="name" href={linkTo('groups', group)}>
        {visible(group)}
      </a>
    ),
  },
  { title: 'Topics', cell: ({ topics }) => <code>{visible(topics.join(', '))}</code> },
  { title: 'Lag', cell: ({ lag }) => count(lag), figure: true },
  { title: 'In flight', cell: ({ inFlight }) => count(inFlight), figure: true },
  { title: 'Stuck topics', cell: ({ stuck }) => <Trouble amount={stuck} />, figure: true },
  { title: 'Filter failures', cell: ({ filterFailures }) => <Trouble amount={filterFailures} />, figure: true },
];

const STUCK_COLUMNS: Column<StuckTopic>[] = [
  { title: 'Topic', cell: ({ topic }) => <TopicLink topic={topic} /> },
  { title: 'Last failure', cell: (stuck) => visible(failure(stuck)) },
  { title: 'Offset', cell: ({ offset }) => offset, figure: true },
  { title: 'Attempts', cell: ({ attempts }) => count(attempts), figure: true },
  { title: 'Next', cell: (stuck) => <NextStep stuck={stuck} />, figure: true },
];

function Trouble({ amount }: { amount: number }): JSX.Element {
  return amount > 0 ? <Badge tone="warning">{count(amount)}</Badge> : <span>0</span>;
}

function NextStep({ stuck: { state, retryAt } }: { stuck: StuckTopic }): JSX.Element {
  if (state === 'inFlight') return <Badge tone="busy">with a worker</Badge>;
  if (state === 'deadLettering') return <Badge tone="danger">to dead letters</Badge>;
  return retryAt !== null && retryAt > Date.now() ? <When ms={retryAt} /> : <Badge>waits for a worker</Badge>;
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
  const create = async (values: Values, { signal, send }: Attempt): Promise<void> => {
    const name = values.group.trim();
    const [filter, deadLetter] = [values.filter, values.deadLetter].map((text) => text.trim() || undefined);
    await send(client, async () => {
      // Creating uses `put`, which would replace the settings of a group that already exists.
      if (await unlessMissing(client.groups.get(name, { signal })))
        throw new Error(`The group "${name}" exists already. Choose another name.`);
      await client.groups.put(name, { topics: splitNames(values.topics), filter, deadLetter }, { signal });
    });
    goTo('groups', name);
  };
  const empty = (
    <Empty title="No groups">A group shares the messages of many topics between workers, in order within each.</Empty>
  );
  return (
    <>
      <Heading title="Groups" about="What each pool of workers has left to do.">
        <DialogButton label="New group" title="Create a group" submit="Create" primary run={create}>
          <Field label="Name" name="group" required />
          <Field label="Topics or patterns" name="topics" placeholder="orders.*" required />
          <Field label="Filter" name="filter" placeholder="optional" />
          <Field label="Dead-letter topic" name="deadLetter" hint="Without one, a message is retried for ever." />
        </DialogButton>
      </Heading>
      <Card>
        <Table pages={pages} columns={COLUMNS} keyOf={({ group }) => group} empty={empty} />
      </Card>
    </>
  );
}

export function GroupView({ group }: { group: string }): JSX.Element {
  const { client } = useSession();
  const loaded = useLoad((signal) => client.groups.get(group, { signal }), [client, group], REFRESH_MS);
  const seek = ({ from }: Values, { signal, send }: Attempt): Promise<void> =>
    send(client, () => client.groups.seek(group, from.trim(), { signal })).then(loaded.reload);
  const remove = (_values: Values, { signal, send }: Attempt): Promise<void> =>
    send(client, () => client.groups.delete(group, { signal })).then(() => goTo('groups'));
  const hidden = !loaded.data;
  return (
    <>
      <Heading title={visible(group)} parent="groups">
        <DialogButton
          label="Seek"
          title={`Start ${visible(group)} again`}
          submit="Start again"
          danger
          hidden={hidden}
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
          hidden={hidden}
          run={remove}
        >
          <p>Its progress is lost. Its topics and their messages stay.</p>
        </DialogButton>
      </Heading>
      <Await loaded={loaded}>{(info) => <Details info={info} />}</Await>
    </>
  );
}

function Details({ info }: { info: GroupInfo }): JSX.Element {
  const { client } = useSession();
  const pages = usePages(
    async (query) => {
      const { topics, next } = await client.groups.topics(info.group, { ...query, limit: PAGE_ROWS });
      return { rows: topics, next };
    },
    [client, info.group],
    REFRESH_MS,
  );
  const facts = {
    Topics: <code>{visible(info.topics.join(', '))}</code>,
    Filter: info.filter === null ? 'none' : <code>{visible(info.filter)}</code>,
    From: info.from,
    'Ack wait': info.ackWait,
    'In flight per topic': count(info.maxInFlightPerTopic),
    Failures: visible(retries(info)),
  };
  const empty = (
    <Empty title="No topic is stuck">A message that fails holds up its own topic, and is listed here.</Empty>
  );
  return (
    <>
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
      <Card title="Stuck topics">
        <Table pages={pages} columns={STUCK_COLUMNS} keyOf={({ generation }) => generation} empty={empty} />
      </Card>
    </>
  );
}
