/** Valkey Streams: a stream for each topic, with the append-only file synced before each answer. */
import { setTimeout as sleep } from 'node:timers/promises';
import Valkey from 'iovalkey';
import { PAYLOAD } from '../../support/load.js';
import { HOST, IN_FLIGHT, PAID } from '../plan.js';
import { cached, onPath, run } from '../programs.js';

const BATCH = 2000;
/** XREADGROUP names every stream that it reads, and each needs a group of its own. */
const MOST_GROUP_STREAMS = 10_000;
const COUNT_SCRIPT = `local count = 0
  for _, key in ipairs(redis.call('KEYS', '*')) do count = count + redis.call('XLEN', key) end
  return count`;

async function program(name) {
  const remedy = 'Install valkey-server, or micromamba so that it can be fetched from conda-forge';
  return (
    onPath(name) ??
    cached({ folder: 'valkey', file: `bin/${name}`, remedy }, (folder) =>
      run('micromamba', ['create', '-y', '-q', '-p', folder, '-c', 'conda-forge', 'valkey-server']),
    )
  );
}

async function open(port, options) {
  const client = new Valkey({ host: HOST, port, lazyConnect: true, retryStrategy: null, ...options });
  // Each failure also rejects the calls that it affects.
  client.on('error', () => {});
  await client.connect();
  return client;
}

export const valkey = {
  name: 'valkey',
  title: 'Valkey',
  acknowledgement: 'written and synced (appendfsync always)',
  notes: {
    publish: 'The child process that rewrites the append-only file is left out of CPU and RSS.',
    history: 'Everything is in memory, so no read is cold.',
    replay: 'SCAN finds the streams, XRANGE reads each, and the client filters.',
  },
  cannot: (workload, topics) =>
    workload === 'group' && topics > MOST_GROUP_STREAMS && 'not run: each read must name every stream',

  async version() {
    return `${/v=(\S+)/.exec(await run(await program('valkey-server'), ['--version']))[1]}, with iovalkey`;
  },

  command: async ({ folder, port }) => ({
    file: await program('valkey-server'),
    args: [
      ...['--bind', HOST, '--port', String(port), '--dir', folder, '--maxclients', '12000'],
      ...['--appendonly', 'yes', '--appendfsync', 'always', '--save', ''],
    ],
  }),

  async connect(port) {
    // Without the ready check a call fails while the data loads, and the caller's retry sees the end of that sooner.
    const client = await open(port, { enableReadyCheck: false });
    // Makes one write of a tick's commands, for less CPU than the client's own enableAutoPipelining takes.
    const pipelined = () => {
      if (!client.stream.writableCorked) {
        client.stream.cork();
        process.nextTick(() => client.stream.uncork());
      }
      return client;
    };
    const keysUnder = async (prefix) => {
      const keys = new Set();
      for await (const page of client.scanStream({ match: `${prefix}*`, count: 50_000 })) {
        for (const key of page) keys.add(key);
      }
      return [...keys];
    };
    const read = (key) => pipelined().xrangeBuffer(key, '-', '+');
    return {
      publish: (topic, paid) =>
        paid
          ? pipelined().xadd(topic, '*', 'data', PAYLOAD, 'type', PAID.type)
          : pipelined().xadd(topic, '*', 'data', PAYLOAD),
      async settle() {
        while (/aof_rewrite_(in_progress|scheduled):1/.test(await client.info('persistence'))) await sleep(100);
      },
      count: () => client.eval(COUNT_SCRIPT, 0),
      history: async (topic) => (await read(topic)).length,
      async replay(prefix) {
        const streams = await Promise.all((await keysUnder(prefix)).map(read));
        return streams.flat().filter(([, fields]) => fields[3]?.toString() === PAID.type).length;
      },
      async group(prefix) {
        const keys = await keysUnder(prefix);
        await Promise.all(keys.map((key) => pipelined().xgroup('CREATE', key, 'bench', '0')));
        const each = Math.ceil(IN_FLIGHT / keys.length);
        const request = ['GROUP', 'bench', 'worker', 'COUNT', each, 'STREAMS', ...keys, ...keys.map(() => '>')];
        return async (more) => {
          for (let wanted = true; wanted; ) {
            const acknowledgements = [];
            for (const [key, entries] of await client.xreadgroupBuffer(request)) {
              const ids = [];
              for (const [id] of entries) {
                if (!wanted) break;
                ids.push(id);
                wanted = more();
              }
              if (ids.length > 0) acknowledgements.push(pipelined().xack(key, 'bench', ids));
            }
            await Promise.all(acknowledgements);
          }
        };
      },
      remove: (topic) => client.unlink(topic),
      removeAll: async (prefix) => client.unlink(await keysUnder(prefix)),
      clear: () => client.flushall('SYNC'),
      close: () => client.disconnect(),
    };
  },

  async listen(port, topic, onMessage) {
    const client = await open(port, { enableReadyCheck: false, disableClientInfo: true });
    let last = (await client.xrevrange(topic, '+', '-', 'COUNT', 1))[0]?.[0] ?? '0';
    let closed = false;
    (async () => {
      for (;;) {
        const [[, entries]] = await client.xreadBuffer('COUNT', BATCH, 'BLOCK', 0, 'STREAMS', topic, last);
        for ([last] of entries) onMessage();
      }
    })().catch((error) => closed || Promise.reject(error));
    return () => {
      closed = true;
      client.disconnect();
    };
  },

  native: {
    title: 'valkey-benchmark',
    find: () => program('valkey-benchmark'),
    async rate(tool, { port, topics, messages }) {
      const output = await run(tool, [
        ...['-h', HOST, '-p', String(port), '-n', String(messages), '-r', String(topics), '--sequential', '--csv'],
        ...['-c', '16', '-P', String(Math.min(IN_FLIGHT / 16, Math.ceil(messages / 16)))],
        ...['XADD', 'native.__rand_int__', '*', 'data', 'x'.repeat(PAYLOAD.length)],
      ]);
      return Number(/^"XADD[^"]*","([\d.]+)"/m.exec(output)[1]);
    },
  },
};
