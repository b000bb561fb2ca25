/** What an operator can learn from a node while Kafka is down. */
import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { startKafka } from './support/broker.js';
import { connectTo, ok, startNode, untilReady } from './support/cluster.js';
import { newPlace } from './support/physical.js';

const metricsIn = (file: string) =>
  readFileSync(new URL(`../../${file}`, import.meta.url), 'utf8')
    .match(/topicmux_\w+/g)
    .map((name) => name.replace(/_bucket$/, ''));

test('the figures and the probe answer without Kafka, and name it', async () => {
  const kafka = await startKafka();
  onTestFinished(() => kafka.stop());
  const [broker] = kafka.brokers;
  const node = await startNode({ ...newPlace(kafka.addresses), metricsKey: 'watcher' });
  const { http } = node;
  const scrape = async () => (await http.as('watcher').get('/metrics')).text;
  const served = [...(await scrape()).matchAll(/^# TYPE (\w+)/gm)].map(([, name]) => name);
  expect(served).toEqual(expect.arrayContaining(metricsIn('deploy/alerts.yml')));
  expect(new Set([...metricsIn('docs/operations.md'), ...metricsIn('docs/nodes.md')])).toEqual(new Set(served));
  expect(await scrape()).toContain('topicmux_kafka_up 1');

  /** Whatever asked Kafka would get 503 here. */
  const expectAnswers = async () => {
    for (const path of ['/metrics', '/v1/stats']) {
      const answers = await Promise.all([http, http.as('watcher'), http.as('wrong')].map((each) => each.get(path)));
      expect(answers.map(({ status }) => status)).toEqual([200, 200, 401]);
    }
  };
  // A broker that hangs refuses no connection, so only a time-out shows that it is gone.
  process.kill(broker.pid, 'SIGSTOP');
  await expectAnswers();
  await expect.poll(async () => (await http.get('/readyz')).text).toContain('cannot reach Kafka');
  process.kill(broker.pid, 'SIGCONT');
  await untilReady(node);
  await expect.poll(scrape).toContain('topicmux_kafka_up 1');

  await broker.stop();
  await expectAnswers();
  await expect.poll(async () => (await http.get('/readyz')).text).toContain('cannot reach Kafka');
  const stats = await (await connectTo([node], { key: 'watcher' })).stats.get();
  expect(stats).toMatchObject({
    ready: false,
    problem: expect.stringContaining('Kafka'),
    cluster: { kafkaReachable: false },
  });
  expect((await ok(http.get('/v1/stats'))).cluster.kafkaLagMs).toBeGreaterThanOrEqual(10_000);
  expect(await scrape()).toMatch(/topicmux_ready 0\n.*topicmux_kafka_up 0\n.*topicmux_kafka_lag_seconds \d\d/s);
});
