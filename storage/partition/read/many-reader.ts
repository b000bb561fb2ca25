/**
 * Reads many topics in log order. It scans while a fair share of the log matches, and otherwise follows a plan made
 * from the index. Either way each record is checked as it is read, so a plan need only list candidates.
 */

import { hasWildcard } from '../../../sdk/protocol/names.js';
import { corruptRecord } from '../../api/failures.js';
import type { ManyRead, ManySlice } from '../../api/partition.js';
import { PassingCache } from '../../api/passing-cache.js';
import type { Uses } from '../../engine/parts.js';
import { BEHIND } from '../../erasure/deletion/lifetimes.js';
import { HEADER_BYTES, RecordType, type RecordView } from '../../log/record.js';
import { Scanner, Step } from '../../log/scanner.js';
import { bisect } from '../../platform/numbers.js';
import { AT_ONCE } from '../../state/due-index.js';
import { MemberFilter, settleMemberships } from './member-view.js';
import { type NameMatcher, nameMatcher } from './name-matcher.js';
import { PREFETCH_RECORDS, prefetchAfter, prefetchRecords } from './prefetch.js';
import { PlanBuilder, type ReadPlan, scanCostsMore } from './read-plan.js';
import { RecordFetcher, readWindow } from './record-fetcher.js';
import { SliceBuilder } from './slice-builder.js';
import type { TopicView } from './topic-view.js';

interface Parts extends Uses<'log' | 'state' | 'flow' | 'clock' | 'committer' | 'scheduler'> {
  view: TopicView;
}

/** What is remembered between the slices of all who read the same topics. */
interface Search {
  topics: NameMatcher;
  /** What is read only where the subject is a member. */
  memberTopics: NameMatcher | undefined;
  /** Names need no listing, so a plan for them is always cheap. */
  onlyNames: boolean;
  /** Sequences at which a scan found little or a plan ended. A read that continues from one of them makes a plan. */
  sparseAt: number[];
  plans: ReadPlan[];
  building: Promise<unknown> | undefined;
  /** The sequences that were last fetched ahead. A slice that is still slow there gains nothing from doing so again. */
  prefetched: { after: number; through: number };
}

interface Reading {
  request: ManyRead;
  search: Search;
  covered: boolean;
  /** Whether its last slice was cut short by a slow disk. */
  cold?: boolean;
  /** If it is given, every tenant is read but these. */
  except?: ReadonlyMap<number, unknown>;
}

const CACHE_BYTES = 8 * 2 ** 20;
const PLANS_PER_SEARCH = 3;
const SPARSE_PLACES = 32;
/** What a plan costs beside its look-ups, counted in look-ups. */
const PLAN_OVERHEAD_TOPICS = 16;
/** If less than this share of this many records match, the scan stops and makes a plan. */
const SHORT_SCAN_RECORDS = 512;
const SPARSE_SHARE = 1 / 16;
/** It also stops before it passes over more than this, beside what it returns and an allowance for each message. */
const SHORT_SCAN_BYTES = 256 * 1024;
const PASSED_BYTES_PER_MESSAGE = 4096;
/** Up to this many messages, looking up each one's topic costs less than learning that there is no need. */
const SHORT_SLICE_MESSAGES = 32;

export class ManyReader {
  readonly #parts: Parts;
  readonly #searches = new PassingCache<Search>({
    maxSize: CACHE_BYTES,
    sizeCalculation: ({ plans }, key) =>
      plans.reduce((sum, plan) => sum + (plan.sequences?.byteLength ?? 0), 1024 + 16 * key.length),
  });

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** With `covered`, it returns the messages that await a sweep too. */
  async read(asked: ManyRead, { covered = false } = {}): Promise<ManySlice> {
    const slice = await this.#read(asked, covered);
    if (asked.member) await settleMemberships(this.#parts);
    return slice;
  }

  async #read(asked: ManyRead, covered: boolean): Promise<ManySlice> {
    const { view, log, state } = this.#parts;
    const { tenant, topics, member, after } = asked;
    if (after >= log.sequence)
      return view.slice(tenant, () => ({ messages: [], position: after, atEnd: after >= log.sequence }));
    const newest = asked.newest && after < asked.newest.through ? asked.newest : undefined;
    const request = { ...asked, newest };
    // A plan lists the topics that the subject had when it was made, so it must not outlast a change of them.
    const reader = member
      ? `,${member.subjectHash} ${state.memberships.lastChangeOf(member.subjectHash)} ${member.topics.join(' ')}`
      : '';
    const key = `${tenant} ${newest?.count} ${newest?.through} ${topics.join(' ')}${reader}`;
    const search = this.#searches.get(key) ?? this.#remember(key, newSearch(asked));
    const reading: Reading = { request, search, covered };

    let plan = planFor(search, after);
    const lookUps = PLAN_OVERHEAD_TOPICS + topics.length + (member?.topics.length ?? 0);
    const worthPlanning = !plan && scanCostsMore(log, after, lookUps);
    const sparse = search.onlyNames || search.sparseAt.includes(after);
    if (!plan && (newest || (sparse && worthPlanning))) plan = await this.#plan(key, reading, Boolean(newest));
    while (!plan?.sequences) {
      const mayStopToPlan = plan === undefined && worthPlanning;
      const scanned = await this.#warmSlice(
        reading,
        () => this.#scan(reading, mayStopToPlan),
        (position) => prefetchAfter(this.#parts, tenant, position),
      );
      if (scanned && (scanned.position > after || !mayStopToPlan)) return scanned;
      // The scan stopped before its first record. If that is damaged, the index knows whether it is in these topics.
      plan = await this.#plan(key, reading, !scanned);
    }
    const { sequences, through } = plan;
    return this.#warmSlice(
      reading,
      () => this.#follow(reading, sequences, through),
      async (position) => {
        const first = bisect(sequences.length, (at) => sequences[at] > position);
        const next = sequences.subarray(first, first + Math.min(request.limit, PREFETCH_RECORDS));
        await prefetchRecords(this.#parts, request, next);
        return next.at(-1) ?? position;
      },
    );
  }

  /** If the slice is cut short by a slow disk, `prefetch` fetches what follows it, and the slice is made again. */
  async #warmSlice<T extends ManySlice | undefined>(
    reading: Reading,
    make: () => T,
    prefetch: (position: number) => Promise<number>,
  ): Promise<T> {
    const { request, search } = reading;
    const slice = await this.#parts.view.slice(request.tenant, make);
    if (!slice || !reading.cold || slice.atEnd) return slice;
    const after = slice.position;
    if (search.prefetched.after <= after && after < search.prefetched.through) return slice;
    search.prefetched = { after, through: await prefetch(after) };
    return this.#parts.view.slice(request.tenant, make);
  }

  /** Reads the topics of every tenant but some. It always scans, since a plan would cost a look-up for each tenant. */
  async readTenants(request: ManyRead, except: ReadonlyMap<number, unknown>): Promise<ManySlice> {
    const { view, log } = this.#parts;
    const key = `tenants ${request.topics.join(' ')}`;
    const search = this.#searches.get(key) ?? this.#remember(key, newSearch(request));
    return view.slice(request.tenant, () => {
      const scanned = this.#scan({ request, search, covered: false, except }, false);
      if (scanned) return scanned;
      const segment = log.segmentOf(request.after + 1);
      throw corruptRecord(segment.name, segment.positionFrom(request.after + 1));
    });
  }

  #remember(key: string, search: Search): Search {
    this.#searches.delete(key);
    this.#searches.admit(key, search);
    return search;
  }

  async #plan(key: string, { request, search }: Reading, forced: boolean): Promise<ReadPlan> {
    // Many readers often fall behind together, and one plan serves them all.
    await search.building;
    const shared = planFor(search, request.after);
    if (shared && (shared.sequences || !forced)) return shared;
    const building = new PlanBuilder(this.#parts, request).build(forced).then((plan) => {
      search.plans = [plan, ...search.plans].slice(0, PLANS_PER_SEARCH);
      if (plan.sequences) noteSparse(search, plan.through);
      this.#remember(key, search);
      return plan;
    });
    search.building = building.catch(() => {});
    return building;
  }

  #newSlice({ limit, maxBytes }: ManyRead): SliceBuilder {
    const { log, clock, scheduler } = this.#parts;
    return new SliceBuilder({ limit, maxBytes, maxMs: scheduler.readSliceMs }, clock, log.place.disk);
  }

  /** Undefined if the very next record is damaged. */
  #scan(reading: Reading, mayStopToPlan: boolean): ManySlice | undefined {
    const { request, search, except } = reading;
    const { log } = this.#parts;
    const builder = this.#newSlice(request);
    const take = this.#taker(reading, builder);
    const wants = (record: RecordView): boolean =>
      record.type === RecordType.Message &&
      (except ? !except.has(record.tenant) : record.tenant === request.tenant) &&
      selects(search, record);
    let scannedBytes = 0;
    let sparse = false;
    const stopsToPlan = (unwantedBytes: number): boolean => {
      sparse = isSparse(builder, scannedBytes + unwantedBytes);
      return mayStopToPlan && sparse;
    };
    // A large record's header shows whether the slice would end there, and then its payload is not read.
    const stopsBefore = (record: RecordView): boolean =>
      record.length > PASSED_BYTES_PER_MESSAGE &&
      (wants(record) ? !builder.fits(record.length) : stopsToPlan(record.length));
    let position = request.after;
    let step: Step = Step.End;
    while (step === Step.End && position < log.sequence) {
      const segment = log.segmentOf(position + 1);
      const scanner = new Scanner(segment, segment.positionFrom(position + 1), readWindow);
      const { record } = scanner;
      for (step = Step.Record; builder.step() && !stopsToPlan(0) && !(scanner.peek() && stopsBefore(record)); ) {
        step = scanner.next();
        if (step !== Step.Record || (wants(record) && !take(record))) break;
        scannedBytes += record.length;
        position = Math.max(position, record.sequence);
      }
      // A sealed segment without its last mark has been cut short.
      if (step === Step.End && segment.end !== Infinity && segment.lastTime() === Infinity) step = Step.Damage;
      if (step === Step.End) position = Math.min(segment.end, log.sequence);
    }
    if (step === Step.Damage && position === request.after) return undefined;
    if (sparse) noteSparse(search, position);
    reading.cold = builder.cold;
    return { messages: builder.finish(log.place.partition), position, atEnd: position >= log.sequence };
  }

  #follow(reading: Reading, sequences: Float64Array, through: number): ManySlice {
    const { log } = this.#parts;
    const builder = this.#newSlice(reading.request);
    const take = this.#taker(reading, builder);
    const fetcher = new RecordFetcher(log);
    let position = reading.request.after;
    let index = bisect(sequences.length, (at) => sequences[at] > position);
    for (; index < sequences.length && builder.step(); index++) {
      const sequence = sequences[index];
      const held = sequence > position && !this.#parts.state.holes.hides(sequence);
      const bytes = held ? log.segmentOf(sequence).spanOf(sequence).length : 0;
      if (held && !builder.fits(bytes)) break;
      const record = held && fetcher.fetch(sequence, Math.max(bytes, HEADER_BYTES));
      if (record && !take(record)) break;
      position = sequence;
    }
    if (index === sequences.length) position = Math.max(position, through);
    reading.cold = builder.cold;
    return { messages: builder.finish(log.place.partition), position, atEnd: position >= log.sequence };
  }

  /** What it returns adds a matching message if it is to be shown. False means that the slice ends before it. */
  #taker({ request, search, covered, except }: Reading, builder: SliceBuilder): (record: RecordView) => boolean {
    const { view, state } = this.#parts;
    const member = request.member && new MemberFilter(this.#parts, request.member);
    let surelyShown: ((sequence: number) => boolean) | undefined;
    /** The topics whose limits wait for a sweep. Trying to expire them again in this slice would change nothing. */
    let waiting: Set<number> | undefined;
    return (record) => {
      if (builder.count >= SHORT_SLICE_MESSAGES && !member && !except) {
        surelyShown ??= view.surelyShown(request.tenant);
        if (surelyShown(record.sequence)) return builder.add(record);
      }
      const found = state.topics.find(record);
      const head = waiting?.has(record.topicId) ? found : view.visible(found);
      if (head === BEHIND) return false;
      if (head?.expiresAt === AT_ONCE) waiting = (waiting ?? new Set<number>()).add(head.topicId);
      if (
        !head ||
        (member && !search.topics(record.bytes, record.nameStart, record.nameEnd) && !member.shows(head, record))
      )
        return true;
      return !view.shows(head, record, covered) || builder.add(record);
    };
  }
}

function isSparse({ steps, count, bytes }: SliceBuilder, scannedBytes: number): boolean {
  if (steps >= SHORT_SCAN_RECORDS && count < steps * SPARSE_SHARE) return true;
  return scannedBytes - bytes > SHORT_SCAN_BYTES + bytes + count * PASSED_BYTES_PER_MESSAGE;
}

function selects({ topics, memberTopics }: Search, { bytes, nameStart, nameEnd }: RecordView): boolean {
  return topics(bytes, nameStart, nameEnd) || (memberTopics?.(bytes, nameStart, nameEnd) ?? false);
}

function newSearch({ topics, member }: ManyRead): Search {
  return {
    topics: nameMatcher(topics),
    memberTopics: member && nameMatcher(member.topics),
    onlyNames: !topics.some(hasWildcard) && !member?.topics.some(hasWildcard),
    sparseAt: [],
    plans: [],
    building: undefined,
    prefetched: { after: 0, through: 0 },
  };
}

function noteSparse(search: Search, position: number): void {
  if (search.sparseAt.push(position) > SPARSE_PLACES) search.sparseAt.shift();
}

function planFor(search: Search, after: number): ReadPlan | undefined {
  return search.plans.find((plan) => plan.after <= after && after < plan.through);
}
