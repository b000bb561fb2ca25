/** Steady publishing and subscribing through the SDK, and the check that nothing was lost, repeated or reordered. */
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished } from 'vitest';
import type { GatewayProcess } from '../../support/process.js';
import { connectTo } from './cluster.js';

/** Enough to be sure that every partition has some. */
const TOPICS = Array.from({ length: 32 }, (_, index) => `load.${index}`);
const MAX_UNACKNOWLEDGED_ROUNDS = 100;

/** The clients connect to the first of their nodes, and know of the others. */
export async function startLoad(nodes: GatewayProcess[], subscriberNodes = nodes) {
  const [publisher, subscriber] = [await connectTo(nodes), await connectTo(subscriberNodes)];
  const received = new Map(TOPICS.map((topic) => [topic, []]));
  const failures = [];
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  let sent = 0;
  let acknowledged = 0;

  const subscription = subscriber.subscribe('load.*', { from: 'earliest' });
  await subscription.ready;
  (async () => {
    for await (const message of subscription) received.get(message.topic).push(message.json());
  })().catch((error) => failures.push(error));

  const publishRound = async (round: number) => {
    const acks = await Promise.all(TOPICS.map((topic) => publisher.publish(topic, round)));
    expect(acks.map(({ offset }) => offset)).toEqual(TOPICS.map(() => round));
    acknowledged++;
  };
  const publishing = (async () => {
    for (; !stop.signal.aborted; await sleep(20)) {
      if (sent - acknowledged < MAX_UNACKNOWLEDGED_ROUNDS) publishRound(sent++).catch((error) => failures.push(error));
    }
  })();
  const until = async (condition: () => boolean) => {
    await expect.poll(() => failures.length > 0 || condition()).toBe(true);
    expect(failures).toEqual([]);
  };

  return {
    /** Resolves when messages that are sent from now on have been acknowledged on every partition. */
    flowing() {
      const goal = sent + 10;
      return until(() => acknowledged >= goal);
    },
    /** Stops, and compares what was sent with what the subscriber got and with what each of these nodes serves. */
    async verify(survivors: GatewayProcess[]) {
      stop.abort();
      await publishing;
      await until(() => acknowledged === sent && [...received.values()].every(({ length }) => length >= sent));
      const rounds = Array.from({ length: sent }, (_, round) => round);
      for (const topic of TOPICS) expect(received.get(topic), topic).toEqual(rounds);
      for (const node of survivors) {
        const reader = await connectTo([node]);
        for (const topic of TOPICS) {
          const stored = [];
          for (let page = await reader.read(topic, { limit: 10_000 }); ; ) {
            stored.push(...page.messages.map((message) => message.json()));
            if (page.upToDate) break;
            page = await reader.read(topic, { cursor: page.cursor });
          }
          expect(stored, topic).toEqual(rounds);
        }
      }
    },
  };
}
