/** What both ways of using Kafka need of its client: batched publishing, reading without a group, and a group. */
import { randomUUID } from 'node:crypto';
import { Admin, Consumer, Producer } from '@platformatic/kafka';
import '../../../kafka/support/with-resolvers.js';
import { PAYLOAD } from '../../support/load.js';
import { HOST, PAID } from '../plan.js';
import { retry } from '../waiting.js';

/** A batch must stay under the broker's 1 MiB even if all of it goes to one partition. */
const BATCH = 2048;
const FETCH_BYTES = 2 ** 20;
const TIMEOUT_MS = 120_000;
const RETRY_MS = 50;
const HEADERS = new Map([[Buffer.from('type'), Buffer.from(PAID.type)]]);

export const isPaid = (record) => record.headers[0]?.[1].toString() === PAID.type;

function settings(port) {
  return {
    clientId: 'bench',
    bootstrapBrokers: [`${HOST}:${port}`],
    timeout: TIMEOUT_MS,
    requestTimeout: TIMEOUT_MS,
    // The Java client's value. The default would fetch every topic's metadata each 5 s.
    metadataMaxAge: 300_000,
    retries: TIMEOUT_MS / RETRY_MS,
    retryDelay: RETRY_MS,
  };
}

export function openKafka(port) {
  const admin = new Admin(settings(port));
  const producer = new Producer({ ...settings(port), acks: -1 });
  const consumer = new Consumer({ ...settings(port), groupId: randomUUID() });
  let batch;
  let requests = 0;
  let closed = false;

  function send() {
    const { messages, resolve, reject } = batch;
    batch = undefined;
    requests++;
    producer.send({ messages }, (error) => {
      requests--;
      if (error) reject(error);
      else resolve();
      sendIfIdle();
    });
  }

  function sendIfIdle() {
    if (batch && requests === 0) send();
  }

  /** `partitions` narrows each topic to those numbers. A place's `next` is where its reading goes on. */
  async function placesOf(topics, partitions) {
    const metadata = await consumer.metadata({ topics });
    const ends = await consumer.listOffsets({ topics });
    return topics.flatMap((topic) =>
      ends
        .get(topic)
        .map((end, partition) => ({ topicId: metadata.topics.get(topic).id, partition, next: 0n, end }))
        .filter(({ partition }) => partitions?.includes(partition) ?? true),
    );
  }

  async function fetch(places, onRecord) {
    const byTopic = new Map();
    for (const place of places) byTopic.set(place.topicId, [...(byTopic.get(place.topicId) ?? []), place]);
    const topics = [...byTopic].map(([topicId, ofTopic]) => ({
      topicId,
      partitions: ofTopic.map(({ partition, next }) => ({
        partition,
        fetchOffset: next,
        partitionMaxBytes: FETCH_BYTES,
        currentLeaderEpoch: -1,
        lastFetchedEpoch: -1,
      })),
    }));
    for (const { topicId, partitions } of (await consumer.fetch({ node: 0, topics, maxWaitTime: 200 })).responses) {
      for (const { partitionIndex, records: batches } of partitions) {
        const place = byTopic.get(topicId).find(({ partition }) => partition === partitionIndex);
        for (const { firstOffset, lastOffsetDelta, records } of batches ?? []) {
          for (const record of records) onRecord(record);
          place.next = firstOffset + BigInt(lastOffsetDelta + 1);
        }
      }
    }
  }

  return {
    admin,

    /** Waits until the broker leads them. A batch sent sooner would be refused in part, and stored twice in part. */
    async createTopics(topics, partitions) {
      await admin.createTopics({ topics, partitions, replicas: 1 });
      await retry(() => placesOf(topics));
    },

    /**
     * The client sends a request for each call, so publishes are gathered as the Java producer gathers them: a batch
     * leaves when it is full, or when no other awaits its answer.
     */
    publish(topic, key, paid) {
      if (!batch) {
        batch = { messages: [], ...Promise.withResolvers() };
        queueMicrotask(sendIfIdle);
      }
      const { messages, promise } = batch;
      if (messages.push({ topic, key, value: PAYLOAD, headers: paid ? HEADERS : undefined }) === BATCH) send();
      return promise;
    },

    async count(topics) {
      return (await placesOf(topics)).reduce((sum, { end }) => sum + Number(end), 0);
    },

    async read(topics, { partitions, keep = () => true } = {}) {
      let count = 0;
      let places = topics.length > 0 ? await placesOf(topics, partitions) : [];
      for (;;) {
        places = places.filter(({ next, end }) => next < end);
        if (places.length === 0) return count;
        await fetch(places, (record) => keep(record) && count++);
      }
    },

    async follow(topic, partition, onRecord) {
      const places = (await placesOf([topic], [partition])).map((place) => ({ ...place, next: place.end }));
      (async () => {
        while (!closed) await fetch(places, onRecord);
      })().catch((error) => closed || Promise.reject(error));
    },

    async group(topics) {
      return async (more) => {
        const options = { mode: 'earliest', autocommit: 1000, maxWaitTime: 200, maxBytes: 2 * FETCH_BYTES };
        for await (const message of await consumer.consume({ topics, ...options })) {
          if (!more()) return message.commit();
        }
      };
    },

    async close() {
      closed = true;
      await Promise.all([admin.close(), producer.close(), consumer.close(true)]);
    },
  };
}
