/** The frame around every page: the navigation, the tenant, and the state of the connection. */
import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { Client } from '../../../sdk/index.js';
import { useHistory } from './history.js';
import { Audit } from './pages/audit.js';
import { Busiest } from './pages/busiest.js';
import { Connections } from './pages/connections.js';
import { Deletions, DeletionView } from './pages/deletions.js';
import { Groups, GroupView } from './pages/groups.js';
import { KafkaGroups, KafkaGroupView } from './pages/kafka-groups.js';
import { Live } from './pages/live.js';
import { Members, TopicMembers } from './pages/members.js';
import { Nodes } from './pages/nodes.js';
import { Overview } from './pages/overview.js';
import { Policies } from './pages/policies.js';
import { Scheduled } from './pages/scheduled.js';
import { SubjectView } from './pages/subject.js';
import { TenantView } from './pages/tenant.js';
import { Tenants } from './pages/tenants.js';
import { TopicView } from './pages/topic.js';
import { Topics } from './pages/topics.js';
import { Views } from './pages/views.js';
import { DialogButton, Field } from './parts/forms.js';
import { Brand, Icon } from './parts/icons.js';
import { SessionNotice } from './parts/states.js';
import { linkTo, useRoute } from './route.js';
import { type Login, type Session, useSession } from './session.js';

interface PageEntry {
  title: string;
  roles: Session['role'][];
  /** It covers the whole tenant, so it is not offered to a key with grants. */
  wholeTenant?: boolean;
  /** It begins a section of the navigation. */
  first?: boolean;
}

const DATA: PageEntry['roles'] = ['admin', 'tenant'];

/** In the order of the navigation. */
const PAGES = {
  overview: { title: 'Overview', roles: ['admin', 'metrics'] },
  topics: { title: 'Topics', roles: DATA },
  policies: { title: 'Policies', roles: DATA },
  live: { title: 'Live', roles: DATA },
  busiest: { title: 'Busiest', roles: DATA },
  scheduled: { title: 'Scheduled', roles: DATA },
  groups: { title: 'Groups', roles: DATA, first: true },
  'kafka-groups': { title: 'Kafka groups', roles: DATA },
  views: { title: 'Views', roles: DATA },
  members: { title: 'Members', roles: DATA, first: true },
  connections: { title: 'Connections', roles: DATA, wholeTenant: true },
  deletions: { title: 'Deletions', roles: DATA, first: true },
  audit: { title: 'Audit trail', roles: DATA, wholeTenant: true },
  tenants: { title: 'Tenants', roles: ['admin'], first: true },
  nodes: { title: 'Nodes', roles: ['admin'] },
} satisfies Record<string, PageEntry>;

type PageName = keyof typeof PAGES;

function entryOf(page: PageName): PageEntry {
  return PAGES[page];
}

interface Props {
  signIn(login: Login, signal: AbortSignal): Promise<Client>;
  signOut(): void;
}

export function Shell({ signIn, signOut }: Props): JSX.Element {
  const { client, login, role, grants } = useSession();
  const history = useHistory();
  const route = useRoute();
  const main = useRef<HTMLElement>(null);
  const [state, setState] = useState(client.state);
  const allowed = (Object.keys(PAGES) as PageName[]).filter((each) => entryOf(each).roles.includes(role));
  const offered = allowed.filter((each) =>
    each === 'nodes' ? history.data?.stats.cluster : !(entryOf(each).wholeTenant && grants !== null),
  );
  // A subject's page is reached from that of the members.
  const asked = route.page === 'subjects' ? 'members' : route.page;
  const page = allowed.find((each) => each === asked) ?? allowed[0];
  const name = page === asked ? route.name : undefined;
  const switchTo = (tenant: string, signal: AbortSignal): Promise<Client> => signIn({ key: login.key, tenant }, signal);
  // Nothing that was typed or shown for one tenant stays for the next. Some pages belong to none of them.
  const scope = ['overview', 'busiest', 'tenants'].includes(page) ? '' : client.tenant;

  useEffect(() => {
    setState(client.state);
    return client.onStateChange(setState);
  }, [client]);
  useEffect(() => {
    document.title = `${PAGES[page].title} · topicmux`;
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [page, name]);

  const views: Record<PageName, () => JSX.Element> = {
    overview: () => <Overview history={history} switchTo={switchTo} />,
    topics: () => (name === undefined ? <Topics /> : <TopicView topic={name} />),
    policies: () => <Policies />,
    live: () => <Live initialTopics={name} />,
    groups: () => (name === undefined ? <Groups /> : <GroupView group={name} />),
    busiest: () => <Busiest switchTo={switchTo} />,
    scheduled: () => <Scheduled />,
    'kafka-groups': () => (name === undefined ? <KafkaGroups /> : <KafkaGroupView group={name} />),
    views: () => <Views />,
    members: () => {
      if (name === undefined) return <Members />;
      return route.page === 'subjects' ? <SubjectView subject={name} /> : <TopicMembers topic={name} />;
    },
    connections: () => <Connections />,
    audit: () => <Audit />,
    nodes: () => <Nodes history={history} />,
    deletions: () => (name === undefined ? <Deletions switchTo={switchTo} /> : <DeletionView id={name} />),
    tenants: () => (name === undefined ? <Tenants /> : <TenantView tenant={name} switchTo={switchTo} />),
  };

  return (
    <div class="shell">
      <aside>
        <Brand />
        <nav aria-label="Pages">
          {offered.map((each) => (
            <a
              key={each}
              href={linkTo(each)}
              class={entryOf(each).first ? 'first' : undefined}
              aria-current={each === page ? 'page' : undefined}
            >
              <Icon name={each} />
              {PAGES[each].title}
            </a>
          ))}
        </nav>
        <footer>
          {role === 'admin' && (
            <DialogButton
              label={`Tenant: ${client.tenant}`}
              title="Act on another tenant"
              submit="Switch"
              run={(values, { signal }) => switchTo(values.tenant.trim(), signal)}
            >
              <Field label="Tenant" name="tenant" required />
            </DialogButton>
          )}
          {role === 'tenant' && <span class="muted">Tenant: {client.tenant}</span>}
          <div class="account">
            <span class={`connection ${state}`}>{state === 'connected' ? 'Connected' : 'Offline'}</span>
            <button type="button" class="plain" onClick={signOut}>
              Sign out
            </button>
          </div>
        </footer>
      </aside>
      <main ref={main} tabIndex={-1}>
        {state === 'reconnecting' && (
          <p class="notice warning" role="alert">
            The gateway is not answering. This page will catch up when it does. Until then, nothing can be changed.
          </p>
        )}
        <SessionNotice />
        <div class="page" key={`${scope}/${page}/${name}`}>
          {views[page]()}
        </div>
      </main>
    </div>
  );
}
