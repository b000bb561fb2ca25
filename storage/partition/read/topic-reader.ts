/** Reads one topic through the index, at a cost that follows what it returns. */

import { corruptRecord } from '../../api/failures.js';
import type { TopicRead, TopicSlice, TopicState } from '../../api/partition.js';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import { BEHIND } from '../../erasure/deletion/lifetimes.js';
import { Column, type Entry } from '../../index/entry.js';
import type { RecordView } from '../../log/record.js';
import { beginsFrom, firstReadable, settleMemberships } from './member-view.js';
import { PREFETCH_RECORDS, prefetchRecords } from './prefetch.js';
import { RecentRecords } from './recent-records.js';
import { RecordFetcher } from './record-fetcher.js';
import { type RecordTaker, SliceBuilder } from './slice-builder.js';
import type { TopicView } from './topic-view.js';

interface Parts extends Uses<'log' | 'state' | 'committer' | 'clock' | 'flow' | 'scheduler'> {
  view: TopicView;
}

/** One serves all the partitions of a thread. */
const recent = new RecentRecords();

export class TopicReader {
  readonly #parts: Parts;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  async read(request: TopicRead): Promise<TopicSlice> {
    const backwards = 'before' in request.start;
    const make = (): Promise<TopicSlice> => this.#warmSlice(request);
    const startsAtEnd = ({ state, startOffset }: TopicSlice): boolean => startOffset === (state?.nextOffset ?? 0);
    const first = await ('timeMs' in request.start ? this.#parts.view.findTime(make, startsAtEnd) : make());
    if (request.subjectHash !== undefined) await settleMemberships(this.#parts);
    // A cursor made before the drop of a marker is durable would look as if it had missed that marker.
    if ((first.state?.droppedMarker?.sequence ?? 0) > first.sequence) {
      await this.#parts.committer.flush();
      return this.read(request);
    }
    // A long stretch of removed messages takes more than one slice to cross.
    for (let slice = first; ; ) {
      const { state, messages, continueOffset: next } = slice;
      if (state?.topicId !== first.state?.topicId) return this.read(request);
      const atEnd = !state || (backwards ? next <= state.firstOffset : next >= state.nextOffset);
      if (atEnd || messages.length > 0 || request.limit === 0 || request.strict) {
        return slice === first ? slice : { ...slice, startOffset: first.startOffset };
      }
      slice = await this.#warmSlice({ ...request, start: backwards ? { before: next } : { offset: next } });
    }
  }

  /** If the records prove not to be in the page cache, it has them fetched together and starts again. */
  async #warmSlice(request: TopicRead): Promise<TopicSlice> {
    const { view } = this.#parts;
    const missing: number[] = [];
    const slice = await view.slice(request.tenant, () => this.slice(request, missing));
    if (missing.length === 0) return slice;
    await prefetchRecords(this.#parts, request, missing);
    return view.slice(request.tenant, () => this.slice(request));
  }

  /** A slice that is cut short by a slow disk adds the sequences that it would have read next to `missing`. */
  slice(request: TopicRead, missing?: number[], take?: RecordTaker): TopicSlice | typeof BEHIND {
    const { view, state, log, clock, scheduler, committer } = this.#parts;
    const head = view.visible(state.catalog.named(request.tenant, request.topic));
    if (head === BEHIND) return BEHIND;
    const from = head && request.subjectHash !== undefined ? firstReadable(this.#parts, head, request.subjectHash) : 0;
    if (!head || from === undefined)
      return { state: undefined, sequence: log.sequence, messages: [], startOffset: 0, continueOffset: 0 };

    const sequence = view.shownThrough(head);
    const topic = view.stateOf(head, sequence);
    if (from > topic.firstOffset) topic.firstOffset = Math.min(from, topic.nextOffset);
    const backwards = 'before' in request.start;
    const startOffset = this.#startOf(request.start, head, topic);
    const { limit, maxBytes, strict } = request;
    // A fetch answers with one slice of each topic, so a short one would cost its client another round trip.
    const maxMs = take ? undefined : scheduler.readSliceMs;
    const builder = new SliceBuilder({ limit, maxBytes, strict, maxMs }, clock, log.place.disk, take);
    const fetcher = new RecordFetcher(log, recent);
    const fetch = ({ sequence, bytes }: Entry): RecordView | undefined =>
      sequence > log.sequence ? committer.findStaged(sequence) : fetcher.fetch(sequence, bytes);
    let continueOffset = startOffset;
    let previous = backwards ? head.lastSequence + 1 : 0;
    let stopped = request.limit === 0;
    if (!stopped && startOffset !== (backwards ? topic.firstOffset : topic.nextOffset)) {
      state.index.walk({ topic: head, column: Column.Offset, from: startOffset, backwards }, (entry) => {
        if (entry.offset < topic.firstOffset || entry.offset >= topic.nextOffset) return false;
        stopped = !builder.step();
        if (stopped) return false;
        if (entry.offset + (backwards ? 1 : 0) !== continueOffset) this.#checkGap(head, previous, entry.sequence);
        // Where a staged correction is shown, the message that it replaces is not.
        const held = sequence > log.sequence ? state.holds(head, entry) : view.holds(head, entry);
        stopped = held && !builder.fits(entry.bytes);
        if (stopped) return false;
        const record = held ? fetch(entry) : undefined;
        stopped = record !== undefined && view.shows(head, record) && beginsFrom(record, from) && !builder.add(record);
        if (!stopped) continueOffset = entry.offset + (backwards ? 0 : 1);
        previous = entry.sequence;
        return !stopped;
      });
    }
    if (builder.cold && missing) {
      const wanted = Math.min(request.limit - builder.count, PREFETCH_RECORDS);
      state.index.walk({ topic: head, column: Column.Offset, from: continueOffset, backwards }, (entry) => {
        return (
          entry.offset >= topic.firstOffset && entry.offset < topic.nextOffset && missing.push(entry.sequence) < wanted
        );
      });
    }
    const end = backwards ? topic.firstOffset : topic.nextOffset;
    if (!stopped && continueOffset !== end) this.#checkGap(head, previous, backwards ? 0 : Infinity);
    const messages = builder.finish(topic.partition);
    return { state: topic, sequence, messages, startOffset, continueOffset: stopped ? continueOffset : end };
  }

  #startOf(start: TopicRead['start'], head: Head, topic: TopicState): number {
    let offset = 'before' in start ? start.before : 'offset' in start ? start.offset : Infinity;
    if ('timeMs' in start) {
      this.#parts.state.index.walk({ topic: head, column: Column.Time, from: start.timeMs }, (entry) => {
        offset = entry.offset;
        return false;
      });
    }
    return Math.min(Math.max(offset, topic.firstOffset), topic.nextOffset);
  }

  /** Offsets missing from the index were removed, unless they may lie in damage that a rebuild could not read. */
  #checkGap(head: Head, one: number, other: number): void {
    const from = Math.max(Math.min(one, other), head.topicId - 1);
    const to = Math.max(one, other);
    const loss = this.#parts.state.losses.find(({ after, before }) => after < to && before > from + 1);
    if (loss) throw corruptRecord(loss.file, loss.position);
  }
}
