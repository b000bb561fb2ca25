/** Deletion finds messages by reading them as a client would. The partition gives it these readers. */
import type { ManyRead, ManySlice, TopicRead, TopicSlice } from '../../api/partition.js';

/** How much background work reads at a time. */
export const MESSAGE_SLICE = { limit: 512, maxBytes: 2 ** 20 };

export interface ReadsTopic {
  read(request: TopicRead): Promise<TopicSlice>;
}

export interface ReadsMany {
  /** With `covered`, it also returns the messages that a tombstone hides and a sweep has yet to remove. */
  read(request: ManyRead, options?: { covered: boolean }): Promise<ManySlice>;
}
