/**
 * Appends scheduled messages to their topics when they are due. Tenants take turns, so one's backlog delays no other.
 *
 * Invariant: a message is appended in the same commit as the record that ends its wait. So it is appended once,
 * whatever crashes and whichever node owns the partition.
 */
import type { BackgroundTask } from '../../api/background-task.js';
import { unlessDamaged } from '../../api/failures.js';
import { Draft } from '../../api/message.js';
import { topicHash } from '../../api/topic-hash.js';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import { type UnscheduleParts, unschedule } from '../../erasure/deletion/scheduled.js';
import { LoggedMessage } from '../../log/logged-message.js';
import { fromSortable } from '../../platform/numbers.js';
import { hasMadeId, type ScheduleEntry, timeKey } from '../../state/schedule.js';
import type { PartitionPublisher } from '../publish/publisher.js';
import { RecordFetcher } from '../read/record-fetcher.js';
import { headOfScheduled } from './scheduled-reader.js';

interface Parts
  extends UnscheduleParts,
    Uses<'log' | 'state' | 'saved' | 'committer' | 'flow' | 'tasks' | 'clock' | 'space' | 'report'> {
  publisher: Pick<PartitionPublisher, 'stageInternal'>;
}

/** How far the dispatcher has got with a tenant. */
interface Place {
  /** All that is yet to be appended comes after this `timeKey`. */
  after: string;
  /** Nothing is due before this time. */
  dueAt: number;
}

const MESSAGES_PER_SLICE = 32;
const BYTES_PER_SLICE = 256 * 1024;
/** How soon it looks again at messages that must wait for room on the disk, or for their tenant. */
const HELD_MS = 1000;

export class Dispatcher {
  readonly #parts: Parts;
  readonly #task: BackgroundTask;
  /** By tenant, for those that have a message which is yet to be appended. */
  readonly #places = new Map<number, Place>();
  #loaded = false;
  #started = false;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.#task = parts.tasks.leaderTask('Appending scheduled messages', () => this.#work());
    if (!parts.committer.leading) return;
    parts.state.schedule.on('added', (entry) => this.#note(entry.tenant, placeBefore(entry)));
    void Promise.resolve(parts.state.config.rules.started).then(() => {
      this.#started = true;
      if (parts.state.schedule.count > 0) this.#task.wakeAt(0);
    });
  }

  #note(tenant: number, place: Place): void {
    const known = this.#places.get(tenant);
    if (known && known.after <= place.after && known.dueAt <= place.dueAt) return;
    const after = known && known.after < place.after ? known.after : place.after;
    this.#places.set(tenant, { after, dueAt: Math.min(place.dueAt, known?.dueAt ?? Infinity) });
    this.#task.wakeAt(place.dueAt);
  }

  /** Gives each tenant that has something due one slice. */
  async #work(): Promise<number> {
    const { state, saved, committer, flow, log, clock } = this.#parts;
    if (!this.#started) return Infinity;
    for (const tenant of this.#loaded ? [] : state.schedule.tenants()) {
      this.#note(tenant, { after: '', dueAt: 0 });
      await flow.pause();
    }
    this.#loaded = true;
    let nextMs = Infinity;
    const nowMs = clock.now();
    for (const [tenant, { dueAt }] of this.#places) {
      if (dueAt <= nowMs) {
        await flow.pause();
        const waitsFor = saved.inTransaction(() => this.#slice(tenant));
        if (waitsFor > log.sequence) await committer.flush();
      }
      nextMs = Math.min(nextMs, this.#places.get(tenant)?.dueAt ?? Infinity);
    }
    return nextMs;
  }

  /** Returns the sequence of the message at which it stopped because that is not durable yet, or else 0. */
  #slice(tenant: number): number {
    const { state, log, clock, space, committer } = this.#parts;
    const place = this.#places.get(tenant) as Place;
    // The log's own time may be ahead of the clock, and must make nothing early.
    const nowMs = clock.now();
    const upcoming = state.schedule.upcoming(tenant, place.after, MESSAGES_PER_SLICE + 1);
    const rules = state.config.rules.tenant(tenant);
    const isHeld = !rules || rules.importing || space.full;
    const due: ScheduleEntry[] = [];
    let bytes = 0;
    let waitsFor = 0;
    let dueAt = Infinity;
    for (const next of upcoming) {
      const timeMs = fromSortable(next.time);
      const hasRoom = due.length < MESSAGES_PER_SLICE && bytes < BYTES_PER_SLICE;
      const entry = timeMs <= nowMs && hasRoom && !isHeld ? next.entry() : undefined;
      if (!entry || entry.sequence > log.sequence) {
        dueAt = isHeld && timeMs <= nowMs ? nowMs + HELD_MS : timeMs;
        waitsFor = entry?.sequence ?? 0;
        break;
      }
      due.push(entry);
      bytes += entry.bytes;
    }
    // The slices of a backlog share a sync. `flow.pause` bounds how much they stage without one.
    committer.unhurried(() => this.#append(tenant, due));
    if (dueAt > nowMs) committer.flush().catch(() => {});
    if (due.length > 0) place.after = timeKey(due[due.length - 1]);
    place.dueAt = dueAt;
    if (dueAt === Infinity) this.#places.delete(tenant);
    return waitsFor;
  }

  #append(tenant: number, entries: ScheduleEntry[]): void {
    const { state, log, journal, publisher, report } = this.#parts;
    const fetcher = new RecordFetcher(log);
    const drafts: Draft[] = [];
    const ended: ScheduleEntry[] = [];
    for (const entry of entries) {
      const found = headOfScheduled(this.#parts, entry);
      const head = found && this.#isAllowed(found, entry) ? found : undefined;
      const draft = head && !head.sealed ? this.#draftOf(entry, fetcher) : undefined;
      if (draft) drafts.push(draft);
      if (draft || !head) ended.push(entry);
      else {
        if (!head.sealed) report('error', 'A scheduled message is damaged', { folder: log.place.folder });
        state.schedule.giveUp(entry);
      }
    }
    // The messages go first: until their wait has ended, their topics cannot end for being idle.
    journal.atomically(() => {
      if (drafts.length > 0) publisher.stageInternal(tenant, drafts);
      for (const entry of ended) unschedule(this.#parts, entry);
    });
  }

  /** Removing a member must silence it, so a membership is the one right that is checked again. */
  #isAllowed(head: Head, { tenant, asMember, fields: { publisher = '' } }: ScheduleEntry): boolean {
    const { memberships } = this.#parts.state;
    return !asMember || memberships.of(head, memberships.hashOf(tenant, publisher))?.publish === true;
  }

  /** Undefined if the message's record is damaged. */
  #draftOf(entry: ScheduleEntry, fetcher: RecordFetcher): Draft | undefined {
    const record = unlessDamaged(() => fetcher.fetch(entry.sequence), undefined);
    if (!record) return undefined;
    const { payload, format, fields } = new LoggedMessage(this.#parts.log.place.partition, record);
    const options = { ...fields, dedupe: false, madeId: hasMadeId(entry) };
    // The fetcher reuses its buffer.
    const draft = Draft.of(entry.name, Buffer.from(payload), format, options);
    draft.hash = topicHash(entry.tenant, draft.topicBytes, draft.topicStart, draft.topicEnd);
    return draft;
  }
}

function placeBefore({ deliverAt, sequence }: ScheduleEntry): Place {
  return { after: timeKey({ deliverAt, sequence: sequence - 1 }), dueAt: deliverAt };
}
