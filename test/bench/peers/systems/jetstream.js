/** NATS JetStream: one stream in files, with a subject for each topic. */
import { connect, headers } from 'nats';
import { PAYLOAD } from '../../support/load.js';
import { ALL_ORDERS, HOST, IN_FLIGHT, PAID } from '../plan.js';
import { cached, onPath, run } from '../programs.js';

const STREAM = 'bench';
/** Longer than any workload, so that the workload's cap is what ends a slow call. */
const TIMEOUT_MS = 120_000;
const BATCH = 2000;
/** The last release whose `bench` has these flags. */
const LOAD_TOOL = 'github.com/nats-io/natscli/nats@v0.1.5';

/** By default the client captures a stack trace for each request, which costs more than the rest of a publish. */
const open = (port) =>
  connect({ servers: `${HOST}:${port}`, reconnect: false, timeout: TIMEOUT_MS, noAsyncTraces: true });

function server() {
  const file = onPath('nats-server');
  if (!file) throw new Error('Install nats-server, on Debian with `apt-get install nats-server`');
  return file;
}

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
    return `${/v(\d\S+)/.exec(await run(server(), ['--version']))[1]}, with nats.js`;
  },

  command: ({ folder, port }) => ({ file: server(), args: ['-js', '-sd', folder, '-a', HOST, '-p', String(port)] }),

  async connect(port) {
    const connection = await open(port);
    const manager = await connection.jetstreamManager({ timeout: TIMEOUT_MS, checkAPI: false });
    const stream = connection.jetstream({ timeout: TIMEOUT_MS });
    const withHeader = headers();
    withHeader.set('type', PAID.type);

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
      setUp: () => manager.streams.add({ name: STREAM, subjects: [`${ALL_ORDERS}>`, 'side.>'], storage: 'file' }),
      publish: (topic, paid) => stream.publish(topic, PAYLOAD, paid ? { headers: withHeader } : undefined),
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

  native: {
    title: 'nats bench',
    find: () =>
      cached({ folder: 'natscli', file: 'nats', remedy: 'Install Go, which builds it' }, (folder) =>
        run('go', ['install', LOAD_TOOL], { env: { ...process.env, GOBIN: folder } }),
      ),
    async rate(tool, { port, topics, messages }) {
      const output = await run(tool, [
        ...['bench', 'native', '--no-context', `--server=nats://${HOST}:${port}`, '--js', '--pub=1', '--no-progress'],
        ...[`--msgs=${messages}`, `--size=${PAYLOAD.length}`, '--multisubject', `--multisubjectmax=${topics}`],
        // The client library stalls at 4,000 unanswered publishes.
        ...['--pubbatch=4000', '--maxbytes=2GB'],
      ]);
      return Number(/Pub stats: ([\d,]+) msgs/.exec(output)[1].replaceAll(',', ''));
    },
  },
};
