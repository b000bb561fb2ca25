/** The real core and HTTP adapter, put together so that a test can look inside. */
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { onTestFinished } from 'vitest';
import { Closers } from '../../gateway/server/closers.js';
import { resolveConfig } from '../../gateway/server/config/config.js';
import type { ConfigOptions } from '../../gateway/server/config/settings.js';
import { createLog } from '../../gateway/server/log.js';
import { openCore } from '../../gateway/server/open-core.js';
import { createHttpServer } from '../../gateway/transports/http/server.js';
import { systemClock as clock } from '../../storage/api/clock.js';
import { temporaryFolder } from './files.js';
import { ADMIN_KEY, Http } from './http.js';

export async function startAdapter(options: ConfigOptions = {}) {
  const config = resolveConfig({ data: temporaryFolder(), adminKey: ADMIN_KEY, ...options });
  const closers = new Closers();
  onTestFinished(() => closers.close());
  const drain = new AbortController();
  const log = createLog('error', clock);
  const { core } = await openCore(
    { config, clock, log, disk: undefined, draining: drain.signal, tls: undefined },
    closers,
  );

  const routes: string[] = [];
  const record = ({ fastify }) => fastify.addHook('onRoute', ({ method, url }) => void routes.push(`${method} ${url}`));
  subscribe('fastify.initialization', record);
  const app = await createHttpServer(core).finally(() => unsubscribe('fastify.initialization', record));
  closers.add(async () => {
    drain.abort();
    app.server.closeAllConnections();
    await app.close();
  });
  const url = await app.listen({ host: '127.0.0.1', port: 0 });
  return { core, url, http: new Http(url), routes, drain, admin: await core.authenticate(ADMIN_KEY) };
}
