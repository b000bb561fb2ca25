/**
 * Stores and finds the offsets that Kafka groups commit.
 *
 * Invariant: a topic with a commit has details, which is how its name is found from its id for as long as that life of
 * it lasts. No answer tells of a commit that is not yet durable.
 */
import type * as api from '../../api/commits.js';
import { storageFull } from '../../api/failures.js';
import { type Head, HeadFlag } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import { BEHIND } from '../../erasure/deletion/lifetimes.js';
import { parseFactKey } from '../../state/fact-keys.js';
import type { TopicView } from '../read/topic-view.js';
import { byId, COMMITS, chunkOf, EARLY_CHUNKS, type Entry, groupScope, VIEW_CHUNK } from './chunks.js';
import { byEarlyChunk, findEarlyCommits, hasEarlyCommits } from './early-commits.js';

type Parts = Uses<'log' | 'state' | 'journal' | 'committer' | 'flow' | 'space' | 'keyedHash'> & { view: TopicView };
type Range = Pick<api.Committed, 'topicId' | 'firstOffset' | 'nextOffset'> & { createdAt?: number };

/** What becomes of the entry with this id. A negative offset removes it. */
interface Change extends Pick<api.Commit, 'offset' | 'metadata'> {
  id: number;
  result: api.CommitResult;
  /** Whether the offset may be from an earlier life of the topic. */
  doubted?: boolean;
}

const NO_TOPIC: Range = { topicId: 0, firstOffset: 0, nextOffset: 0 };

const TOPICS_PER_SLICE = 256;
const CHUNKS_PER_SLICE = 16;
/** A chunk stops growing at this size. An entry without metadata takes about 20 bytes. */
const MAX_CHUNK_BYTES = { key: 1024 * 1024, token: 16 * 1024 };

export async function commitOffsets(parts: Parts, batch: api.CommitBatch): Promise<api.CommitResult[]> {
  const { journal, committer, flow, space } = parts;
  const { tenant, commits, doubtAfterMs = Infinity } = batch;
  await flow.waitForCapacity();
  let undetailed = false;
  const ranges = await rangesOf(parts, tenant, commits, (head) => {
    if (head.flags & HeadFlag.Detailed) return;
    if (space.full) undetailed = true;
    else journal.changeTopic(head, { details: {} });
  });
  if (undetailed) throw storageFull();
  const results = commits.map(({ topicId }, index): api.CommitResult => {
    const range = ranges[index];
    if (!range) return { outcome: 'missing', topicId: 0, nextOffset: 0 };
    const outcome = (topicId ?? range.topicId) === range.topicId ? 'stored' : 'stale';
    return { outcome, topicId: range.topicId, nextOffset: range.nextOffset };
  });
  for (const [chunk, indexes] of byChunk(commits, (index) => results[index].outcome === 'stored' && ranges[index])) {
    const changes = indexes.map((index): Change => {
      const { offset, metadata } = commits[index];
      const doubted = offset > 0 && (ranges[index]?.createdAt ?? 0) > doubtAfterMs;
      return { id: results[index].topicId, offset, metadata, result: results[index], doubted };
    });
    await changeChunk(parts, batch, chunk, changes);
  }
  await changeEarlyCommits(parts, batch, results);
  await committer.flush();
  return results;
}

/** Adds the batch's early commits, and removes those that its other commits replace. */
async function changeEarlyCommits(parts: Parts, batch: api.CommitBatch, results: api.CommitResult[]): Promise<void> {
  const { tenant, group, commits } = batch;
  const hasAny = await hasEarlyCommits(parts, tenant, group);
  const adds = (index: number): boolean => {
    const { early = false, offset, metadata } = commits[index];
    return early && offset === 0 && metadata === '' && results[index].outcome === 'missing';
  };
  const removes = (index: number): boolean =>
    results[index].outcome === 'stored' || (results[index].outcome === 'missing' && commits[index].offset < 0);
  const chunks = await byEarlyChunk(parts, tenant, commits, (index) => adds(index) || (hasAny && removes(index)));
  for (const [chunk, places] of chunks) {
    const changes = places.map(
      ({ index, hash }): Change => ({ id: hash, offset: adds(index) ? 0 : -1, metadata: '', result: results[index] }),
    );
    await changeChunk(parts, batch, chunk, changes);
  }
}

async function changeChunk(parts: Parts, batch: api.CommitBatch, chunk: string, changes: Change[]): Promise<void> {
  const { state, flow } = parts;
  await flow.waitForCapacity();
  // A deleted tenant's facts may have been cleared meanwhile.
  const staged = await flow.read(
    batch.tenant,
    () => !state.config.rules.tenant(batch.tenant) || stage(parts, batch, chunk, changes),
  );
  if (!staged) throw storageFull();
}

/** Returns false if there was something to write, and the disk is full. */
function stage(parts: Parts, { tenant, group, byToken }: api.CommitBatch, chunk: string, changes: Change[]): boolean {
  const key = groupScope(tenant, group) + chunk;
  const entries = byId(parts.state.facts.get<Entry[]>(key));
  const lives = (entry: Entry): boolean =>
    chunk === VIEW_CHUNK || chunk.startsWith(EARLY_CHUNKS) || isAlive(parts, tenant, entry);
  const countBefore = entries.size;
  let room = MAX_CHUNK_BYTES[byToken ? 'token' : 'key'];
  let changed = false;
  let pruned = false;
  const prune = (): void => {
    if (pruned) return;
    pruned = true;
    for (const entry of entries.values()) if (!lives(entry) && entries.delete(entry[0])) room += bytesOf(entry);
  };
  for (const entry of entries.values()) room -= bytesOf(entry);
  for (const { id, offset, metadata, result, doubted } of changes) {
    const old = entries.get(id);
    if (doubted && !old?.[1]) {
      result.outcome = 'doubtful';
      continue;
    }
    if (old || offset >= 0) result.outcome = 'stored';
    if (offset < 0) {
      changed = entries.delete(id) || changed;
      continue;
    }
    if (old?.[1] === offset && (old[2] ?? '') === metadata) continue;
    const entry: Entry = metadata === '' ? [id, offset] : [id, offset, metadata];
    const growth = bytesOf(entry) - (old ? bytesOf(old) : 0);
    if (growth > 0 && growth > room) prune();
    if (growth > 0 && growth > room) result.outcome = 'full';
    else if (metadata === '' || lives(entry)) {
      entries.set(id, entry);
      room -= growth;
      changed = true;
    }
  }
  if (!changed) return true;
  if (parts.space.full) return false;
  // The entries of ended topics go each time that the chunk doubles, which costs little for each topic.
  if (countBefore > 0 && Math.clz32(entries.size) < Math.clz32(countBefore)) prune();
  write(parts, key, [...entries.values()]);
  return true;
}

export async function findCommits(
  parts: Parts,
  tenant: number,
  group: number,
  targets: api.CommitTarget[],
): Promise<(api.Committed | undefined)[]> {
  const { state, committer, flow } = parts;
  const ranges = await rangesOf(parts, tenant, targets);
  const found: (api.Committed | undefined)[] = targets.map(() => undefined);
  for (const [chunk, indexes] of byChunk(targets, (index) => ranges[index])) {
    const entries = await flow.read(tenant, () => byId(state.facts.get<Entry[]>(groupScope(tenant, group) + chunk)));
    for (const index of indexes) {
      const range = ranges[index] as Range;
      found[index] = committed(targets[index], range, entries.get(range.topicId));
    }
  }
  const hasNone = (index: number): boolean => (found[index]?.offset ?? -1) < 0;
  for (const index of await findEarlyCommits(parts, tenant, group, targets, hasNone)) {
    found[index] = committed(targets[index], ranges[index] ?? NO_TOPIC, [0, 0]);
  }
  await committer.flush();
  return found;
}

export async function listCommits(parts: Parts, tenant: number, group: number): Promise<api.Committed[]> {
  const { state, committer, flow } = parts;
  const found: api.Committed[] = [];
  for (let after: string | undefined; ; ) {
    const [chunk] = await flow.read(tenant, () =>
      state.facts.list<Entry[]>(groupScope(tenant, group), { after, limit: 1 }),
    );
    if (!chunk) break;
    after = chunk.key;
    if (chunk.key.startsWith(EARLY_CHUNKS)) continue;
    for (let start = 0; start < chunk.value.length; start += TOPICS_PER_SLICE) {
      const entries = chunk.value.slice(start, start + TOPICS_PER_SLICE);
      const targets = await flow.read(tenant, () =>
        entries.map(([id]) =>
          chunk.key === VIEW_CHUNK ? { topic: '', view: id } : { topic: state.config.nameOf(tenant, id) ?? '' },
        ),
      );
      for (const [index, range] of (await rangesOf(parts, tenant, targets)).entries()) {
        if (range?.topicId === entries[index][0]) found.push(committed(targets[index], range, entries[index]));
      }
    }
  }
  await committer.flush();
  return found;
}

export async function dropCommits({ state, journal, committer }: Parts, tenant: number, group: number): Promise<void> {
  const scope = groupScope(tenant, group);
  for (const { key } of [...state.facts.listAll(scope)]) journal.deleteFact(scope + key);
  await committer.flush();
}

/** An erasure calls this first. A commit's metadata is a user's text about a topic, so it goes with that topic. */
export async function settleCommits(parts: Parts): Promise<void> {
  const { state, flow } = parts;
  const scope = `${COMMITS}/`;
  for (let after: string | undefined; ; await flow.pause()) {
    const chunks = state.facts.list<Entry[]>(scope, { after, limit: CHUNKS_PER_SLICE });
    if (chunks.length === 0) return;
    for (const { key, value: entries } of chunks) {
      after = key;
      if (key.endsWith(VIEW_CHUNK)) continue;
      const { tenant } = parseFactKey(scope + key);
      const kept = entries.filter((entry) => entry[2] === undefined || isAlive(parts, tenant, entry));
      if (kept.length < entries.length) write(parts, scope + key, kept);
    }
  }
}

/** One answer for each target, undefined for a missing topic. `visit` sees the head of each topic that exists. */
async function rangesOf(
  { log, state, view }: Parts,
  tenant: number,
  targets: api.CommitTarget[],
  visit?: (head: Head) => void,
): Promise<(Range | undefined)[]> {
  const ranges: (Range | undefined)[] = [];
  while (ranges.length < targets.length) {
    await view.slice(tenant, () => {
      for (const target of targets.slice(ranges.length, ranges.length + TOPICS_PER_SLICE)) {
        if (target.view !== undefined) {
          ranges.push({ topicId: target.view, firstOffset: 0, nextOffset: log.sequence + 1 });
          continue;
        }
        const head = target.topic === '' ? undefined : view.visible(state.catalog.named(tenant, target.topic));
        if (head === BEHIND) return BEHIND;
        ranges.push(head && view.stateOf(head, view.shownThrough(head)));
        if (head) visit?.(head);
      }
      return undefined;
    });
  }
  return ranges;
}

/** The indexes of the targets that have a range, by chunk. */
function byChunk(
  targets: api.CommitTarget[],
  rangeAt: (index: number) => Range | undefined | false,
): Map<string, number[]> {
  const chunks = new Map<string, number[]>();
  for (const [index, target] of targets.entries()) {
    const range = rangeAt(index);
    if (!range) continue;
    const chunk = chunkOf(target, range.topicId);
    if (!chunks.get(chunk)?.push(index)) chunks.set(chunk, [index]);
  }
  return chunks;
}

function committed({ topic, view }: api.CommitTarget, range: Range, entry: Entry | undefined): api.Committed {
  const { topicId, firstOffset, nextOffset } = range;
  return { topic, view, topicId, firstOffset, nextOffset, offset: entry?.[1] ?? -1, metadata: entry?.[2] ?? '' };
}

function isAlive({ state }: Parts, tenant: number, [topicId]: Entry): boolean {
  return state.config.nameOf(tenant, topicId) !== undefined;
}

/** It does not depend on the offset, so a group that is full can still move on in the topics that it has. */
function bytesOf([, , metadata]: Entry): number {
  return 20 + (metadata === undefined ? 0 : Buffer.byteLength(JSON.stringify(metadata)));
}

function write({ journal }: Parts, key: string, entries: Entry[]): void {
  if (entries.length > 0) journal.putFact(key, entries, { once: true });
  else journal.deleteFact(key);
}
