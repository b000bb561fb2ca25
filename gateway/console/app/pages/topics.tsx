/** The topic browser. It asks for one page by prefix, so a million topics cost what fifty do. */
import type { JSX } from 'preact';
import type { TopicInfo } from '../../../../sdk/index.js';
import { bytes, count } from '../../../codec/readable.js';
import type { Attempt } from '../action.js';
import { usePages } from '../loading.js';
import { DialogButton, Field, type Values } from '../parts/forms.js';
import { Badge, Card, Heading, When } from '../parts/layout.js';
import { TopicLink } from '../parts/messages.js';
import { Empty, type Sight } from '../parts/states.js';
import { type Column, PAGE_ROWS, Table } from '../parts/table.js';
import { goTo, linkTo, useParam } from '../route.js';
import { useMay, useSession } from '../session.js';

const REFRESH_MS = 5000;
const SIGHT: Sight = { what: 'topics', by: ['subscribe', 'manage'] };

const COLUMNS: Column<TopicInfo>[] = [
  {
    title: 'Topic',
    cell: ({ topic, sealed, effectiveConfig }) => (
      <>
        <TopicLink topic={topic} /> {sealed && <Badge>sealed</Badge>}{' '}
        {effectiveConfig.compact && <Badge>compacted</Badge>}
      </>
    ),
  },
  { title: 'Messages', cell: ({ messages }) => count(messages), figure: true },
  { title: 'Size', cell: (info) => bytes(info.bytes), figure: true },
  { title: 'Partition', cell: ({ partition }) => partition, figure: true },
  { title: 'Last publish', cell: ({ lastPublishAt }) => <When ms={lastPublishAt} />, figure: true },
];

export function Topics(): JSX.Element {
  const { client } = useSession();
  const [typed, setTyped] = useParam('prefix');
  // People who know patterns type `chat.*`.
  const prefix = typed.trim().replace(/\*+$/, '') || undefined;
  const pages = usePages(
    async (query) => {
      const { topics, next } = await client.topics.list({ ...query, prefix, limit: PAGE_ROWS });
      return { rows: topics, next };
    },
    [client, prefix],
    REFRESH_MS,
  );
  const mayCreate = useMay('manage');
  const create = async (values: Values, { signal, send }: Attempt): Promise<void> => {
    const options = { only: 'create', signal } as const;
    const { topic } = await send(client, () => client.topics.put(values.topic.trim(), {}, options));
    goTo('topics', topic);
  };
  const empty = prefix ? (
    <Empty title="No such topics">No name begins with “{prefix}”. Names are case-sensitive.</Empty>
  ) : (
    <Empty title="No topics yet">
      The first message to a name creates its topic. <a href={linkTo('live')}>Publish one</a>.
    </Empty>
  );
  return (
    <>
      <Heading title="Topics" about="In name order.">
        <input
          type="search"
          aria-label="Name begins with"
          placeholder="Name begins with…"
          spellcheck={false}
          value={typed}
          onInput={(event) => setTyped(event.currentTarget.value)}
        />
        <DialogButton label="New topic" title="Create a topic" submit="Create" hidden={!mayCreate} run={create}>
          <p>A first message creates its topic too, unless a policy or a recent deletion forbids that.</p>
          <Field label="Name" name="topic" placeholder="orders.7" required />
        </DialogButton>
      </Heading>
      <Card>
        <Table pages={pages} columns={COLUMNS} keyOf={({ topic }) => topic} empty={empty} sight={SIGHT} />
      </Card>
    </>
  );
}
