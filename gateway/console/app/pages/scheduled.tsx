/** The messages that wait for their time: in one topic, or in all of the tenant's. */
import type { JSX } from 'preact';
import { type ScheduledMessage, TopicmuxError } from '../../../../sdk/index.js';
import { visible } from '../../../../sdk/protocol/errors.js';
import { time } from '../../../codec/readable.js';
import type { Attempt } from '../action.js';
import { usePages } from '../loading.js';
import { DialogButton, Field, type Values } from '../parts/forms.js';
import { Badge, Card, Heading, When } from '../parts/layout.js';
import { TopicLink } from '../parts/messages.js';
import { MessageFields, sendMessage } from '../parts/publish.js';
import { useRowDialog } from '../parts/row-dialog.js';
import { Search } from '../parts/search.js';
import { Empty } from '../parts/states.js';
import { type Column, PAGE_ROWS, Table } from '../parts/table.js';
import { useParam } from '../route.js';
import { useMay, useSession } from '../session.js';

const REFRESH_MS = 2000;

function payloadOf({ data, dataBase64, contentType }: ScheduledMessage): { form?: string; text: string } {
  if (dataBase64 === undefined) {
    return { text: typeof data === 'string' && !contentType?.includes('json') ? data : JSON.stringify(data) };
  }
  if (!contentType?.includes('json')) return { form: 'base64', text: dataBase64 };
  // JSON comes as base64 when a number in it is too large to parse.
  return { text: new TextDecoder().decode(Uint8Array.from(atob(dataBase64), (byte) => byte.charCodeAt(0))) };
}

function Content({ message }: { message: ScheduledMessage }): JSX.Element {
  const { contentType, key, headers = {} } = message;
  if (contentType === undefined) return <span class="muted">not shown</span>;
  const { form, text } = payloadOf(message);
  return (
    <details>
      <summary>{visible(contentType)}</summary>
      {key !== undefined && <p class="muted">Key: {visible(key)}</p>}
      {Object.entries(headers).map(([name, value]) => (
        <p key={name} class="muted">
          Header {visible(`${name}: ${value}`)}
        </p>
      ))}
      {form && <p class="muted">As {form}:</p>}
      <pre>{text.replace(/[^\n\t]+/g, visible)}</pre>
    </details>
  );
}

const COLUMNS: Column<ScheduledMessage>[] = [
  { title: 'Topic', cell: ({ topic }) => <TopicLink topic={topic} /> },
  {
    title: 'Id',
    cell: ({ id, publisher }) => (
      <>
        <code>{visible(id)}</code>
        {publisher !== undefined && <small>Publisher: {visible(publisher)}</small>}
      </>
    ),
  },
  {
    title: 'Due',
    cell: ({ deliverAt, error }) => (
      <>
        {error ? <Badge tone="danger">failed</Badge> : <When ms={deliverAt} />}
        <small>{error?.message ?? time(deliverAt)}</small>
      </>
    ),
  },
  { title: 'Message', cell: (message) => <Content message={message} /> },
];

/** A time has a date in it, and a duration has none. */
function timingOf(typed: string): { deliverAt: string } | { delay: string } {
  return /^\d{4}-/.test(typed) ? { deliverAt: typed } : { delay: typed };
}

export function Scheduled(): JSX.Element {
  const session = useSession();
  const { client, grants } = session;
  const [typed, setTopic] = useParam('topic');
  const topic = typed.trim();
  const mayPublish = useMay('publish');
  const mayDelete = useMay('delete');
  const { button, dialog } = useRowDialog();
  const needsTopic = topic === '' && grants !== null;
  const pages = usePages(
    async (query) => {
      if (needsTopic) return { rows: [], next: null };
      const options = { ...query, limit: PAGE_ROWS };
      const listing = topic === '' ? client.scheduled.listAll(options) : client.scheduled.list(topic, options);
      const { scheduled, next } = await listing;
      return { rows: scheduled, next };
    },
    [client, topic],
    REFRESH_MS,
  );
  const schedule = async (values: Values, attempt: Attempt): Promise<void> => {
    const name = values.topic.trim();
    const timing = { ...timingOf(values.when.trim()), id: values.id || undefined };
    await sendMessage(session, attempt, values, (publisher, options) =>
      publisher.publish(name, values.payload, { ...options, ...timing }),
    );
    // Among all topics, it might be on a later page.
    setTopic(name);
    pages.reload();
  };
  const cancel = ({ topic, id, publisher }: ScheduledMessage): JSX.Element =>
    button('Cancel', {
      title: `Withdraw ${visible(id)} from ${visible(topic)}`,
      submit: 'Withdraw message',
      danger: true,
      children: <p>It will never be appended, and it cannot be brought back.</p>,
      run: (_values, { signal, send }) =>
        send(client, () => client.scheduled.cancel(topic, id, { publisher, signal })).then(pages.reload),
    });
  const isMissing = pages.error instanceof TopicmuxError && /^(topic_not_found|invalid_topic)$/.test(pages.error.code);
  const empty = needsTopic ? (
    <Empty title="Name a topic">Only a key without grants can list the messages of all topics.</Empty>
  ) : (
    <Empty title="Nothing is scheduled">A message with a delay waits here until it is appended to its topic.</Empty>
  );
  return (
    <>
      <Heading title="Scheduled" about="Messages that wait for their time, by topic and soonest first.">
        <Search param="topic" label="In one topic" />
        <DialogButton
          label="Schedule a message"
          title="Schedule a message"
          submit="Schedule"
          primary
          hidden={!mayPublish}
          run={schedule}
        >
          <Field label="Topic" name="topic" initial={topic} required />
          <div class="halves">
            <Field label="When" name="when" required hint="A delay such as 15m, or 2030-01-31T12:00:00Z" />
            <Field label="Id" name="id" placeholder="optional" hint="It replaces one of yours with that id." />
          </div>
          <MessageFields />
        </DialogButton>
      </Heading>
      <Card>
        {isMissing ? (
          <Empty title="No such topic">Give a topic's whole name. Names are case-sensitive.</Empty>
        ) : (
          <Table
            pages={pages}
            columns={mayPublish || mayDelete ? [...COLUMNS, { title: 'Action', cell: cancel, figure: true }] : COLUMNS}
            keyOf={({ topic, id, publisher }) => JSON.stringify([topic, id, publisher])}
            empty={empty}
          />
        )}
        {grants !== null && !needsTopic && (
          <p class="footnote">A message that has a publisher is listed only if this key may delete in the topic.</p>
        )}
      </Card>
      {dialog}
    </>
  );
}
