/** The physical topic from outside, through ordinary clients and none of topicmux's code. */
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { Admin, Consumer } from '@platformatic/kafka';
import { expect, inject } from 'vitest';
import './with-resolvers.js';

export interface Place {
  kafka: string;
  kafkaTopic: string;
}

/** A new topic's name, on the shared broker unless told otherwise. */
export function newPlace(kafka: string = inject('kafka')): Place {
  return { kafka, kafkaTopic: `test-${randomUUID()}` };
}

export async function withAdmin<T>({ kafka }: Place, use: (admin: Admin) => Promise<T>) {
  const admin = new Admin({ clientId: 'test', bootstrapBrokers: kafka.split(',') });
  try {
    return await use(admin);
  } finally {
    await admin.close();
  }
}

export async function topicConfig(place: Place) {
  const resources = [{ resourceType: 2 as const, resourceName: place.kafkaTopic }];
  const [{ configs }] = await withAdmin(place, (admin) => admin.describeConfigs({ resources }));
  return Object.fromEntries(configs.map(({ name, value }) => [name, value]));
}

export async function partitionsOf(place: Place) {
  const { topics } = await withAdmin(place, (admin) => admin.metadata({ topics: [place.kafkaTopic] }));
  return topics.get(place.kafkaTopic).partitions;
}

/** Every record that is in the topic now, from the start. Keys, values and headers are read as Latin-1. */
export async function readPhysical({ kafka, kafkaTopic }: Place) {
  const consumer = new Consumer({ clientId: 'test', groupId: 'unused', bootstrapBrokers: kafka.split(',') });
  const text = (bytes: Buffer | null) => bytes?.toString('latin1') ?? null;
  const found = [];
  try {
    const { id: topicId, partitions } = (await consumer.metadata({ topics: [kafkaTopic] })).topics.get(kafkaTopic);
    const ends = (await consumer.listOffsets({ topics: [kafkaTopic] })).get(kafkaTopic);
    for (const [partition, { leader: node }] of partitions.entries()) {
      for (let fetchOffset = 0n; fetchOffset < ends[partition]; ) {
        const from = {
          partition,
          fetchOffset,
          currentLeaderEpoch: -1,
          lastFetchedEpoch: -1,
          partitionMaxBytes: 2 ** 22,
        };
        const { responses } = await consumer.fetch({
          node,
          maxWaitTime: 100,
          topics: [{ topicId, partitions: [from] }],
        });
        for (const { firstOffset, lastOffsetDelta, records } of responses[0]?.partitions[0].records ?? []) {
          for (const { key, value, headers, offsetDelta } of records) {
            found.push({
              partition,
              batch: Number(firstOffset),
              offset: Number(firstOffset) + offsetDelta,
              key: text(key),
              value: text(value),
              headers: Object.fromEntries(headers.map((header) => header.map(text))),
            });
          }
          fetchOffset = firstOffset + BigInt(lastOffsetDelta + 1);
        }
      }
    }
  } finally {
    await consumer.close();
  }
  return found;
}

/** Makes the topic as an operator would. Resolves with its place once it has leaders. */
export async function createTopic(place: Place, partitions: number, config: Record<string, unknown>, replicas = 1) {
  const configs = Object.entries(config).map(([name, value]) => ({ name, value: String(value) }));
  await withAdmin(place, (admin) => admin.createTopics({ topics: [place.kafkaTopic], partitions, replicas, configs }));
  await expect.poll(() => partitionsOf(place)).toHaveLength(partitions);
  return place;
}

export async function changeConfig(place: Place, config: Record<string, unknown>) {
  const configs = Object.entries(config).map(([name, value]) => ({ name, value: String(value), configOperation: 0 }));
  const resources = [{ resourceType: 2 as const, resourceName: place.kafkaTopic, configs }];
  await withAdmin(place, (admin) => admin.incrementalAlterConfigs({ resources }));
}

export async function keysHolding(place: Place, marker: string) {
  return (await readPhysical(place)).filter((record) => JSON.stringify(record).includes(marker)).map(({ key }) => key);
}

/** Whether some value has been written a null, and the partition's owner has since seen that none is left. */
export async function isVerified(place: Place, partition = 0) {
  const note = (await readPhysical(place)).findLast(
    (record) => record.partition === partition && record.key === 'owed',
  );
  return note !== undefined && JSON.parse(note.value).sinceMs === null;
}

/** Writes `key=value` lines with kcat, as another program would. */
export function writeStrays({ kafka, kafkaTopic }: Place, partition: number, codec: string, lines: string[]) {
  const options = ['-P', '-b', kafka, '-t', kafkaTopic, '-p', String(partition), '-z', codec, '-K', '='];
  execFileSync('kcat', options, { input: lines.join('\n') });
}
