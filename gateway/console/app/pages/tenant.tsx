/** One tenant: its usage against its quotas, and its keys. */
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { Client, Grants, KeyInfo, Receipt } from '../../../../sdk/index.js';
import { visible } from '../../../../sdk/protocol/errors.js';
import { bytes, count, grants, quotas, time } from '../../../codec/readable.js';
import { type Attempt, useAction } from '../action.js';
import { useLoad, usePages } from '../loading.js';
import { Unreachable } from '../parts/cluster.js';
import { DeleteButton } from '../parts/delete.js';
import { DialogButton, Field, splitNames, type Values } from '../parts/forms.js';
import { Card, Facts, Figure, Heading, Progress, When } from '../parts/layout.js';
import { Await, Empty, Problem } from '../parts/states.js';
import { type Column, PAGE_ROWS, Table } from '../parts/table.js';
import { goTo } from '../route.js';
import { connectAs, useSession } from '../session.js';
import { configOf, QuotaFields, type Tenant, TenantState } from './tenants.js';

const REFRESH_MS = 2000;
const GRANTS: Record<keyof Grants, string> = {
  publish: 'Publish to',
  subscribe: 'Read',
  manage: 'Configure',
  delete: 'Delete',
  consume: 'Consume from groups',
  consumeAcrossTenants: 'Consume from groups over all tenants',
};

export function TenantView({
  tenant,
  switchTo,
}: {
  tenant: string;
  switchTo(tenant: string, signal: AbortSignal): Promise<Client>;
}): JSX.Element {
  const { client, login } = useSession();
  const loaded = useLoad((signal) => client.tenants.get(tenant, { signal }), [client, tenant], REFRESH_MS);
  const browsing = useAction();
  const browse = (): void => browsing.start(({ signal }) => switchTo(tenant, signal).then(() => goTo('topics')));
  const save = (values: Values, { signal, send }: Attempt): Promise<void> =>
    send(client, () => client.tenants.put(tenant, configOf(values), { signal })).then(loaded.reload);
  const remove = async (options: { erase?: 'now' }, { signal, send }: Attempt): Promise<Receipt> => {
    if (client.tenant !== tenant) return send(client, () => client.tenants.delete(tenant, options));
    // Deleting a tenant closes its connections, so the answer needs one that acts on no tenant.
    const survivor = await connectAs({ key: login.key }, signal);
    return send(survivor, () => survivor.tenants.delete(tenant, options)).finally(() => survivor.close());
  };
  return (
    <>
      <Heading title={visible(tenant)} parent="tenants">
        {loaded.data && (
          <>
            <TenantState suspended={loaded.data.suspended} />
            <button type="button" onClick={browse}>
              Browse topics
            </button>
            <DialogButton label="Edit quotas" title={`Quotas of ${tenant}`} submit="Save" run={save}>
              <QuotaFields tenant={loaded.data} />
            </DialogButton>
          </>
        )}
        <DeleteButton
          label="Delete tenant"
          title={`Delete ${tenant}, with its topics and keys`}
          tenant={tenant}
          hidden={!loaded.data || tenant === 'default'}
          confirmation={() => tenant}
          confirmationLabel="Type the tenant's name"
          remove={(_values, options, attempt) => remove(options, attempt)}
        />
      </Heading>
      <Problem error={browsing.error} />
      <Await loaded={loaded}>{(data) => <Details tenant={data} />}</Await>
    </>
  );
}

function Details({ tenant }: { tenant: Tenant }): JSX.Element {
  const usage = (
    label: string,
    name: keyof Tenant['usage'] & keyof Tenant['quotas'],
    show: (value: number) => string,
  ): JSX.Element => {
    const [used, quota] = [tenant.usage[name], tenant.quotas[name]];
    if (typeof quota !== 'number') return <Figure label={label} value={show(used)} note="unlimited" />;
    const note = (
      <>
        <Progress share={quota === 0 ? 1 : used / quota} label={`${label}, of the quota`} /> of {show(quota)}
      </>
    );
    return <Figure label={label} value={show(used)} note={note} />;
  };
  const { messagesPerSecond, bytesPerSecond, perSubject } = tenant.quotas;
  return (
    <>
      <Unreachable nodes={tenant.unreachable} />
      <div class="figures">
        {usage('Topics', 'topics', count)}
        {usage('Stored', 'storedBytes', bytes)}
        {usage('Connections', 'connections', count)}
      </div>
      <p class="muted">
        Publishing rate: {quotas({ messagesPerSecond, bytesPerSecond })}.
        {perSubject && ` Each subject: ${quotas(perSubject)}.`}
      </p>
      <Billing tenant={tenant} />
      <Keys tenant={tenant.tenant} />
    </>
  );
}

/** Exact, since a bill is made from them. */
function Billing({ tenant: { usage, createdAt } }: { tenant: Tenant }): JSX.Element {
  const facts = {
    'Messages published': count(usage.published.messages),
    'Bytes published': count(usage.published.bytes),
    'Messages delivered': count(usage.delivered.messages),
    'Bytes delivered': count(usage.delivered.bytes),
  };
  return (
    <Card title="Traffic" aside={<small>Since {time(createdAt)}</small>}>
      <Facts facts={facts} />
    </Card>
  );
}

function Keys({ tenant }: { tenant: string }): JSX.Element {
  const { client } = useSession();
  const [made, setMade] = useState<{ id: string; key: string }>();
  const pages = usePages(
    async (query) => {
      const { keys, next } = await client.keys.list(tenant, { ...query, limit: PAGE_ROWS });
      return { rows: keys, next };
    },
    [client, tenant],
    REFRESH_MS,
  );
  const create = async (values: Values, { signal, send }: Attempt): Promise<void> => {
    const given = Object.keys(GRANTS).filter((name) => values[name].trim() !== '');
    const grants =
      given.length > 0 ? Object.fromEntries(given.map((name) => [name, splitNames(values[name])])) : undefined;
    const key = { name: values.name.trim() || undefined, grants };
    setMade(await send(client, () => client.keys.create(tenant, key, { signal })));
    pages.reload();
  };
  const revoke = async (id: string, { signal, send }: Attempt): Promise<void> => {
    await send(client, () => client.keys.revoke(tenant, id, { signal }));
    if (made?.id === id) setMade(undefined);
    pages.reload();
  };
  const columns: Column<KeyInfo>[] = [
    { title: 'Name', cell: ({ name }) => visible(name ?? '–') },
    { title: 'Id', cell: ({ id }) => <code>{id}</code> },
    { title: 'Grants', cell: (key) => visible(grants(key.grants)) },
    { title: 'Created', cell: ({ createdAt }) => <When ms={createdAt} />, figure: true },
    {
      title: 'Action',
      figure: true,
      cell: ({ id, name }) => (
        <DialogButton
          label="Revoke"
          title={`Revoke ${visible(name ?? id)}`}
          submit="Revoke key"
          danger
          tenant={tenant}
          run={(_values, attempt) => revoke(id, attempt)}
        >
          <p>Its connections end at once, and so do the tokens that were made from it.</p>
        </DialogButton>
      ),
    },
  ];
  const button = (
    <DialogButton label="New key" title="Create a key" submit="Create" primary run={create}>
      <Field label="Name" name="name" placeholder="what it is for" />
      <p>List names or patterns to narrow it. With none, the key has its whole tenant.</p>
      <div class="halves">
        {Object.entries(GRANTS).map(([name, label]) => (
          <Field key={name} label={label} name={name} />
        ))}
      </div>
    </DialogButton>
  );
  return (
    <Card title="Keys" aside={button}>
      {made && (
        <p class="notice good" role="status">
          Copy this key now. It is not shown again. <code class="secret">{made.key}</code>
        </p>
      )}
      <Table
        pages={pages}
        columns={columns}
        keyOf={({ id }) => id}
        empty={<Empty title="No keys">Give each service a key of its own.</Empty>}
      />
    </Card>
  );
}
