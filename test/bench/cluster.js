/** Each node's share of the log, the topics and the CPU in a cluster of four, against a single node. */
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { flagsFor, outageMs, withKafka, withNodes } from './kafka.js';
import { check, publishAll, shuffledTopics, timeMs } from './support/load.js';
import { folderMiB } from './support/process.js';
import { table, target } from './support/report.js';

const PARTITIONS = 16;
const NODES = 4;
const CLIENTS = 4;
const IN_FLIGHT = 16_384;

const flagsOf = (kafka) => [...flagsFor(kafka), '--partitions', String(PARTITIONS)];
const sum = (values) => values.reduce((total, value) => total + value, 0);

async function get(node, path) {
  return (await fetch(`${node.url}/v1/${path}`, { headers: { authorization: `Bearer ${node.key}` } })).json();
}

/** Resolves when no copy is on the move, and each has read all that was acknowledged before the call. */
async function untilSettled(nodes) {
  for (const startMs = performance.now(); ; await sleep(100)) {
    const sinceMs = performance.now() - startMs;
    const listed = (await get(nodes[0], 'nodes')).nodes.filter(({ state }) => state === 'up');
    const copies = listed.flatMap((node) => node.copies);
    const isCurrent = ({ role, lagMs }) => ['owner', 'standby'].includes(role) && lagMs < sinceMs;
    const isEven = listed.every(({ partitions }) => partitions.length <= Math.ceil(PARTITIONS / nodes.length));
    if (isEven && copies.length === PARTITIONS * Math.min(2, nodes.length) && copies.every(isCurrent)) return;
  }
}

function logMiB({ data }) {
  const names = readdirSync(data, { recursive: true }).filter((name) => name.endsWith('.log'));
  return sum(names.map((name) => statSync(join(data, name)).size)) / 2 ** 20;
}

/** The same clients send the same messages to either cluster. They are spread over its nodes, as by a load balancer. */
async function measure(nodes, topics, count) {
  await untilSettled(nodes);
  const topicOf = shuffledTopics(topics);
  const clients = await Promise.all(Array.from({ length: CLIENTS }, (_, at) => nodes[at % nodes.length].connect()));
  const load = { count: count / CLIENTS, inFlight: IN_FLIGHT / CLIENTS };
  const before = nodes.map((node) => node.cpuSeconds());
  const tookMs = await timeMs(() =>
    Promise.all(clients.map((client, at) => publishAll(client, (index) => topicOf(index * CLIENTS + at), load))),
  );
  await untilSettled(nodes);
  const cpuSeconds = nodes.map((node, at) => node.cpuSeconds() - before[at]);

  const stats = await Promise.all(nodes.map((node) => get(node, 'stats')));
  const topicsIn = (partition) => Math.max(...stats.map(({ partitions }) => partitions[partition]?.topics ?? 0));
  check('Topics', sum(Array.from({ length: PARTITIONS }, (_, partition) => topicsIn(partition))), topics);
  return nodes.map((node, at) => {
    const held = readdirSync(node.data).flatMap((name) => /^partition-(\d+)$/.exec(name)?.[1] ?? []);
    return {
      Node: `${at + 1} of ${nodes.length}`,
      Partitions: held.length,
      Topics: sum(held.map((partition) => topicsIn(Number(partition)))),
      'Log MiB': logMiB(node),
      'Folder MiB': folderMiB(node.data),
      'Peak RSS MiB': node.peakRssMiB(),
      'CPU µs a message': (1e6 * cpuSeconds[at]) / count,
      "Cluster's acknowledged/s": (1000 * count) / tookMs,
    };
  });
}

export function compareShares({ scaled }) {
  const topics = CLIENTS * scaled(250_000);
  const measureWith = (kafka, size, count) =>
    withNodes(size, flagsOf(kafka), (nodes) => measure(nodes, count, 4 * count));
  return withKafka({ fullSpeed: true }, async (kafka) => {
    // Neither side should pay for the broker's compiler.
    await measureWith(kafka, 1, CLIENTS * scaled(25_000));
    const [single] = await measureWith(kafka, 1, topics);
    const shares = await measureWith(kafka, NODES, topics);
    table([single, ...shares]);
    for (const name of ['Log MiB', 'Topics', 'CPU µs a message']) {
      const largest = Math.max(...shares.map((row) => row[name]));
      target(`${name}, the largest share against a single node`, largest / single[name], { atMost: 0.6 });
    }
  });
}

/** The client is connected to the first node, which owns the control partition. */
export function timeKills() {
  return withKafka({}, async (kafka) => {
    for (const [whose, index] of Object.entries({ "the client's node": 0, 'another owner': NODES - 1 })) {
      const waitMs = await withNodes(NODES, flagsOf(kafka), async (nodes) => {
        await untilSettled(nodes);
        return outageMs(nodes, () => void nodes[index].signal('SIGKILL'));
      });
      target(`kill -9 of ${whose} among ${NODES}, longest wait in s`, waitMs / 1000, { atMost: 8 });
    }
  });
}

export async function run(options) {
  await compareShares(options);
  await timeKills();
}
