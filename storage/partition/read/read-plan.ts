/**
 * Finds a many-topic read's messages through the index instead of by scanning, so that a small tenant or a narrow
 * pattern does not pay for the rest of the log.
 */
import { hasWildcard, literalPrefix } from '../../../sdk/protocol/names.js';
import { corruptRecord } from '../../api/failures.js';
import type { MemberSelection, Membership } from '../../api/members.js';
import type { ManyRead } from '../../api/partition.js';
import { PatternTrie } from '../../api/pattern-trie.js';
import { READ_SLICE_MS } from '../../api/scheduler.js';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import { Column, type IndexedTopic } from '../../index/entry.js';
import type { Log } from '../../log/log.js';
import { soleEntryOf } from '../../state/topics.js';
import { beginsFrom } from './member-view.js';
import { nameMatcher } from './name-matcher.js';
import { prefetchRuns } from './prefetch.js';
import { RecordFetcher } from './record-fetcher.js';
import type { TopicView } from './topic-view.js';

interface Parts extends Uses<'log' | 'state' | 'flow' | 'clock'> {
  view: TopicView;
}

/** For the sequences above `after` and up to `through`. */
export interface ReadPlan {
  after: number;
  through: number;
  /** In order, and perhaps with repeats and dead ones. Undefined when scanning is cheaper. */
  sequences: Float64Array | undefined;
}

/** A topic whose entries are yet to be walked, from a sequence on. It stays valid between slices, as no head does. */
interface Unwalked extends IndexedTopic {
  from: number;
  nextOffset: number;
}

/** Looking a topic up in the index costs about as much as scanning this many records. */
const RECORDS_PER_TOPIC = 32;
/** Scanning this many bytes costs about as much as scanning one more record. */
const BYTES_PER_RECORD = 1024;
const TOPICS_PER_SLICE = 128;
/** So many topics are walked together, in the order of the index, which then reads each of its blocks once. */
const TOPICS_PER_PASS = 8192;
const FETCHED_BYTES_PER_SLICE = 64 * 1024;
/** A plan costs a look-up for each topic, so it holds more sequences the more topics it has, between these bounds. */
const MIN_PLAN_SEQUENCES = 4096;
const MAX_PLAN_SEQUENCES = 2 ** 17;

/** Whether scanning the log after a sequence costs more than looking that many topics up. */
export function scanCostsMore(log: Log, after: number, topics: number): boolean {
  let left = topics * RECORDS_PER_TOPIC - (log.sequence - after);
  for (let next = after + 1; left >= 0 && next <= log.sequence; ) {
    const segment = log.segmentOf(next);
    left -= (segment.bytes - segment.positionFrom(next)) / BYTES_PER_RECORD;
    next = segment.end + 1;
  }
  return left < 0;
}

export class PlanBuilder {
  readonly #parts: Parts;
  readonly #request: ManyRead;
  #through: number;
  #sequences: number[] = [];
  #unwalked: Unwalked[] = [];
  #topics = 0;

  /** With `request.newest`, the plan ends where that does. */
  constructor(parts: Parts, request: ManyRead) {
    const { log, state } = parts;
    const { after, newest } = request;
    this.#parts = parts;
    this.#request = request;
    this.#through = Math.min(log.sequence, newest?.through ?? Infinity);
    const loss = state.losses.find(({ before }) => before > after + 1);
    if (loss && loss.after <= after) throw corruptRecord(loss.file, loss.position);
    if (loss) this.#through = Math.min(this.#through, loss.after);
  }

  /** Unless `forced`, it gives up once it has cost as much as the scan would. */
  async build(forced: boolean): Promise<ReadPlan> {
    const { state, flow, log } = this.#parts;
    const { catalog } = state;
    const { tenant, topics, member, after, newest } = this.#request;
    const end = this.#through;
    const names = topics.filter((topic) => !hasWildcard(topic));
    for (let first = 0; first < names.length; ) {
      const some = names.slice(first, first + TOPICS_PER_SLICE);
      first += await flow.read(tenant, () => this.#whileInTime(some, (name) => this.#add(catalog.named(tenant, name))));
    }
    let listed = 0;
    const costsTooMuch = (): boolean => !forced && !scanCostsMore(log, after, listed);
    if (member) {
      const wanted = PatternTrie.of(member.topics);
      for (const pageOf of this.#memberPages(member)) {
        if (costsTooMuch()) return { after, through: end, sequences: undefined };
        const withoutHistory: Membership[] = [];
        listed += await flow.read(tenant, () => {
          const page = pageOf();
          for (const membership of page.filter(({ topic }) => wanted.matches(topic))) {
            if (newest && membership.from) withoutHistory.push(membership);
            else this.#add(catalog.named(tenant, membership.topic), membership.from);
          }
          return page.length;
        });
        if (newest) for (const membership of withoutHistory) await this.#addNewestSinceJoin(membership, newest);
        if (this.#unwalked.length >= TOPICS_PER_PASS) await this.#walkAll();
      }
    }
    for (const pattern of topics.filter(hasWildcard)) {
      const matches = nameMatcher([pattern]);
      let next: string | undefined;
      do {
        if (costsTooMuch()) return { after, through: end, sequences: undefined };
        const range = { prefix: literalPrefix(pattern), after: next, limit: TOPICS_PER_SLICE };
        next = await flow.read(tenant, () => {
          const page = catalog.list(tenant, range);
          const count = this.#whileInTime(page.heads, (head) => {
            const { nameBytes } = head;
            if (matches(nameBytes, 0, nameBytes.length)) this.#add(head);
          });
          listed += count;
          return count < page.heads.length ? page.heads[count - 1].name : page.next;
        });
        if (this.#unwalked.length >= TOPICS_PER_PASS) await this.#walkAll();
      } while (next !== undefined);
    }
    await this.#walkAll();
    return { after, through: this.#through, sequences: Float64Array.from(this.#sequences).sort() };
  }

  async #walkAll(): Promise<void> {
    const { flow } = this.#parts;
    const topics = this.#unwalked.splice(0).sort((one, other) => one.topicId - other.topicId);
    for (let first = 0, prefetched = false; first < topics.length; ) {
      const some = topics.slice(first, first + TOPICS_PER_SLICE);
      const count = await flow.read(this.#request.tenant, () => this.#whileInTime(some, (topic) => this.#walk(topic)));
      first += count;
      if (count === some.length || prefetched) continue;
      prefetched = true;
      await prefetchRuns(this.#parts, this.#request.after, topics.length - first);
    }
  }

  /** The head tells of the newest message, so the runs that hold only that one are not searched. */
  #walk(topic: Unwalked): void {
    const { from, topicId, lastSequence, nextOffset } = topic;
    if (topicId > this.#through) return;
    this.#parts.state.index.walk(
      { topic, column: Column.Sequence, from },
      ({ sequence, offset }) => sequence < lastSequence && this.#keep(sequence) && offset < nextOffset - 2,
    );
    this.#keep(lastSequence);
  }

  /** Returns how many it has looked up: fewer than all only if it has run out of time after waiting for the disk. */
  #whileInTime<T>(topics: readonly T[], lookUp: (topic: T) => void): number {
    const { clock, log } = this.#parts;
    const { disk } = log.place;
    const misses = disk.misses();
    const endMs = clock.monotonic() + READ_SLICE_MS;
    for (const [index, topic] of topics.entries()) {
      lookUp(topic);
      if (disk.misses() !== misses && clock.monotonic() >= endMs) return index + 1;
    }
    return topics.length;
  }

  /** Each function gives the next few of the subject's memberships. Call it before asking for the one after it. */
  *#memberPages({ subjectHash, topics }: MemberSelection): Generator<() => Membership[]> {
    const { catalog, memberships } = this.#parts.state;
    const { tenant } = this.#request;
    if (!topics.some(hasWildcard)) {
      const find = (name: string): Membership | [] => {
        const head = catalog.named(tenant, name);
        return (head && memberships.of(head, subjectHash)) ?? [];
      };
      for (let first = 0; first < topics.length; first += TOPICS_PER_SLICE) {
        yield () => topics.slice(first, first + TOPICS_PER_SLICE).flatMap(find);
      }
      return;
    }
    let after: string | undefined;
    do {
      yield () => {
        const page = memberships.ofSubject(tenant, subjectHash, { after, limit: TOPICS_PER_SLICE });
        after = page[TOPICS_PER_SLICE - 1]?.topic;
        return page;
      };
    } while (after !== undefined);
  }

  /** A read of every message leaves out the offsets below `fromOffset`. */
  #add(head: Head | undefined, fromOffset = 0): void {
    const { state, view } = this.#parts;
    const { after, newest } = this.#request;
    if (!head || head.messages === 0 || head.lastSequence <= after || head.topicId > this.#through) return;
    this.#topics++;
    const floor = view.floors.durableFloorOf(head);
    if (!newest) {
      const from = Math.max(after + 1, fromOffset > 0 ? this.#sequenceAt(head, fromOffset) : 0);
      const { topicId, lastSequence, nextOffset } = head;
      if (from > lastSequence) return;
      if (floor === head.firstOffset && soleEntryOf(head)) this.#keep(lastSequence);
      else this.#unwalked.push({ topicId, lastSequence, nextOffset, from });
      return;
    }
    let wanted = newest.count;
    state.index.walk({ topic: head, column: Column.Sequence, from: newest.through + 1, backwards: true }, (entry) => {
      if (entry.sequence <= after || entry.offset < floor) return false;
      if (!view.showsEntry(head, entry)) return true;
      this.#keep(entry.sequence);
      return --wanted > 0;
    });
  }

  /**
   * A correction of a message from before the join is hidden, so it must not count as one of the newest. Only its
   * record says what it corrects, and reading those can take several slices.
   */
  async #addNewestSinceJoin({ topic, from = 0 }: Membership, newest: NonNullable<ManyRead['newest']>): Promise<void> {
    const { state, log, flow, view } = this.#parts;
    const { tenant, after } = this.#request;
    let wanted = newest.count;
    let before = newest.through + 1;
    const readSome = (): boolean => {
      const head = state.catalog.named(tenant, topic);
      if (!head) return false;
      const fetcher = new RecordFetcher(log);
      const floor = Math.max(view.floors.durableFloorOf(head), from);
      let bytes = 0;
      state.index.walk({ topic: head, column: Column.Sequence, from: before, backwards: true }, (entry) => {
        if (entry.sequence <= after || entry.offset < floor) return false;
        before = entry.sequence;
        bytes += entry.bytes;
        const record = view.showsEntry(head, entry) && fetcher.fetch(entry.sequence, entry.bytes);
        if (record && beginsFrom(record, from)) {
          this.#keep(entry.sequence);
          wanted--;
        }
        return wanted > 0 && bytes < FETCHED_BYTES_PER_SLICE;
      });
      return wanted > 0 && bytes >= FETCHED_BYTES_PER_SLICE;
    };
    this.#topics++;
    for (let more = true; more; ) more = await flow.read(tenant, readSome);
  }

  /** The sequence of the first message at or after an offset. */
  #sequenceAt(head: Head, offset: number): number {
    let found = Infinity;
    this.#parts.state.index.walk({ topic: head, column: Column.Offset, from: offset }, ({ sequence }) => {
      found = sequence;
      return false;
    });
    return found;
  }

  /** When there are too many, the plan keeps the earlier half and ends there. */
  #keep(sequence: number): boolean {
    if (sequence > this.#through) return false;
    const size = Math.min(MIN_PLAN_SEQUENCES + this.#topics * RECORDS_PER_TOPIC, MAX_PLAN_SEQUENCES);
    if (this.#sequences.push(sequence) < 2 * size) return true;
    this.#sequences = Array.from(Float64Array.from(this.#sequences).sort().subarray(0, size));
    this.#through = this.#sequences[size - 1];
    return true;
  }
}
