/** Workers that die or hang on one message while they hold others. */
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { groupAt, labels, names, startGroup } from '../../../support/groups.js';
import { MINUTE, readAll } from '../../../support/requests.js';
import { connectTo, startRelay, take } from '../../../support/sdk.js';

const POISON = 'orders.t7-';
const CONFIG = { ackWait: '10m', maxDeliveries: 3, deadLetter: 'dead' };

async function deadLetters({ http }) {
  return (await readAll(http, 'dead')).map(({ headers }) =>
    ['origin-topic', 'origin-offset', 'attempts', 'reason'].map((name) => headers[`topicmux-${name}`]).join(' '),
  );
}

/** An HTTP worker that holds all that `pull` gives it, and dies without a word if any of that is bad. */
async function workOverHttp({ group, clock }, pull, isBad) {
  const finished = [];
  for (let rounds = 0; (await group.info()).lag > 0; rounds++) {
    expect(rounds).toBeLessThan(200);
    const messages = await pull();
    if (messages.some(isBad)) clock.jump(11 * MINUTE);
    else if (messages.length > 0) {
      await group.ack(messages);
      finished.push(...messages);
    }
  }
  return finished;
}

test('of a pull that keeps timing out, only the bad message gains attempts, wherever it is in its topic', async () => {
  const gateway = await startGroup({ ...CONFIG, maxInFlightPerTopic: 3 });
  await gateway.fill(names(8), 3);
  const isBad = ({ topic, offset }) => topic === POISON && offset === 1;
  const finished = await workOverHttp(gateway, () => gateway.group.pull(), isBad);
  const all = names(8, 'orders.t').flatMap((topic) => [0, 1, 2].map((offset) => ({ topic, offset })));
  expect(labels(finished)).toEqual(labels(all.filter((message) => !isBad(message))));
  expect(await deadLetters(gateway)).toEqual([`${POISON} 1 3 timeout`]);
});

test('pulls of one message each that keep dying together make only one dead letter', async () => {
  const gateway = await startGroup(CONFIG);
  await gateway.fill(names(8));
  const pull = async () => (await Promise.all(names(8).map(() => gateway.group.pull({ limit: 1 })))).flat();
  expect(await workOverHttp(gateway, pull, ({ topic }) => topic === POISON)).toHaveLength(7);
  expect(await deadLetters(gateway)).toEqual([`${POISON} 0 3 timeout`]);
});

test('suspects are listed with no attempt, and stay apart after a restart', async () => {
  const { group, fill, clock, restart } = await startGroup({ ...CONFIG, maxDeliveries: 1, backoff: ['1h'] });
  await fill(['a', 'b']);
  await group.pull();
  clock.jump(11 * MINUTE);
  expect(await group.stuck()).toMatchObject(Array(2).fill({ attempts: 0, cause: 'timeout', state: 'waiting' }));
  await restart();
  const pulls = [await group.pull(), await group.pull()];
  expect(pulls.map(({ length }) => length)).toEqual([1, 1]);
  expect(labels(pulls.flat())).toEqual(['a0', 'b0']);
});

test('suspects that time out without a pause do not starve the rest', async () => {
  const { group, fill, clock } = await startGroup({ ackWait: '10m' });
  await fill(names(10, 'bad'));
  for (let pulls = 0; pulls < 10; pulls++) await group.pull({ limit: 1 });
  await fill('good', 3);
  const good = [];
  for (let pulls = 0; pulls < 6; pulls++) {
    clock.jump(11 * MINUTE);
    const [message] = await group.pull({ limit: 1 });
    if (message.topic === 'orders.good') good.push([message.offset, ...(await group.ack(message))]);
  }
  expect(good).toEqual([0, 1, 2].map((offset) => [offset, 'ok']));
});

test.each([
  { fate: 'disconnect', loops: 1, prefetch: 50 },
  { fate: 'disconnect', loops: 4, prefetch: 0 },
  { fate: 'timeout', loops: 4, prefetch: 2 },
])('a process with $loops loops that ends in a $fate on one message blames no other', async (worker) => {
  const gateway = await startGroup(CONFIG);
  const other = groupAt(gateway.http, 'other');
  await other.put({ ...CONFIG, topics: ['orders.t1-', 'orders.t2-'] });
  await gateway.fill(names(12));
  const healthy = [];
  const isDone = async () => (await gateway.group.info()).lag + (await other.info()).lag === 0;
  for (let lives = 0; !(await isDone()); lives++) {
    expect(lives).toBeLessThan(10);
    const relay = await startRelay(gateway);
    const client = await connectTo(relay);
    let dead = false;
    const loop = async (group) => {
      for await (const job of client.group(group).consume({ prefetch: worker.prefetch })) {
        if (job.topic === POISON) {
          dead = true;
          relay.refusing = true;
          relay.freeze();
        } else healthy.push(job);
        // The bad message strikes while the other loops are at work.
        await sleep(20);
        void job.ack();
      }
    };
    for (const group of [...Array(worker.loops).fill('workers'), 'other']) loop(group).catch(() => {});
    await expect.poll(async () => dead || (await isDone()), { timeout: 30_000 }).toBe(true);
    if (worker.fate === 'timeout') {
      gateway.clock.jump(12 * MINUTE);
      await isDone();
    }
    relay.cut();
    await client.close({ timeoutMs: 0 });
    await expect.poll(async () => (await gateway.group.info()).inFlight).toBe(0);
  }
  expect(healthy.filter(({ attempt }) => attempt > 1)).toEqual([]);
  expect(await deadLetters(gateway)).toEqual([`${POISON} 0 3 ${worker.fate}`]);
});

test('what a frozen process is sent after its leases have run out is not blamed for its end', async () => {
  const { group, fill, clock, ...gateway } = await startGroup({ ...CONFIG, ackWait: '10s' });
  const relay = await startRelay(gateway);
  const client = await connectTo(relay);
  const next = () => take(client.group('workers').consume({ prefetch: 0 }), 1);
  await fill(['a', 'b']);
  await next();
  await next();
  next().catch(() => {});
  // Its answer shows that the third pull is waiting at the gateway.
  await client.groups.get('workers');
  relay.refusing = true;
  relay.freeze();
  clock.jump(12_000);
  await expect.poll(() => group.info()).toMatchObject({ stuck: 2, inFlight: 1 });
  relay.cut();
  await expect.poll(() => group.info()).toMatchObject({ inFlight: 0 });
  expect((await group.stuck()).map(({ attempts }) => attempts)).toEqual([0, 0]);
  await client.close({ timeoutMs: 0 });
});

test('a message that hangs one loop of a busy connection is blamed, and holds up no other loop', async () => {
  const gateway = await startGroup({ ...CONFIG, maxDeliveries: 2 });
  const client = await connectTo(gateway);
  const next = async () => (await take(client.group('workers').consume({ prefetch: 0 }), 1))[0];
  await gateway.fill(['bad', 'long']);
  const long = [await next(), await next()].find(({ topic }) => topic === 'orders.long');
  const attempts = [];
  for (let round = 0; round < 3; round++) {
    gateway.clock.jump(6 * MINUTE);
    await Promise.all([long.extend(), gateway.fill('good')]);
    await (await next()).ack();
    gateway.clock.jump(6 * MINUTE);
    await long.extend();
    if (round < 2) attempts.push(await next());
  }
  expect(labels(attempts)).toEqual(['bad0', 'bad0#2']);
  await expect.poll(() => deadLetters(gateway)).toEqual(['orders.bad 0 2 timeout']);
});

test('a suspect that hangs an idle connection is blamed, even if other work comes late in its lease', async () => {
  const { group, fill, clock, ...gateway } = await startGroup(CONFIG);
  await fill(['bad', 'fine']);
  await group.pull();
  clock.jump(11 * MINUTE);
  const suspects = [...(await group.pull()), ...(await group.pull())];
  await Promise.all(suspects.map((each) => (each.topic === 'orders.bad' ? group.release(each) : group.ack(each))));
  const client = await connectTo(gateway);
  const next = () => take(client.group('workers').consume({ prefetch: 0 }), 1);
  expect(labels(await next())).toEqual(['bad0']);
  clock.jump(6 * MINUTE);
  await fill('late');
  expect(labels(await next())).toEqual(['late0']);
  clock.jump(6 * MINUTE);
  expect(await group.stuck()).toMatchObject([{ topic: 'orders.bad', attempts: 1, cause: 'timeout' }]);
});

test('a lone job comes again at once after one disconnection, and after the backoff from then on', async () => {
  const gateway = await startGroup({ backoff: ['1h'] });
  await gateway.fill('a');
  const jobs = [];
  for (const attempts of [1, 2]) {
    const relay = await startRelay(gateway);
    jobs.push(...(await take((await connectTo(relay)).group('workers').consume(), 1)));
    relay.refusing = true;
    relay.cut();
    await expect.poll(gateway.group.stuck).toMatchObject([{ attempts, cause: 'disconnect', state: 'waiting' }]);
  }
  expect(labels(jobs)).toEqual(['a0', 'a0#2']);
  expect(await gateway.group.pull()).toEqual([]);
});
