/** A worker that is busy for less than its `ackWait` keeps its lease. */
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { startGroup } from '../../../support/groups.js';
import { MINUTE } from '../../../support/requests.js';
import { connectTo, startRelay, take } from '../../../support/sdk.js';

test('a socket that answers no ping is kept while it holds a lease, and dropped once that has run out', async () => {
  const gateway = await startGroup({ ackWait: '1h' }, { heartbeat: '1m' });
  await gateway.fill('a');
  const relay = await startRelay(gateway);
  await take((await connectTo(relay, { heartbeatMs: 60 * MINUTE })).group('workers').consume(), 1);
  relay.freeze();
  const sockets = async () => (await gateway.http.get('/metrics')).text.match(/^topicmux_connections\S* (\d+)/m)[1];
  for (let beats = 0; beats < 10; beats++) {
    gateway.clock.jump(5 * MINUTE);
    await sleep(5);
    expect(await gateway.group.info()).toMatchObject({ inFlight: 1, stuck: 0 });
  }
  expect(await sockets()).toBe('1');
  gateway.clock.jump(20 * MINUTE);
  await expect.poll(sockets).toBe('0');
  expect(await gateway.group.stuck()).toMatchObject([{ attempts: 1, cause: 'timeout' }]);
});

test('a job that has waited in the buffer has a whole ackWait, though the loop gives the SDK no time', async () => {
  const gateway = await startGroup({ ackWait: '20s' }, { partitions: 1 });
  await gateway.fill(['a', 'b']);
  const relay = await startRelay(gateway);
  const jobs = (await connectTo(relay, { heartbeatMs: MINUTE })).group('workers').consume({ prefetch: 10 });
  const [first] = await take(jobs, 1);
  await sleep(1100);
  gateway.clock.jump(9000);
  // A busy process reads no answer, so nothing that waits for the answer to this ack would be sent.
  relay.loseAnswers();
  const untilAnswered = async (act) => {
    const before = relay.bytesToClients;
    const result = await act();
    await expect.poll(() => relay.bytesToClients).toBeGreaterThan(before);
    return result;
  };
  await untilAnswered(() => void first.ack());
  const [second] = await untilAnswered(() => take(jobs, 1));
  gateway.clock.jump(15_000);
  expect(await gateway.group.ack(second)).toEqual(['ok']);
});
