/** Finds how far some topics go, from the logs alone. */
import { formatGeneration, parseGeneration } from '../../sdk/protocol/names.js';
import { RecordType, type RecordView } from '../log/record.js';
import type { LogPlace } from '../log/segment.js';
import { decodeSnapshot } from '../state/topic-snapshot.js';
import { inspectLog } from './inspect-log.js';
import { PinnedLog } from './pinned-log.js';

/** The next offset of each of these generations that the logs know. */
export function findNextOffsets(places: LogPlace[], generations: string[]): Map<string, number> {
  const wanted = generations.map(parseGeneration);
  const offsets = new Map<string, number>();
  for (const place of places) {
    const topicIds = new Set(
      wanted.filter(({ partition }) => partition === place.partition).map(({ topicId }) => topicId),
    );
    if (topicIds.size === 0) continue;
    const note = (record: RecordView): void => {
      const { type, topicId } = record;
      if ((type !== RecordType.Message && type !== RecordType.Topic) || !topicIds.has(topicId)) return;
      const nextOffset = type === RecordType.Message ? record.offset + 1 : decodeSnapshot(record.payload).nextOffset;
      offsets.set(formatGeneration(place.partition, topicId), nextOffset);
    };
    const log = new PinnedLog(place);
    try {
      inspectLog(log, { scanned: () => {}, record: note });
    } finally {
      log.close();
    }
  }
  return offsets;
}
