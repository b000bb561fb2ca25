/** The tenants and topics with the most traffic in the last minute. */
import type { JSX } from 'preact';
import type { BusyTenant, BusyTopic, Traffic } from '../../../../sdk/index.js';
import { visible } from '../../../../sdk/protocol/errors.js';
import { bytes, count } from '../../../codec/readable.js';
import { useAction } from '../action.js';
import { useLoad } from '../loading.js';
import { Unreachable } from '../parts/cluster.js';
import { Card, Heading } from '../parts/layout.js';
import { TopicLink } from '../parts/messages.js';
import { Problem } from '../parts/states.js';
import { type Column, onePage, Table } from '../parts/table.js';
import { goTo, linkTo } from '../route.js';
import { useSession } from '../session.js';

const REFRESH_MS = 2000;
const PAGE_BUSIEST = 25;
const QUIET = <p class="state muted">No traffic in the last minute.</p>;

export interface SwitchesTenant {
  switchTo(tenant: string, signal: AbortSignal): Promise<unknown>;
}

export function Amount({ traffic }: { traffic: Traffic }): JSX.Element {
  return (
    <>
      {count(traffic.messages)}
      <small>{bytes(traffic.bytes)}</small>
    </>
  );
}

const TENANT_COLUMNS: Column<BusyTenant>[] = [
  {
    title: 'Tenant',
    cell: ({ tenant }) => (
      <a class="name" href={linkTo('tenants', tenant)}>
        {tenant}
      </a>
    ),
  },
  { title: 'Published', cell: ({ published }) => <Amount traffic={published} />, figure: true },
  { title: 'Delivered', cell: ({ delivered }) => <Amount traffic={delivered} />, figure: true },
];

export function Busiest({ switchTo }: SwitchesTenant): JSX.Element {
  return (
    <>
      <Heading title="Busiest" about="Where the last minute's messages went. A busy topic's count is an estimate." />
      <BusiestLists limit={PAGE_BUSIEST} switchTo={switchTo} />
    </>
  );
}

export function BusiestLists({ limit, switchTo }: SwitchesTenant & { limit: number }): JSX.Element {
  const topics = <BusiestTopics limit={limit} switchTo={switchTo} />;
  if (useSession().role !== 'admin') return topics;
  return (
    <div class="halves unstretched">
      <BusiestTenants limit={limit} />
      {topics}
    </div>
  );
}

function BusiestTenants({ limit }: { limit: number }): JSX.Element {
  const { client } = useSession();
  const loaded = useLoad((signal) => client.stats.top('tenants', { limit, signal }), [client], REFRESH_MS);
  return (
    <Card title="Busiest tenants" aside={<small>Last minute</small>}>
      <Unreachable nodes={loaded.data?.unreachable} />
      <Table
        pages={onePage(loaded, loaded.data?.tenants)}
        columns={TENANT_COLUMNS}
        keyOf={({ tenant }) => tenant}
        empty={QUIET}
      />
    </Card>
  );
}

function BusiestTopics({ limit, switchTo }: SwitchesTenant & { limit: number }): JSX.Element {
  const { client, role } = useSession();
  const tenants = role === 'admin' ? '*' : undefined;
  const loaded = useLoad((signal) => client.stats.top('topics', { limit, tenants, signal }), [client], REFRESH_MS);
  const opening = useAction();
  const link = ({ tenant, topic }: BusyTopic): JSX.Element => {
    if (tenant === client.tenant) return <TopicLink topic={topic} />;
    const open = (): void => opening.start(({ signal }) => switchTo(tenant, signal).then(() => goTo('topics', topic)));
    return (
      <button type="button" class="link name" title={`Switch to ${tenant}, and open the topic`} onClick={open}>
        {visible(topic)}
      </button>
    );
  };
  const columns: Column<BusyTopic>[] = [
    {
      title: 'Topic',
      cell: (row) => (
        <>
          {link(row)}
          {tenants && <small>{row.tenant}</small>}
        </>
      ),
    },
    { title: 'Published', cell: ({ published }) => <Amount traffic={published} />, figure: true },
  ];
  return (
    <Card title="Busiest topics" aside={<small>Last minute</small>}>
      <Problem error={opening.error} />
      <Unreachable nodes={loaded.data?.unreachable} />
      <Table
        pages={onePage(loaded, loaded.data?.topics)}
        columns={columns}
        keyOf={({ tenant, topic }) => `${tenant} ${topic}`}
        sight={{ what: 'busy topics', by: ['subscribe', 'manage'] }}
        empty={QUIET}
      />
    </Card>
  );
}
