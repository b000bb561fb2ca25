/** A cluster against the Kafka client producing directly, and how long each kind of failover stops service. */
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Admin, ProduceAcks, Producer } from '@platformatic/kafka';
import '../kafka/support/with-resolvers.js';
import { startKafka } from '../kafka/support/broker.js';
import { withGateway } from './support/gateway.js';
import { check, flood, PAYLOAD, publishAll, shuffledTopics, timeMs } from './support/load.js';
import { gaugesOf } from './support/process.js';
import { table, target } from './support/report.js';

const PARTITIONS = 4;
/** The last is near the most that a broker takes by default. */
const DIRECT_BATCHES = [100, 1000, 2500];
const RATE = 'Acknowledged/s';
/** Past the target, so that waking cannot be what brings service back in time. */
const PAUSE_MS = 16_000;

export const flagsFor = (kafka) => ['--kafka', kafka.addresses, '--kafka-topic', randomUUID()];

export async function withKafka(options, work) {
  const kafka = await startKafka(options);
  try {
    return await work(kafka);
  } finally {
    await kafka.stop();
  }
}

export function withNodes(count, flags, work, nodes = []) {
  if (nodes.length === count) return work(nodes);
  return withGateway(flags, (node) => withNodes(count, flags, work, [...nodes, node]));
}

/** Runs a load that resolves with its rate, and gives that with the CPU that each side took for a message. */
async function measureLoad({ brokers }, nodes, count, load) {
  const sides = { Client: [gaugesOf(() => process.pid)], Gateways: nodes, Broker: [gaugesOf(() => brokers[0].pid)] };
  const cpuSeconds = () => Object.values(sides).map((side) => side.reduce((sum, each) => sum + each.cpuSeconds(), 0));
  const before = cpuSeconds();
  const rate = await load();
  const micros = cpuSeconds().map((seconds, at) => (1e6 * (seconds - before[at])) / count);
  return { [RATE]: rate, ...Object.fromEntries(Object.keys(sides).map((side, at) => [`${side} CPU µs`, micros[at]])) };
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
  const load = { count: Math.ceil(count / batch), inFlight: Math.floor(16_384 / batch) };
  const figures = await measureLoad(kafka, [], load.count * batch, async () => (await flood(load, send)).rate * batch);
  await Promise.all([admin.close(), producer.close()]);
  return { Path: `The client, ${batch} to a batch`, Topics: 1, ...figures };
}

function publishThrough(kafka, nodeCount, topics, count, partitions) {
  const flags = [...flagsFor(kafka), ...(partitions ? ['--partitions', String(partitions)] : [])];
  return withNodes(nodeCount, flags, async (nodes) => {
    const topicOf = shuffledTopics(topics);
    const client = await nodes[0].connect();
    const load = async () => (await publishAll(client, topicOf, { count })).rate;
    const figures = await measureLoad(kafka, nodes, count, load);
    const { nextOffset } = await (await nodes.at(-1).connect()).topics.describe(topicOf(count - 1));
    check('Messages in the last topic', nextOffset, Math.ceil(count / topics));
    const path = nodeCount === 1 ? 'One gateway' : 'Two gateways';
    return { Path: partitions ? `${path}, ${partitions} partitions` : path, Topics: topics, ...figures };
  });
}

/** The longest wait of any publish to any partition, from just before `fault` until well after service is back. */
export async function outageMs(nodes, fault) {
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

export function compareRates({ scaled }) {
  const [topics, count] = [scaled(1_000_000), scaled(2_000_000)];
  return withKafka({ fullSpeed: true }, async (kafka) => {
    // Neither side should pay for the broker's compiler.
    await produceDirectly(kafka, count / 4, DIRECT_BATCHES[0]);
    await publishThrough(kafka, 1, scaled(100_000), scaled(500_000));
    const direct = [];
    for (const batch of DIRECT_BATCHES) direct.push(await produceDirectly(kafka, count / 2, batch));
    const through = [await publishThrough(kafka, 1, topics, count), await publishThrough(kafka, 2, topics, count)];
    through.push(await publishThrough(kafka, 1, topics, count, PARTITIONS));
    table([...direct, ...through]);
    const best = Math.max(...direct.map((row) => row[RATE]));
    for (const row of through) target(`${row.Path} against the client at its best`, row[RATE] / best, { atLeast: 0.6 });
  });
}

/** These brokers are new, since one that holds gigabytes spends its restart syncing or checking them. */
export async function timeFailovers() {
  const outages = [];
  const measure = (name, kafka, fault) => {
    const flags = flagsFor(kafka);
    return withNodes(2, flags, async (nodes) => {
      let downMs;
      const waitMs = await outageMs(nodes, async () => {
        downMs = await fault(nodes, flags[3]);
      });
      outages.push({ Fault: name, 'Longest wait, s': waitMs / 1000, 'Kafka down, s': downMs && downMs / 1000 });
    });
  };
  const send = (signal, index) => (nodes) => void nodes[index].signal(signal);
  const pause = (index) => async (nodes) => {
    nodes[index].signal('SIGSTOP');
    await sleep(PAUSE_MS);
    nodes[index].signal('SIGCONT');
  };

  await withKafka({}, async (kafka) => {
    const [broker] = kafka.brokers;
    const restart = (signal) => () => timeMs(() => broker.stop(signal).then(() => broker.start()));
    await measure('SIGTERM to the only broker, and its start', kafka, restart('SIGTERM'));
    await measure('kill -9 of the only broker, and its start', kafka, restart('SIGKILL'));
    await measure("SIGTERM to the client's gateway", kafka, send('SIGTERM', 0));
    for (const [index, whose] of ["the client's", 'the other'].entries()) {
      await measure(`kill -9 of ${whose} gateway`, kafka, send('SIGKILL', index));
      await measure(`SIGSTOP and SIGCONT of ${whose} gateway`, kafka, pause(index));
    }
  });
  await withKafka({ brokers: 3 }, (kafka) =>
    measure('kill -9 of a leader among three brokers', kafka, async (_, topic) =>
      (await leaderOfFirstPartition(kafka, topic)).stop(),
    ),
  );
  table(outages);
  for (const row of outages) target(`${row.Fault}, s`, row['Longest wait, s'], { atMost: 15 });
}

export async function run(options) {
  await compareRates(options);
  await timeFailovers();
}
