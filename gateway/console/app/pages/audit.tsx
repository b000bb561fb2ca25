/** The audit trail: who created, changed or deleted what. */
import type { JSX } from 'preact';
import type { AuditEntry } from '../../../../sdk/index.js';
import { visible } from '../../../../sdk/protocol/errors.js';
import { auditTarget, time } from '../../../codec/readable.js';
import { usePages } from '../loading.js';
import { Card, Heading } from '../parts/layout.js';
import { Search } from '../parts/search.js';
import { Empty } from '../parts/states.js';
import { type Column, PAGE_ROWS, Table } from '../parts/table.js';
import { linkTo, useParam } from '../route.js';
import { useSession } from '../session.js';

const REFRESH_MS = 5000;
/** The gateway has no search, so one reads the trail: in larger pages, and seldom again. */
const SEARCH = { entries: 1000, refreshMs: 60_000 };

function settingsOf({ settings }: AuditEntry): string {
  return settings && Object.keys(settings).length > 0 ? JSON.stringify(settings) : '';
}

function textOf(entry: AuditEntry): string {
  return [time(entry.at), entry.actor, entry.action, auditTarget(entry.target), settingsOf(entry)].join(' ');
}

const COLUMNS: Column<AuditEntry>[] = [
  { title: 'Time', cell: ({ at }) => <time class="unbroken">{time(at)}</time> },
  { title: 'Actor', cell: ({ actor }) => <code>{actor}</code> },
  { title: 'Action', cell: ({ action }) => <code class="unbroken">{action}</code> },
  { title: 'Target', cell: ({ target }) => visible(auditTarget(target)) },
  {
    title: 'Details',
    cell: (entry) => {
      const receipt = entry.target.kind === 'receipt' ? entry.target.id : entry.receipt;
      if (receipt) return <a href={linkTo('deletions', receipt)}>Receipt</a>;
      return <code>{visible(settingsOf(entry)) || '–'}</code>;
    },
  },
];

export function Audit(): JSX.Element {
  const { client } = useSession();
  const typed = useParam('search')[0].trim();
  const deletedTenant = useParam('deletedTenant')[0] || undefined;
  const words = typed.toLowerCase().split(/\s+/);
  const matches = (entry: AuditEntry): boolean => {
    const text = textOf(entry).toLowerCase();
    return words.every((word) => text.includes(word));
  };
  const pages = usePages(
    async ({ after, signal }) => {
      const query = { order: 'newest', deletedTenant, signal, limit: typed ? SEARCH.entries : PAGE_ROWS } as const;
      const { entries, next } = await client.audit.list({ ...query, after });
      return { rows: entries.filter(matches), next };
    },
    [client, typed, deletedTenant],
    typed ? SEARCH.refreshMs : REFRESH_MS,
  );
  const empty = typed ? (
    <Empty title="No such entries">None holds “{typed}”.</Empty>
  ) : (
    <Empty title="Nothing has been changed">Settings, keys, memberships and deletions each leave an entry.</Empty>
  );
  const about = `Who changed what${deletedTenant ? ' in a tenant that has been deleted' : ''}, newest first.`;
  return (
    <>
      <Heading title="Audit trail" about={about}>
        <Search param="search" label="Actor, action or target" />
      </Heading>
      <Card>
        <Table pages={pages} columns={COLUMNS} keyOf={({ id }) => id} empty={empty} />
      </Card>
    </>
  );
}
