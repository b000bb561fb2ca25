/** Data in which what must go and what must stay share topics and segments, with a marker in each of its parts. */

export const DOOMED = 'DOOMED';

export function message(topic: string, mark: string, index: number, fields = {}) {
  return {
    topic,
    data: { text: `${mark}-payload-${index}`, padding: 'x'.repeat(index % 90) },
    key: `${mark}-key`,
    id: `${mark}-id-${index}`,
    publisher: `${mark}-publisher`,
    headers: { [`${mark}-name`]: `${mark}-value` },
    ...fields,
  };
}

/** `count` doomed messages, each followed by one that must stay. */
export function interleaved(
  count: number,
  doomedTopic: (index: number) => string,
  keptTopic: (index: number) => string,
) {
  return Array.from({ length: count }, (_, index) => [
    message(doomedTopic(index), DOOMED, index),
    message(keptTopic(index), 'kept', index),
  ]).flat();
}

export function isDoomed({ dataBase64 }) {
  return Buffer.from(dataBase64, 'base64').includes(DOOMED);
}

const rooms = (index: number) => `room.${index % 5}`;

/** Each kind of deletion: what to publish, and the request that removes exactly the doomed messages. */
export const DELETIONS = {
  'a topic': { messages: interleaved(60, () => 'room.gone', rooms), path: '/v1/topics/room.gone?' },
  'a pattern': {
    messages: interleaved(
      60,
      (index) => `user.42.${DOOMED}-name-${index % 20}`,
      (index) => `user.420.${index % 5}`,
    ),
    path: '/v1/topics?match=user.42.**&',
  },
  'a key': {
    messages: interleaved(60, rooms, rooms),
    path: `/v1/messages?topics=room.*&key=${DOOMED}-key&`,
  },
  'a publisher': {
    messages: interleaved(60, rooms, rooms),
    path: `/v1/messages?topics=room.0,room.1,room.2,room.3,room.4&publisher=${DOOMED}-publisher&`,
  },
  'one message': {
    messages: Array.from({ length: 60 }, (_, index) => message('room', index === 31 ? DOOMED : 'kept', index)),
    path: '/v1/topics/room/messages/31?',
  },
  'the oldest messages': {
    messages: Array.from({ length: 60 }, (_, index) => message('room', index < 31 ? DOOMED : 'kept', index)),
    path: '/v1/topics/room/messages?before=31&',
  },
};

/** Small segments and frequent checkpoints, so that a little data reaches every kind of file. */
export const SMALL_STORE = { segmentSize: '4KiB', checkpointRecords: 40, partitions: 2 };

export function inBatches<T>(items: T[], size = 12): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, index) =>
    items.slice(index * size, (index + 1) * size),
  );
}
