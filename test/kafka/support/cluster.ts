/** Gateways on one Kafka topic, each in a process of its own. Call these inside a test. */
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

/** Resolves when every node is ready and has its share of the partitions. */
export async function startCluster(count: number, options: ConfigOptions = {}) {
  const place = { ...newPlace(), ...options };
  const nodes: GatewayProcess[] = [];
  while (nodes.length < count) nodes.push(await startNode(place));
  await untilShared(nodes);
  return { place, nodes };
}

export async function untilShared(nodes: GatewayProcess[]) {
  const owning = async () => (await listNodes(nodes[0])).filter(({ partitions }) => partitions.length > 0);
  await expect
    .poll(async () => (await owning()).map(({ url }) => url).sort())
    .toEqual(nodes.map(({ url }) => url).sort());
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
