/**
 * Reads names and patterns across all partitions.
 *
 * Invariant: a partition's position moves only past messages that were put in a page, filtered out or not matched.
 */
import type { ManyCursor } from '../../../../sdk/protocol/cursor.js';
import { hasWildcard } from '../../../../sdk/protocol/names.js';
import { READ_SLICE_MS } from '../../../../storage/api/scheduler.js';
import type { Page } from '../../api/messaging.js';
import { type LiveBatch, LiveBuffer } from './live-buffer.js';
import { PageBuilder, sinceOf } from './page-builder.js';
import { foreignCursor, type ReadPlan } from './read-plan.js';
import {
  type PageBounds,
  type PartyPlan,
  type Reader,
  type ReadSource,
  type RemovalScope,
  rolledBack,
  topicNotFound,
} from './reader.js';

export class ManyTopicReader implements Reader {
  cursor: ManyCursor;
  readonly ended = false;
  readonly #source: ReadSource;
  readonly #plan: PartyPlan;
  readonly #announced: readonly number[];
  readonly #liveBuffers: LiveBuffer[];

  private constructor(source: ReadSource, plan: PartyPlan, announced: readonly number[], cursor: ManyCursor) {
    this.#source = source;
    this.#plan = plan;
    this.#announced = announced;
    this.#liveBuffers = source.partitions.map(() => new LiveBuffer());
    this.cursor = cursor;
  }

  /** `announced` is the hub's record of its progress in each partition, or empty if the hub will not be joined. */
  static async open(source: ReadSource, plan: PartyPlan, announced: readonly number[]): Promise<ManyTopicReader> {
    if (plan.ifMissing === 'fail') {
      for (const topic of plan.granted) {
        if (hasWildcard(topic)) continue;
        if (!(await source.partitionOf(plan.tenant, topic).describe(plan.tenant, topic))) throw topicNotFound(topic);
      }
    }
    return new ManyTopicReader(source, plan, announced, await startCursor(source, plan));
  }

  get behind(): boolean {
    return this.#liveBuffers.some((live) => !live.current);
  }

  get holding(): boolean {
    return this.#liveBuffers.some((live) => live.holding);
  }

  offer(partition: number, batch: LiveBatch, keep: boolean): void {
    this.#liveBuffers[partition].offer(batch, keep);
  }

  removed(partition: number, removal: RemovalScope): void {
    if (removal === 'unknown') this.#liveBuffers[partition].invalidate();
    else this.#liveBuffers[partition].dropHeld();
  }

  dropHeld(): void {
    for (const live of this.#liveBuffers) live.dropHeld();
  }

  async read(bounds: PageBounds): Promise<Page> {
    const { party, scheduler } = this.#plan;
    const { behind } = this;
    const positions = this.cursor.positions.slice();
    const page = new PageBuilder(this.#plan, bounds);
    const first = firstPartition(positions);
    let upToDate = true;
    for (let step = 0; step < positions.length; step++) {
      const index = (first + step) % positions.length;
      const live = this.#liveBuffers[index];
      if (live.holding && !page.done && scheduler.turnIsOver()) await scheduler.takeTurn(party);
      const atEnd = live.current ? this.#addHeld(index, positions, page) : await this.#readLog(index, positions, page);
      upToDate &&= atEnd;
    }
    return this.#finish(page, positions, upToDate, !behind);
  }

  readHeld(bounds: PageBounds): Page | undefined {
    if (this.behind) return undefined;
    const positions = this.cursor.positions.slice();
    const page = new PageBuilder(this.#plan, bounds);
    const first = firstPartition(positions);
    let upToDate = true;
    for (let step = 0; step < positions.length; step++) {
      upToDate = this.#addHeld((first + step) % positions.length, positions, page) && upToDate;
    }
    return this.#finish(page, positions, upToDate, true);
  }

  #finish({ messages }: PageBuilder, positions: number[], upToDate: boolean, live: boolean): Page {
    const start = this.cursor;
    const unfinished = start.newest?.through.some((through, index) => positions[index] < through);
    const newest = unfinished ? start.newest : undefined;
    this.cursor = { kind: 'many', scope: start.scope, positions, newest, since: start.since };
    return { messages, start, cursor: this.cursor, upToDate, ended: false, live };
  }

  /** This and `#readLog` return whether they reached the partition's end. */
  #addHeld(index: number, positions: number[], page: PageBuilder): boolean {
    const live = this.#liveBuffers[index];
    if (!live.holding) {
      positions[index] = Math.max(positions[index], this.#announced[index] ?? 0);
      return true;
    }
    if (page.done) return false;
    const held = live.peek(positions[index]);
    const taken = page.addInTurn(held);
    if (taken > 0) positions[index] = held[taken - 1].sequence;
    live.pass(positions[index]);
    return taken === held.length;
  }

  async #readLog(index: number, positions: number[], page: PageBuilder): Promise<boolean> {
    const { tenant, granted, member, party, scheduler } = this.#plan;
    const { newest } = this.cursor;
    const live = this.#liveBuffers[index];
    while (!page.done) {
      live.startRead();
      const startMs = performance.now();
      const { messages, position, atEnd } = await this.#source.partitions[index].readMany({
        tenant,
        topics: granted,
        member: member && { subjectHash: member.subjectHash, topics: member.topics },
        after: Math.max(positions[index], live.quietThrough),
        newest: newest && { count: newest.count, through: newest.through[index] },
        ...page.sliceBounds,
      });
      // The search ran outside the party's turn.
      // One that stopped short took up to a whole slice, even if it found nothing.
      if (!atEnd) scheduler.countTime(party, Math.min(performance.now() - startMs, READ_SLICE_MS));
      const taken = await page.add(messages);
      if (taken < messages.length) {
        if (taken > 0) positions[index] = messages[taken - 1].sequence;
        return false;
      }
      positions[index] = position;
      if (!atEnd) {
        page.expectMore();
        continue;
      }
      live.reachedEnd(position);
      return true;
    }
    return false;
  }
}

/** The partition that a page starts with varies with the cursor, so that a busy one cannot fill every page. */
function firstPartition(positions: number[]): number {
  const sum = positions.reduce((total, position) => total + position);
  return Math.imul(sum ^ (sum >>> 7), 0x9e3779b1) >>> 16;
}

async function startCursor(source: ReadSource, { start, scope }: ReadPlan): Promise<ManyCursor> {
  const { partitions } = source;
  const beginnings = partitions.map(() => 0);
  if (start.kind === 'earliest') return { kind: 'many', scope, positions: beginnings };
  const timeMs = start.kind === 'time' ? start.timeMs : undefined;
  const places = await Promise.all(partitions.map((partition) => partition.position(timeMs)));
  if (start.kind === 'newest') {
    return { kind: 'many', scope, positions: beginnings, newest: { count: start.count, through: places } };
  }
  if (start.kind !== 'cursor') return { kind: 'many', scope, positions: places, since: sinceOf(start) };

  const cursor = start.cursor as ManyCursor;
  if (cursor.positions.length !== partitions.length || cursor.newest?.count === 0) throw foreignCursor();
  const lost = (sequence: number, index: number): boolean =>
    sequence > places[index] || source.wasRolledBack(index, sequence);
  if (cursor.positions.some(lost) || cursor.newest?.through.some(lost)) throw rolledBack();
  return cursor;
}
