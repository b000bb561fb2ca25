/** Reads one topic through the index, at a cost that follows what it returns. */

import { corruptRecord } from '../../api/failures.js';
import type { TopicRead, TopicSlice, TopicState } from '../../api/partition.js';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import { BEHIND } from '../../erasure/deletion/lifetimes.js';
import { Column } from '../../index/entry.js';
import { RecordFetcher } from './record-fetcher.js';
import { SliceBuilder } from './slice-builder.js';
import type { TopicView } from './topic-view.js';

interface Parts extends Uses<'log' | 'state' | 'committer' | 'clock'> {
  view: TopicView;
}

export class TopicReader {
  readonly #parts: Parts;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  async read(request: TopicRead): Promise<TopicSlice> {
    const backwards = 'before' in request.start;
    const sliceFrom = (start: TopicRead['start']): Promise<TopicSlice> =>
      this.#parts.view.slice(request.tenant, () => this.#slice({ ...request, start }));
    const first = await sliceFrom(request.start);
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
      if (atEnd || messages.length > 0 || request.limit === 0) return { ...slice, startOffset: first.startOffset };
      slice = await sliceFrom(backwards ? { before: next } : { offset: next });
    }
  }

  #slice(request: TopicRead): TopicSlice | typeof BEHIND {
    const { view, state, log, clock } = this.#parts;
    const head = view.visible(state.catalog.named(request.tenant, request.topic));
    if (head === BEHIND) return BEHIND;
    const { sequence } = log;
    if (!head) return { state: undefined, sequence, messages: [], startOffset: 0, continueOffset: 0 };

    const topic = view.stateOf(head);
    const backwards = 'before' in request.start;
    const startOffset = this.#startOf(request.start, head, topic);
    const builder = new SliceBuilder(request, clock);
    const fetcher = new RecordFetcher(log);
    let continueOffset = startOffset;
    let previous = backwards ? head.lastSequence + 1 : 0;
    let stopped = request.limit === 0;
    if (!stopped && startOffset !== (backwards ? topic.firstOffset : topic.nextOffset)) {
      state.index.walk({ topic: head, column: Column.Offset, from: startOffset, backwards }, (entry) => {
        if (entry.offset < topic.firstOffset || entry.offset >= topic.nextOffset) return false;
        stopped = !builder.step();
        if (stopped) return false;
        if (entry.offset + (backwards ? 1 : 0) !== continueOffset) this.#checkGap(head, previous, entry.sequence);
        const record = state.holds(head, entry) ? fetcher.fetch(entry.sequence, entry.bytes) : undefined;
        stopped = record !== undefined && view.shows(head, record) && !builder.add(record);
        if (!stopped) continueOffset = entry.offset + (backwards ? 0 : 1);
        previous = entry.sequence;
        return !stopped;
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
