/** Who is a member of a topic, and who is present there. */
import type { JSX } from 'preact';
import { type Member, type MemberOptions, TopicmuxError } from '../../../../sdk/index.js';
import { visible } from '../../../../sdk/protocol/errors.js';
import { count, memberRights } from '../../../codec/readable.js';
import type { Attempt } from '../action.js';
import { useLoad, usePages } from '../loading.js';
import { changedMeanwhile, DialogButton, Field, Form, Tick, type Values } from '../parts/forms.js';
import { Card, Heading } from '../parts/layout.js';
import { useRowDialog } from '../parts/row-dialog.js';
import { Await, Empty } from '../parts/states.js';
import { type Column, PAGE_ROWS, Table } from '../parts/table.js';
import { goTo, linkTo } from '../route.js';
import { useMay, useSession } from '../session.js';

const REFRESH_MS = 3000;
/** Enough to find a member again from the start of its page, after many others have joined. */
const RECHECKED_MEMBERS = 1000;

type Row = Member & { pageAfter: string | undefined };

export function SubjectLink({ subject }: { subject: string }): JSX.Element {
  return (
    <a class="name" href={linkTo('subjects', subject)}>
      {visible(subject)}
    </a>
  );
}

export function RightsFields({ publish = true, history = true }: MemberOptions): JSX.Element {
  return (
    <>
      <Tick label="May publish" name="publish" initial={publish} />
      <Tick label="May read earlier messages" name="history" initial={history} />
    </>
  );
}

export function rightsOf(values: Values): MemberOptions {
  return { publish: 'publish' in values, history: 'history' in values };
}

export const ON_REMOVAL =
  'Nothing more of the topic reaches the subject, and its read mark is lost. Its messages stay.';

export function Members(): JSX.Element {
  return (
    <>
      <Heading title="Members" about="The people and devices that may use a topic." />
      <div class="halves">
        <Card title="Who is in a topic">
          <Form submit="Show members" run={async ({ topic }) => goTo('members', topic.trim())}>
            <Field label="Topic" name="topic" placeholder="chat.lobby" required hint="Its whole name." />
          </Form>
        </Card>
        <Card title="Where a subject is">
          <Form submit="Show topics" run={async ({ subject }) => goTo('subjects', subject)}>
            <Field label="Subject" name="subject" placeholder="ana" required hint="As its tokens name it." />
          </Form>
        </Card>
      </div>
    </>
  );
}

export function TopicMembers({ topic }: { topic: string }): JSX.Element {
  const { client } = useSession();
  const mayManage = useMay('manage');
  const { button, dialog } = useRowDialog();
  const pages = usePages(
    async (query) => {
      const { members, next } = await client.members.list(topic, { ...query, limit: PAGE_ROWS, withHistory: true });
      return { rows: members.map((member) => ({ ...member, pageAfter: query.after })), next };
    },
    [client, topic],
    REFRESH_MS,
  );
  const add = async (values: Values, { signal, send }: Attempt): Promise<void> => {
    const subjects = values.subjects.split('\n').flatMap((line) => line.trim() || []);
    if (subjects.length === 0) throw new Error('Give at least one subject.');
    const changes = { add: subjects.map((subject) => ({ subject, topic, ...rightsOf(values) })) };
    const { results, failed } = await send(client, () => client.members.change(changes, { signal }));
    pages.reload();
    for (const [index, result] of results.entries()) {
      if (!('error' in result)) continue;
      const outcome = `${count(subjects.length - failed)} added, ${count(failed)} refused.`;
      const message = `${outcome} ${visible(subjects[index])}: ${result.error.message}`;
      throw TopicmuxError.fromJSON({ ...result.error, message });
    }
  };
  const edit = async (shown: Row, values: Values, { signal, send }: Attempt): Promise<void> => {
    await send(client, async () => {
      // Saving uses `put`, which would let a subject back in that has been removed meanwhile.
      const query = { after: shown.pageAfter, limit: RECHECKED_MEMBERS, withHistory: true, signal };
      const current = (await client.members.list(topic, query)).members.find(
        ({ subject }) => subject === shown.subject,
      );
      if (!current || memberRights(current) !== memberRights(shown)) throw changedMeanwhile('the membership');
      await client.members.put(shown.subject, topic, rightsOf(values), { signal });
    });
    pages.reload();
  };
  const actions = (member: Row): JSX.Element => (
    <div class="actions">
      {button('Edit', {
        title: `Rights of ${visible(member.subject)}`,
        submit: 'Save',
        children: <RightsFields {...member} />,
        run: (values, attempt) => edit(member, values, attempt),
      })}
      {button('Remove', {
        title: `Remove ${visible(member.subject)} from ${visible(topic)}`,
        submit: 'Remove member',
        danger: true,
        children: <p>{ON_REMOVAL}</p>,
        run: (_values, { signal, send }) =>
          send(client, () => client.members.delete(member.subject, topic, { signal })).then(pages.reload),
      })}
    </div>
  );
  const columns: Column<Row>[] = [
    { title: 'Subject', cell: ({ subject }) => <SubjectLink subject={subject} /> },
    { title: 'May', cell: memberRights },
    ...(mayManage ? [{ title: 'Actions', cell: actions, figure: true }] : []),
  ];
  const isMissing = pages.error instanceof TopicmuxError && pages.error.code === 'topic_not_found';
  const empty = <Empty title="No members">Keys and tokens whose grants cover the topic need no membership.</Empty>;
  return (
    <>
      <Heading title={`Members of ${visible(topic)}`} parent="members" parentLabel="Members">
        {!isMissing && (
          <a class="button" href={linkTo('topics', topic)}>
            Open topic
          </a>
        )}
        <DialogButton
          label="Add members"
          title={`Add to ${visible(topic)}`}
          submit="Add"
          primary
          hidden={!mayManage}
          run={add}
        >
          <Field label="Subjects" name="subjects" rows={4} required hint="One on each line." />
          <RightsFields />
          <p>If a subject is in the topic already, these replace its rights.</p>
        </DialogButton>
      </Heading>
      <div class="with-side">
        <Card title="Members">
          {isMissing ? (
            <Empty title="No such topic">Names are case-sensitive. Adding a member creates the topic.</Empty>
          ) : (
            <Table pages={pages} columns={columns} keyOf={({ subject }) => subject} empty={empty} />
          )}
        </Card>
        <Present topic={topic} />
      </div>
      {dialog}
    </>
  );
}

function Present({ topic }: { topic: string }): JSX.Element {
  const { client } = useSession();
  const loaded = useLoad(
    (signal) => client.topics.presence(topic, { limit: PAGE_ROWS, signal }),
    [client, topic],
    REFRESH_MS,
  );
  return (
    <Card title="Present now" aside={loaded.data && <small>{count(loaded.data.count)}</small>}>
      <Await loaded={loaded}>
        {({ present, count: total }) => (
          <ul class="names">
            {present.map(({ subject }) => (
              <li key={subject}>
                <SubjectLink subject={subject} />
              </li>
            ))}
            {total === 0 && <li class="muted">Nobody</li>}
            {total > present.length && <li class="muted">and {count(total - present.length)} more</li>}
          </ul>
        )}
      </Await>
    </Card>
  );
}
