/** What a deletion costs to answer, and what compaction costs those who publish. */
import { setTimeout as sleep } from 'node:timers/promises';
import { withGateway } from './support/gateway.js';
import { check, flood, PAYLOAD, percentiles, publishAll, shuffledTopics, timeMs } from './support/load.js';
import { table, target } from './support/report.js';

const ROUNDS = 5;
const FLOOD_DEADLINE_MS = 20_000;

export async function run({ scaled }) {
  await answering(scaled);
  await besideCompaction(scaled);
  await inFlood(scaled);
}

/** Each round deletes all three kinds on an otherwise idle gateway, and erases them before the next. */
function answering(scaled) {
  const messages = scaled(1_000_000);
  const topics = scaled(100_000);
  return withGateway([], async (gateway) => {
    const client = await gateway.connect();
    const times = { message: [], topic: [], pattern: [] };
    for (let round = 0; round <= ROUNDS; round++) {
      await publishAll(client, () => `long.${round}`, { count: messages });
      await publishAll(client, shuffledTopics(topics, `wide.${round}`), { count: topics });
      await client.publish(`short.${round}`, PAYLOAD);
      const deletions = {
        message: () => client.messages.deleteOne(`short.${round}`, 0),
        topic: () => client.topics.delete(`long.${round}`),
        pattern: () => client.topics.deleteMatching(`wide.${round}.*`),
      };
      for (const [kind, remove] of Object.entries(deletions)) {
        await sleep(1000);
        const ms = await timeMs(remove);
        // The first round only warms the code up.
        if (round > 0) times[kind].push(ms);
      }
      check('Messages left to read', (await client.read([`long.${round}`, `wide.${round}.*`])).messages.length, 0);
      await client.deletions.wait((await client.topics.deleteMatching('**', { erase: 'now', guard: '0s' })).id);
    }
    const [message, topic, pattern] = Object.values(times).map((values) => percentiles(values).p50);
    table([
      { Deleting: 'one message', 'Answer p50 ms': message },
      { Deleting: `a topic of ${messages.toLocaleString('en-US')} messages`, 'Answer p50 ms': topic },
      { Deleting: `a pattern of ${topics.toLocaleString('en-US')} topics`, 'Answer p50 ms': pattern },
    ]);
    target('The long topic against one message', topic / message, { atMost: 3 });
    target('The pattern against one message', pattern / message, { atMost: 3 });
  });
}

/** Half of every segment dies, so the erasure reads them all and rewrites half. */
function besideCompaction(scaled) {
  const count = scaled(2_000_000);
  return withGateway([], async (gateway) => {
    const client = await gateway.connect();
    const [kept, doomed] = [shuffledTopics(5000, 'kept'), shuffledTopics(5000, 'doomed')];
    await publishAll(client, (index) => (index % 2 ? kept : doomed)(index >> 1), { count });
    const quiet = await publishAll(client, kept, { count });
    let erased = false;
    const { id } = await client.topics.deleteMatching('doomed.*', { erase: 'now' });
    const receipt = client.deletions.wait(id).finally(() => {
      erased = true;
    });
    const busy = await publishAll(client, kept, { stop: () => erased });
    check('The receipt', (await receipt).state, 'erased');
    const { bytesRewritten, bytesReclaimed } = (await client.stats.get()).totals;
    table([
      { Publishing: 'alone', 'Acknowledged/s': quiet.rate, Seconds: quiet.seconds },
      { Publishing: 'beside compaction', 'Acknowledged/s': busy.rate, Seconds: busy.seconds },
    ]);
    target('The rate beside compaction against alone', busy.rate / quiet.rate, { atLeast: 0.7 });
    console.log(`- Bytes rewritten per byte reclaimed, half dead: ${(bytesRewritten / bytesReclaimed).toFixed(2)}`);
  });
}

/** Topics are made and deleted one at a time, as fast as they are answered, for several deadlines on end. */
function inFlood(scaled) {
  const count = scaled(150_000);
  return withGateway([`--erase-within=${FLOOD_DEADLINE_MS}ms`], async (gateway) => {
    const client = await gateway.connect();
    const { rate } = await flood({ count, inFlight: 1000 }, async (index) => {
      await client.publish(`flood.${index}`, PAYLOAD);
      await client.topics.delete(`flood.${index}`);
    });
    while ((await client.stats.get()).erasures.pending > 0) await sleep(500);
    const waits = [];
    for (let after; after !== null; ) {
      const { deletions, next } = await client.deletions.list({ after, limit: 1000 });
      waits.push(...deletions.map(({ erasedAt, requestedAt }) => erasedAt - requestedAt));
      after = next;
    }
    check('Receipts', waits.length, count);
    const longestMs = waits.reduce((longest, ms) => Math.max(longest, ms));
    table([{ Deletions: count, 'Per second': rate, 'Longest erasure, s': longestMs / 1000 }]);
    target('The longest erasure against the deadline', longestMs / FLOOD_DEADLINE_MS, { atMost: 1 });
  });
}
