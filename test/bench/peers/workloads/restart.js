/** A crash straight after the main load, and a count of what survived it. */
import { SIDE_TOPICS } from '../plan.js';
import { retry } from '../waiting.js';

export const restart = {
  name: 'restart',
  essential: true,
  needs: ['publish'],
  capSeconds: 75,
  rows: { ms: 'From restart after kill -9 to an acknowledgement, ms' },
  before: (server) => server.restart(),
  async run({ client, startedAtMs }) {
    await retry(() => client.publish(SIDE_TOPICS.warm));
    return { ms: Date.now() - startedAtMs, acknowledged: 1 };
  },
};

export const stored = {
  name: 'stored',
  needs: ['restart'],
  capSeconds: 60,
  rows: { acknowledgedBefore: 'Messages acknowledged before the count', lost: 'Of those, missing after kill -9' },
  async run({ client, earlier }) {
    const acknowledgedBefore = Object.values(earlier).reduce((sum, cell) => sum + (cell.acknowledged ?? 0), 0);
    const found = await client.count();
    return {
      acknowledgedBefore,
      lost: Math.max(0, acknowledgedBefore - found),
      note: found > acknowledgedBefore ? `Holds ${found - acknowledgedBefore} more than it acknowledged.` : undefined,
    };
  },
};
