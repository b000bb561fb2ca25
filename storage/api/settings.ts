/** How a store behaves. Only `partitions` is fixed by the data; the rest may differ from one start to the next. */
export interface StoreSettings {
  /** Undefined accepts what the data has, or one of the defaults below for new data. */
  partitions: number | undefined;
  segmentBytes: number;
  /** The budget for topic heads in memory, over all partitions. */
  cacheBytes: number;
  /** Records between checkpoints, over all partitions. It bounds the index in memory and the replay after a crash. */
  checkpointRecords: number;
  dedupeWindowMs: number;
  eraseWithinMs: number;
  keyDeleteRetentionMs: number;
  /** How many keys of a topic its compaction holds in memory. The rest go through a scratch file. */
  keysInMemory: number;
  /** Bytes of segments that compaction reads each second, over all partitions. */
  compactionBytesPerSecond: number;
  /** When compaction may start unasked, in minutes after midnight UTC. It may wrap. Undefined means at any time. */
  compactionWindow: { startMinute: number; endMinute: number } | undefined;
}

export const DEFAULT_PARTITIONS = 4;
/** A cluster can grow only while each node has a partition to own. */
export const DEFAULT_CLUSTER_PARTITIONS = 16;
export const MAX_PARTITIONS = 64;
export const MIN_SEGMENT_BYTES = 1024;
export const MAX_SEGMENT_BYTES = 2 ** 30;

export const DEFAULT_STORE_SETTINGS: StoreSettings = {
  partitions: undefined,
  segmentBytes: 64 * 2 ** 20,
  cacheBytes: 176 * 2 ** 20,
  checkpointRecords: 2 ** 19,
  dedupeWindowMs: 5 * 60_000,
  eraseWithinMs: 24 * 3_600_000,
  keyDeleteRetentionMs: 24 * 3_600_000,
  keysInMemory: 2 ** 17,
  compactionBytesPerSecond: 32 * 2 ** 20,
  compactionWindow: undefined,
};
