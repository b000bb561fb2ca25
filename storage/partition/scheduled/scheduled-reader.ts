/** Scheduled messages as callers may see them: without those that a deletion covers, and only once they are durable. */
import { unlessDamaged } from '../../api/failures.js';
import type { StoredMessage } from '../../api/message.js';
import type {
  ScheduledId,
  ScheduledMessage,
  ScheduledPage,
  ScheduledRead,
  ScheduledSummary,
} from '../../api/scheduled.js';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import type { Tombstones } from '../../erasure/deletion/tombstones.js';
import type { Log } from '../../log/log.js';
import { LoggedMessage } from '../../log/logged-message.js';
import { entryKey, type ScheduleEntry } from '../../state/schedule.js';

type Visibility = Uses<'state'> & { tombstones: Tombstones };
type Parts = Visibility & Uses<'log' | 'committer' | 'flow' | 'clock' | 'writable'>;

const ENTRIES_PER_SLICE = 128;

/** The head of the message's topic, unless a deletion covers the message. */
export function headOfScheduled({ state, tombstones }: Visibility, entry: ScheduleEntry): Head | undefined {
  const head = state.catalog.named(entry.tenant, entry.name);
  return head?.topicId === entry.topicId && !tombstones.coveringScheduled(entry) ? head : undefined;
}

/** For a durable entry. Undefined if its record is damaged. */
export function readScheduled(log: Log, { sequence }: ScheduleEntry): StoredMessage | undefined {
  const record = unlessDamaged(() => log.segmentOf(sequence).readRecord(sequence), undefined);
  return record && new LoggedMessage(log.place.partition, record);
}

export function summaryOf({ name, fields, deliverAt }: ScheduleEntry): ScheduledSummary {
  return { topic: name, id: fields.id, publisher: fields.publisher, deliverAt };
}

export async function listScheduled(parts: Parts, request: ScheduledRead): Promise<ScheduledPage> {
  const { state, log, flow, clock } = parts;
  const { tenant, topic, publisher, replacedSince, limit, maxBytes } = request;
  const prefix = topic === undefined ? '' : `${topic} `;
  const page: ScheduledPage = { scheduled: [], next: undefined };
  let after = request.after === undefined ? undefined : prefix + request.after;
  let bytes = 0;
  /** Returns whether the page is complete. It stops early at a message that is not durable yet. */
  const slice = (): boolean => {
    const range = { after, limit: ENTRIES_PER_SLICE };
    const entries =
      replacedSince === undefined
        ? state.schedule.list(tenant, { prefix, ...range }).map((entry) => ({ key: entryKey(entry), entry }))
        : state.schedule.listById(tenant, range);
    for (const { key, entry } of entries) {
      const isWanted = publisher === undefined || publisher === (entry.fields.publisher ?? null);
      const head = isWanted && entry.sequence > (replacedSince ?? 0) && headOfScheduled(parts, entry);
      if (head) {
        if (entry.sequence > log.sequence) return false;
        bytes += entry.bytes;
        if (page.scheduled.length === limit || (page.scheduled.length > 0 && bytes > maxBytes)) {
          page.next = page.scheduled.at(-1)?.after;
          return true;
        }
        const message = readScheduled(log, entry);
        let failure: ScheduledMessage['failure'] = message ? undefined : 'damaged';
        if (head.sealed && entry.deliverAt <= clock.now()) failure = 'sealed';
        const place = key.slice(prefix.length);
        page.scheduled.push({ ...summaryOf(entry), failure, message, asMember: entry.asMember, after: place });
      }
      after = key;
    }
    return entries.length < ENTRIES_PER_SLICE;
  };
  for (let isComplete = false; !isComplete; await durable(parts)) isComplete = await flow.read(tenant, slice);
  return page;
}

export async function findScheduled(
  parts: Parts,
  request: ScheduledId & { limit: number },
): Promise<ScheduledSummary[]> {
  const { state, flow } = parts;
  const { tenant, topic, id, limit } = request;
  const found: ScheduledSummary[] = [];
  await flow.read(tenant, () => {
    const head = state.catalog.named(tenant, topic);
    for (const entry of head ? state.schedule.withId(head, id) : []) {
      if (headOfScheduled(parts, entry) && found.push(summaryOf(entry)) === limit) return;
    }
  });
  await durable(parts);
  return found;
}

/** The state runs ahead of the disk, and nobody may hear of a change that a crash could undo. */
async function durable({ committer, writable }: Parts): Promise<void> {
  if (writable) await committer.flush();
}
