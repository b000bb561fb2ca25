/** Works out, for each of a subject's topics, its last message and how many messages are unread. */
import { LRUCache } from 'lru-cache';
import { isRetraction } from '../../../sdk/protocol/export.js';
import { type InboxEntry, MAX_UNREAD, type Membership } from '../../api/members.js';
import type { MessageFields, StoredMessage } from '../../api/message.js';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import { BEHIND } from '../../erasure/deletion/lifetimes.js';
import { Column } from '../../index/entry.js';
import { fieldsOf } from '../../log/extensions.js';
import { LoggedMessage } from '../../log/logged-message.js';
import type { RecordView } from '../../log/record.js';
import { RecordFetcher } from '../read/record-fetcher.js';
import { SliceBuilder } from '../read/slice-builder.js';
import type { TopicView } from '../read/topic-view.js';
import type { MemberReader } from './reader.js';

interface Parts extends Uses<'log' | 'state' | 'clock'> {
  view: TopicView;
  members: MemberReader;
}

/** The offsets from `start` up to, but not including, `end`. */
interface Stretch {
  start: number;
  end: number;
}

/** One topic's walk from its newest message backwards, which can span slices. */
interface Walk {
  entry: InboxEntry;
  before: number;
  /** The stretch without an unread message that the walk is in. */
  quietEnd: number;
  quiet: Stretch[];
}

/** A subject's own messages never become unread, so a stretch of at least this many is read only once. */
const MIN_QUIET_STRETCH = 256;
const REMEMBERED_STRETCHES = 4096;
/** Reading this much of a record costs as much as one step of a slice. */
const BYTES_PER_STEP = 16 * 1024;

export class InboxReader {
  readonly #parts: Parts;
  /** By `versionOf`, since more history can make an edit unread. */
  readonly #quiet = new LRUCache<number, Stretch[]>({
    maxSize: REMEMBERED_STRETCHES,
    sizeCalculation: (stretches) => stretches.length,
  });

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  async read(tenant: number, subject: string, topics: string[], maxBytes: number): Promise<(InboxEntry | undefined)[]> {
    const { state, view, members, clock } = this.#parts;
    const hash = state.memberships.hashOf(tenant, subject);
    const entries: (InboxEntry | undefined)[] = [];
    let bytes = 0;
    let walk: Walk | undefined;
    const isDone = (): boolean => entries.length === topics.length || bytes > maxBytes;
    while (!isDone()) {
      await view.slice(tenant, () => {
        const slice = new SliceBuilder({ limit: Infinity, maxBytes }, clock);
        while (!isDone() && slice.step()) {
          const head = view.visible(state.catalog.named(tenant, topics[entries.length]));
          if (head === BEHIND) return BEHIND;
          const membership = head && state.memberships.of(head, hash);
          if (head && membership) {
            if (walk?.entry.since !== membership.since) walk = this.#begin(head, membership);
            if (!this.#continue(head, walk, slice)) return undefined;
          }
          const entry = membership && walk?.entry;
          entries.push(entry);
          bytes += entry?.lastMessage?.recordBytes ?? 0;
          walk = undefined;
        }
        return undefined;
      });
    }
    await members.durable();
    return entries;
  }

  #begin(head: Head, membership: Membership): Walk {
    const { nextOffset } = this.#parts.view.stateOf(head);
    const entry = { ...membership, unread: 0, lastMessage: undefined };
    return { entry, before: nextOffset, quietEnd: nextOffset, quiet: [] };
  }

  /** Returns false if the slice ended first. */
  #continue(head: Head, walk: Walk, slice: SliceBuilder): boolean {
    const { state, log, view } = this.#parts;
    const { entry } = walk;
    const floor = Math.max(view.floors.durableFloorOf(head), entry.from ?? 0);
    const firstUnread = Math.max(floor, (entry.readThrough ?? -1) + 1);
    const known = this.#quiet.get(versionOf(entry));
    const fetcher = new RecordFetcher(log);
    const wantsMore = (): boolean =>
      entry.lastMessage ? walk.before > firstUnread && entry.unread < MAX_UNREAD : walk.before > floor;
    let hasTime = true;
    while (hasTime && wantsMore()) {
      let reachedStart = true;
      state.index.walk({ topic: head, column: Column.Offset, from: walk.before, backwards: true }, (indexed) => {
        const { offset, sequence, bytes } = indexed;
        if (offset < (entry.lastMessage ? firstUnread : floor)) return false;
        const skipped = entry.lastMessage && known?.find(({ start, end }) => offset >= start && offset < end);
        walk.before = skipped ? skipped.start : offset;
        const record = !skipped && view.holds(head, indexed) ? fetcher.fetch(sequence, bytes) : undefined;
        if (record && view.shows(head, record)) {
          const fields = fieldsOf(record);
          if (!entry.lastMessage && !correctsHidden(fields, entry)) entry.lastMessage = this.#copy(record);
          if (offset >= firstUnread && isNews(fields, record, entry)) {
            entry.unread++;
            endStretch(walk, offset + 1);
            walk.quietEnd = offset;
          }
        }
        for (let cost = 0; cost < bytes && hasTime; cost += BYTES_PER_STEP) hasTime = slice.step();
        reachedStart = !skipped && hasTime && wantsMore();
        return reachedStart;
      });
      if (reachedStart) walk.before = Math.min(walk.before, floor);
    }
    if (wantsMore()) return false;
    endStretch(walk, Math.max(walk.before, firstUnread));
    if (walk.quiet.length > 0) this.#quiet.set(versionOf(entry), walk.quiet);
    return true;
  }

  #copy(record: RecordView): StoredMessage {
    return LoggedMessage.allIn(this.#parts.log.place.partition, record.bytes.subarray(record.start, record.end))[0];
  }
}

function endStretch(walk: Walk, start: number): void {
  if (walk.quietEnd - start >= MIN_QUIET_STRETCH) walk.quiet.push({ start, end: walk.quietEnd });
}

/** An edit stands for its first version, which is gone. So it is unread only if that was. */
function isNews(fields: MessageFields | undefined, record: RecordView, membership: Membership): boolean {
  if (fields?.publisher === membership.subject) return false;
  if (fields?.original === undefined) return true;
  const wasUnread = fields.original > (membership.readThrough ?? -1) && !correctsHidden(fields, membership);
  return wasUnread && !isRetraction(fields.replaces, record.payload);
}

/** The sequence at which the membership got its present rights. No other in the partition shares it. */
function versionOf({ since, changed }: Membership): number {
  return changed ?? since;
}

/** A correction of a message from before the subject's history begins would show it that message. */
function correctsHidden(fields: MessageFields | undefined, { from = 0 }: Membership): boolean {
  return fields?.original !== undefined && fields.original < from;
}
