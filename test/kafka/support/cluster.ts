/** Gateways on one Kafka topic, each in a process of its own. Call these inside a test. */
import { readdirSync } from 'node:fs';
import { expect, onTestFinished } from 'vitest';
import type { ConfigOptions } from '../../../gateway/server/config/settings.js';
import { connect } from '../../../sdk/index.js';
import { ADMIN_KEY } from '../../support/http.js';
import { type GatewayProcess, spawnGateway } from '../../support/process.js';
import { freePort } from './broker.js';
import { newPlace } from './physical.js';

export async function startNode(options: ConfigOptions) {
  const node = await spawnGateway({ port: await freePort(), ...options });
  await untilReady(node);
  return node;
}

export function untilReady(node: GatewayProcess) {
  return expect.poll(async () => (await node.http.get('/readyz')).status).toBe(200);
}

/** Resolves when every node is ready and has its share of the partitions, of which there are few unless told. */
export async function startCluster(count: number, options: ConfigOptions = {}) {
  const place = { ...newPlace(), partitions: 4, ...options };
  const nodes: GatewayProcess[] = [];
  while (nodes.length < count) nodes.push(await startNode(place));
  await untilShared(nodes);
  // A start waits only a few seconds for its share, and a test must not see a partition move that it did not cause.
  if (count > 1) await untilPlaced(nodes, place.partitions, place.standbys);
  return { place, nodes };
}

/** Resolves when these nodes alone own the partitions, in even shares, so that none is about to change its owner. */
export async function untilShared(nodes: GatewayProcess[]) {
  const { length: count } = (await ok(nodes[0].http.get('/v1/stats'))).partitions;
  const look = async () => {
    const listed = await listNodes(nodes[0]);
    const shares = nodes.map((node) => listed.filter(({ url }) => url === node.url).flatMap((each) => each.partitions));
    const isEven = shares.every(({ length }) => length > 0 && Math.abs(length - count / nodes.length) < 1);
    return (isEven && shares.flat().length === count) || JSON.stringify(listed);
  };
  await expect.poll(look).toBe(true);
}

/** Resolves when these nodes alone own and hold everything, in even shares, and no copy is on the move. */
export async function untilPlaced(nodes: GatewayProcess[], partitions: number, standbys = 1) {
  const copiesOfEach = Math.min(nodes.length, 1 + standbys);
  const isEven = (lists: number[][], times: number) =>
    lists.every(({ length }) => Math.abs(length - (partitions * times) / nodes.length) < 1) &&
    Array.from({ length: partitions }).every(
      (_, index) => lists.filter((list) => list.includes(index)).length === times,
    );
  let shares: { owned: number[]; ready: number[]; folders: number[] }[];
  const look = async () => {
    const listed = await listNodes(nodes[0]);
    shares = nodes.map((node) => {
      const { partitions: owned = [], copies = [] } = listed.find(({ url }) => url === node.url) ?? {};
      const ready = copies.filter(({ role }) => role === 'owner' || role === 'standby').map((copy) => copy.partition);
      return { owned, ready, folders: partitionFolders(node) };
    });
    const placed =
      isEven(
        shares.map(({ owned }) => owned),
        1,
      ) &&
      isEven(
        shares.map(({ ready }) => ready),
        copiesOfEach,
      ) &&
      shares.every(({ ready, folders }) => String(ready) === String(folders));
    return placed || JSON.stringify(shares);
  };
  await expect.poll(look, { interval: 200 }).toBe(true);
  return shares;
}

/** The data partitions of which a node's folder has anything. */
export function partitionFolders({ data }: GatewayProcess) {
  return readdirSync(data)
    .filter((name) => name.startsWith('partition-'))
    .map((name) => Number(name.slice(-2)));
}

export async function listNodes(node: GatewayProcess) {
  return (await ok(node.http.get('/v1/nodes'))).nodes;
}

/** The node that owns the control partition, and then the others. */
export async function controlOwnerFirst(nodes: GatewayProcess[]) {
  const { url } = (await listNodes(nodes[0])).find(({ control }) => control);
  return nodes.toSorted((a, b) => Number(b.url === url) - Number(a.url === url));
}

/** Creates a topic in a partition that this node owns, and returns its name. */
export async function topicOwnedBy(node: GatewayProcess, prefix: string) {
  const { partitions } = (await listNodes(node)).find(({ self }) => self);
  for (let number = 0; ; number++) {
    const { topic, partition } = await ok(node.http.put(`/v1/topics/${prefix}.${number}`, {}));
    if (partitions.includes(partition)) return topic;
  }
}

export async function ok(request: ReturnType<GatewayProcess['http']['get']>) {
  const { status, text, body } = await request;
  expect(status, text).toBeLessThan(300);
  return body;
}

export async function connectTo(nodes: GatewayProcess[], options = {}) {
  const client = await connect({ url: nodes.map(({ url }) => url), key: ADMIN_KEY, ...options });
  onTestFinished(() => client.close());
  return client;
}

export async function dataOf(node: GatewayProcess, topic: string) {
  return (await ok(node.http.get(`/v1/topics/${topic}/messages?limit=10000`))).messages.map(({ data }) => data);
}

export async function untilErased(node: GatewayProcess, receipt: { id: string }) {
  await expect.poll(async () => (await node.http.get(`/v1/deletions/${receipt.id}?wait=5s`)).body.state).toBe('erased');
}
