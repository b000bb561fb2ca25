/** The time until a deletion is answered. What each system then does about the bytes on disk is not compared. */
import { check, timeMs } from '../../support/load.js';
import { REGION, SIDE_TOPICS } from '../plan.js';
import { until } from '../waiting.js';

export const remove = {
  name: 'delete',
  needs: ['publish'],
  capSeconds: 20,
  rows: { topicMs: 'Deleting one topic, ms', patternMs: 'Deleting 1% of the topics, ms' },
  async run({ client }) {
    const topicMs = await timeMs(() => client.remove(SIDE_TOPICS.history));
    const patternMs = await timeMs(() => client.removeAll(REGION));
    if (client.left) {
      // Kafka's controller answers before its broker has heard.
      await until(async () => (await client.left(SIDE_TOPICS.history)) + (await client.left(REGION)) === 0);
    } else {
      check('Messages left', (await client.history(SIDE_TOPICS.history)) + (await client.replay(REGION)), 0);
    }
    return { topicMs, patternMs };
  },
};
