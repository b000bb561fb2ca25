/**
 * Commits of offset 0 in topics that do not exist yet, which Kafka's clients are shown as empty ones.
 *
 * Invariant: an early commit holds no name and no metadata, so an erasure has nothing to remove from it. It counts only
 * where the group has no commit in the topic's current life, and it can make no consumer skip a message.
 */
import type { CommitTarget } from '../../api/commits.js';
import type { Uses } from '../../engine/parts.js';
import { byId, EARLY_CHUNKS, type Entry, earlyChunkOf, groupScope } from './chunks.js';

type Parts = Uses<'state' | 'flow' | 'keyedHash'>;

const NAMES_PER_SLICE = 256;

/** Most groups have none, and are spared the hashing. */
export function hasEarlyCommits({ state, flow }: Parts, tenant: number, group: number): Promise<boolean> {
  return flow.read(tenant, () => state.facts.list(groupScope(tenant, group) + EARLY_CHUNKS, { limit: 1 }).length > 0);
}

/** By chunk: the index of each target that is a topic and is `wanted`, and the hash of its name. */
export async function byEarlyChunk(
  { flow, keyedHash }: Parts,
  tenant: number,
  targets: CommitTarget[],
  wanted: (index: number) => boolean,
): Promise<Map<string, { index: number; hash: number }[]>> {
  const chunks = new Map<string, { index: number; hash: number }[]>();
  const indexes = [...targets.keys()].filter((index) => targets[index].view === undefined && wanted(index));
  const place = (index: number): { index: number; hash: number } => ({
    index,
    hash: Buffer.from(keyedHash(tenant, `commit ${targets[index].topic}`), 'base64url').readUIntBE(0, 6),
  });
  for (let start = 0; start < indexes.length; start += NAMES_PER_SLICE) {
    for (const placed of await flow.read(tenant, () => indexes.slice(start, start + NAMES_PER_SLICE).map(place))) {
      const chunk = earlyChunkOf(placed.hash);
      if (!chunks.get(chunk)?.push(placed)) chunks.set(chunk, [placed]);
    }
  }
  return chunks;
}

/** The indexes of those `wanted` targets that have an early commit. */
export async function findEarlyCommits(
  parts: Parts,
  tenant: number,
  group: number,
  targets: CommitTarget[],
  wanted: (index: number) => boolean,
): Promise<number[]> {
  const { state, flow } = parts;
  const found: number[] = [];
  if (!(await hasEarlyCommits(parts, tenant, group))) return found;
  for (const [chunk, places] of await byEarlyChunk(parts, tenant, targets, wanted)) {
    const entries = await flow.read(tenant, () => byId(state.facts.get<Entry[]>(groupScope(tenant, group) + chunk)));
    for (const { index, hash } of places) if (entries.has(hash)) found.push(index);
  }
  return found;
}
