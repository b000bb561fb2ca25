import { expect, test } from 'vitest';
import { nodeDisk } from '../../../../storage/platform/disk.js';
import { startTestGateway } from '../../../support/gateway.js';
import { readAll } from '../../../support/http-clients.js';
import { connectTo, range, texts } from '../../../support/sdk.js';

/** The real disk, which first calls `hooks.write` or `hooks.sync` for each log file. */
function hookedDisk(hooks) {
  const open = (path, mode) => {
    const file = nodeDisk.open(path, mode);
    for (const name of path.endsWith('.log') ? ['write', 'sync'] : []) {
      const real = file[name].bind(file);
      file[name] = async (...args) => {
        await hooks[name]?.(...args);
        return real(...args);
      };
    }
    return file;
  };
  return { ...nodeDisk, open };
}

const ioError = () => Object.assign(new Error('injected failure'), { code: 'EIO' });
const holds = (bytes, marker) => Buffer.from(bytes).includes(marker);

test('no batch overtakes one that failed on one partition while it waited for another', async () => {
  const hooks = {};
  const gateway = await startTestGateway({ disk: hookedDisk(hooks), partitions: 2, logLevel: 'silent' });
  const client = await connectTo(gateway);
  const topics = await Promise.all(range(20).map((n) => client.topics.put(`t${n}`)));
  const [slow] = topics.filter(({ partition }) => partition === 0).map(({ topic }) => topic);
  const [failing, probe] = topics.filter(({ partition }) => partition === 1).map(({ topic }) => topic);

  let release = () => {};
  const held = new Promise((resolve) => {
    release = resolve;
  });
  let failed = false;
  hooks.write = async (bytes) => {
    if (holds(bytes, 'SLOW')) await held;
    if (failed || !holds(bytes, 'FIRST')) return;
    failed = true;
    throw ioError();
  };
  const acks = [client.publish(slow, 'SLOW'), client.publish(failing, 'FIRST')];
  await expect.poll(() => failed).toBe(true);
  await expect.poll(async () => (await gateway.http.post(`/v1/topics/${probe}/messages`, 'x')).status).toBe(201);
  acks.push(client.publish(failing, 'SECOND'));
  await Promise.resolve();
  // Frames are served in order, so after this answer the second batch has had its chance.
  await client.topics.describe(probe);
  release();

  expect((await Promise.all(acks)).map(({ offset }) => offset)).toEqual([0, 0, 1]);
  expect(texts((await client.read([slow])).messages)).toEqual(['SLOW']);
  expect(texts((await client.read([failing])).messages)).toEqual(['FIRST', 'SECOND']);
});

test('publishes are stored once and in order through failing writes and syncs', async () => {
  const hooks = {};
  const options = { disk: hookedDisk(hooks), maxBatchMessages: 40, logLevel: 'silent' };
  const gateway = await startTestGateway(options);
  const client = await connectTo(gateway);
  const acks = [];
  for (const name of ['write', 'sync', 'write', 'write', 'sync', 'write']) {
    hooks[name] = () => {
      hooks[name] = undefined;
      throw ioError();
    };
    for (const _ of range(500)) acks.push(client.publish(`t.${acks.length % 10}`, acks.length));
    await expect.poll(() => hooks[name]).toBeUndefined();
    // A partition recovers from a failed write by itself, and from a failed sync only at a restart.
    if (name === 'sync') await gateway.restart();
    await acks.at(-250);
  }
  expect((await Promise.all(acks)).map(({ offset }) => offset)).toEqual(range(3000).map((n) => Math.floor(n / 10)));
  for (const topic of range(10)) {
    const { messages } = await readAll(gateway.http, `/v1/topics/t.${topic}/messages?limit=1000`);
    expect(messages.map(({ data }) => data)).toEqual(range(300).map((n) => n * 10 + topic));
  }
});

test('while the sync is held back, nothing is acknowledged or delivered', async () => {
  const hooks = {};
  const client = await connectTo(await startTestGateway({ disk: hookedDisk(hooks) }));
  const subscription = client.subscribe('t');
  await subscription.ready;
  const releases = [];
  hooks.sync = () => new Promise((resolve) => releases.push(resolve));
  const settled = [];
  const waits = [client.publish('t', 'x'), subscription.next()].map((wait) => wait.then(() => settled.push(1)));
  await expect.poll(() => releases.length).toBeGreaterThan(0);
  expect([(await client.read('t', { wait: 200 })).messages, settled]).toEqual([[], []]);
  hooks.sync = undefined;
  for (const release of releases) release();
  await Promise.all(waits);
});
