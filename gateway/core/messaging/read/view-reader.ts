/**
 * Reads one view for one client. Each partition is a many-topic read of its own, and an offset is a sequence.
 *
 * The view's end moves only when it is read, and it is read only after news of its topics. So a consumer of a quiet
 * view costs nothing however busy the log is, and its own commits, which are in that log, give it nothing new to
 * commit.
 */
import type { StoredMessage } from '../../../../storage/api/message.js';
import type { Permits } from '../../../scheduling/permits.js';
import type { OffsetRange } from '../../api/fetching.js';
import type { ViewFact } from '../../control/facts.js';
import type { Hub } from './hub.js';
import { ManyTopicReader } from './many-topic-reader.js';
import { MAX_PAGE_MESSAGES } from './read-plan.js';
import { type PartyPlan, type ReadSource, rolledBack } from './reader.js';
import type { SelectionLoad } from './selection-load.js';
import type { Subscriber } from './subscriber.js';

/** Counting unread messages reads them, so it stops after this many messages or pages, or a search that finds none. */
const MAX_COUNTED = 10_000;
const MAX_COUNTED_PAGES = 16;
const COUNTED_PAGE_BYTES = 2 ** 20;

/** Tells what is published to the view's topics, before any filter. The bytes are infinite if events were lost. */
export type ViewNews = (partition: number, bytes: number) => void;

export interface ViewReaderParts {
  store: ReadSource;
  hub: Hub;
  load: SelectionLoad;
  permits: Permits;
}

/** Invariant: the view has no message from the offset `emptyFrom` up to `next`, which is where `reader` goes on. */
interface Place {
  reader: ManyTopicReader;
  emptyFrom: number;
  next: number;
}

interface ViewPage {
  range: OffsetRange;
  messages: StoredMessage[];
  /** The read has passed everything below this. */
  continueOffset: number;
}

export class ViewReader {
  readonly #parts: ViewReaderParts;
  readonly #view: ViewFact;
  readonly #plan: PartyPlan;
  readonly #places: (Place | undefined)[] = [];
  readonly #subscriber: Subscriber;
  readonly #unload: () => void;

  constructor(parts: ViewReaderParts, view: ViewFact, plan: PartyPlan, onNews: ViewNews = () => {}) {
    this.#parts = parts;
    this.#view = view;
    this.#plan = plan;
    this.#unload = parts.load.admit(plan.party, view.topics, view.filter);
    this.#subscriber = {
      plan,
      offer: (partition, batch) => {
        this.#places[partition]?.reader.offer(0, batch, false);
        onNews(partition, batch.bytes);
      },
      // It holds no messages, so only events that were lost concern it.
      removed: (partition, removal) => {
        if (removal !== 'unknown') return;
        this.#places[partition]?.reader.removed(0, removal);
        onNews(partition, Infinity);
      },
      membershipChanged() {},
      signal() {},
    };
    parts.hub.join(this.#subscriber);
  }

  /** Whether it reads what this definition asks for. */
  serves({ id, topics, filter }: ViewFact): boolean {
    const own = this.#view;
    return id === own.id && filter === own.filter && topics.join() === own.topics.join();
  }

  /** The end that it gives is `minEnd` or later. With no bytes it only finds the range. One call at a time. */
  async read(partition: number, offset: number, maxBytes: number, minEnd = 0): Promise<ViewPage> {
    const { store, permits } = this.#parts;
    const place = await this.#seek(partition, offset);
    const { reader } = place;
    if (place.next < minEnd) reader.removed(0, 'unknown');
    let messages: StoredMessage[] = [];
    let atEnd = !reader.behind;
    if (!atEnd && maxBytes > 0) {
      const page = await permits.run(this.#plan.party, () => reader.read({ limit: MAX_PAGE_MESSAGES, maxBytes }));
      messages = page.messages;
      atEnd = page.upToDate;
      place.next = reader.cursor.positions[0] + 1;
      if (messages.length > 0) place.emptyFrom = messages[messages.length - 1].sequence + 1;
    }
    const nextOffset = atEnd ? place.next : (await store.partitions[partition].position()) + 1;
    const range = { topicId: this.#view.id, firstOffset: 0, nextOffset };
    return { range, messages, continueOffset: Math.max(offset, place.next) };
  }

  /** How many messages there are from `offset` up to `end`. Unless it is `exact`, there are more or may be. */
  async count(partition: number, offset: number, end: number): Promise<{ count: number; exact: boolean }> {
    let count = 0;
    for (let pages = 0, next = offset; pages < MAX_COUNTED_PAGES && count < MAX_COUNTED; pages++) {
      const { range, messages, continueOffset } = await this.read(partition, next, COUNTED_PAGE_BYTES);
      count += messages.filter(({ sequence }) => sequence < end).length;
      next = continueOffset;
      if (next === range.nextOffset || next >= end) return { count, exact: true };
      if (messages.length === 0) break;
    }
    return { count, exact: false };
  }

  close(): void {
    this.#parts.hub.leave(this.#subscriber);
    this.#unload();
  }

  /** Throws `cursor_expired` for an offset that the log has not reached, or has lost. */
  async #seek(partition: number, offset: number): Promise<Place> {
    const known = this.#places[partition];
    if (known && offset >= known.emptyFrom && offset <= known.next) return known;
    if (offset < 0) throw rolledBack();
    const { store } = this.#parts;
    const position = Math.max(0, offset - 1);
    // To its reader, the partition is the whole store.
    const source = {
      id: store.id,
      partitions: [store.partitions[partition]],
      keyedHash: store.keyedHash.bind(store),
      partitionOf: store.partitionOf.bind(store),
      // The first record after a restore follows a lost sequence, and a client may ask for it.
      wasRolledBack: () => store.wasRolledBack(partition, position) && store.wasRolledBack(partition, offset),
    };
    const start = { kind: 'cursor', cursor: { kind: 'many', scope: 0, positions: [position] as number[] } } as const;
    const reader = await ManyTopicReader.open(source, { ...this.#plan, start }, []);
    const place = { reader, emptyFrom: offset, next: position + 1 };
    this.#places[partition] = place;
    return place;
  }
}
