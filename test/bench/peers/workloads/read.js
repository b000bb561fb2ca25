/** Reading what the main load stored. A read that returns the wrong number of messages gives no figure. */
import { check, timeMs } from '../../support/load.js';
import { ALL_ORDERS, REGION, SIDE_TOPICS } from '../plan.js';
import { after } from './publish.js';

const GROUP_SECONDS = 3;

export const history = {
  name: 'history',
  needs: ['restart'],
  capSeconds: 15,
  rows: { coldMs: "One topic's history, cold, ms", warmMs: "One topic's history, again, ms" },
  before: (server) => server.evict(),
  async run({ client, plan, earlier }) {
    const expected = plan.historyAfter(earlier.publish.acknowledged);
    const read = async () => check('Messages in the history', await client.history(SIDE_TOPICS.history), expected);
    return { coldMs: await timeMs(read), warmMs: await timeMs(read) };
  },
};

export const replay = {
  name: 'replay',
  needs: ['publish'],
  capSeconds: 15,
  rows: { ms: 'Replay of 1% of the topics with a filter, ms' },
  async run({ client, plan, earlier }) {
    const expected = plan.paidInRegionAfter(earlier.publish.acknowledged);
    return { ms: await timeMs(async () => check('Messages replayed', await client.replay(REGION), expected)) };
  },
};

export const group = {
  name: 'group',
  needs: ['publish'],
  capSeconds: 15,
  rows: { rate: 'Messages consumed and acknowledged/s in a group' },
  async run({ client, earlier }) {
    const wanted = Math.floor(earlier.publish.acknowledged / 2);
    const consume = await client.group(ALL_ORDERS);
    const timeIsUp = after(GROUP_SECONDS);
    let count = 0;
    // Called for each message. It answers whether to take another.
    const more = () => ++count < wanted && (count % 256 !== 0 || !timeIsUp());
    const ms = await timeMs(() => consume(more));
    return { rate: (count / ms) * 1000 };
  },
};
