/**
 * The hash that places a topic in a partition: FNV-1a over the tenant id and the name, finished with
 * MurmurHash3's mixer. The manifest names it, and stored data depends on it: it can never change.
 */
export const TOPIC_HASH_NAME = 'fnv1a32-fmix';

export function topicHash(tenant: number, bytes: Uint8Array, start: number, end: number): number {
  let hash = Math.imul(0x811c9dc5 ^ tenant, 0x01000193);
  for (let at = start; at < end; at++) hash = Math.imul(hash ^ bytes[at], 0x01000193);
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return hash ^ (hash >>> 16);
}

/** The hash's top bits pick the partition, which leaves the low ones to hash tables within it. */
export function partitionOfHash(hash: number, partitions: number): number {
  return ((hash >>> 16) * partitions) >>> 16;
}

export function partitionOfTopic(tenant: number, topic: string, partitions: number): number {
  const bytes = Buffer.from(topic);
  return partitionOfHash(topicHash(tenant, bytes, 0, bytes.length), partitions);
}
