/** A node whose own disk lets it down. */
import { expect, onTestFinished, test } from 'vitest';
import { startGateway } from '../../gateway/index.js';
import { type Disk, nodeDisk } from '../../storage/platform/disk.js';
import { temporaryFolder } from '../support/files.js';
import { ADMIN_KEY, Http } from '../support/http.js';
import { smallVolume } from '../support/volume.js';
import { dataOf, listNodes, ok, partitionFolders, startCluster, topicOwnedBy, untilShared } from './support/cluster.js';

/** A healthy node, and one that awaits `beforeSync` each time that it syncs a file. Only leaving moves a partition. */
async function startPair(beforeSync: (path: string, written: string) => unknown) {
  const { place, nodes } = await startCluster(1, { kafkaSessionTimeout: '10m' });
  const open: Disk['open'] = (path, mode) => {
    const file = nodeDisk.open(path, mode);
    const [write, sync] = [file.write.bind(file), file.sync.bind(file)];
    let written = '';
    file.write = (bytes, position) => {
      written = Buffer.from(bytes).toString('latin1');
      return write(bytes, position);
    };
    file.sync = async () => Promise.resolve(beforeSync(path, written)).then(sync);
    return file;
  };
  const options = { port: 0, adminKey: ADMIN_KEY, logLevel: 'silent' as const, data: temporaryFolder() };
  const gateway = await startGateway({ ...place, ...options, disk: { ...nodeDisk, open } });
  onTestFinished(() => gateway.close());
  const faulty = { ...gateway, http: new Http(gateway.url) };
  await untilShared([nodes[0], faulty]);
  return { healthy: nodes[0], faulty, topic: await topicOwnedBy(faulty, 'orders') };
}

async function untilSoleOwner(node) {
  await expect.poll(async () => (await listNodes(node)).find(({ self }) => self).partitions).toEqual([0, 1, 2, 3]);
}

test('a node that leaves hands over before it has saved its checkpoint', async () => {
  const stall = Promise.withResolvers<void>();
  let stalled = false;
  const { healthy, faulty, topic } = await startPair((path) => {
    if (!path.endsWith('.run')) return undefined;
    stalled = true;
    return stall.promise;
  });
  onTestFinished(() => stall.resolve());
  await ok(healthy.http.post(`/v1/topics/${topic}/messages`, 'before'));

  const closed = faulty.close();
  await expect.poll(() => stalled).toBe(true);
  await untilSoleOwner(healthy);
  await ok(healthy.http.post(`/v1/topics/${topic}/messages`, 'after'));
  stall.resolve();
  await closed;
  expect(await dataOf(healthy, topic)).toEqual(['before', 'after']);
});

test('a node whose disk fails a sync gives its partitions up, even when its copy lacks nothing', async () => {
  let broken: string;
  // The commit is synced, and the mark that follows it is not.
  const { healthy, faulty, topic } = await startPair((path, written) => {
    if (path === broken) throw Object.assign(new Error('I/O error'), { code: 'EIO' });
    if (written.includes('before')) broken = path;
  });
  await ok(healthy.http.post(`/v1/topics/${topic}/messages`, 'before'));

  await untilSoleOwner(healthy);
  expect((await faulty.http.get('/readyz')).status).toBe(503);
  await ok(healthy.http.post(`/v1/topics/${topic}/messages`, 'after'));
  expect(await dataOf(healthy, topic)).toEqual(['before', 'after']);
});

test('a copy that is half built counts in no figure, and is given up if it fills the disk', async () => {
  const { place, nodes } = await startCluster(1, { partitions: 1 });
  const [owner] = nodes;
  for (let count = 0; count < 24; count++) await ok(owner.http.post('/v1/topics/bulk/messages', 'x'.repeat(1_000_000)));
  const data = temporaryFolder();
  const { disk } = smallVolume(data, 16 * 2 ** 20);
  const stall = Promise.withResolvers<void>();
  const open: Disk['open'] = (path, mode) => {
    const file = disk.open(path, mode);
    const write = file.write.bind(file);
    const isMessage = (bytes: Uint8Array) => path.includes('partition-') && bytes.length > 500_000;
    file.write = async (bytes, position) => {
      if (isMessage(bytes)) await stall.promise;
      return write(bytes, position);
    };
    return file;
  };
  const options = { port: 0, adminKey: ADMIN_KEY, logLevel: 'silent' as const, data };
  const gateway = await startGateway({ ...place, ...options, disk: { ...disk, open } });
  onTestFinished(() => gateway.close());
  onTestFinished(() => stall.resolve());
  const small = { ...gateway, data, http: new Http(gateway.url) };
  await expect.poll(() => partitionFolders(small)).toEqual([0]);
  expect((await ok(small.http.get('/v1/stats'))).bytes).toBeGreaterThan(24_000_000);

  stall.resolve();
  await expect.poll(() => partitionFolders(small)).toEqual([]);
  // The node can follow the control partition only if its disk has room.
  const { key } = await ok(owner.http.post('/v1/tenants/default/keys', { name: 'later' }));
  await ok(small.http.as(key).post('/v1/topics/later/messages', 'one'));
  expect((await small.http.get('/readyz')).status).toBe(200);
  expect(partitionFolders(small)).toEqual([]);
});
