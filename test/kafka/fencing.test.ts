/** Two writers on one partition of a real broker, with no group to keep them apart. */
import { expect, onTestFinished, test } from 'vitest';
import { resolveConfig } from '../../gateway/server/config/config.js';
import { Cleaner } from '../../storage/kafka/cleaner.js';
import { replay, startPosition } from '../../storage/kafka/replay.js';
import { prepareTopic, retryAtStartup } from '../../storage/kafka/setup.js';
import { PhysicalTopic } from '../../storage/kafka/topic.js';
import { PhysicalTopicConfig } from '../../storage/kafka/topic-config.js';
import { verify } from '../../storage/kafka/verification.js';
import { claimNote, PartitionWriter } from '../../storage/kafka/writer.js';
import { encodeFields } from '../../storage/log/extensions.js';
import { RecordType, RecordView } from '../../storage/log/record.js';
import { RecordBuffer } from '../../storage/log/record-buffer.js';
import { newPlace, readPhysical, topicConfig } from './support/physical.js';

function commit(sequence: number, payloads: string[], fields?) {
  const buffer = new RecordBuffer();
  for (const [index, payload] of payloads.entries()) {
    const place = { sequence: sequence + index, offset: sequence + index - 1, topicId: 1 };
    const header = { type: RecordType.Message, flags: 0, format: 2, tenant: 1, time: Date.now(), ...place };
    buffer.add(header, Buffer.from('orders'), encodeFields(fields), Buffer.from(payload));
  }
  return buffer.bytes;
}

async function openPartition() {
  const place = newPlace();
  const { cluster, store } = resolveConfig({ ...place, adminKey: 'key', partitions: 1 });
  const connect = () => {
    const topic = new PhysicalTopic(cluster.kafka);
    onTestFinished(() => topic.close());
    return topic;
  };
  const reader = connect();
  await prepareTopic(reader, cluster.kafka, store);
  await retryAtStartup(cluster.kafka, () => reader.endOffset(0));
  const replayAll = async () =>
    replay(startPosition(), (await reader.fetch(0, 0, { lane: 'test', maxBytes: 2 ** 24 })).batches);

  return {
    place,
    reader,
    replayAll,
    async payloads() {
      const record = new RecordView((await replayAll()).records);
      const payloads = [];
      for (; record.start < record.bytes.length; record.start = record.end) payloads.push(record.payload.toString());
      return payloads;
    },
    async claim(id: string, batchBytes = 2 ** 23) {
      const topic = connect();
      await topic.note(0, [claimNote({ after: (await replayAll()).position.epoch, owner: { id, url: id, term: id } })]);
      const options = { topic, partition: 0, tenantNames: () => 'acme', batchBytes: () => batchBytes, ended: () => {} };
      const writer = new PartitionWriter((await replayAll()).position, options);
      onTestFinished(() => writer.close(false));
      return { topic, writer };
    },
  };
}

async function verifyKept(topic: PhysicalTopic, writer: PartitionWriter, kept: number[]) {
  const config = new PhysicalTopicConfig(
    topic,
    () => ({ eraseWithinMs: 60_000, maxRecordBytes: 2 ** 20 }),
    () => {},
  );
  await config.start();
  const cleaner = new Cleaner(topic, config, () => {});
  const isDropped = (sequence: number) => !kept.includes(sequence);
  await verify({
    topic,
    cleaner,
    partition: 0,
    writer,
    isDropped,
    scanned() {},
    report() {},
    signal: new AbortController().signal,
  });
}

test('a commit is one Kafka batch, and replays to the same bytes whatever the size of its records', async () => {
  const { place, claim, replayAll } = await openPartition();
  const { writer } = await claim('a');
  const payloads = ['', 'x', 'y'.repeat(9000), 'z'.repeat(1_100_000)];
  const records = commit(1, payloads, { key: 'k', headers: { colour: 'red' } });
  await writer.append(records);

  const replayed = new RecordView((await replayAll()).records);
  for (const sent = new RecordView(records); sent.start < records.length; sent.start = replayed.start = sent.end) {
    const unsealed = ({ bytes, start, end }: RecordView) => bytes.toString('latin1', start + 4, end);
    expect(unsealed(replayed)).toBe(unsealed(sent));
  }
  const messages = (await readPhysical(place)).slice(1);
  expect(messages.map(({ value }) => value)).toEqual(payloads);
  expect(new Set(messages.map(({ batch }) => batch)).size).toBe(1);
  expect(messages[1]).toMatchObject({
    key: '0:2',
    headers: { 'topicmux-tenant': 'acme', 'topicmux-topic': 'orders', 'topicmux-offset': '1', colour: 'red' },
  });
});

test('a deposed writer gets nothing accepted, and does not disturb its successor', async () => {
  const { claim, payloads } = await openPartition();
  const old = await claim('a');
  await old.writer.append(commit(1, ['first']));
  const next = await claim('b');

  await expect(old.writer.append(commit(2, ['stale']))).rejects.toMatchObject({ code: 'unavailable' });
  await next.writer.append(commit(2, ['second']));
  expect(await payloads()).toEqual(['first', 'second']);
});

test.each(['before', 'after'])('a commit counts once when the connection breaks %s Kafka has it', async (when) => {
  const { claim, payloads } = await openPartition();
  const { topic, writer } = await claim('a');
  const produce = topic.produce.bind(topic);
  let late: Buffer;
  topic.produce = async (partition, batch) => {
    topic.produce = produce;
    if (when === 'after') await produce(partition, batch);
    else late = batch;
    throw new Error('Connection closed');
  };

  await writer.append(commit(1, ['once']));
  // The first attempt may still arrive, long after its sender gave up.
  if (late) await produce(0, late);
  await writer.append(commit(2, ['next']));
  expect(await payloads()).toEqual(['once', 'next']);
});

test('a deposed writer cannot take the partition back by retrying', async () => {
  const { claim, payloads, replayAll } = await openPartition();
  const old = await claim('a');
  await claim('b');
  const produce = old.topic.produce.bind(old.topic);
  old.topic.produce = async () => {
    old.topic.produce = produce;
    throw new Error('Request timed out');
  };

  await expect(old.writer.append(commit(1, ['stale']))).rejects.toMatchObject({ code: 'unavailable' });
  expect((await replayAll()).position.owner.id).toBe('b');
  expect(await payloads()).toEqual([]);
});

test('verification ends only when dropped and rejected values are gone, even those that got no null', async () => {
  const { place, reader, claim, payloads } = await openPartition();
  const old = await claim('a');
  await old.writer.append(commit(1, ['secret-1', 'kept', 'secret-2']));
  const { writer } = await claim('b');
  await old.writer.append(commit(4, ['secret-3'])).catch(() => {});
  await writer.drop([1], Date.now());
  await verifyKept(reader, writer, [2]);
  expect(JSON.stringify(await readPhysical(place))).not.toContain('secret');
  expect(await payloads()).toEqual(['kept']);
  await expect.poll(async () => (await topicConfig(place))['max.compaction.lag.ms']).toBe('9223372036854775807');
});

const parts = (text: string) => [1, 2, 3].map((number) => `${text}-${number}`.padEnd(3000, '.'));

test('a commit of several batches counts whole, however it is fetched, and after some of it is cleaned', async () => {
  const { place, reader, claim, payloads } = await openPartition();
  const { writer } = await claim('a', 4000);
  await writer.append(commit(1, parts('part')));
  await writer.append(commit(4, ['next']));
  const stored = (await readPhysical(place)).filter(({ value }) => value.startsWith('part'));
  expect(new Set(stored.map(({ batch }) => batch)).size).toBe(3);

  const sequences = [];
  for (let position = startPosition(); position.offset < writer.position.offset; sequences.push(position.sequence)) {
    ({ position } = replay(position, (await reader.fetch(0, position.offset, { lane: 'test', maxBytes: 1 })).batches));
  }
  expect(sequences).toEqual([0, 0, 0, 0, 0, 3, 4]);
  await writer.drop([1, 3], Date.now());
  await verifyKept(reader, writer, [2, 4]);
  expect(await payloads()).toEqual([parts('part')[1], 'next']);
});

test('a commit of several batches that a claim interrupts never counts, and is erased', async () => {
  const { place, reader, claim, payloads } = await openPartition();
  const old = await claim('a', 4000);
  await old.writer.append(commit(1, ['first']));
  const produce = old.topic.produce.bind(old.topic);
  let next: PartitionWriter;
  old.topic.produce = async (partition, batch) => {
    if (batch.includes('secret-3')) next = (await claim('b')).writer;
    return produce(partition, batch);
  };

  await expect(old.writer.append(commit(2, parts('secret')))).rejects.toMatchObject({ code: 'unavailable' });
  expect(next.position.owedSinceMs).toBe(0);
  await next.append(commit(2, ['second']));
  await verifyKept(reader, next, [1, 2]);
  expect(JSON.stringify(await readPhysical(place))).not.toContain('secret');
  expect(await payloads()).toEqual(['first', 'second']);
});

test('the null for a rejected record does not drop the record that takes its sequence', async () => {
  const { claim, replayAll } = await openPartition();
  const old = await claim('a');
  await old.writer.append(commit(1, ['first']));
  const { writer } = await claim('b');
  await old.writer.append(commit(2, ['stale'])).catch(() => {});
  await writer.dropKeys(['0:2'], Date.now());
  await writer.append(commit(2, ['second']));
  expect(await replayAll()).toMatchObject({ dropped: [], position: { sequence: 2 } });
});
