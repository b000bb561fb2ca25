/** The Kafka transport: a listener on which Kafka's clients see each virtual topic as a topic with one partition. */
import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { createSecureContext, TLSSocket } from 'node:tls';
import { systemClock } from '../../../storage/api/clock.js';
import type { Cluster, KafkaListener } from '../../cluster/cluster.js';
import type { Core } from '../../core/api/core.js';
import { RequestTrace } from '../../core/api/request-trace.js';
import { SendBudget } from '../../scheduling/send-budget.js';
import { adminHandlers } from './admin/index.js';
import { KafkaConnection, type Listener } from './connection.js';
import { fetchHandler } from './fetch.js';
import { FrameReader } from './frame-reader.js';
import { membershipHandlers } from './groups/membership.js';
import { offsetHandlers } from './groups/offsets.js';
import type { Broker, Handler, KafkaApiSettings } from './handler.js';
import { listOffsetsHandler } from './list-offsets.js';
import { metadataHandler } from './metadata.js';
import { brokerNodes } from './nodes.js';
import { produceHandlers } from './produce.js';
import { Sessions } from './sessions.js';
import { signIn } from './sign-in.js';
import { livesRead } from './topic-lives.js';

/** When this many sockets are waiting to sign in, a new one closes the oldest. */
const MAX_SIGNING_IN = 4096;
/** How long a client has to take its last answers. */
const CLOSE_TIMEOUT_MS = 2000;
const REQUEST_BUDGET_BYTES = 128 * 2 ** 20;

export interface KafkaTransport extends KafkaListener {
  /** Call it once the gateway drains. It resolves when all sockets have closed, or have been cut off. */
  close(): Promise<void>;
}

function handlersOf(broker: Broker): Handler[] {
  return [
    metadataHandler(broker),
    ...produceHandlers(broker),
    fetchHandler(broker),
    listOffsetsHandler(broker),
    ...membershipHandlers(broker),
    ...offsetHandlers(broker),
    ...adminHandlers(broker),
  ];
}

export async function listenForKafka(
  core: Core,
  host: string,
  settings: KafkaApiSettings,
  cluster: Cluster | undefined,
): Promise<KafkaTransport> {
  const server = createServer({ noDelay: true, keepAlive: true, keepAliveInitialDelay: core.config.heartbeatMs });
  await once(server.listen(settings.port, host), 'listening');
  const address = settings.advertise ?? { host, port: (server.address() as AddressInfo).port };
  const sessions = new Sessions(core);
  const readHere: Broker['livesRead'] = async (client, topics) => livesRead(sessions.like({ client }), topics);
  const broker: Broker = {
    core,
    settings,
    ...brokerNodes(address, cluster),
    sessionsLike: (session) => sessions.like(session),
    livesRead: cluster?.livesRead.bind(cluster) ?? readHere,
  };
  const budget = (): SendBudget => new SendBudget(REQUEST_BUDGET_BYTES, core.clock);
  const listener: Listener = { core, handlers: handlersOf(broker), sessions, arriving: budget(), running: budget() };
  const secureContext = core.tls && createSecureContext(core.tls);
  const signingIn = new Set<Socket>();
  const sockets = new Map<Socket, Promise<void>>();

  server.on('error', (error) => core.log.warn('A Kafka connection could not be accepted', { error }));
  server.on('connection', (plain) => {
    if (core.draining.aborted) return void plain.destroy();
    const socket = secureContext ? new TLSSocket(plain, { isServer: true, secureContext }) : plain;
    if (signingIn.size >= MAX_SIGNING_IN) {
      const [oldest] = signingIn;
      signingIn.delete(oldest.destroy());
    }
    sockets.set(
      socket,
      serveSocket(listener, socket, signingIn).finally(() => sockets.delete(socket)),
    );
  });

  return {
    address,
    livesRead: readHere,
    async close() {
      server.close();
      for (const socket of signingIn) socket.destroy();
      // Real time, since an injected clock may be standing still.
      const cancel = systemClock.after(core.config.drainTimeoutMs, () => {
        for (const socket of sockets.keys()) socket.destroy();
      });
      await Promise.all(sockets.values());
      cancel();
    },
  };
}

/** Resolves when the socket has closed and its requests have ended. */
async function serveSocket(listener: Listener, socket: Socket, signingIn: Set<Socket>): Promise<void> {
  const { core, handlers } = listener;
  const closed = new Promise((resolve) => socket.on('error', () => socket.destroy()).once('close', resolve));
  const frames = new FrameReader(socket);
  const cancelTimeout = core.clock.after(core.config.authTimeoutMs, () => socket.destroy());
  const trace = new RequestTrace(core, { transport: 'kafka', operation: 'connect' });
  signingIn.add(socket);
  try {
    const signedIn = await signIn(core, handlers, socket, frames, trace).finally(cancelTimeout);
    if (signedIn) {
      signingIn.delete(socket);
      await new KafkaConnection(listener, socket, frames, signedIn.caller).serve().finally(signedIn.releaseQuota);
    }
  } catch (thrown) {
    trace.refuse(thrown);
  }
  frames.stop();
  socket.end();
  const cancel = systemClock.after(CLOSE_TIMEOUT_MS, () => socket.destroy());
  await closed;
  cancel();
  signingIn.delete(socket);
}
