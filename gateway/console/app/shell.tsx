/** The frame around every page: the navigation, the tenant, and the state of the connection. */
import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { Client } from '../../../sdk/index.js';
import { useHistory } from './history.js';
import { Deletions, DeletionView } from './pages/deletions.js';
import { Groups, GroupView } from './pages/groups.js';
import { Live } from './pages/live.js';
import { Overview } from './pages/overview.js';
import { TenantView } from './pages/tenant.js';
import { Tenants } from './pages/tenants.js';
import { TopicView } from './pages/topic.js';
import { Topics } from './pages/topics.js';
import { DialogButton, Field } from './parts/forms.js';
import { Brand, Icon } from './parts/icons.js';
import { linkTo, useRoute } from './route.js';
import { type Login, type Session, useSession } from './session.js';

const PAGES = {
  overview: { title: 'Overview', roles: ['admin', 'metrics'] },
  topics: { title: 'Topics', roles: ['admin', 'tenant'] },
  live: { title: 'Live', roles: ['admin', 'tenant'] },
  groups: { title: 'Groups', roles: ['admin', 'tenant'] },
  deletions: { title: 'Deletions', roles: ['admin', 'tenant'] },
  tenants: { title: 'Tenants', roles: ['admin'] },
} satisfies Record<string, { title: string; roles: Session['role'][] }>;

type PageName = keyof typeof PAGES;

interface Props {
  signIn(login: Login, signal: AbortSignal): Promise<Client>;
  signOut(): void;
}

export function Shell({ signIn, signOut }: Props): JSX.Element {
  const { client, login, role } = useSession();
  const history = useHistory();
  const route = useRoute();
  const main = useRef<HTMLElement>(null);
  const [state, setState] = useState(client.state);
  const offered = (Object.keys(PAGES) as PageName[]).filter((each) => PAGES[each].roles.some((it) => it === role));
  const page = offered.find((each) => each === route.page) ?? offered[0];
  const name = page === route.page ? route.name : undefined;
  const switchTo = (tenant: string, signal: AbortSignal): Promise<Client> => signIn({ key: login.key, tenant }, signal);
  // Nothing that was typed or shown for one tenant stays for the next. The tenants' own pages belong to none of them.
  const scope = page === 'tenants' ? '' : client.tenant;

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
    overview: () => <Overview history={history} />,
    topics: () => (name === undefined ? <Topics /> : <TopicView topic={name} />),
    live: () => <Live initialTopics={name ?? '**'} />,
    groups: () => (name === undefined ? <Groups /> : <GroupView group={name} />),
    deletions: () => (name === undefined ? <Deletions /> : <DeletionView id={name} />),
    tenants: () => (name === undefined ? <Tenants /> : <TenantView tenant={name} switchTo={switchTo} />),
  };

  return (
    <div class="shell">
      <aside>
        <Brand />
        <nav aria-label="Pages">
          {offered.map((each) => (
            <a key={each} href={linkTo(each)} aria-current={each === page ? 'page' : undefined}>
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
        <div class="page" key={`${scope}/${page}/${name}`}>
          {views[page]()}
        </div>
      </main>
    </div>
  );
}
