/** The console: one page, on the public SDK. Users' text reaches the document only as text nodes. */
import 'uplot/dist/uPlot.min.css';
import './styles/base.css';
import './styles/layout.css';
import './styles/controls.css';
import './styles/data.css';
import './styles/rows.css';
import { type JSX, render } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { type Client, TopicmuxError } from '../../../sdk/index.js';
import { SignIn } from './pages/sign-in.js';
import { Loading } from './parts/states.js';
import { currentRoute, goTo, setParams } from './route.js';
import { forgetLogin, type Login, openSession, type Session, SessionContext, savedLogin } from './session.js';
import { Shell } from './shell.js';

function App(): JSX.Element {
  const [session, setSession] = useState<Session>();
  const [resuming, setResuming] = useState(savedLogin() !== undefined);
  const [problem, setProblem] = useState<unknown>();
  /** Gives up the return from a deleted tenant, when the user signs in or out first. */
  const returning = useRef<AbortController | undefined>(undefined);
  const signIn = async (login: Login, signal?: AbortSignal): Promise<Client> => {
    const opened = await openSession(login, signal);
    returning.current?.abort();
    // A page of one tenant's listing means nothing in another's.
    if (session) setParams({});
    setSession(opened);
    return opened.client;
  };
  const signOut = (reason?: unknown): void => {
    returning.current?.abort();
    forgetLogin();
    setProblem(reason);
    setSession(undefined);
  };
  /** A tenant's deletion ends the admin's connection to it, but the key is still good. Rethrows any other `error`. */
  const leaveTenant = async ({ key, tenant }: Login, error: unknown): Promise<void> => {
    const gone = error instanceof TopicmuxError && ['unauthorized', 'not_found'].includes(error.code);
    if (tenant === undefined || !gone) throw error;
    returning.current = new AbortController();
    const { signal } = returning.current;
    try {
      const opened = await openSession({ key }, signal);
      // The address may name a topic or a group, and the default tenant may have another of that name.
      if (!['tenants', 'deletions'].includes(currentRoute().page)) goTo('tenants');
      setParams({});
      setSession({ ...opened, notice: `The tenant "${tenant}" has been deleted. You are now acting on "default".` });
    } catch (failure) {
      if (!signal.aborted) throw failure;
    }
  };

  useEffect(() => {
    const login = savedLogin();
    if (login)
      void signIn(login)
        .catch((error: unknown) => leaveTenant(login, error))
        .catch(setProblem)
        .finally(() => setResuming(false));
  }, []);

  // A layout effect cleans up at once, so a replaced session cannot sign out the one that replaced it.
  useLayoutEffect(() => {
    if (!session) return undefined;
    const stop = session.client.onStateChange((state, error) => {
      if (state === 'closed') leaveTenant(session.login, error).catch(signOut);
    });
    return () => {
      stop();
      void session.client.close();
    };
  }, [session]);

  if (!session) return resuming ? <Loading /> : <SignIn problem={problem} signIn={signIn} />;
  return (
    <SessionContext.Provider value={session}>
      <Shell signIn={signIn} signOut={() => signOut()} />
    </SessionContext.Provider>
  );
}

// The Back button can restore a page with the key in its memory, after the user has signed out on a later one.
addEventListener('pageshow', ({ persisted }) => persisted && location.reload());

render(<App />, document.body.appendChild(document.createElement('div')));
