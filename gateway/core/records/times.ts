/**
 * Finds a message by its record time. Producers choose those times, so they come in any order, and nothing on disk
 * indexes them. A search reads the topic, and remembers the latest time in each block of offsets that it has passed.
 * Later searches read only the blocks that can hold their answer, and what has been published since.
 *
 * Invariant: no message of a block is later than its `latestMs`. Deleting messages keeps that true.
 */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { normalizeTopic } from '../../../sdk/protocol/names.js';
import type { TopicSlice } from '../../../storage/api/partition.js';
import { recordTime } from '../../../storage/batch/message-batch.js';
import type { Caller } from '../api/caller.js';
import type { TimedOffset } from '../api/records.js';
import type { Services } from '../api/services.js';
import { requireAccess } from '../operations/run.js';

/** The offsets from `start` up to, but not including, `end`. */
interface Block {
  start: number;
  end: number;
  latestMs: number;
}

const SLICE = { limit: 1000, maxBytes: 2 ** 20 };
/** A topic with more has its neighbouring blocks joined. */
const MAX_TOPIC_BLOCKS = 4096;
/** With more than this in all, the topics that were searched longest ago are forgotten. */
const MAX_BLOCKS = 200_000;

export class TimeSearch {
  readonly #parts: Pick<Services, 'store' | 'scheduler'>;
  /** By partition and topic id: consecutive blocks. A list is never changed while it is in here. */
  readonly #known = new Map<string, readonly Block[]>();
  #blockCount = 0;

  constructor(parts: Pick<Services, 'store' | 'scheduler'>) {
    this.#parts = parts;
  }

  async find(
    caller: Caller,
    name: string,
    timeMs: number | 'max',
    signal: AbortSignal,
  ): Promise<TimedOffset | undefined> {
    const { store, scheduler } = this.#parts;
    requireAccess(caller, 'tenant');
    const tenant = caller.tenant.id;
    const topic = normalizeTopic(name);
    const isMember = !caller.allows('subscribe', topic) && caller.member && caller.allowsAsMember('subscribe', topic);
    if (!isMember) caller.require('subscribe', [topic]);
    const subjectHash = isMember ? store.keyedHash(tenant, caller.subject as string) : undefined;
    const partition = store.partitionOf(tenant, topic);
    const state = await partition.describe(tenant, topic, subjectHash);
    if (!state) return undefined;

    const read = async (offset: number): Promise<TopicSlice> => {
      await scheduler.takeTurn(caller);
      caller.assertValid();
      if (signal.aborted) throw new TopicmuxError('unavailable', 'The search was cancelled.');
      const slice = await partition.readTopic({ tenant, topic, subjectHash, start: { offset }, ...SLICE });
      if (slice.state?.topicId === state.topicId) return slice;
      throw new TopicmuxError('topic_not_found', 'The topic was deleted during the search.');
    };
    // A member sees only a part of the topic, so what it learns is true for nobody else.
    const key = `${partition.index} ${state.topicId} ${subjectHash ?? ''} ${isMember ? state.firstOffset : ''}`;
    const search = new Search(this.#known.get(key) ?? [], state.firstOffset, state.nextOffset, read);
    try {
      return await (timeMs === 'max' ? search.latest() : search.from(timeMs));
    } finally {
      this.#remember(key, search.blocks);
    }
  }

  #remember(key: string, blocks: Block[]): void {
    this.#forget(key);
    if (blocks.length <= 1) return;
    this.#known.set(key, blocks);
    this.#blockCount += blocks.length;
    for (const oldest of this.#blockCount > MAX_BLOCKS ? this.#known.keys() : []) {
      this.#forget(oldest);
      if (this.#blockCount <= MAX_BLOCKS) break;
    }
  }

  #forget(key: string): void {
    this.#blockCount -= this.#known.get(key)?.length ?? 0;
    this.#known.delete(key);
  }
}

/** One search, with its own copy of the topic's blocks. */
class Search {
  blocks: Block[];
  readonly #firstOffset: number;
  readonly #nextOffset: number;
  readonly #read: (offset: number) => Promise<TopicSlice>;

  constructor(
    known: readonly Block[],
    firstOffset: number,
    nextOffset: number,
    read: (offset: number) => Promise<TopicSlice>,
  ) {
    this.blocks = known.filter(({ end }) => end > firstOffset).map((block) => ({ ...block }));
    this.#firstOffset = firstOffset;
    this.#nextOffset = nextOffset;
    this.#read = read;
  }

  async from(timeMs: number): Promise<TimedOffset | undefined> {
    for (const block of this.blocks) {
      const found = block.latestMs >= timeMs ? await this.#reread(block, timeMs) : undefined;
      if (found) return found;
    }
    return this.#extend(timeMs);
  }

  async latest(): Promise<TimedOffset | undefined> {
    await this.#extend(Infinity);
    for (;;) {
      const latestMs = Math.max(...this.blocks.map((block) => block.latestMs));
      const block = this.blocks.find((each) => each.latestMs === latestMs);
      if (!block || latestMs === -Infinity) return undefined;
      const found = await this.#reread(block, latestMs);
      if (found) return found;
    }
  }

  /** If the block has lost all messages from that time on, this corrects its `latestMs`. */
  async #reread(block: Block, timeMs: number): Promise<TimedOffset | undefined> {
    let latestMs = -Infinity;
    for (let offset = block.start; offset < block.end; ) {
      const { messages, continueOffset } = await this.#read(offset);
      for (const message of messages) {
        if (message.offset >= block.end) break;
        latestMs = Math.max(latestMs, recordTime(message));
        if (latestMs >= timeMs) return { offset: message.offset, timeMs: latestMs };
      }
      if (continueOffset <= offset) break;
      offset = continueOffset;
    }
    block.latestMs = latestMs;
    return undefined;
  }

  /** Reads on from the last block, and adds a block for each slice. */
  async #extend(timeMs: number): Promise<TimedOffset | undefined> {
    for (let start = this.blocks.at(-1)?.end ?? this.#firstOffset; start < this.#nextOffset; ) {
      const { messages, continueOffset: end } = await this.#read(start);
      if (end <= start) break;
      this.#add({ start, end, latestMs: Math.max(...messages.map(recordTime)) });
      const found = messages.find((message) => recordTime(message) >= timeMs);
      if (found) return { offset: found.offset, timeMs: recordTime(found) };
      start = end;
    }
    return undefined;
  }

  #add(block: Block): void {
    if (this.blocks.push(block) <= MAX_TOPIC_BLOCKS) return;
    // Joining only small blocks keeps them all about the same size.
    const mostOffsets = (4 * (block.end - this.blocks[0].start)) / MAX_TOPIC_BLOCKS;
    const joined: Block[] = [];
    for (const next of this.blocks) {
      const last = joined.at(-1);
      if (last && next.end - last.start <= mostOffsets) {
        last.end = next.end;
        last.latestMs = Math.max(last.latestMs, next.latestMs);
      } else joined.push(next);
    }
    this.blocks = joined;
  }
}
