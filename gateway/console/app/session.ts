/** Who is signed in. The key is kept for this tab alone, and goes nowhere but into a socket's first frame. */
import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import { type Client, connect, TopicmuxError } from '../../../sdk/index.js';

export interface Login {
  key: string;
  /** For the admin key. */
  tenant?: string;
}

export interface Session {
  client: Client;
  login: Login;
  role: 'admin' | 'metrics' | 'tenant';
}

const STORAGE_NAME = 'topicmux.login';

export const SessionContext = createContext<Session>(undefined as never);

export function useSession(): Session {
  return useContext(SessionContext);
}

/** A browser may forbid storage. The console then asks for the key on each visit. */
function withStorage<T>(use: (storage: Storage) => T): T | undefined {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}

export function savedLogin(): Login | undefined {
  return withStorage((storage) => JSON.parse(storage.getItem(STORAGE_NAME) ?? 'null') ?? undefined);
}

export function forgetLogin(): void {
  withStorage((storage) => storage.removeItem(STORAGE_NAME));
}

export async function isAllowed(request: Promise<unknown>): Promise<boolean> {
  try {
    await request;
    return true;
  } catch (error) {
    if (error instanceof TopicmuxError && error.code === 'forbidden') return false;
    throw error;
  }
}

export function connectAs(login: Login, signal?: AbortSignal): Promise<Client> {
  return connect({ url: new URL('.', location.href), ...login, signal });
}

/** Once `signal` has aborted, it neither saves the key nor leaves a connection open. */
export async function openSession(login: Login, signal?: AbortSignal): Promise<Session> {
  const client = await connectAs(login, signal);
  try {
    const requests = [client.tenants.list({ limit: 1, signal }), client.stats.get({ signal })];
    const [admin, metrics] = await Promise.all(requests.map(isAllowed));
    withStorage((storage) => storage.setItem(STORAGE_NAME, JSON.stringify(login)));
    return { client, login, role: admin ? 'admin' : metrics ? 'metrics' : 'tenant' };
  } catch (error) {
    await client.close();
    throw error;
  }
}
