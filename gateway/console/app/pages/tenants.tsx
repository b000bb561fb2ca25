/** Every tenant with what it uses, and the form that sets its quotas. */
import type { JSX } from 'preact';
import type { DescribedTenant, SubjectQuotas, TenantConfig, TenantInfo, TenantQuotas } from '../../../../sdk/index.js';
import { bytes, count, quotas } from '../../../codec/readable.js';
import type { Attempt } from '../action.js';
import { unlessMissing, usePages } from '../loading.js';
import { Unreachable } from '../parts/cluster.js';
import { amountOf, DialogButton, Field, Tick, type Values } from '../parts/forms.js';
import { Badge, Card, Heading } from '../parts/layout.js';
import { Empty } from '../parts/states.js';
import { type Column, Table } from '../parts/table.js';
import { UsageFileButton } from '../parts/usage-file.js';
import { goTo, linkTo } from '../route.js';
import { useSession } from '../session.js';
import { Amount } from './busiest.js';

export type Tenant = DescribedTenant;

/** Each row costs a request for its usage. */
const PAGE_TENANTS = 25;
const REFRESH_MS = 5000;

const QUOTAS = {
  topics: { label: 'Topics', placeholder: 'unlimited' },
  storedBytes: { label: 'Stored bytes', placeholder: 'unlimited, or 10GB' },
  messagesPerSecond: { label: 'Messages a second', placeholder: 'unlimited' },
  bytesPerSecond: { label: 'Bytes a second', placeholder: 'unlimited, or 10GB' },
  connections: { label: 'Connections', placeholder: 'unlimited' },
} satisfies Record<Exclude<keyof TenantQuotas, 'perSubject'>, object>;

const SUBJECT_QUOTAS = {
  messagesPerSecond: "A subject's messages a second",
  bytesPerSecond: "A subject's bytes a second",
  connections: "A subject's connections",
} satisfies Record<keyof SubjectQuotas, string>;

export function TenantState({ suspended }: { suspended: boolean }): JSX.Element {
  return <Badge tone={suspended ? 'warning' : 'good'}>{suspended ? 'suspended' : 'active'}</Badge>;
}

const COLUMNS: Column<Tenant>[] = [
  {
    title: 'Tenant',
    cell: ({ tenant }) => (
      <a class="name" href={linkTo('tenants', tenant)}>
        {tenant}
      </a>
    ),
  },
  { title: 'State', cell: ({ suspended }) => <TenantState suspended={suspended} /> },
  { title: 'Quotas', cell: (tenant) => <span class="muted">{quotas(tenant.quotas)}</span> },
  { title: 'Topics', cell: ({ usage }) => count(usage.topics), figure: true },
  { title: 'Stored', cell: ({ usage }) => bytes(usage.storedBytes), figure: true },
  { title: 'Connections', cell: ({ usage }) => count(usage.connections), figure: true },
  { title: 'Published', cell: ({ usage }) => <Amount traffic={usage.published} />, figure: true },
  { title: 'Delivered', cell: ({ usage }) => <Amount traffic={usage.delivered} />, figure: true },
];

export function QuotaFields({ tenant }: { tenant?: TenantInfo }): JSX.Element {
  return (
    <>
      <div class="halves">
        {Object.entries(QUOTAS).map(([name, field]) => (
          <Field key={name} {...field} name={name} initial={tenant?.quotas[name as keyof typeof QUOTAS]?.toString()} />
        ))}
      </div>
      <div class="halves">
        {Object.entries(SUBJECT_QUOTAS).map(([name, label]) => (
          <Field
            key={name}
            label={label}
            name={`perSubject.${name}`}
            initial={tenant?.quotas.perSubject?.[name as keyof SubjectQuotas]?.toString()}
            placeholder="half of the tenant's"
          />
        ))}
      </div>
      <Tick label="Suspended: it can read but not write" name="suspended" initial={tenant?.suspended} />
    </>
  );
}

export function configOf(values: Values): TenantConfig {
  const given = (names: object, prefix: string, unset: RegExp): [string, number | string][] =>
    Object.keys(names).flatMap((name) => {
      const text = values[prefix + name].trim();
      return unset.test(text) ? [] : [[name, amountOf(text)]];
    });
  const quotas = Object.fromEntries(given(QUOTAS, '', /^(unlimited)?$/i));
  // An unset quota of a subject is not unlimited, so that word is refused there.
  const perSubject = given(SUBJECT_QUOTAS, 'perSubject.', /^$/);
  return {
    quotas: perSubject.length > 0 ? { ...quotas, perSubject: Object.fromEntries(perSubject) } : quotas,
    suspended: 'suspended' in values,
  };
}

export function Tenants(): JSX.Element {
  const { client } = useSession();
  const find = (name: string, signal: AbortSignal): Promise<Tenant | undefined> =>
    unlessMissing(client.tenants.get(name, { signal }));
  const pages = usePages(
    async (query) => {
      const { tenants, next } = await client.tenants.list({ ...query, limit: PAGE_TENANTS });
      const rows = await Promise.all(tenants.map(({ tenant }) => find(tenant, query.signal)));
      return { rows: rows.filter((row) => row !== undefined), next };
    },
    [client],
    REFRESH_MS,
  );
  const create = async (values: Values, { signal, send }: Attempt): Promise<void> => {
    const name = values.tenant.trim();
    await send(client, async () => {
      // Creating uses `put`, which would replace the quotas of a tenant that already exists.
      if (await find(name, signal))
        throw new Error(`The tenant "${name}" exists already. Open it to change its quotas.`);
      await client.tenants.put(name, configOf(values), { signal });
    });
    goTo('tenants', name);
  };
  return (
    <>
      <Heading title="Tenants" about="Each sees only its own topics.">
        <UsageFileButton />
        <DialogButton label="New tenant" title="Create a tenant" submit="Create" primary run={create}>
          <Field label="Name" name="tenant" required hint="Lower-case letters, digits and hyphens." />
          <QuotaFields />
        </DialogButton>
      </Heading>
      <Unreachable nodes={[...new Set(pages.data?.rows.flatMap(({ unreachable = [] }) => unreachable))]} />
      <Card>
        <Table pages={pages} columns={COLUMNS} keyOf={({ tenant }) => tenant} empty={<Empty title="No tenants" />} />
      </Card>
    </>
  );
}
