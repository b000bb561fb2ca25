/** The console: one page, on the public SDK. Users' text reaches the document only as text nodes. */
import 'uplot/dist/uPlot.min.css';
import './styles/base.css';
import './styles/layout.css';
import './styles/controls.css';
import './styles/data.css';
import { type JSX, render } from 'preact';
import { useEffect, useLayoutEffect, useState } from 'preact/hooks';
import type { Client } from '../../../sdk/index.js';
import { SignIn } from './pages/sign-in.js';
import { Loading } from './parts/states.js';
import { forgetLogin, type Login, openSession, type Session, SessionContext, savedLogin } from './session.js';
import { Shell } from './shell.js';

function App(): JSX.Element {
  const [session, setSession] = useState<Session>();
  const [resuming, setResuming] = useState(savedLogin() !== undefined);
  const [problem, setProblem] = useState<unknown>();
  const signIn = async (login: Login, signal?: AbortSignal): Promise<Client> => {
    const opened = await openSession(login, signal);
    setSession(opened);
    return opened.client;
  };
  const signOut = (reason?: unknown): void => {
    forgetLogin();
    setProblem(reason);
    setSession(undefined);
  };

  useEffect(() => {
    const login = savedLogin();
    if (login)
      void signIn(login)
        .catch(setProblem)
        .finally(() => setResuming(false));
  }, []);

  // A layout effect cleans up at once, so a replaced session cannot sign out the one that replaced it.
  useLayoutEffect(() => {
    if (!session) return undefined;
    const stop = session.client.onStateChange((state, error) => {
      if (state === 'closed') signOut(error);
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
