/** Who is connected to the tenant, what each reads, and how far it is behind. */
import type { JSX } from 'preact';
import type { ConnectionInfo, SubscriptionInfo } from '../../../../sdk/index.js';
import { visible } from '../../../../sdk/protocol/errors.js';
import { bytes, count, span } from '../../../codec/readable.js';
import { usePages } from '../loading.js';
import { Unreachable } from '../parts/cluster.js';
import { Badge, Card, Heading, When } from '../parts/layout.js';
import { useRowDialog } from '../parts/row-dialog.js';
import { Search } from '../parts/search.js';
import { Empty } from '../parts/states.js';
import { type Column, PAGE_ROWS, Table } from '../parts/table.js';
import { useParam } from '../route.js';
import { useSession } from '../session.js';
import { SubjectLink } from './members.js';

const REFRESH_MS = 2000;
const SHOWN_SUBSCRIPTIONS = 3;

const TRANSPORTS: Record<ConnectionInfo['transport'], string> = {
  websocket: 'WebSocket',
  'event-stream': 'Event stream',
  kafka: 'Kafka',
  http: 'Open request',
};

function Reading({ topics, topicCount, lag, behindMs }: SubscriptionInfo): JSX.Element {
  const behind = [lag && count(lag), behindMs >= 1000 && `for ${span(behindMs)}`];
  return (
    <li>
      <code>{visible(topics.join(', '))}</code>
      {topicCount > topics.length && ` and ${count(topicCount - topics.length)} more`}{' '}
      {behind.some(Boolean) && (
        <Badge tone="warning">{[behind[0], 'behind', behind[1]].filter(Boolean).join(' ')}</Badge>
      )}
    </li>
  );
}

function Subscriptions({ subscriptions, subscriptionCount }: ConnectionInfo): JSX.Element {
  if (subscriptionCount === 0) return <span class="muted">none</span>;
  const items = subscriptions.map((subscription, index) => <Reading key={index} {...subscription} />);
  const unlisted = subscriptionCount - subscriptions.length;
  return (
    <>
      <ul>{items.slice(0, SHOWN_SUBSCRIPTIONS)}</ul>
      {subscriptionCount > SHOWN_SUBSCRIPTIONS && (
        <details>
          <summary>{count(subscriptionCount - SHOWN_SUBSCRIPTIONS)} more</summary>
          <ul>{items.slice(SHOWN_SUBSCRIPTIONS)}</ul>
          {unlisted > 0 && <small>and {count(unlisted)} that are no further behind</small>}
        </details>
      )}
    </>
  );
}

const COLUMNS: Column<ConnectionInfo>[] = [
  {
    title: 'Who',
    cell: ({ subject, actor, address, self }) => (
      <>
        {subject === null ? <code>{actor}</code> : <SubjectLink subject={subject} />}{' '}
        {self && <Badge>this console</Badge>}
        <small>{address}</small>
      </>
    ),
  },
  {
    title: 'By',
    cell: ({ transport, client, node }) => (
      <>
        {TRANSPORTS[transport]}
        {client !== null && (
          <small class="clipped" title={visible(client)}>
            {visible(client)}
          </small>
        )}
        {node !== undefined && <small>On node {node}</small>}
      </>
    ),
  },
  { title: 'Subscriptions', cell: (connection) => <Subscriptions {...connection} /> },
  { title: 'Queued', cell: ({ queuedBytes }) => bytes(queuedBytes), figure: true },
  { title: 'Connected', cell: ({ connectedAt }) => <When ms={connectedAt} />, figure: true },
];

export function Connections(): JSX.Element {
  const { client } = useSession();
  const subject = useParam('subject')[0] || undefined;
  const { button, dialog } = useRowDialog();
  const pages = usePages(
    async (query) => {
      const { connections, ...rest } = await client.connections.list({ ...query, subject, limit: PAGE_ROWS });
      return { rows: connections, ...rest };
    },
    [client, subject],
    REFRESH_MS,
  );
  const end = ({ id, subject, actor }: ConnectionInfo): JSX.Element =>
    button('End', {
      title: `End this connection of ${visible(subject ?? actor)}`,
      submit: 'End connection',
      danger: true,
      children: <p>Its client may connect again. To keep it out, revoke its {subject === null ? 'key' : 'tokens'}.</p>,
      run: (_values, { signal, send }) => send(client, () => client.connections.end(id, { signal })).then(pages.reload),
    });
  const empty = subject ? (
    <Empty title="No connections of this subject">Give the whole subject. It is case-sensitive.</Empty>
  ) : (
    <Empty title="Nobody is connected" />
  );
  return (
    <>
      <Heading title="Connections" about="The tenant's sockets, streams and waiting requests, oldest first.">
        <Search param="subject" label="Of one subject" />
      </Heading>
      <Unreachable nodes={(pages.data as { unreachable?: string[] } | undefined)?.unreachable} />
      <Card>
        <Table
          pages={pages}
          columns={[...COLUMNS, { title: 'Action', cell: end, figure: true }]}
          keyOf={({ id }) => id}
          empty={empty}
        />
      </Card>
      {dialog}
    </>
  );
}
