/** Who is signed in. The key is kept for this tab alone, and goes nowhere but into a socket's first frame. */
import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import { type Client, connect, type Grants, TopicmuxError } from '../../../sdk/index.js';

export interface Login {
  key: string;
  /** For the admin key, while it acts on a tenant other than the default one. */
  tenant?: string;
}

export interface Session {
  client: Client;
  login: Login;
  role: 'admin' | 'metrics' | 'tenant';
  /** Null for a key that has its whole tenant. Listings leave out what these do not cover, and do not say so. */
  grants: Grants | null;
  /** Why the console changed tenant without being asked to. */
  notice?: string;
}

export const DEFAULT_TENANT = 'default';

const STORAGE_NAME = 'topicmux.login';

export const SessionContext = createContext<Session>(undefined as never);

export function useSession(): Session {
  return useContext(SessionContext);
}

/** Whether the key has this grant for anything at all. A button that it could never use is not offered. */
export function useMay(grant: keyof Grants): boolean {
  const { grants } = useSession();
  return grants === null || (grants[grant]?.length ?? 0) > 0;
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
export async function openSession({ key, tenant }: Login, signal?: AbortSignal): Promise<Session> {
  // Only an admin who names no tenant is shown the receipts and audit entries of tenants as a whole.
  const login = tenant === DEFAULT_TENANT ? { key } : { key, tenant };
  const client = await connectAs(login, signal);
  try {
    const { kind, grants } = await client.credential.get({ signal });
    // The gateway lets the admin act on a deleted tenant, to read its receipts. Every other page would fail.
    if (login.tenant !== undefined) await client.tenants.get(login.tenant, { signal });
    withStorage((storage) => storage.setItem(STORAGE_NAME, JSON.stringify(login)));
    return { client, login, grants, role: kind === 'admin' || kind === 'metrics' ? kind : 'tenant' };
  } catch (error) {
    await client.close();
    throw error;
  }
}
