import fs, { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Worker } from 'node:worker_threads';
import { expect, onTestFinished, test, vi } from 'vitest';
import { resolveConfig } from '../../../gateway/server/config/config.js';
import { defaultThreads } from '../../../gateway/server/config/default-threads.js';
import { INIT_PRODUCER_ID } from '../../../gateway/transports/kafka/wire/data-apis.js';
import { filesContaining, temporaryFolder } from '../../support/files.js';
import { ADMIN_KEY, startTestGateway } from '../../support/gateway.js';
import { Http } from '../../support/http.js';
import { createTenant, EventStream, failure, publishAll, range, readAll } from '../../support/http-clients.js';
import { connectKafka } from '../../support/kafka-client.js';
import { fetchFrom, produce } from '../../support/kafka-records.js';
import { spawnCommand, spawnGateway } from '../../support/process.js';
import { connectTo, outcomeOf, take, texts } from '../../support/sdk.js';

const TOPICS = range(16).map((n) => `t.${n}`);

/** The threads that this process starts from now on, for as long as they run. */
function watchThreads() {
  const running = new Set<Worker>();
  const started = (worker: Worker) => running.add(worker.once('exit', () => running.delete(worker)));
  process.on('worker', started);
  onTestFinished(() => void process.off('worker', started));
  return running;
}

/** The control partition's helper thread starts whenever its first checkpoint is due. It has a much smaller heap. */
function holdingPartitions(threads: Set<Worker>) {
  return [...threads].filter(({ resourceLimits }) => resourceLimits.maxYoungGenerationSizeMb > 8);
}

const startThreaded = (threads: number, options = {}) => startTestGateway({ threads, embedded: true, ...options });

test('the number of threads follows the cores and the memory, and a node of a cluster refuses any', () => {
  const threadsOn = (cores: number, gibibytes: number) => defaultThreads(176 * 2 ** 20, cores, gibibytes * 2 ** 30);
  expect([1, 2, 3, 4, 16].map((cores) => threadsOn(cores, 16))).toEqual([0, 0, 1, 2, 4]);
  expect([0.5, 0.75, 1, 2].map((gibibytes) => threadsOn(64, gibibytes))).toEqual([0, 0, 1, 4]);
  const node = { kafka: 'localhost:9092', adminKey: ADMIN_KEY };
  expect(resolveConfig(node).threads).toBe(0);
  expect(() => resolveConfig({ ...node, threads: 2 })).toThrow(/threads can only be 0/);
});

test('data and policies are the same with any number of threads, and a close leaves no thread', async () => {
  const running = watchThreads();
  const gateway = await startThreaded(9);
  const { http } = gateway;
  expect(holdingPartitions(running)).toHaveLength(4);
  for (const topic of TOPICS) await http.put(`/v1/policies/${topic}`, { retention: { maxMessages: 2 } });
  for (const [round, threads] of [0, 3, 1].entries()) {
    await publishAll(
      http,
      TOPICS.map((topic) => ({ topic, data: round, headers: JSON.parse('{"__proto__": "kept"}') })),
    );
    await gateway.restart({ threads });
  }
  const { messages } = await readAll(http, '/v1/messages?topics=t.*&from=earliest');
  expect(messages.map(({ topic, data }) => `${topic} ${data}`).sort()).toEqual(
    TOPICS.flatMap((topic) => [`${topic} 1`, `${topic} 2`]).sort(),
  );
  expect(JSON.stringify(messages[0].headers)).toBe('{"__proto__":"kept"}');
  expect((await http.get('/v1/stats')).body.topics).toBe(16);
  await gateway.close();
  expect(running.size).toBe(0);
});

test("Kafka's clients produce to a thread and fetch from it, and a retried batch is stored once", async () => {
  const client = await connectKafka(await startThreaded(1, { kafkaApiPort: 0 }));
  const { producerId: id } = await client.send(INIT_PRODUCER_ID, 4);
  for (const _ of range(2)) await produce(client, 'orders', ['one', 'two'], { producer: { id, sequence: 0 } });
  const { values, highWatermark } = await fetchFrom(client, 'orders', 0);
  expect([values[0], highWatermark]).toEqual(['one', 2]);
});

test('quotas are exact although the partitions judge them in different threads', async () => {
  const gateway = await startThreaded(4);
  const storedOf = async (tenant: string, publishes: [string, string][]) => {
    const clients = await Promise.all(range(4).map(() => connectTo(gateway, { tenant })));
    const outcomes = await Promise.all(publishes.map((each, n) => outcomeOf(clients[n % 4].publish(...each))));
    expect(outcomes.filter((outcome) => outcome !== 'stored' && outcome !== 'quota_exceeded')).toEqual([]);
    return publishes.filter((_, n) => outcomes[n] === 'stored').map(([topic]) => topic);
  };
  const named = (prefix: string, count: number) => range(count).map((n): [string, string] => [`${prefix}.${n}`, 'x']);

  const few = await createTenant(gateway.http, 'few', { quotas: { topics: 100 } });
  expect(await storedOf('few', named('a', 30))).toHaveLength(30);
  const stored = await storedOf('few', named('b', 500));
  expect(stored).toHaveLength(70);
  expect(await storedOf('few', named('a', 30))).toHaveLength(30);
  for (const topic of stored.slice(0, 5)) await few.delete(`/v1/topics/${topic}`);
  const puts = await Promise.all(range(40).map((n) => few.put(`/v1/topics/c.${n}`, {})));
  expect(puts.filter(({ status }) => status === 201)).toHaveLength(5);

  await createTenant(gateway.http, 'small', { quotas: { storedBytes: 1_000_000 } });
  const kilobytes = (count: number) => range(count).map((n): [string, string] => [TOPICS[n % 16], 'x'.repeat(1000)]);
  expect(await storedOf('small', kilobytes(16))).toHaveLength(16);
  // Each thread has room for far more than this new quota allows.
  await gateway.http.put('/v1/tenants/small', { quotas: { storedBytes: 50_000 } });
  expect(await storedOf('small', kilobytes(200))).toHaveLength(34);
});

test('when a thread dies, another takes over: nothing is lost or stored twice, and readers miss nothing', async () => {
  const running = watchThreads();
  const gateway = await startThreaded(2, { logLevel: 'silent' });
  const { http, url, data } = gateway;
  const doomed = holdingPartitions(running);
  const client = await connectTo(gateway);
  await http.put('/v1/policies/closed.*', { autoCreate: false });
  const streams = await Promise.all(
    ['/v1/messages?topics=t.*', '/v1/topics/t.0/messages'].map((path) => EventStream.open(url + path)),
  );
  await client.publish('t.0', 'before');
  for (const stream of streams) await stream.received(1);

  // The threads store this, and the gateway never hears of it.
  for (const thread of doomed) thread.removeAllListeners('message');
  const unheard = client.publish('t.0', 'unheard-of');
  const refused = http.get('/v1/topics/t.1');
  await expect.poll(() => filesContaining(data, 'unheard-of')).not.toEqual([]);
  await Promise.all(doomed.map((thread) => thread.terminate()));
  expect([503, 404]).toContain((await refused).status);

  expect((await unheard).offset).toBe(1);
  for (const stream of streams) await stream.received(2);
  await Promise.all(TOPICS.map((topic) => client.publish(topic, 'after')));
  expect(await streams[0].received(18)).toHaveLength(18);
  expect((await streams[1].received(3)).map(({ offset }) => offset)).toEqual([0, 1, 2]);
  expect(texts(await take(client.subscribe('t.0', { from: 'earliest' }), 3))).toEqual([
    'before',
    'unheard-of',
    'after',
  ]);
  expect(failure(await http.post('/v1/topics/closed.a/messages', 'x'))).toEqual([404, 'topic_not_found']);
});

test('a flood is held back while a thread is behind, and others are not', async () => {
  const running = watchThreads();
  const gateway = await startThreaded(1);
  const [thread] = holdingPartitions(running);
  const quiet = await createTenant(gateway.http, 'quiet');
  const flooder = await connectTo(gateway);
  // The thread is sent nothing for now, as if it were stuck in a read.
  const post = thread.postMessage.bind(thread);
  const held: Parameters<Worker['postMessage']>[] = [];
  thread.postMessage = (...args) => void held.push(args);
  const release = () => {
    thread.postMessage = post;
    for (const args of held.splice(0)) post(...args);
  };
  onTestFinished(release);
  const heldBytes = () => held.flatMap(([, buffers]) => buffers).reduce((sum, { byteLength }) => sum + byteLength, 0);

  const flood = Promise.all(range(200).map(() => flooder.publish('flood', Buffer.alloc(100_000))));
  await expect.poll(heldBytes).toBeGreaterThan(2 ** 20);
  const lone = quiet.post('/v1/topics/lone/messages', 'lone-message');
  const holdsLone = () => held.some(([items]) => items.some((item) => item[2]?.bytes?.includes('lone-message')));
  await expect.poll(holdsLone).toBe(true);
  for (let turn = 0; turn < 50; turn++) await quiet.get('/v1/policies');
  expect(heldBytes()).toBeLessThan(3 * 2 ** 20);

  release();
  expect((await lone).status).toBe(201);
  expect((await flood).map(({ offset }) => offset)).toEqual(range(200));
});

test('a full disk stops the publishes of every thread but not a deletion, and they resume when there is room', async () => {
  const { http, data } = await startThreaded(2, { logLevel: 'silent', segmentSize: '1MiB' });
  const statuses = async (body: string) =>
    new Set((await Promise.all(TOPICS.map((t) => http.post(`/v1/topics/${t}/messages`, body)))).map((a) => a.status));
  await http.post('/v1/topics/gone/messages', 'erase-me');
  const space = fs.statfsSync(data);
  const spy = vi.spyOn(fs, 'statfsSync').mockReturnValue({ ...space, bavail: 2 ** 22 / space.bsize });
  onTestFinished(() => spy.mockRestore());
  await statuses('x'.repeat(100_000));
  expect(await statuses('refused')).toEqual(new Set([507]));
  expect((await http.delete('/v1/topics/gone?erase=now')).status).toBeLessThan(300);
  await expect.poll(() => filesContaining(data, 'erase-me')).toEqual([]);
  spy.mockRestore();
  await expect.poll(() => statuses('stored')).toEqual(new Set([201]));
  expect(filesContaining(data, 'refused')).toEqual([]);
});

test('what was acknowledged survives kill -9, and a deletion is erased', async () => {
  const gateway = await spawnGateway({ threads: 4, cacheSize: '16MiB' });
  const client = await connectTo(gateway);
  const sent = range(4000).map((n) => client.publish(TOPICS[n % 16], `marker-${n}`));
  await sent[100];
  await gateway.restart();
  expect((await Promise.all(sent)).map(({ offset }) => offset)).toEqual(range(4000).map((n) => n >> 4));
  const { id } = await client.topics.deleteMatching('t.*', { erase: 'now' });
  expect((await client.deletions.wait(id)).messages).toBe(4000);
  expect(filesContaining(gateway.data, 'marker-')).toEqual([]);
  expect((await gateway.stop()).code).toBe(0);
});

test("threads ignore a step of the system's clock, as the serving thread does", async () => {
  const folder = temporaryFolder();
  const [preload, stepped] = [join(folder, 'step.cjs'), join(folder, 'stepped')];
  const isStepped = `require('node:fs').existsSync(${JSON.stringify(stepped)})`;
  writeFileSync(preload, `const { now } = Date; Date.now = () => now() + (${isStepped} ? 864e5 : 0);`);
  const flags = ['--port=0', '--threads=1', `--admin-key=${ADMIN_KEY}`, `--data=${join(folder, 'data')}`];
  const command = spawnCommand(['serve', ...flags], { NODE_OPTIONS: `--require ${preload}` });
  const http = new Http(await command.listening());
  expect((await http.put('/v1/topics/a', { retention: { maxAge: '1h' } })).status).toBe(201);
  await http.post('/v1/topics/a/messages', 'before');
  writeFileSync(stepped, '');
  await http.post('/v1/topics/a/messages', 'after');
  const { messages } = await readAll(http, '/v1/topics/a/messages?from=earliest');
  expect(messages).toHaveLength(2);
  expect(new Date(messages[1].timestamp).getTime()).toBeLessThan(Date.now() + 3_600_000);
});

test('a reader that has a topic both by a grant and as its member gets each live message once', async () => {
  const { http, url } = await startThreaded(1, { partitions: 1 });
  await http.put('/v1/subjects/ana/topics/room.1');
  const grants = { subscribe: ['room.*'] };
  const { token } = (await http.post('/v1/tokens', { subject: 'ana', ttl: '1h', member: true, grants })).body;
  const subscription = (await connectTo({ url }, { token })).subscribe(['$mine', 'room.*'], { from: 'earliest' });
  for (const data of range(10)) {
    await publishAll(http, [{ topic: 'room.1', data }]);
    expect(texts(await take(subscription, 1))).toEqual([`${data}`]);
  }
});
