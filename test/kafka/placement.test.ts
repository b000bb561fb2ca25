/** Clusters in which each node holds only its share. How long a failover takes is measured by the benchmark. */
import { once } from 'node:events';
import { cpSync, existsSync, readdirSync, readlinkSync, rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { expect, onTestFinished, test, vi } from 'vitest';
import { startGateway } from '../../gateway/index.js';
import { Follower } from '../../storage/kafka/follower.js';
import { PhysicalTopicConfig } from '../../storage/kafka/topic-config.js';
import { nodeDisk } from '../../storage/platform/disk.js';
import { filesContaining, temporaryFolder } from '../support/files.js';
import { ADMIN_KEY, Http } from '../support/http.js';
import { type GatewayProcess, spawnCommand, spawnGateway } from '../support/process.js';
import { freePort } from './support/broker.js';
import {
  dataOf,
  listNodes,
  ok,
  partitionFolders,
  startCluster,
  startNode,
  untilErased,
  untilPlaced,
} from './support/cluster.js';
import { startLoad } from './support/load.js';
import { keysHolding, newPlace } from './support/physical.js';

const TOPICS = Array.from({ length: 32 }, (_, index) => `topic.${index}`);

function fill({ http }: GatewayProcess, data: string, prefix = '') {
  return ok(http.post('/v1/messages', { messages: TOPICS.map((topic) => ({ topic: prefix + topic, data })) }));
}

function timesLogged(node: GatewayProcess, text: string) {
  return node.output().stderr.split(text).length - 1;
}

/** A removed file that is still open keeps its contents on the disk. */
function removedButOpen(node: GatewayProcess) {
  const folder = `/proc/${node.pid()}/fd`;
  const paths = readdirSync(folder).flatMap((name) => {
    try {
      return readlinkSync(join(folder, name));
    } catch {
      return [];
    }
  });
  return paths.filter((path) => path.startsWith(node.data) && path.endsWith('(deleted)'));
}

/** A node in the test's process, so that the test can give it a fault. */
async function startHere(place, data = temporaryFolder()) {
  const gateway = await startGateway({ ...place, port: 0, adminKey: ADMIN_KEY, logLevel: 'silent', data });
  onTestFinished(async () => {
    vi.restoreAllMocks();
    await gateway.close();
  });
  return { ...gateway, data, http: new Http(gateway.url) };
}

test('under load nodes join, leave, pause and die, and every acknowledged message is there once and in order', async () => {
  const { place, nodes } = await startCluster(3, { partitions: 8 });
  const [publishing, subscribed, leaving] = nodes;
  await untilPlaced(nodes, 8);
  const load = await startLoad([publishing], [subscribed]);
  const thenPlaced = async (running: GatewayProcess[]) => {
    await load.flowing();
    const shares = await untilPlaced(running, 8);
    await load.flowing();
    return shares;
  };
  await load.flowing();

  const copiesBegun = () => nodes.map((node) => timesLogged(node, 'Building a copy'));
  const before = copiesBegun();
  const joined = await startNode(place);
  await thenPlaced([...nodes, joined]);
  expect([copiesBegun(), timesLogged(joined, 'Building a copy')]).toEqual([before, 4]);

  const { id } = (await listNodes(leaving)).find(({ self }) => self);
  expect(await ok(publishing.http.post(`/v1/nodes/${id}/drain`))).toMatchObject({ id, draining: true });
  const three = [publishing, subscribed, joined];
  await thenPlaced(three);
  await expect.poll(() => partitionFolders(leaving)).toEqual([]);
  expect((await leaving.stop()).code).toBe(0);
  expect((await publishing.http.post(`/v1/nodes/${id}/drain`)).body.error.code).toBe('conflict');

  process.kill(joined.pid(), 'SIGSTOP');
  await load.flowing();
  process.kill(joined.pid(), 'SIGCONT');
  await thenPlaced(three);

  await joined.kill();
  await load.flowing();
  await Promise.all([joined.restart(), leaving.restart()]);
  await thenPlaced([...nodes, joined]);
  await load.verify([publishing, joined]);
});

test('an owner and its standby die together, and the nodes that are left rebuild the partition from Kafka', async () => {
  const { nodes } = await startCluster(4, { partitions: 4 });
  const shares = await untilPlaced(nodes, 4);
  const holders = nodes.filter((_, index) => shares[index].folders.includes(0));
  const others = nodes.filter((node) => !holders.includes(node));
  const load = await startLoad([...holders, others[0]], [others[1]]);
  await load.flowing();
  await Promise.all(holders.map((node) => node.kill()));
  await load.flowing();
  await untilPlaced(others, 4);
  await load.verify(others);
});

test('a receipt waits for a former holder that is away, and after erased no folder has the marker', async () => {
  const { place, nodes } = await startCluster(2, { standbys: 0 });
  const [first, away] = nodes;
  await untilPlaced(nodes, 4, 0);
  const { id } = (await listNodes(away)).find(({ self }) => self);
  await fill(first, 'MARKER', 'gone.');
  await fill(first, 'kept');
  const held = partitionFolders(away);
  await away.stop();
  await untilPlaced([first], 4, 0);
  const only = (await listNodes(first)).find(({ self }) => self);
  expect((await first.http.post(`/v1/nodes/${only.id}/drain`)).body.error.code).toBe('conflict');
  const last = await startNode(place);
  await untilPlaced([first, last], 4, 0);
  expect(removedButOpen(first)).toEqual([]);

  const receipt = await ok(last.http.delete('/v1/topics?match=gone.**&erase=now'));
  await expect.poll(() => keysHolding(place, 'MARKER'), { interval: 500 }).toEqual([]);
  await expect
    .poll(() => ok(first.http.get(`/v1/deletions/${receipt.id}`)))
    .toMatchObject({ state: 'erasing', waitingFor: [id] });
  expect(filesContaining(away.data, 'MARKER')).not.toEqual([]);

  // A crash in the middle of a removal leaves a copy without its bookmark.
  rmSync(join(away.data, `partition-0${held[0]}`, 'kafka.json'));
  await away.restart();
  await untilErased(last, receipt);
  for (const node of [first, away, last]) expect(filesContaining(node.data, 'MARKER')).toEqual([]);
  await untilPlaced([first, away, last], 4, 0);
  for (const topic of TOPICS) expect(await dataOf(away, topic)).toEqual(['kept']);
});

test("nodes shows each share, verify checks one, and recover puts the nodes' shares together", async () => {
  const { nodes } = await startCluster(3, { partitions: 3 });
  const shares = await untilPlaced(nodes, 3);
  await fill(nodes[0], 'kept');
  const env = { TOPICMUX_URL: nodes[0].url, TOPICMUX_KEY: nodes[0].adminKey };
  const { stdout } = await spawnCommand(['nodes'], env).exited;
  for (const [index, { owned, ready }] of shares.entries()) {
    const standby = ready.find((partition) => partition !== owned[0]);
    expect(stdout).toMatch(new RegExp(`${nodes[index].url} +up.* ${owned[0]}(, control)? +${standby} +\\d+\\.\\d s\n`));
  }

  await Promise.all(nodes.map((node) => node.kill()));
  expect(await spawnCommand(['verify', '--data', nodes[0].data]).exited).toMatchObject({ code: 0 });
  const recover = (...args: string[]) => spawnCommand(['recover', ...args]).exited;
  const [whole, partial, copy] = [temporaryFolder(), temporaryFolder(), temporaryFolder()];
  expect(await recover(...nodes.map(({ data }) => data), '--data', whole)).toMatchObject({ code: 0 });
  const store = await spawnGateway({ data: whole });
  for (const topic of TOPICS) expect(await dataOf(store, topic)).toEqual(['kept']);

  cpSync(nodes[0].data, copy, { recursive: true });
  const lacking = [0, 1, 2].find((partition) => !shares[0].folders.includes(partition));
  const refused = await recover(copy, '--data', partial);
  expect(refused).toMatchObject({ code: 1, stdout: expect.stringContaining(`No folder has partition ${lacking}`) });
  expect(await recover(copy, '--data', partial, '--partial')).toMatchObject({ code: 0 });
  await fill(await spawnGateway({ data: partial }), 'later');
});

test("a node that is too far behind for Kafka's nulls stops, and another builds its share while it runs", async () => {
  const place = { ...newPlace(), partitions: 3 };
  const nodes = [await startNode(place), await startNode(place)];
  const behind = await startHere(place);
  await untilPlaced([...nodes, behind], 3);
  await fill(behind, 'kept');
  vi.spyOn(PhysicalTopicConfig.prototype, 'nullsKeptMs', 'get').mockReturnValue(-1);
  await expect.poll(async () => (await behind.http.get('/readyz')).text).toMatch(/further behind than Kafka's/);
  await untilPlaced(nodes, 3);
  for (const topic of TOPICS) expect(await dataOf(nodes[0], topic)).toEqual(['kept']);
});

test('a node that starts on a full disk gives up a copy that it had not finished, and keeps a whole one', async () => {
  const { place, nodes } = await startCluster(1, { partitions: 2 });
  await fill(nodes[0], 'kept');
  const { step } = Follower.prototype;
  vi.spyOn(Follower.prototype, 'step').mockImplementation(function (...args) {
    return this.lane === 'follow-1' ? Promise.reject(new Error('Held back')) : step.apply(this, args);
  });
  const first = await startHere(place);
  const rolesAt = async (node) => (await listNodes(node)).find(({ self }) => self).copies.map(({ role }) => role);
  await expect.poll(() => rolesAt(first)).toEqual([expect.stringMatching(/owner|standby/), 'building']);
  await expect.poll(() => existsSync(join(first.data, 'partition-01', 'partial'))).toBe(true);
  await first.close();
  expect(readdirSync(join(first.data, 'partition-01'))).toContain('kafka.json');

  vi.restoreAllMocks();
  vi.spyOn(nodeDisk, 'space').mockReturnValue({ freeBytes: 2 ** 21, totalBytes: 2 ** 40 });
  const second = await startHere(place, first.data);
  await expect.poll(() => partitionFolders(second)).toEqual([0]);
  for (const topic of TOPICS) expect(await dataOf(second, topic)).toEqual(['kept']);
});

test('a node that the others cannot reach takes no share and says why, until they can', async () => {
  const { place, nodes } = await startCluster(1);
  const port = await freePort();
  const hidden = await spawnGateway({ ...place, port: await freePort(), advertise: `127.0.0.1:${port}` });
  const url = `http://127.0.0.1:${port}`;
  await expect.poll(async () => (await hidden.http.get('/readyz')).text).toContain(`cannot reach this one at ${url}`);
  expect(await listNodes(nodes[0])).toContainEqual(expect.objectContaining({ self: true, partitions: [0, 1, 2, 3] }));
  expect(partitionFolders(hidden)).toEqual([]);
  await fill(nodes[0], 'kept');

  const relay = createServer((near) =>
    pipeline(near, connect(Number(new URL(hidden.url).port), '127.0.0.1'), near, () => {}),
  );
  await once(relay.listen(port, '127.0.0.1'), 'listening');
  onTestFinished(() => void relay.close());
  await untilPlaced([nodes[0], { ...hidden, url }], 4);
  for (const topic of TOPICS) expect(await dataOf(nodes[0], topic)).toEqual(['kept']);
  const { id } = (await listNodes(nodes[0])).find(({ self }) => self);
  const { stdout } = await spawnCommand(['stats', '--url', nodes[0].url, '--key', ADMIN_KEY]).exited;
  expect(stdout).toMatch(new RegExp(`^Node +${id}\nKafka +reachable$`, 'm'));
});
