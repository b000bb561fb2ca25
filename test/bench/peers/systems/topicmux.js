/** The built gateway with its default settings, through its SDK. */
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { connect } from 'topicmux/sdk';
import { PAYLOAD } from '../../support/load.js';
import { HOST, PAID } from '../plan.js';
import { publishFrames } from './topicmux-load.js';

const MAIN = fileURLToPath(new URL('../../../../dist/gateway/cli/main.js', import.meta.url));
const KEY = 'benchmark-admin-key-0123456789abcdef';
const WITH_HEADER = { headers: PAID };

const endpoint = (port) => ({ url: `http://${HOST}:${port}`, key: KEY });

export const topicmux = {
  name: 'topicmux',
  title: 'topicmux',
  acknowledgement: 'written and synced (fdatasync)',

  async version() {
    const { version } = JSON.parse(readFileSync(new URL('../../../../package.json', import.meta.url)));
    return `${version}, with its SDK`;
  },

  command: ({ folder, port }) => ({
    file: process.execPath,
    args: [MAIN, 'serve', '--data', folder, '--port', String(port)],
    env: { TOPICMUX_ADMIN_KEY: KEY, TOPICMUX_LOG_LEVEL: 'warn' },
  }),

  async connect(port) {
    const client = await connect(endpoint(port));
    const read = async (topics, filter) => {
      let count = 0;
      for (let page = {}; !page.upToDate; count += page.messages.length) {
        page = await client.read(topics, { cursor: page.cursor, filter, limit: 2000 });
      }
      return count;
    };
    return {
      publish: (topic, paid) => client.publish(topic, PAYLOAD, paid ? WITH_HEADER : undefined),
      async count() {
        let count = 0;
        for (let page = {}; page.next !== null; ) {
          page = await client.topics.list({ after: page.next, limit: 1000 });
          for (const topic of page.topics) count += topic.messages;
        }
        return count;
      },
      history: (topic) =>
        read(topic).catch((error) => (/^topic_(not_found|deleted)$/.test(error.code) ? 0 : Promise.reject(error))),
      replay: (prefix) => read(`${prefix}*`, `headers.type == "${PAID.type}"`),
      async group(prefix) {
        await client.groups.put('bench', { topics: [`${prefix}**`], maxInFlightPerTopic: 100 });
        return async (more) => {
          for await (const job of client.group('bench').consume()) {
            const acknowledged = job.ack();
            if (!more()) return acknowledged;
          }
        };
      },
      remove: (topic) => client.topics.delete(topic),
      removeAll: (prefix) => client.topics.deleteMatching(`${prefix}*`),
      close: () => client.close({ timeoutMs: 0 }),
    };
  },

  async listen(port, topic, onMessage) {
    const client = await connect(endpoint(port));
    const subscription = client.subscribe(topic);
    await subscription.ready;
    (async () => {
      for await (const _ of subscription) onMessage();
    })();
    return () => client.close({ timeoutMs: 0 });
  },

  native: {
    title: 'ready-made frames',
    find: () => publishFrames,
    rate: (tool, { port, topics, messages }) => tool({ ...endpoint(port), topics, messages }),
  },
};
