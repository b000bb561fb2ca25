/**
 * Reads many topics, each from its own offset. As many as there is time for share one turn of the event loop.
 *
 * A record goes straight from the log into its topic's batch. Keeping messages until the answer is written would cost
 * more in copies and garbage collection than reading them does.
 */
import type { TopicBatch, TopicRead, TopicSlice, TopicsRead } from '../../api/partition.js';
import { READ_SLICE_MS } from '../../api/scheduler.js';
import { MessageBatch } from '../../batch/message-batch.js';
import type { Uses } from '../../engine/parts.js';
import { BEHIND } from '../../erasure/deletion/lifetimes.js';
import { LoggedMessage } from '../../log/logged-message.js';
import type { TopicReader } from './topic-reader.js';
import type { TopicView } from './topic-view.js';

const MAX_TOPICS_PER_SLICE = 512;

interface Parts extends Uses<'clock' | 'log'> {
  view: TopicView;
  reader: TopicReader;
}

export async function readTopics({ view, reader, clock, log }: Parts, request: TopicsRead): Promise<TopicBatch[]> {
  const { tenant, limit, topics } = request;
  const { partition } = log.place;
  const results: TopicBatch[] = [];
  let bytesLeft = request.maxBytes;
  const isDone = (): boolean => results.length === topics.length || bytesLeft <= 0;
  const take = ({ state, startOffset, continueOffset }: TopicSlice, messages: MessageBatch): void => {
    const wasRead = startOffset === topics[results.length].offset && continueOffset > startOffset;
    const batch = wasRead ? messages.finish(continueOffset) : undefined;
    results.push({ state, batch });
    bytesLeft -= batch?.recordBytes ?? 0;
  };
  /** Returns a read that needs several slices: a member's, one across a long gap, or one that waits for the disk. */
  const takeSome = (): TopicRead | undefined | typeof BEHIND => {
    const endMs = clock.monotonic() + READ_SLICE_MS;
    for (let count = 0; count < MAX_TOPICS_PER_SLICE && !isDone(); count++) {
      const { topic, offset, maxBytes, subjectHash } = topics[results.length];
      const read = { tenant, topic, subjectHash, start: { offset }, limit, maxBytes: Math.min(maxBytes, bytesLeft) };
      if (subjectHash !== undefined) return read;
      const messages = new MessageBatch('topic');
      const missing: number[] = [];
      const slice = reader.slice(read, missing, (record) => messages.add(new LoggedMessage(partition, record)));
      if (slice === BEHIND) return BEHIND;
      const inGap = limit > 0 && messages.isEmpty && slice.continueOffset < (slice.state?.nextOffset ?? 0);
      if (inGap || missing.length > 0) return read;
      take(slice, messages);
      if (clock.monotonic() >= endMs) break;
    }
    return undefined;
  };
  while (!isDone()) {
    const longer = await view.slice(tenant, takeSome);
    const slice = longer && (await reader.read(longer));
    if (slice) take(slice, new MessageBatch('topic', slice.messages));
  }
  return results;
}
