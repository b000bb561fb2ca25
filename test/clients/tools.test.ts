/** Kafka's console tools, as an operator uses them. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { temporaryFolder } from '../support/files.js';
import { serveKafka, startJava } from './support/programs.js';

async function setUp() {
  const server = await serveKafka();
  const admin = async (name, ...args) => (await server.tool(name, '--command-config', args).finished()).join('\n');
  return { ...server, admin };
}

test('kafka-topics, kafka-configs and kafka-delete-records manage a topic', async () => {
  const { admin, http, kcat, address, javaConfig } = await setUp();
  await admin('TopicCommand', '--create', '--topic', 'orders', '--config', 'retention.ms=3600000');
  expect(await admin('TopicCommand', '--describe')).toMatch(/Topic: orders.*PartitionCount: 1.*retention.ms=3600000/);

  const configs = ['--bootstrap-server', address, '--command-config', javaConfig, '--topic', 'orders'];
  await startJava('kafka.admin.ConfigCommand', [
    ...configs,
    '--alter',
    '--add-config',
    'retention.ms=7200000',
  ]).finished();
  const described = await startJava('kafka.admin.ConfigCommand', [...configs, '--describe']).finished();
  expect(described.join('\n')).toContain('retention.ms=7200000');

  await kcat(['-P', '-t', 'orders'], 'a\nb\nc');
  const file = join(temporaryFolder(), 'offsets.json');
  writeFileSync(file, JSON.stringify({ version: 1, partitions: [{ topic: 'orders', partition: 0, offset: 2 }] }));
  expect(await admin('DeleteRecordsCommand', '--offset-json-file', file)).toContain('low_watermark: 2');
  expect(await kcat(['-C', '-t', 'orders', '-e'])).toEqual(['c']);

  await admin('TopicCommand', '--delete', '--topic', 'orders');
  expect(await admin('TopicCommand', '--list')).toBe('');
  expect((await http.get('/v1/deletions')).body.deletions).toHaveLength(2);
});

test("kafka-consumer-groups shows a group's true lag, and moves it", async () => {
  const { admin, kcat } = await setUp();
  const groups = (...args) => admin('consumer.group.ConsumerGroupCommand', ...args);
  const consume = (count) => kcat(['-G', 'billing', '-X', 'auto.offset.reset=earliest', '-c', String(count), 'orders']);
  await kcat(['-P', '-t', 'orders'], 'a\nb');
  expect(await consume(2)).toEqual(['a', 'b']);
  await kcat(['-P', '-t', 'orders'], 'c\nd\ne');

  expect(await groups('--list')).toBe('billing');
  expect(await groups('--describe', '--group', 'billing')).toMatch(/billing +orders +0 +2 +5 +3 /);
  await groups('--reset-offsets', '--group', 'billing', '--topic', 'orders', '--to-offset', '4', '--execute');
  expect(await consume(1)).toEqual(['e']);
});
