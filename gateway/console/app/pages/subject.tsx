/** One person or device: its topics with what it has not read, and the ways to shut it out or forget it. */
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { InboxTopic } from '../../../../sdk/index.js';
import { visible } from '../../../../sdk/protocol/errors.js';
import { time } from '../../../codec/readable.js';
import type { Attempt } from '../action.js';
import { unlessMissing, usePages } from '../loading.js';
import { DeleteButton } from '../parts/delete.js';
import { DialogButton, Field, type Values } from '../parts/forms.js';
import { Card, Heading, When } from '../parts/layout.js';
import { useRowDialog } from '../parts/row-dialog.js';
import { Empty } from '../parts/states.js';
import { type Column, PAGE_ROWS, Table } from '../parts/table.js';
import { linkTo } from '../route.js';
import { useSession } from '../session.js';
import { ON_REMOVAL, RightsFields, rightsOf } from './members.js';

const REFRESH_MS = 3000;
/** The gateway counts no further. */
const MAX_UNREAD = 100;

const COLUMNS: Column<InboxTopic>[] = [
  {
    title: 'Topic',
    cell: ({ topic }) => (
      <a class="name" href={linkTo('members', topic)}>
        {visible(topic)}
      </a>
    ),
  },
  { title: 'May publish', cell: ({ publish }) => (publish ? 'yes' : 'no'), figure: true },
  { title: 'Unread', cell: ({ unread }) => (unread < MAX_UNREAD ? unread : `${MAX_UNREAD}+`), figure: true },
  { title: 'Read through', cell: ({ readThrough }) => (readThrough === null ? '–' : `#${readThrough}`), figure: true },
  {
    title: 'Last message',
    figure: true,
    cell: ({ topic, lastMessage: last }) =>
      last === null ? (
        '–'
      ) : (
        <>
          <a href={linkTo('topics', topic, { message: String(last.offset) })}>#{last.offset}</a>,{' '}
          <When ms={last.timestamp} />
        </>
      ),
  },
];

export function SubjectView({ subject }: { subject: string }): JSX.Element {
  const { client, grants } = useSession();
  const { button, dialog } = useRowDialog();
  const [revokedAt, setRevokedAt] = useState<number>();
  const shown = visible(subject);
  const pages = usePages(
    async (query) => {
      const { topics, next } = await client.subjects.inbox(subject, { ...query, limit: PAGE_ROWS });
      return { rows: topics, next };
    },
    [client, subject],
    REFRESH_MS,
  );
  const add = async (values: Values, { signal, send }: Attempt): Promise<void> => {
    const topic = values.topic.trim();
    await send(client, async () => {
      // Adding uses `put`, which would replace the rights of a member.
      if (await unlessMissing(client.members.get(subject, topic, { signal })))
        throw new Error(`${shown} is a member of ${visible(topic)} already. Open that topic to change its rights.`);
      await client.members.put(subject, topic, rightsOf(values), { signal });
    });
    pages.reload();
  };
  const revoke = async (_values: Values, { signal, send }: Attempt): Promise<void> =>
    setRevokedAt((await send(client, () => client.tokens.revoke(subject, { signal }))).revokedAt);
  const actions = ({ topic, unread, lastMessage: last }: InboxTopic): JSX.Element => (
    <div class="actions">
      {unread > 0 &&
        last &&
        button('Mark read', {
          title: `Mark ${visible(topic)} as read by ${shown}`,
          submit: 'Mark read',
          children: <p>The mark moves to #{last.offset}, and cannot move back.</p>,
          run: (_values, { signal, send }) =>
            send(client, () => client.subjects.markRead(subject, topic, last.offset, { signal })).then(pages.reload),
        })}
      {button('Remove', {
        title: `Remove ${shown} from ${visible(topic)}`,
        submit: 'Remove member',
        danger: true,
        children: <p>{ON_REMOVAL}</p>,
        run: (_values, { signal, send }) =>
          send(client, () => client.members.delete(subject, topic, { signal })).then(pages.reload),
      })}
    </div>
  );
  const hidden = grants !== null;
  return (
    <>
      <Heading
        title={shown}
        about="A subject: the person or device behind a token."
        parent="members"
        parentLabel="Members"
      >
        {!hidden && (
          <a class="button" href={linkTo('connections', undefined, { subject })}>
            See connections
          </a>
        )}
        <DialogButton label="Revoke tokens" title={`Revoke the tokens of ${shown}`} submit="Revoke" danger run={revoke}>
          <p>Its connections end at once. Its memberships and messages stay, and a new token works.</p>
        </DialogButton>
        <DeleteButton
          label="Forget"
          title={`Forget ${shown}`}
          hidden={hidden}
          confirmation={() => subject}
          confirmationLabel="Type the subject"
          remove={(_values, options, { send }) => send(client, () => client.subjects.forget(subject, options))}
        >
          <p>This ends its tokens and connections, and deletes its memberships and all that it published.</p>
        </DeleteButton>
        <DialogButton label="Add to a topic" title={`Add ${shown}`} submit="Add" primary hidden={hidden} run={add}>
          <Field label="Topic" name="topic" required hint="It is created if it does not exist." />
          <RightsFields />
        </DialogButton>
      </Heading>
      {revokedAt !== undefined && (
        <p class="notice good" role="status">
          The tokens made up to {time(revokedAt)} are revoked.
        </p>
      )}
      <Card title="Memberships">
        <Table
          pages={pages}
          columns={[...COLUMNS, { title: 'Actions', cell: actions, figure: true }]}
          keyOf={({ topic }) => topic}
          empty={<Empty title="No memberships">Subjects are case-sensitive. A token may have grants besides.</Empty>}
        />
      </Card>
      {dialog}
    </>
  );
}
