/** Topics as one subject's memberships show them. */
import type { MemberSelection } from '../../api/members.js';
import type { TopicRange, TopicState } from '../../api/partition.js';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import { BEHIND } from '../../erasure/deletion/lifetimes.js';
import { Column } from '../../index/entry.js';
import { fieldsOf } from '../../log/extensions.js';
import type { RecordView } from '../../log/record.js';
import { countedBytes } from '../../state/topics.js';
import type { TopicView } from './topic-view.js';

type Parts = Uses<'state' | 'log' | 'committer'> & { view: TopicView };

/** A topic, and the first offset that a member may read. */
interface Found {
  whole: TopicState;
  from: number;
}

const ENTRIES_PER_SLICE = 8192;
const TOPICS_PER_SLICE = 128;

/** The first offset that a subject may read, or undefined if it is not a member, or not yet durably. */
export function firstReadable(
  { state, log }: Uses<'state' | 'log'>,
  head: Head,
  subjectHash: string,
): number | undefined {
  const membership = state.memberships.of(head, subjectHash);
  return membership && membership.since <= log.sequence ? (membership.from ?? 0) : undefined;
}

/** Whether a member who reads from an offset on gets this message. An edit of an earlier one would show its text. */
export function beginsFrom(record: RecordView, from: number): boolean {
  return from === 0 || (record.offset >= from && (fieldsOf(record)?.original ?? from) >= from);
}

/** A read that a staged removal has narrowed must not be answered before that removal is durable. */
export async function settleMemberships({ state, log, committer }: Uses<'state' | 'log' | 'committer'>): Promise<void> {
  if (state.memberships.lastChange > log.sequence) await committer.flush();
}

/**
 * Says which messages a many-topic read takes through memberships. It remembers its answers, so it serves one slice.
 */
export class MemberFilter {
  readonly #parts: Uses<'state' | 'log'>;
  readonly #subjectHash: string;
  readonly #firstOffsets = new Map<number, number>();

  constructor(parts: Uses<'state' | 'log'>, { subjectHash }: MemberSelection) {
    this.#parts = parts;
    this.#subjectHash = subjectHash;
  }

  shows(head: Head, record: RecordView): boolean {
    let first = this.#firstOffsets.get(head.topicId);
    if (first === undefined) {
      first = firstReadable(this.#parts, head, this.#subjectHash) ?? Infinity;
      this.#firstOffsets.set(head.topicId, first);
    }
    return beginsFrom(record, first);
  }
}

/** Undefined unless the subject is a member of the topic. */
export async function describeAsMember(
  parts: Parts,
  tenant: number,
  topic: string,
  subjectHash: string,
): Promise<TopicState | undefined> {
  const found = await parts.view.slice(tenant, () => findAsMember(parts, tenant, topic, subjectHash));
  await settleMemberships(parts);
  return found && describeFrom(parts, tenant, found.whole, found.from);
}

/** Up to `limit` of the subject's topics, in byte order of their names. Fewer means that there are no more. */
export async function listAsMember(
  parts: Parts,
  tenant: number,
  range: TopicRange,
  subjectHash: string,
): Promise<TopicState[]> {
  const states: TopicState[] = [];
  for (let { after } = range; states.length < range.limit; ) {
    const limit = Math.min(range.limit - states.length, TOPICS_PER_SLICE);
    const page = await parts.view.slice(tenant, () => {
      const names = parts.state.memberships
        .ofSubject(tenant, subjectHash, { ...range, after, limit })
        .map(({ topic }) => topic);
      const found = names.map((topic) => {
        const listing = parts.view.listing(parts.state.catalog.named(tenant, topic), range);
        const each = listing && findAsMember(parts, tenant, topic, subjectHash);
        if (each && each !== BEHIND) Object.assign(each.whole, listing);
        return each;
      });
      return found.includes(BEHIND) ? BEHIND : { found: found as (Found | undefined)[], next: names[limit - 1] };
    });
    for (const each of page.found) if (each) states.push(await describeFrom(parts, tenant, each.whole, each.from));
    after = page.next;
    if (after === undefined) break;
  }
  await settleMemberships(parts);
  return states;
}

function findAsMember(
  parts: Parts,
  tenant: number,
  topic: string,
  subjectHash: string,
): Found | undefined | typeof BEHIND {
  const head = parts.view.visible(parts.state.catalog.named(tenant, topic));
  if (head === BEHIND || !head) return head;
  const from = firstReadable(parts, head, subjectHash);
  return from === undefined ? undefined : { whole: parts.view.stateOf(head, parts.view.shownThrough(head)), from };
}

/** A topic as if it began at the offset `from`. It counts whichever part is shorter: the hidden or the shown. */
async function describeFrom(
  { state, view }: Parts,
  tenant: number,
  whole: TopicState,
  from: number,
): Promise<TopicState> {
  if (from <= whole.firstOffset) return whole;
  const firstOffset = Math.min(from, whole.nextOffset);
  const countsHidden = firstOffset - whole.firstOffset < whole.nextOffset - firstOffset;
  const end = countsHidden ? firstOffset : whole.nextOffset;
  let next = countsHidden ? whole.firstOffset : firstOffset;
  let messages = 0;
  let bytes = 0;
  while (next < end) {
    next = await view.slice(tenant, () => {
      const head = view.visible(state.catalog.named(tenant, whole.topic));
      if (head === BEHIND) return BEHIND;
      if (head?.topicId !== whole.topicId) return end;
      const stop = Math.min(end, next + ENTRIES_PER_SLICE);
      let following = end;
      state.index.walk({ topic: head, column: Column.Offset, from: next }, (entry) => {
        if (entry.offset >= stop) {
          following = entry.offset;
          return false;
        }
        if (!state.holds(head, entry)) return true;
        messages++;
        bytes += countedBytes(head, entry);
        return true;
      });
      return following;
    });
  }
  return {
    ...whole,
    firstOffset,
    messages: countsHidden ? whole.messages - messages : messages,
    bytes: countsHidden ? whole.bytes - bytes : bytes,
    lastPublishAt: firstOffset < whole.nextOffset ? whole.lastPublishAt : null,
  };
}
