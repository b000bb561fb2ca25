import { expect, onTestFinished, test, vi } from 'vitest';
import { TopicDirectory } from '../../../../gateway/core/topics/directory.js';
import { SharedMemory } from '../../../../gateway/scheduling/shared-memory.js';
import { MemoryAccount, TopicMemory } from '../../../../gateway/transports/kafka/topic-memory.js';
import { METADATA } from '../../../../gateway/transports/kafka/wire/connect-apis.js';
import { FETCH } from '../../../../gateway/transports/kafka/wire/data-apis.js';
import { JumpingClock } from '../../../support/clock.js';
import { startTestGateway } from '../../../support/gateway.js';
import { connectKafka } from '../../../support/kafka-client.js';
import { consumerOf, named } from '../../../support/kafka-groups.js';
import { fetchRequest } from '../../../support/kafka-records.js';
import { HOUR, makeTenant, publish } from '../../../support/requests.js';

const NAMES = Array.from({ length: 30 }, (_, index) => `t${index}`);
const OFFSETS = Object.fromEntries(NAMES.map((name) => [name, 1]));

/** A tenant's share holds five times `NAMES`, and not six. */
async function start() {
  const clock = new JumpingClock();
  const gateway = await startTestGateway({ kafkaApiPort: 0, partitions: 1, selectionBudget: '64KiB', clock });
  const acme = await makeTenant(gateway.http, 'acme');
  const messages = NAMES.map((topic) => ({ topic, data: 1 }));
  for (const { http } of [gateway, acme]) await publish(http, messages);
  return { gateway, clock, other: { user: 'acme', password: acme.key } };
}

test("idle consumers lose their fetch sessions first, and then cannot pass their tenant's share", async () => {
  const { gateway, clock, other } = await start();
  const fetchAndIdle = async (client) => {
    const { sessionId, topics } = await client.send(FETCH, 12, { ...fetchRequest(OFFSETS), sessionEpoch: 0 });
    // By then the core has stopped watching the topics.
    clock.jump(31_000);
    return { hasSession: sessionId !== 0, last: named(topics.at(-1).partitions[0]) };
  };
  const clients = await Promise.all(Array.from({ length: 5 }, () => connectKafka(gateway)));
  const answers = [];
  for (const client of clients) answers.push(await fetchAndIdle(client));
  expect(answers.map(({ hasSession }) => hasSession)).toEqual([true, false, false, false, false]);
  expect(answers.map(({ last }) => last)).toEqual(['NONE', 'NONE', 'NONE', 'NONE', 'POLICY_VIOLATION']);
  expect((await fetchAndIdle(clients[1])).last, 'one that was running goes on').toBe('NONE');
  expect(await fetchAndIdle(await connectKafka(gateway, other))).toMatchObject({ last: 'NONE' });

  for (const client of clients.slice(0, -1)) client.socket.destroy();
  await expect.poll(() => fetchAndIdle(clients[4])).toEqual({ hasSession: true, last: 'NONE' });
});

test("what is remembered of commits counts against the tenant's share until its connection closes", async () => {
  const { gateway, other } = await start();
  const commit = async (consumer) => [...new Set(await consumer.commit(OFFSETS))].join();
  const consumers = await Promise.all(Array.from({ length: 6 }, (_, index) => consumerOf(gateway, `g${index}`)));
  for (const consumer of consumers.slice(0, 5)) expect(await commit(consumer)).toBe('NONE');
  const late = consumers[5];
  expect([await commit(late), named(await late.fetchOffsets(NAMES))]).toEqual(Array(2).fill('POLICY_VIOLATION'));
  expect([await commit(consumers[0]), await commit(await consumerOf(gateway, 'g', other))]).toEqual(['NONE', 'NONE']);
  for (const { client } of consumers.slice(0, 2)) client.socket.destroy();
  await expect.poll(() => commit(late)).toBe('NONE');
});

test('a connection that is short of room forgets only the topics that it has long stopped using', () => {
  const clock = new JumpingClock();
  const account = new MemoryAccount(new SharedMemory(1000), { tenant: { id: 1 }, subject: undefined });
  const memory = new TopicMemory<number>(account, clock);
  for (const topic of ['old', 'busy']) memory.set(topic, 1);
  expect([memory.makeRoom(200), memory.makeRoom(200)]).toEqual([false, false]);
  clock.jump(HOUR);
  memory.set('busy', 2);
  expect([memory.makeRoom(200), [...memory.entries()]]).toEqual([true, [['busy', 2]]]);
});

test('lists of all topics wait for room, and are all answered', async () => {
  const gateway = await startTestGateway({ kafkaApiPort: 0, embedded: true, kafkaApiMaxListedTopics: 1_000_000 });
  await publish(gateway.http, [{ topic: 'a', data: 1 }]);
  const { list } = TopicDirectory.prototype;
  let running = 0;
  let most = 0;
  const spy = vi.spyOn(TopicDirectory.prototype, 'list').mockImplementation(async function* (caller) {
    most = Math.max(most, ++running);
    yield* list.call(this, caller);
    running--;
  });
  onTestFinished(() => spy.mockRestore());
  const clients = await Promise.all(Array.from({ length: 8 }, () => connectKafka(gateway)));
  const answers = await Promise.all(clients.map((client) => client.send(METADATA, 12)));
  expect([most, answers.map(({ topics }) => topics.length)]).toEqual([1, Array(8).fill(1)]);
});
