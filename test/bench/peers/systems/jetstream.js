/** NATS JetStream: one stream in files, with a subject for each topic. It runs with its defaults, and with syncing. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { jetstreamManager } from '@nats-io/jetstream';
import { connect, headers } from '@nats-io/transport-node';
import { PAYLOAD } from '../../support/load.js';
import { ALL_ORDERS, HOST, IN_FLIGHT, PAID } from '../plan.js';
import { builtByGo, run } from '../programs.js';

const STREAM = 'bench';
/** Longer than any workload, so that the workload's cap is what ends a slow call. */
const TIMEOUT_MS = 120_000;
const BATCH = 2000;
/** The server's limits for atomic batches. */
const [BATCH_MESSAGES, OPEN_BATCHES] = [1000, 50];

const server = () => builtByGo('nats-server', 'github.com/nats-io/nats-server/v2', 'v2.15.3');

/** By default the client captures a stack trace for each request, which costs more than the rest of a publish. */
const open = (port) =>
  connect({ servers: `${HOST}:${port}`, reconnect: false, timeout: TIMEOUT_MS, noAsyncTraces: true });

const commandWith =
  (setting) =>
  async ({ folder, port }) => {
    const file = join(folder, 'nats.conf');
    writeFileSync(file, `listen: "${HOST}:${port}"\njetstream { store_dir: "${folder}", ${setting} }\n`);
    return { file: await server(), args: ['-c', file] };
  };

/** Sends one tick's publishes as batches, which the server answers once. A batch takes two trips, so a few go singly. */
function batchingPublisher(stream) {
  let gathering;
  let openBatches = 0;
  async function sendBatch(messages) {
    openBatches++;
    const batch = await stream.startBatch(...messages[0]);
    for (const message of messages.slice(1, -1)) batch.add(...message);
    await batch.commit(...messages.at(-1));
    openBatches--;
  }
  function send(messages) {
    if (messages.length > 16 && openBatches < OPEN_BATCHES) return sendBatch(messages);
    return Promise.all(messages.map((message) => stream.publish(...message)));
  }
  return (...message) => {
    if (!gathering || gathering.messages.length === BATCH_MESSAGES) {
      const messages = [];
      const acknowledged = Promise.resolve().then(() => {
        gathering = undefined;
        return send(messages);
      });
      gathering = { messages, acknowledged };
    }
    gathering.messages.push(message);
    return gathering.acknowledged;
  };
}

const loadTool = (mode) => ({
  title: `nats bench js pub ${mode}`,
  find: () => builtByGo('nats', 'github.com/nats-io/natscli/nats', 'v0.5.1'),
  async rate(tool, { port, topics, messages }) {
    const output = await run(tool, [
      ...['bench', 'js', 'pub', mode, 'native', '--no-context', `--server=nats://${HOST}:${port}`, '--no-progress'],
      ...[`--msgs=${messages}`, `--size=${PAYLOAD.length}`, '--multisubject', `--multisubjectmax=${topics}`],
      ...[`--batch=${BATCH_MESSAGES}`, '--create', '--maxbytes=2GB', '--timeout=60s'],
    ]);
    return Number(/stats: ([\d,]+) msgs/.exec(output)[1].replaceAll(',', ''));
  },
});

export const jetstream = {
  name: 'jetstream',
  title: 'JetStream',
  acknowledgement: 'written to the page cache, not synced',
  notes: {
    replay: 'The server matches the pattern and the client filters.',
    'fan-out': 'Plain subscriptions, which cannot resume after a lost connection.',
    group: 'Acknowledgements are not confirmed, but for the last.',
  },

  async version() {
    return `${/v(\d\S+)/.exec(await run(await server(), ['--version']))[1]}, with nats.js`;
  },

  command: commandWith(''),

  async connect(port) {
    const connection = await open(port);
    const manager = await jetstreamManager(connection, { timeout: TIMEOUT_MS, checkAPI: false });
    const stream = manager.jetstream();
    const publish = batchingPublisher(stream);
    // A batch adds its own headers to these, so each message needs a copy.
    const withHeader = () => {
      const paid = headers();
      paid.set('type', PAID.type);
      return { headers: paid };
    };

    const read = async (subject, keep) => {
      const info = await manager.consumers.add(STREAM, { filter_subject: subject, ack_policy: 'none' });
      let count = 0;
      if (info.num_pending === 0) return count;
      const consumer = await stream.consumers.get(STREAM, info.name);
      for await (const message of await consumer.consume({ max_messages: BATCH })) {
        if (keep(message)) count++;
        if (message.info.pending === 0) break;
      }
      await consumer.delete();
      return count;
    };
    return {
      setUp: () =>
        manager.streams.add({
          name: STREAM,
          subjects: [`${ALL_ORDERS}>`, 'side.>'],
          storage: 'file',
          allow_atomic: true,
        }),
      publish: (topic, paid) => publish(topic, PAYLOAD, paid ? withHeader() : undefined),
      count: async () => (await manager.streams.info(STREAM)).state.messages,
      history: (topic) => read(topic, () => true),
      replay: (prefix) => read(`${prefix}*`, (message) => message.headers?.get('type') === PAID.type),
      async group(prefix) {
        const config = { filter_subject: `${prefix}>`, ack_policy: 'explicit', max_ack_pending: IN_FLIGHT };
        await manager.consumers.add(STREAM, { durable_name: 'bench', ...config });
        const consumer = await stream.consumers.get(STREAM, 'bench');
        return async (more) => {
          for await (const message of await consumer.consume({ max_messages: BATCH })) {
            if (!more()) return message.ackAck();
            message.ack();
          }
        };
      },
      remove: (topic) => manager.streams.purge(STREAM, { filter: topic }),
      removeAll: (prefix) => manager.streams.purge(STREAM, { filter: `${prefix}*` }),
      clear: () => manager.streams.delete(STREAM),
      close: () => connection.close(),
    };
  },

  async listen(port, topic, onMessage) {
    const connection = await open(port);
    connection.subscribe(topic, { callback: () => onMessage() });
    await connection.flush();
    return () => connection.close();
  },

  native: loadTool('fast'),
};

export const jetstreamSynced = {
  ...jetstream,
  name: 'jetstream-synced',
  title: 'JetStream, synced',
  acknowledgement: 'written and synced (sync_interval: always)',
  notes: {},
  command: commandWith('sync_interval: always'),
  // Only an atomic batch shares one sync.
  native: loadTool('atomic'),
};
