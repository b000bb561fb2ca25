/** A node's folder that is copied, cloned with its disk, or moved. */
import { cpSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { Producer } from '@platformatic/kafka';
import { expect, test } from 'vitest';
import { fingerprintOf, readNodeFile, writeNodeFile } from '../../storage/kafka/node-file.js';
import { filesContaining, temporaryFolder } from '../support/files.js';
import { dataOf, listNodes, ok, startCluster, startNode, untilErased, untilShared } from './support/cluster.js';

const idOf = async (node) => (await ok(node.http.get('/v1/stats'))).cluster.node;

async function startOriginal() {
  const { place, nodes } = await startCluster(1);
  const [original] = nodes;
  await ok(original.http.post('/v1/topics/secret/messages', 'MARKER'));
  await ok(original.http.post('/v1/topics/kept/messages', 'kept'));
  return { place, original, id: await idOf(original) };
}

function copyOf(folder: string) {
  const copy = temporaryFolder();
  cpSync(folder, copy, { recursive: true, preserveTimestamps: true });
  return copy;
}

/** On a cloned disk the files have the inodes that they had, so the folder passes for the one that was given the id. */
async function cloneOf(folder: string) {
  const clone = copyOf(folder);
  await writeNodeFile(clone, { ...readNodeFile(clone), folder: fingerprintOf(clone) });
  return clone;
}

async function whilePaused<T>(node, work: () => Promise<T>) {
  process.kill(node.pid(), 'SIGSTOP');
  return work().finally(() => process.kill(node.pid(), 'SIGCONT'));
}

async function expectHeldBy(node, id: string) {
  const receipt = await ok(node.http.delete('/v1/topics/secret?erase=now'));
  await expect
    .poll(() => ok(node.http.get(`/v1/deletions/${receipt.id}`)))
    .toMatchObject({ state: 'erasing', waitingFor: [id] });
  return receipt;
}

test('a copy becomes a node of its own, and holds a receipt for as long as it holds the payload', async () => {
  const { place, original, id } = await startOriginal();
  await original.stop();
  const data = copyOf(original.data);
  await original.restart();
  const copy = await startNode({ ...place, data });
  await untilShared([original, copy]);
  const copyId = await idOf(copy);
  expect(await idOf(original)).toBe(id);
  expect(copyId).not.toBe(id);
  expect(copy.output().stderr).toContain(`"node":"${copyId}","copyOf":"${id}"`);
  expect(await dataOf(copy, 'secret')).toEqual(['MARKER']);

  await copy.stop();
  const receipt = await expectHeldBy(original, copyId);
  expect(filesContaining(data, 'MARKER')).not.toEqual([]);
  await copy.restart();
  await untilErased(original, receipt);
  expect(await idOf(copy)).toBe(copyId);
  expect([data, original.data].flatMap((folder) => filesContaining(folder, 'MARKER'))).toEqual([]);
});

test('a copy cannot confirm an erasure for its stopped original, and a later copy is clean before it is ready', async () => {
  const { place, original, id } = await startOriginal();
  await original.stop();
  const [early, late] = [copyOf(original.data), copyOf(original.data)];
  const copy = await startNode({ ...place, data: early });
  const receipt = await expectHeldBy(copy, id);
  await ok(copy.http.delete(`/v1/nodes/${id}`));
  await untilErased(copy, receipt);

  // The retired original owes the same as the copy that never joined.
  for (const data of [late, original.data]) {
    expect(filesContaining(data, 'MARKER')).not.toEqual([]);
    const node = await startNode({ ...place, data });
    expect(filesContaining(data, 'MARKER')).toEqual([]);
    expect(await dataOf(node, 'kept')).toEqual(['kept']);
    await node.stop();
  }
});

test('the clone of a disk gets an id of its own, whether it was made under a running node or a stopped one', async () => {
  const { place, original, id } = await startOriginal();
  const ofRunning = await startNode({ ...place, data: await whilePaused(original, () => cloneOf(original.data)) });
  await original.stop();
  const data = await cloneOf(original.data);
  await original.restart();
  await original.stop();
  const ofStopped = await startNode({ ...place, data });
  await original.restart();

  const nodes = [original, ofRunning, ofStopped];
  await untilShared(nodes);
  expect(new Set(await Promise.all(nodes.map(idOf))).size).toBe(3);
  expect(await idOf(original)).toBe(id);
});

test('a node whose id a clone took while it was stalled takes a new one as it runs', async () => {
  const { place, original, id } = await startOriginal();
  const clone = await whilePaused(original, async () => startNode({ ...place, data: await cloneOf(original.data) }));
  await untilShared([clone, original]);
  expect(await idOf(clone)).toBe(id);
  expect(await idOf(original)).not.toBe(id);
  await ok(original.http.post('/v1/topics/kept/messages', 'later'));
  await untilErased(original, await ok(clone.http.delete('/v1/topics/secret?erase=now')));
  for (const node of [original, clone]) {
    expect(await dataOf(node, 'kept')).toEqual(['kept', 'later']);
    expect(filesContaining(node.data, 'MARKER')).toEqual([]);
  }
});

test('a folder keeps its id through an upgrade from format 1, a rename, a crash and a new port', async () => {
  const { place, original, id } = await startOriginal();
  await original.stop();
  rmSync(join(original.data, 'node.json'));
  const producer = new Producer({ clientId: 'test', bootstrapBrokers: [place.kafka] });
  const note = { key: Buffer.from(`node:${id}`), value: Buffer.from(JSON.stringify({ url: original.url })) };
  await producer.send({ messages: [{ topic: place.kafkaTopic, partition: 4, ...note }] });
  await producer.close();
  const twin = copyOf(original.data);

  await original.restart();
  await original.kill();
  const data = join(temporaryFolder(), 'renamed');
  renameSync(original.data, data);
  const node = await startNode({ ...place, data });
  expect(await listNodes(node)).toMatchObject([{ id, url: node.url }]);
  expect(node.output().stderr).not.toContain('"level":"error"');
  expect(await idOf(await startNode({ ...place, data: twin }))).not.toBe(id);
});
