/** The consumer groups of Kafka's clients: who is in each, how far it is behind, and moving one that has stopped. */
import type { JSX } from 'preact';
import type { KafkaGroupInfo, KafkaGroupSummary } from '../../../../sdk/index.js';
import { visible } from '../../../../sdk/protocol/errors.js';
import type { KafkaGroupMember, KafkaGroupOffset, KafkaGroupState } from '../../../../sdk/protocol/kafka-groups.js';
import { count, kafkaLag, kafkaPassedOver } from '../../../codec/readable.js';
import type { Attempt } from '../action.js';
import { type Page, usePages } from '../loading.js';
import { amountOf, DialogButton, Field, type Values, type Warning } from '../parts/forms.js';
import { Badge, Card, Figure, Heading, type Tone } from '../parts/layout.js';
import { TopicLink } from '../parts/messages.js';
import { useRowDialog } from '../parts/row-dialog.js';
import { Await, Empty } from '../parts/states.js';
import { type Column, onePage, PAGE_ROWS, Table } from '../parts/table.js';
import { goTo, linkTo } from '../route.js';
import { useSession } from '../session.js';

/** The gateway works out each row's lag, which in a view means reading it. */
const PAGE_GROUPS = 25;
const REFRESH_MS = 5000;
/** More than a tenant can have. */
const ALL_VIEWS = 1000;

const STATES: Record<KafkaGroupState, { tone: Tone; words: string }> = {
  Stable: { tone: 'good', words: 'stable' },
  PreparingRebalance: { tone: 'busy', words: 'rebalancing' },
  CompletingRebalance: { tone: 'busy', words: 'rebalancing' },
  Empty: { tone: 'neutral', words: 'empty' },
};

type Offset = KafkaGroupOffset & { inView: boolean };

function State({ state }: { state: KafkaGroupState }): JSX.Element {
  return <Badge tone={STATES[state].tone}>{STATES[state].words}</Badge>;
}

const COLUMNS: Column<KafkaGroupSummary>[] = [
  {
    title: 'Group',
    cell: ({ group }) => (
      <a class="name" href={linkTo('kafka-groups', group)}>
        {visible(group)}
      </a>
    ),
  },
  { title: 'Lag', cell: kafkaLag, figure: true },
  { title: 'Consumers', cell: ({ memberCount }) => count(memberCount), figure: true },
  { title: 'State', cell: ({ state }) => <State state={state} />, figure: true },
];

const OFFSET_COLUMNS: Column<Offset>[] = [
  {
    title: 'Topic',
    cell: ({ topic, partition, inView }) =>
      inView ? (
        <>
          <a class="name" href={linkTo('views')}>
            {topic}
          </a>{' '}
          <Badge>view, partition {partition}</Badge>
        </>
      ) : (
        <TopicLink topic={topic} />
      ),
  },
  { title: 'Lag', cell: kafkaLag, figure: true },
  { title: 'Offset', cell: ({ offset }) => offset, figure: true },
  { title: 'End', cell: ({ nextOffset }) => nextOffset, figure: true },
];

const MEMBER_COLUMNS: Column<KafkaGroupMember>[] = [
  { title: 'Client', cell: ({ clientId }) => visible(clientId) || '–' },
  { title: 'Host', cell: ({ clientHost }) => visible(clientHost) || '–' },
  { title: 'Instance', cell: ({ instanceId }) => visible(instanceId ?? '–') },
  { title: 'Member id', cell: ({ memberId }) => <code>{visible(memberId)}</code> },
];

export function KafkaGroups(): JSX.Element {
  const { client } = useSession();
  const pages = usePages(
    async (query) => {
      const { groups, next } = await client.kafkaGroups.list({ ...query, limit: PAGE_GROUPS });
      return { rows: groups, next };
    },
    [client],
    REFRESH_MS,
  );
  return (
    <>
      <Heading title="Kafka groups" about="What each group of Kafka's consumers has left to read." />
      <Card>
        <Table
          pages={pages}
          columns={COLUMNS}
          keyOf={({ group }) => group}
          sight={{ what: 'Kafka groups', by: ['consume'] }}
          empty={<Empty title="No Kafka groups">One appears when a Kafka consumer joins it or commits.</Empty>}
        />
      </Card>
    </>
  );
}

function FromField({ takesOffset }: { takesOffset: boolean }): JSX.Element {
  const hint = `earliest, latest, ${takesOffset ? 'an offset, ' : ''}or a time such as 2030-01-31T12:00:00Z`;
  return (
    <>
      <p>Its consumers will start there: they skip what lies before, and read again what lies after.</p>
      <Field label="From" name="from" required hint={hint} />
    </>
  );
}

export function KafkaGroupView({ group }: { group: string }): JSX.Element {
  const { client, grants } = useSession();
  const { button, dialog } = useRowDialog();
  const pages = usePages(
    async (query) => {
      const [info, { views }] = await Promise.all([
        client.kafkaGroups.get(group, { ...query, limit: PAGE_ROWS }),
        client.views.list({ limit: ALL_VIEWS, signal: query.signal }),
      ]);
      const rows = info.offsets.map((each) => ({ ...each, inView: views.some(({ view }) => view === each.topic) }));
      return { rows, next: info.next, info };
    },
    [client, group],
    REFRESH_MS,
  );
  const info = (pages.data as (Page<Offset> & { info: KafkaGroupInfo }) | undefined)?.info;
  const isStopped = info?.state === 'Empty';
  const review = async ({ from }: Values, signal: AbortSignal, topic?: string): Promise<Warning> => {
    const preview = await client.kafkaGroups.previewSeek(group, amountOf(from), { topic, signal });
    return { title: `This passes over ${kafkaPassedOver(preview)}.`, says: [], submit: 'Move the group' };
  };
  const seek = ({ from }: Values, { signal, send }: Attempt, topic?: string): Promise<void> =>
    send(client, () => client.kafkaGroups.seek(group, amountOf(from), { topic, signal })).then(pages.reload);
  const remove = (_values: Values, { signal, send }: Attempt): Promise<void> =>
    send(client, () => client.kafkaGroups.delete(group, { signal })).then(() => goTo('kafka-groups'));
  const seekOne = ({ topic, inView }: Offset): JSX.Element =>
    button('Seek', {
      title: `Move ${visible(group)} in ${inView ? `every partition of ${topic}` : visible(topic)}`,
      submit: 'Move',
      danger: true,
      children: <FromField takesOffset={!inView} />,
      review: (values, signal) => review(values, signal, topic),
      run: (values, attempt) => seek(values, attempt, topic),
    });
  const details = (shown: KafkaGroupInfo): JSX.Element => (
    <>
      <div class="figures">
        <Figure
          label="Lag"
          value={kafkaLag(shown)}
          note={grants === null ? 'left to read after its commits' : 'in the topics that this key may read'}
        />
        <Figure label="Generation" value={count(shown.generation)} note="grows with each rebalance" />
      </div>
      <Card title="Offsets" aside={!isStopped && <small>To move or delete the group, stop its consumers.</small>}>
        <Table
          pages={pages}
          columns={isStopped ? [...OFFSET_COLUMNS, { title: 'Action', cell: seekOne, figure: true }] : OFFSET_COLUMNS}
          keyOf={({ topic, partition }) => `${topic}/${partition}`}
          sight={{ what: 'offsets', by: ['subscribe'] }}
          empty={<Empty title="No offsets">The group has committed in no topic that exists.</Empty>}
        />
      </Card>
      <Card title="Consumers">
        <Table
          pages={onePage(pages, shown.members)}
          columns={MEMBER_COLUMNS}
          keyOf={({ memberId }) => memberId}
          empty={<Empty title="No consumers">The group keeps its offsets for the next one that joins.</Empty>}
        />
      </Card>
    </>
  );
  return (
    <>
      <Heading title={visible(group)} parent="kafka-groups" parentLabel="All Kafka groups">
        {info && <State state={info.state} />}
        <DialogButton
          label="Seek all"
          title={`Move ${visible(group)} in all of its topics`}
          submit="Move"
          danger
          hidden={!isStopped}
          review={review}
          run={seek}
        >
          <FromField takesOffset={false} />
        </DialogButton>
        <DialogButton
          label="Delete group"
          title={`Delete ${visible(group)}`}
          submit="Delete"
          danger
          hidden={!isStopped}
          run={remove}
        >
          <p>Its offsets are lost. Its topics and their messages stay.</p>
        </DialogButton>
      </Heading>
      <Await loaded={{ ...pages, data: info }}>{details}</Await>
      {dialog}
    </>
  );
}
