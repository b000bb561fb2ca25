import { appendFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { serveKafka } from './support/programs.js';

const BETWEEN_CRASHES = 3000;

const events = (program, name) =>
  program
    .lines()
    .filter((line) => line.includes(`"name":"${name}"`))
    .map((line) => JSON.parse(line));

test("Kafka's verifiable producer and consumer find nothing lost, repeated or out of order across three crashes", async () => {
  const { gateway, http, tool, javaConfig } = await serveKafka();
  // The tool turns retries off, and idempotence with them. These are the client's own defaults.
  appendFileSync(javaConfig, 'retries=2147483647\nenable.idempotence=true\n');
  await http.put('/v1/topics/orders', {});
  const producer = tool('VerifiableProducer', '--producer.config', ['--topic', 'orders', '--throughput', '2000']);
  const consuming = ['--topic', 'orders', '--group-id', 'billing', '--verbose', '--reset-policy', 'earliest'];
  const consumer = tool('VerifiableConsumer', '--consumer.config', consuming);
  const consumed = () => events(consumer, 'record_data').map(({ offset, value }) => [offset, Number(value)]);

  for (let crashes = 0; crashes <= 3; crashes++) {
    const { nextOffset } = (await http.get('/v1/topics/orders')).body;
    await expect.poll(() => consumed().length, { interval: 250 }).toBeGreaterThan(nextOffset + BETWEEN_CRASHES);
    if (crashes < 3) await gateway.restart();
  }
  producer.child.kill('SIGTERM');
  await expect.poll(() => events(producer, 'tool_data')).toHaveLength(1);

  const [{ sent }] = events(producer, 'tool_data');
  const expected = Array.from({ length: sent }, (_, index) => [index, index]);
  expect(events(producer, 'producer_send_error')).toEqual([]);
  expect(events(producer, 'producer_send_success').map(({ offset, value }) => [offset, Number(value)])).toEqual(
    expected,
  );
  await expect.poll(() => consumed().at(-1), { interval: 250 }).toEqual(expected.at(-1));
  expect(consumed()).toEqual(expected);
});
