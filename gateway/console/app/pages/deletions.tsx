/** Deletions: starting a wide one, and following each from its tombstone to its erasure. */
import type { JSX } from 'preact';
import type { Receipt } from '../../../../sdk/index.js';
import { visible } from '../../../../sdk/protocol/errors.js';
import { bytes, count, counted, target, time } from '../../../codec/readable.js';
import { type Action, useAction } from '../action.js';
import { useLoad, usePages } from '../loading.js';
import { DeleteButton, ForceTick } from '../parts/delete.js';
import { Field, splitNames, type Values } from '../parts/forms.js';
import { Badge, Card, Facts, Heading, Progress, type Tone, When } from '../parts/layout.js';
import { Await, Empty, Problem } from '../parts/states.js';
import { type Column, PAGE_ROWS, Table } from '../parts/table.js';
import { linkTo, useParam } from '../route.js';
import { DEFAULT_TENANT, useMay, useSession } from '../session.js';

const REFRESH_MS = 1000;

const STATES: Record<Receipt['state'], { tone: Tone; meaning: string }> = {
  tombstoned: { tone: 'warning', meaning: 'No read returns this data. It will be erased from disk by the deadline.' },
  erasing: { tone: 'busy', meaning: 'No read returns this data, and compaction is erasing it from disk.' },
  erased: { tone: 'good', meaning: 'This data is in no file that the gateway keeps.' },
};
const NOTHING_MATCHED = 'Nothing matched, so nothing was deleted. Check the tenant and the spelling.';

/**
 * A deletion that matched nothing is `erased` too, but is no success. A tenant or a subject is more than its messages.
 */
function matchedNothing({ target, topics, messages }: Receipt): boolean {
  return target.kind !== 'tenant' && target.kind !== 'subject' && topics === 0 && messages === 0;
}

function covered({ topics, messages }: Receipt): string {
  return topics === null || messages === null ? '–' : `${counted(messages, 'message')} in ${counted(topics, 'topic')}`;
}

function State({ receipt }: { receipt: Receipt }): JSX.Element {
  if (matchedNothing(receipt)) return <Badge tone="warning">nothing matched</Badge>;
  return (
    <>
      <Badge tone={STATES[receipt.state].tone}>{receipt.state}</Badge>{' '}
      {receipt.overdue && <Badge tone="danger">overdue</Badge>}
    </>
  );
}

/** One pass erases every waiting receipt, so there is nothing to choose, and nothing to confirm. */
function EraseNow({ receipt, action, asked }: { receipt: Receipt; action: Action; asked(): void }): JSX.Element | null {
  const { client } = useSession();
  if (receipt.state !== 'tombstoned') return null;
  const erase = (): void =>
    action.start(({ signal, send }) => send(client, () => client.deletions.erase(receipt.id, { signal })).then(asked));
  return (
    <button type="button" aria-disabled={action.phase !== 'idle'} onClick={erase}>
      Erase now
    </button>
  );
}

function Deleted({ receipt, withTenant }: { receipt: Receipt; withTenant: boolean }): JSX.Element {
  return (
    <>
      <a href={linkTo('deletions', receipt.id)}>{visible(target(receipt.target))}</a>
      {withTenant && <div class="muted">Tenant: {receipt.tenant}</div>}
    </>
  );
}

const COLUMNS: Column<Receipt>[] = [
  { title: 'State', cell: (receipt) => <State receipt={receipt} /> },
  { title: 'Progress', cell: ({ progress }) => <Progress share={progress} label="Erasure" /> },
  { title: 'Messages', cell: ({ messages }) => (messages === null ? '–' : count(messages)), figure: true },
  { title: 'Requested', cell: ({ requestedAt }) => <When ms={requestedAt} />, figure: true },
  {
    title: 'Deadline',
    cell: ({ eraseBy, erasedAt }) => (erasedAt === null ? <When ms={eraseBy} /> : '–'),
    figure: true,
  },
];

function selectorOf({ key, publisher }: Values): { key: string } | { publisher: string } {
  if ((key === '') === (publisher === '')) throw new Error('Give a key or a publisher, and leave the other empty.');
  return key === '' ? { publisher } : { key };
}

export function Deletions({
  switchTo,
}: {
  switchTo(tenant: string, signal: AbortSignal): Promise<unknown>;
}): JSX.Element {
  const { client, role, login } = useSession();
  const hidden = !useMay('delete');
  const action = useAction();
  const [given, setPending] = useParam('pending');
  const pending = given === 'true';
  const ofAllTenants = pending && role === 'admin' && login.tenant === undefined;
  const pages = usePages(
    async (query) => {
      const { deletions, next } = await client.deletions.list({ ...query, pending, order: 'newest', limit: PAGE_ROWS });
      return { rows: deletions, next };
    },
    [client, pending],
    REFRESH_MS,
  );
  const columns: Column<Receipt>[] = [
    { title: 'Deleted', cell: (receipt) => <Deleted receipt={receipt} withTenant={ofAllTenants} /> },
    ...COLUMNS,
    {
      title: 'Actions',
      figure: true,
      cell: (receipt) => (
        <div class="actions">
          <EraseNow receipt={receipt} action={action} asked={pages.reload} />
        </div>
      ),
    },
  ];
  const about = pending
    ? `The receipts of ${ofAllTenants ? 'every tenant' : 'this tenant'} that wait for erasure, newest first.`
    : 'A receipt for each, newest first.';
  const empty = pending ? (
    <Empty title="Nothing waits for erasure">All that was deleted has left the disk.</Empty>
  ) : (
    <Empty title="Nothing has been deleted">
      Each deletion leaves a receipt here, which says when its data left the disk.
    </Empty>
  );
  return (
    <>
      <Heading title="Deletions" about={about}>
        <label class="tick">
          <input type="checkbox" checked={pending} onChange={() => setPending(pending ? '' : 'true')} />
          Only those not yet erased
        </label>
        <DeleteButton
          label="Delete messages"
          title="Delete one key's or one publisher's messages"
          hidden={hidden}
          confirmation={(values) => Object.values(selectorOf(values))[0]}
          confirmationLabel="Type the key or publisher again"
          remove={(values, options, { send }) =>
            send(client, () =>
              client.messages.deleteMatching(splitNames(values.topics), { ...options, ...selectorOf(values) }),
            )
          }
        >
          <Field label="In these topics or patterns" name="topics" placeholder="chat.*" required />
          <div class="halves">
            <Field label="Key" name="key" />
            <Field label="Publisher" name="publisher" />
          </div>
        </DeleteButton>
        <DeleteButton
          label="Delete topics"
          title="Delete every topic that matches"
          hidden={hidden}
          confirmation={({ pattern }) => pattern.trim()}
          confirmationLabel="Type it again"
          remove={(values, options, { send }) =>
            send(client, () =>
              client.topics.deleteMatching(values.pattern.trim(), { ...options, force: 'force' in values }),
            )
          }
        >
          <Field label="Pattern" name="pattern" placeholder="user.42.**" required />
          <ForceTick />
        </DeleteButton>
      </Heading>
      {pending && role === 'admin' && !ofAllTenants && (
        <div class="notice warning">
          <span>These are only the receipts of {client.tenant}. The overview counts every tenant's.</span>
          <button type="button" onClick={() => action.start(({ signal }) => switchTo(DEFAULT_TENANT, signal))}>
            Show every tenant's
          </button>
        </div>
      )}
      <Card>
        <Problem error={action.error} />
        <Table
          pages={pages}
          columns={columns}
          keyOf={({ id }) => id}
          empty={empty}
          sight={{ what: 'receipts', by: ['delete'] }}
        />
      </Card>
    </>
  );
}

export function DeletionView({ id }: { id: string }): JSX.Element {
  const { client, role } = useSession();
  const loaded = useLoad((signal) => client.deletions.get(id, { signal }), [client, id], REFRESH_MS);
  const erasing = useAction();
  const receiptOf = (receipt: Receipt): JSX.Element => (
    <>
      <Card
        title={`Deleted: ${visible(target(receipt.target))}`}
        aside={
          <span role="status">
            <State receipt={receipt} />
          </span>
        }
      >
        <Facts
          facts={{
            Tenant: receipt.tenant,
            Covered: covered(receipt),
            Progress: <Progress share={receipt.progress} label="Erasure" />,
            ...(receipt.waitingFor?.length && { 'Waiting for nodes': receipt.waitingFor.join(', ') }),
            'Requested by': receipt.requestedBy,
            Requested: time(receipt.requestedAt),
            Deadline: time(receipt.eraseBy),
            Erased: receipt.erasedAt === null ? 'not yet' : time(receipt.erasedAt),
            Reclaimed: bytes(receipt.bytesReclaimed),
          }}
        />
        <p class="footnote">{matchedNothing(receipt) ? NOTHING_MATCHED : STATES[receipt.state].meaning}</p>
      </Card>
      <Card title="For your records">
        <pre class="document">{JSON.stringify(receipt, undefined, 2)}</pre>
      </Card>
    </>
  );
  return (
    <>
      <Heading title="Receipt" parent="deletions">
        {role === 'admin' && loaded.data?.target.kind === 'tenant' && (
          <a class="button" href={linkTo('audit', undefined, { deletedTenant: id })}>
            Its audit trail
          </a>
        )}
        {loaded.data && <EraseNow receipt={loaded.data} action={erasing} asked={loaded.reload} />}
      </Heading>
      <Problem error={erasing.error} />
      <Await loaded={loaded}>{receiptOf}</Await>
    </>
  );
}
