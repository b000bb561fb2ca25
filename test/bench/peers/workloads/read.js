/** Reading what the main load stored. A read that returns the wrong number of messages gives no figure. */
import { check, medianMs, timeMs } from '../../support/load.js';
import { ALL_ORDERS, REGION, SIDE_TOPICS } from '../plan.js';

const GROUP_SECONDS = 3;
const WARM_READS = 9;

export const history = {
  name: 'history',
  needs: ['restart'],
  capSeconds: 15,
  rows: { coldMs: "One topic's history, cold, ms", warmMs: "One topic's history, warm, ms" },
  before: (server) => server.evict(),
  async run({ client, plan, earlier }) {
    const expected = plan.historyAfter(earlier.publish.acknowledged);
    const read = async () => check('Messages in the history', await client.history(SIDE_TOPICS.history), expected);
    return { coldMs: await timeMs(read), warmMs: await medianMs(WARM_READS, read) };
  },
};

export const replay = {
  name: 'replay',
  needs: ['publish'],
  capSeconds: 30,
  rows: { firstMs: 'Replay of 1% of the topics with a filter, ms', ms: 'The same replay, warm, ms' },
  async run({ client, plan, earlier }) {
    const expected = plan.paidInRegionAfter(earlier.publish.acknowledged);
    const read = async () => check('Messages replayed', await client.replay(REGION), expected);
    return { firstMs: await timeMs(read), ms: await timeMs(read) };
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
    let startMs;
    let count = 0;
    // Called for each message, to say whether to take another. The clock starts at the first, after any joining.
    await consume(() => {
      startMs ??= performance.now();
      return ++count < wanted && (count % 256 !== 0 || performance.now() - startMs < GROUP_SECONDS * 1000);
    });
    return { rate: (count / (performance.now() - startMs)) * 1000 };
  },
};
