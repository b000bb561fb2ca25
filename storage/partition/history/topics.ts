/** Topics and their messages, on their way out to an exact export and back in. `api/history.ts` has the promises. */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Commit } from '../../api/commits.js';
import type { PartitionHistory, TopicShape, TopicsPage } from '../../api/history.js';
import type { Draft } from '../../api/message.js';
import type { TopicState, Usage } from '../../api/partition.js';
import type { TenantRules } from '../../api/rules.js';
import { topicHash } from '../../api/topic-hash.js';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import type { Lifetimes } from '../../erasure/deletion/lifetimes.js';
import { Column, type Entry, type SeekColumn } from '../../index/entry.js';
import { countedLength, encodeFields } from '../../log/extensions.js';
import { listCommits } from '../commits/commits.js';
import { hasEarlyCommits } from '../commits/early-commits.js';
import type { PartitionPublisher } from '../publish/publisher.js';
import type { TopicView } from '../read/topic-view.js';

interface Parts extends Uses<'log' | 'state' | 'journal' | 'committer' | 'flow' | 'signal' | 'space' | 'keyedHash'> {
  lifetimes: Lifetimes;
  publisher: PartitionPublisher;
  view: TopicView;
}

const COMMITS_PER_SLICE = 256;

/** The topic's first entry whose `column` is at least `from`, or going backwards its last one that is less. */
export function entryNear(
  { state }: Uses<'state'>,
  topic: Head,
  column: SeekColumn,
  from: number,
  backwards = false,
): Entry | undefined {
  let found: Entry | undefined;
  state.index.walk({ topic, column, from, backwards }, (entry) => {
    found = entry;
    return false;
  });
  return found;
}

export async function listTopicsAt(
  parts: Parts,
  ...[tenant, through, range]: Parameters<PartitionHistory['listTopicsAt']>
): Promise<TopicsPage> {
  const listed = await parts.view.list(tenant, { prefix: '', ...range });
  const asItWas = (topic: TopicState): TopicState => {
    const later = firstAfter(parts, tenant, topic, through);
    if (!later) return topic;
    const firstOffset = Math.min(topic.firstOffset, later.offset);
    return { ...topic, firstOffset, nextOffset: later.offset, sealed: false };
  };
  const topics = await parts.view.slice(tenant, () => listed.filter(({ topicId }) => topicId <= through).map(asItWas));
  return { topics, next: listed.length === range.limit ? listed.at(-1)?.topic : undefined };
}

export async function listCommitsAt(
  parts: Parts,
  ...[tenant, group, through]: Parameters<PartitionHistory['listCommitsAt']>
): ReturnType<PartitionHistory['listCommitsAt']> {
  const all = await listCommits(parts, tenant, group);
  const listed = all.filter(({ view, topicId }) => view === undefined && topicId <= through);
  const commits: Commit[] = [];
  for (let first = 0; first < listed.length; first += COMMITS_PER_SLICE) {
    const slice = await parts.view.slice(tenant, () =>
      listed.slice(first, first + COMMITS_PER_SLICE).map(({ topic, topicId, offset, metadata }) => {
        const end = firstAfter(parts, tenant, { topic, topicId }, through)?.offset ?? offset;
        return { topic, offset: Math.min(offset, end), metadata };
      }),
    );
    commits.push(...slice);
  }
  return { commits, hasEarly: await hasEarlyCommits(parts, tenant, group) };
}

function firstAfter(
  parts: Parts,
  tenant: number,
  { topic, topicId }: Pick<TopicState, 'topic' | 'topicId'>,
  sequence: number,
): Entry | undefined {
  const head = parts.state.catalog.named(tenant, topic);
  const grown = head?.topicId === topicId && head.lastSequence > sequence;
  return grown ? entryNear(parts, head, Column.Sequence, sequence + 1) : undefined;
}

export function restoreMessages(parts: Parts, tenant: number, drafts: Draft[], offsets: number[]): Promise<void> {
  const { state, journal, lifetimes } = parts;
  return restoreEach(parts, tenant, drafts, (draft, index, rules) => {
    const { topicBytes, topicStart, topicEnd, options } = draft;
    draft.hash = topicHash(tenant, topicBytes, topicStart, topicEnd);
    const head = lifetimes.forWriting(state.catalog.find(tenant, topicBytes, topicStart, topicEnd));
    if (head && offsets[index] < head.nextOffset) return undefined;
    if (head && (head.sealed || (options?.timestamp ?? Infinity) < head.lastPublishAt)) {
      const problem = `The message at offset ${offsets[index]} of ${quote(draft.topic)} is out of order`;
      return new TopicmuxError('invalid_request', `${problem}. The export has been changed: make it again.`);
    }
    const extensions = encodeFields(options);
    const storedBytes = draft.payloadEnd - draft.payloadStart + countedLength(extensions);
    const refusal = lackOfRoom(parts, tenant, { topics: head ? 0 : 1, storedBytes });
    if (refusal) return refusal;
    const settings = head ? state.config.settingsOf(head, rules) : state.config.settingsFor(draft.topic, rules);
    // The exporter's clock may have been a moment ahead, and a message's time is never later than the log's.
    const time = Math.max(journal.now(), options?.timestamp ?? 0);
    journal.message(tenant, draft, extensions, head, settings, time, undefined, offsets[index]);
    if (head && options?.replaces !== undefined) removeVersions(parts, head, [options.replaces, options.original]);
    return undefined;
  });
}

/** The export has an earlier version of a message if that was edited after it was sent. */
function removeVersions(parts: Parts, head: Head, offsets: (number | undefined)[]): void {
  for (const offset of offsets) {
    const entry = offset === undefined ? undefined : entryNear(parts, head, Column.Offset, offset);
    if (entry && entry.offset === offset && parts.state.holdsEntry(head, entry)) {
      parts.journal.removeMessages(head, [entry]);
    }
  }
}

export async function restoreTopics(
  parts: Parts,
  ...[tenant, topics]: Parameters<PartitionHistory['restoreTopics']>
): Promise<number[]> {
  const { state, journal, lifetimes } = parts;
  const ids: number[] = [];
  await restoreEach(parts, tenant, topics, ({ topic, shape }) => {
    if (!lifetimes.forWriting(state.catalog.named(tenant, topic))) {
      const refusal = lackOfRoom(parts, tenant, { topics: 1, storedBytes: 0 });
      if (refusal) return refusal;
      journal.createTopic(tenant, topic, undefined);
    }
    const head = state.catalog.named(tenant, topic) as Head;
    ids.push(head.topicId);
    if (shape) reshape(parts, head, shape);
    return undefined;
  });
  return ids;
}

/** The shape was read after the messages were, so its floor may have risen above some. Those stay. */
function reshape(parts: Parts, head: Head, { settings, ...shape }: TopicShape): void {
  const { state, journal, lifetimes } = parts;
  const nextOffset = Math.max(head.nextOffset, shape.nextOffset);
  const oldest = entryNear(parts, head, Column.Offset, head.firstOffset)?.offset ?? nextOffset;
  const details = state.config.detailsOf(head);
  journal.changeTopic(head, {
    firstOffset: Math.max(head.firstOffset, Math.min(shape.firstOffset, oldest)),
    nextOffset,
    sealed: head.sealed || shape.sealed,
    createdAt: shape.createdAt,
    lastPublishAt: Math.max(head.lastPublishAt, shape.lastPublishAt ?? 0),
    details: Object.keys(settings).length > 0 ? { ...details, settings } : details,
  });
  lifetimes.review(head);
}

/** Stages the items in order, up to the first for which `stage` returns a refusal. */
async function restoreEach<T>(
  { state, journal, committer, flow, signal, publisher }: Parts,
  tenant: number,
  items: T[],
  stage: (item: T, index: number, rules: TenantRules) => TopicmuxError | undefined,
): Promise<void> {
  await flow.waitForCapacity();
  let refusal: TopicmuxError | undefined;
  await publisher.withUsage(tenant, () => {
    signal.throwIfAborted();
    const rules = state.config.rules.tenant(tenant);
    if (!rules) throw new TopicmuxError('not_found', 'The tenant has been deleted.');
    state.catalog.trim();
    journal.atomically(() => {
      for (let index = 0; index < items.length && !refusal; index++) refusal = stage(items[index], index, rules);
    });
  });
  await committer.flush();
  if (refusal) throw refusal;
}

function lackOfRoom({ publisher }: Parts, tenant: number, needed: Usage): TopicmuxError | undefined {
  try {
    publisher.requireRoom(tenant, needed);
    return undefined;
  } catch (error) {
    if (error instanceof TopicmuxError) return error;
    throw error;
  }
}
