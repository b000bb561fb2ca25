/** A Kafka group's lag. A topic's offsets tell that, but a view's have gaps, so its messages are counted. */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { KafkaGroupOffset } from '../../../sdk/protocol/kafka-groups.js';
import type { Committed } from '../../../storage/api/commits.js';
import type { Caller } from '../api/caller.js';
import type { MessagingService } from '../messaging/service.js';
import type { ViewDirectory } from '../views/directory.js';
import type { TopicPartition } from './service.js';

export interface LagParts {
  views: ViewDirectory;
  messaging: Pick<MessagingService, 'openView'>;
}

type Found = Committed & TopicPartition;
type Lag = Pick<KafkaGroupOffset, 'lag' | 'lagIsLowerBound'>;

export async function withLag(parts: LagParts, caller: Caller, commits: Found[]): Promise<KafkaGroupOffset[]> {
  const offsets: KafkaGroupOffset[] = [];
  for (const commit of commits) {
    const { topic, partition, offset, metadata, nextOffset } = commit;
    offsets.push({ topic, partition, offset, metadata, nextOffset, ...(await lagBefore(parts, caller, commit)) });
  }
  return offsets;
}

/** What is left to read below the offset `end`. */
export async function lagBefore(parts: LagParts, caller: Caller, commit: Found, end = Infinity): Promise<Lag> {
  const { views, messaging } = parts;
  const start = Math.max(commit.offset, commit.firstOffset);
  const span = Math.max(0, Math.min(end, commit.nextOffset) - start);
  if (commit.view === undefined || span === 0) return { lag: span };
  const view = views.find(caller, commit.topic);
  if (!view || view instanceof TopicmuxError) return { lag: 0, lagIsLowerBound: true };
  const reader = await messaging.openView(caller, view);
  try {
    const { count, exact } = await reader.count(commit.partition, start, end);
    return exact ? { lag: count } : { lag: count, lagIsLowerBound: true };
  } catch (error) {
    // A client can commit an offset that the log has lost.
    if (error instanceof TopicmuxError && error.code === 'cursor_expired') return { lag: 0, lagIsLowerBound: true };
    throw error;
  } finally {
    reader.close();
  }
}
