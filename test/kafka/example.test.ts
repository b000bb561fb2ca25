import { spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { Producer } from '@platformatic/kafka';
import { expect, onTestFinished, test } from 'vitest';
import { dataOf, ok, startCluster } from './support/cluster.js';
import { readPhysical } from './support/physical.js';

const EXAMPLE = fileURLToPath(new URL('../../examples/kafka-consumer.js', import.meta.url));
const SHIM = new URL('support/with-resolvers.js', import.meta.url).href;

test("the example prints one tenant's topic, and skips what a deposed writer appended", async () => {
  const { place, nodes } = await startCluster(1, { partitions: 1 });
  const [{ http, adminKey }] = nodes;
  await ok(http.put('/v1/tenants/acme', {}));
  await ok(http.post('/v1/topics/orders/messages', 'first'));
  await ok(http.post('/v1/topics/other/messages', 'another topic'));
  await ok(http.as(adminKey, 'acme').post('/v1/topics/orders/messages', 'another tenant'));

  const producer = new Producer({ clientId: 'test', bootstrapBrokers: [place.kafka] });
  const names = { 'topicmux-tenant': 'default', 'topicmux-topic': 'orders', 'topicmux-offset': '1' };
  const headers = new Map(Object.entries(names).map((pair) => pair.map((text) => Buffer.from(text))));
  const stale = {
    topic: place.kafkaTopic,
    partition: 0,
    key: Buffer.from('999:9'),
    value: Buffer.from('stale'),
    headers,
  };
  // A commit of several batches, cut short by the next owner's claim.
  await nodes[0].stop();
  const { offset: epoch } = (await readPhysical(place)).findLast(
    ({ partition, key }) => partition === 0 && /^claim/.test(key),
  );
  const begin = { ...stale, key: Buffer.from(`begin:${epoch}:9`), value: Buffer.from(JSON.stringify({ epoch })) };
  await producer.send({ messages: [stale, begin, { ...stale, key: Buffer.from(`${epoch}:9`) }] });
  await nodes[0].restart();
  await producer.close();

  const child = spawn(process.execPath, [
    '--import',
    SHIM,
    EXAMPLE,
    place.kafka,
    place.kafkaTopic,
    'default',
    'orders',
  ]);
  onTestFinished(() => void child.kill('SIGKILL'));
  let output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (text) => {
      output += text;
    });
  }
  await expect.poll(() => output).toContain('first');
  await ok(http.post('/v1/topics/orders/messages', ''));
  await expect.poll(() => output).toBe('{"offset":0,"payload":"first"}\n{"offset":1,"payload":""}\n');
  expect(await dataOf(nodes[0], 'orders')).toEqual(['first', '']);
});
