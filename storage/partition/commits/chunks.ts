/**
 * How a Kafka group's commits lie in a partition's facts. This is a stored format.
 *
 * They are spread over a fixed number of chunks, so that a commit of many topics writes few records, and a commit of
 * one rewrites few entries. An entry has a topic's id and never its name.
 *
 * An early commit is an offset of 0 in a topic that did not exist yet.
 * It has a keyed hash of the name in place of an id.
 */
import type { CommitTarget } from '../../api/commits.js';
import { sortable } from '../../platform/numbers.js';
import { factKey } from '../../state/fact-keys.js';

export const COMMITS = 'commit';
export const VIEW_CHUNK = 'views';
export const EARLY_CHUNKS = 'early/';
const CHUNK_BITS = 6;

export type Entry = [id: number, offset: number, metadata?: string];

export function groupScope(tenant: number, group: number): string {
  return factKey(COMMITS, tenant, `${sortable(group)}/`);
}

/** Topic ids are often evenly spaced, so they are mixed first. */
export function chunkOf({ view }: CommitTarget, topicId: number): string {
  return view === undefined ? String(Math.imul(topicId, 0x9e3779b1) >>> (32 - CHUNK_BITS)) : VIEW_CHUNK;
}

export function earlyChunkOf(hash: number): string {
  return EARLY_CHUNKS + (hash % 2 ** CHUNK_BITS);
}

export function byId(entries: Entry[] = []): Map<number, Entry> {
  return new Map(entries.map((entry) => [entry[0], entry]));
}
