/**
 * Puts a gateway together, and takes it apart.
 *
 * Invariant: it listens only after every recorded deletion has been applied, and the store closes only after every
 * request has been answered or cut off. A start that fails leaves nothing open.
 */

import { setMaxListeners } from 'node:events';
import { type AddressInfo, isIPv6, type Socket } from 'node:net';
import type { FastifyInstance } from 'fastify';
import { type Clock, systemClock } from '../../storage/api/clock.js';
import { SteadyClock } from '../../storage/api/steady-clock.js';
import type { StoreOptions } from '../../storage/store/open.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Core } from '../core/api/core.js';
import type { Log } from '../core/api/services.js';
import { createHttpServer } from '../transports/http/server.js';
import type { KafkaTransport } from '../transports/kafka/index.js';
import { attachWebSocket } from '../transports/ws/index.js';
import { Closers } from './closers.js';
import type { Config } from './config/config.js';
import { addConsoleRoutes } from './console-routes.js';
import { createLog } from './log.js';
import { openCore } from './open-core.js';
import { checkSystem, explainFolderError, explainListenError } from './start-errors.js';
import { loadTls } from './tls.js';

export interface Gateway {
  /** Such as `http://127.0.0.1:4884`. */
  readonly url: string;
  /** Where Kafka's clients connect, such as `127.0.0.1:9092`, if they are served. */
  readonly kafkaAddress: string | undefined;
  /** The file that holds the admin key, when none was given. */
  readonly adminKeyFile: string | undefined;
  /** Stops listening, answers what was accepted, and releases the data folder. Calling it again is harmless. */
  close(): Promise<void>;
}

/** Stand-ins for the outside world, for tests. They are not a stable interface. */
export interface Injections {
  /** @internal */
  clock?: Clock;
  /** @internal */
  disk?: StoreOptions['disk'];
}

export async function runGateway(config: Config, injections: Injections = {}): Promise<Gateway> {
  checkSystem();
  const { clock: system = systemClock, disk } = injections;
  const clock = new SteadyClock(system, (level, message, fields) => log[level](message, fields));
  const log: Log = createLog(config.logLevel, clock);
  const closers = new Closers();
  closers.add(clock.watch());
  const drain = new AbortController();
  // Every request that waits listens to it.
  setMaxListeners(0, drain.signal);
  try {
    // A worker thread cannot share what is injected.
    const threads = disk || injections.clock ? 0 : config.threads;
    const surroundings = {
      config: { ...config, threads },
      clock,
      log,
      disk,
      draining: drain.signal,
      tls: await loadTls(config.tls),
    };
    const { core, cluster, adminKeyFile } = await openCore(surroundings, closers).catch((error: unknown) => {
      throw explainFolderError(error, config);
    });
    const app = await createHttpServer(core);
    addConsoleRoutes(app);
    const kafka = await serveKafkaClients(core, config, cluster);
    const closeSockets = serveSockets(app, core, cluster);
    closers.add(() => Promise.all([closeSockets(), kafka?.close()]));
    closers.add(() => cluster?.handOver());
    closers.add(() => drain.abort());
    await app.listen({ host: config.host, port: config.port }).catch((error: unknown) => {
      throw explainListenError(error, config.host, config.port, '--port');
    });
    const { port } = app.server.address() as AddressInfo;
    const url = `${core.tls ? 'https' : 'http'}://${formatAddress({ host: config.host, port })}`;
    await cluster?.join(url, kafka);
    return { url, kafkaAddress: kafka && formatAddress(kafka.address), adminKeyFile, close: () => closers.close() };
  } catch (error) {
    await closers.close().catch((cause: unknown) => log.error('Could not undo a failed start', { error: cause }));
    throw error;
  }
}

function formatAddress({ host, port }: { host: string; port: number }): string {
  return `${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

async function serveKafkaClients(
  core: Core,
  { host, kafkaApi }: Config,
  cluster: Cluster | undefined,
): Promise<KafkaTransport | undefined> {
  if (!kafkaApi) return undefined;
  const { listenForKafka } = await import('../transports/kafka/index.js');
  return listenForKafka(core, host, kafkaApi, cluster).catch((error: unknown) => {
    throw explainListenError(error, host, kafkaApi.port, '--kafka-api-port');
  });
}

/** Adds the WebSocket to the server, and returns what closes both. A client cannot hold that up past the timeout. */
function serveSockets(app: FastifyInstance, core: Core, cluster: Cluster | undefined): () => Promise<void> {
  const webSockets = attachWebSocket(app.server, core, cluster?.links);
  const sockets = new Set<Socket>();
  app.server.on('connection', (socket: Socket) => {
    sockets.add(socket);
    socket.once('close', () => sockets.delete(socket));
  });

  return async () => {
    // Real time, since an injected clock may be standing still.
    const cancel = systemClock.after(core.config.drainTimeoutMs, () => {
      core.log.warn('Cutting off connections that outlasted the drain timeout', { connections: sockets.size });
      for (const socket of sockets) socket.destroy();
    });
    try {
      await Promise.all([webSockets.close(), app.close()]);
    } finally {
      cancel();
    }
  };
}
