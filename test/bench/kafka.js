/** A cluster against the Kafka client producing directly, and how long each kind of failover stops service. */
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Admin, ProduceAcks, Producer } from '@platformatic/kafka';
import '../kafka/support/with-resolvers.js';
import { startKafka } from '../kafka/support/broker.js';
import { withGateway } from './support/gateway.js';
import { check, flood, PAYLOAD, publishAll, shuffledTopics } from './support/load.js';
import { table, target } from './support/report.js';

const PARTITIONS = 4;
const DIRECT_BATCHES = [100, 1000];

const flagsFor = (kafka) => ['--kafka', kafka.addresses, '--kafka-topic', randomUUID()];

async function withKafka(options, work) {
  const kafka = await startKafka(options);
  try {
    return await work(kafka);
  } finally {
    await kafka.stop();
  }
}

function withNodes(count, flags, work, nodes = []) {
  if (nodes.length === count) return work(nodes);
  return withGateway(flags, (node) => withNodes(count, flags, work, [...nodes, node]));
}

/** Bare payloads, with no key or header, so that the client has the least to do. */
async function produceDirectly(kafka, count, batch) {
  const options = { clientId: 'bench', bootstrapBrokers: kafka.addresses.split(',') };
  const [admin, producer] = [new Admin(options), new Producer({ ...options, acks: ProduceAcks.ALL })];
  const topic = randomUUID();
  await admin.createTopics({ topics: [topic], partitions: PARTITIONS, replicas: 1 });
  const send = (index) => {
    const messages = Array.from({ length: batch }, () => ({ topic, partition: index % PARTITIONS, value: PAYLOAD }));
    return producer.send({ messages });
  };
  await flood({ count: 20_000 / batch, inFlight: PARTITIONS }, send);
  const { rate } = await flood({ count: Math.ceil(count / batch), inFlight: 16_384 / batch }, send);
  await Promise.all([admin.close(), producer.close()]);
  return rate * batch;
}

function publishThrough(kafka, nodeCount, topics, count) {
  return withNodes(nodeCount, flagsFor(kafka), async (nodes) => {
    const topicOf = shuffledTopics(topics);
    const { rate } = await publishAll(await nodes[0].connect(), topicOf, { count });
    const { nextOffset } = await (await nodes.at(-1).connect()).topics.describe(topicOf(count - 1));
    check('Messages in the last topic', nextOffset, Math.ceil(count / topics));
    return rate;
  });
}

/** The longest wait of any publish to any partition, from just before `fault` until well after service is back. */
async function outageMs(nodes, fault) {
  const client = await nodes[0].connect({ url: nodes.map(({ url }) => url), key: nodes[0].key });
  const topicOf = shuffledTopics(32, randomUUID());
  let longestMs = 0;
  let round = 0;
  const publishRound = async () => {
    const startMs = performance.now();
    const acks = await Promise.all(Array.from({ length: 32 }, (_, index) => client.publish(topicOf(index), PAYLOAD)));
    for (const { offset } of acks) check('The offset', offset, round);
    longestMs = round++ === 0 ? 0 : Math.max(longestMs, performance.now() - startMs);
  };
  await publishRound();
  let endMs = Infinity;
  const faulted = sleep(200)
    .then(fault)
    .finally(() => {
      endMs = performance.now() + 3000;
    });
  while (performance.now() < endMs) await publishRound().then(() => sleep(5));
  await faulted;
  await client.close();
  return longestMs;
}

async function leaderOfFirstPartition(kafka, topic) {
  const admin = new Admin({ clientId: 'bench', bootstrapBrokers: kafka.addresses.split(',') });
  const { topics } = await admin.metadata({ topics: [topic] });
  await admin.close();
  return kafka.brokers[topics.get(topic).partitions[0].leader];
}

export async function run({ scaled }) {
  const [topics, count] = [scaled(1_000_000), scaled(2_000_000)];
  const outages = [];
  const measure = (name, kafka, fault) => {
    const flags = flagsFor(kafka);
    return withNodes(2, flags, async (nodes) => {
      outages.push({ Fault: name, 'Longest wait, s': (await outageMs(nodes, () => fault(nodes, flags[3]))) / 1000 });
    });
  };

  await withKafka({ fullSpeed: true }, async (kafka) => {
    const direct = [];
    for (const batch of DIRECT_BATCHES) direct.push(await produceDirectly(kafka, count / 4, batch));
    const through = [await publishThrough(kafka, 1, topics, count), await publishThrough(kafka, 2, topics, count)];
    table([
      ...direct.map((rate, at) => ({
        Path: `The client, ${DIRECT_BATCHES[at]} to a batch`,
        Topics: 1,
        'Acknowledged/s': rate,
      })),
      ...through.map((rate, at) => ({
        Path: ['One gateway', 'Two gateways'][at],
        Topics: topics,
        'Acknowledged/s': rate,
      })),
    ]);
    target('One gateway against the client at its best', through[0] / Math.max(...direct), { atLeast: 0.5 });
    target('Two gateways against the client at its best', through[1] / Math.max(...direct), { atLeast: 0.5 });

    await measure("SIGTERM to the client's gateway", kafka, ([node]) => node.signal('SIGTERM'));
    await measure("kill -9 of the client's gateway", kafka, ([node]) => node.signal('SIGKILL'));
    await measure("SIGSTOP of the client's gateway", kafka, ([node]) => node.signal('SIGSTOP'));
    await measure('SIGSTOP of the other gateway', kafka, ([, node]) => node.signal('SIGSTOP'));
    await measure('Restart of the only broker, its start included', kafka, async () => {
      await kafka.brokers[0].stop('SIGTERM');
      await kafka.brokers[0].start();
    });
  });
  await withKafka({ brokers: 3 }, (kafka) =>
    measure('kill -9 of a leader among three brokers', kafka, async (_, topic) =>
      (await leaderOfFirstPartition(kafka, topic)).stop(),
    ),
  );
  table(outages);
  target('The longest wait, s', Math.max(...outages.map((row) => row['Longest wait, s'])), { atMost: 15 });
}
