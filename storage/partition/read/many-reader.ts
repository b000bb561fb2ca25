/**
 * Reads many topics in log order. It scans while a fair share of the log matches, and otherwise follows a plan made
 * from the index. Either way each record is checked as it is read, so a plan need only list candidates.
 */

import { hasWildcard } from '../../../sdk/protocol/names.js';
import type { ManyRead, ManySlice } from '../../api/partition.js';
import { PassingCache } from '../../api/passing-cache.js';
import { PatternTrie } from '../../api/pattern-trie.js';
import type { Uses } from '../../engine/parts.js';
import { BEHIND } from '../../erasure/deletion/lifetimes.js';
import { RecordType, type RecordView } from '../../log/record.js';
import { Scanner, Step } from '../../log/scanner.js';
import { bisect } from '../../platform/numbers.js';
import { PlanBuilder, RECORDS_PER_TOPIC, type ReadPlan } from './read-plan.js';
import { RecordFetcher, readWindow } from './record-fetcher.js';
import { SliceBuilder } from './slice-builder.js';
import type { TopicView } from './topic-view.js';

interface Parts extends Uses<'log' | 'state' | 'flow' | 'clock'> {
  view: TopicView;
}

/** What is remembered between the slices of all who read the same topics. */
interface Search {
  topics: PatternTrie<true>;
  /** Names need no listing, so a plan for them is always cheap. */
  onlyNames: boolean;
  /** Sequences at which a scan found little or a plan ended. A read that continues from one of them makes a plan. */
  sparseAt: number[];
  plans: ReadPlan[];
  building: Promise<unknown> | undefined;
}

interface Reading {
  request: ManyRead;
  search: Search;
  covered: boolean;
}

const CACHE_BYTES = 8 * 2 ** 20;
const PLANS_PER_SEARCH = 3;
const SPARSE_PLACES = 32;
/** This many records are always scanned. If less than this share of them match, the scan stops and makes a plan. */
const SHORT_SCAN_RECORDS = 512;
const SPARSE_SHARE = 1 / 16;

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
    const { view, log } = this.#parts;
    const { tenant, topics, after } = asked;
    if (after >= log.sequence)
      return view.slice(tenant, () => ({ messages: [], position: after, atEnd: after >= log.sequence }));
    const newest = asked.newest && after < asked.newest.through ? asked.newest : undefined;
    const request = { ...asked, newest };
    const key = `${tenant} ${newest?.count} ${newest?.through} ${topics.join(' ')}`;
    const search = this.#searches.get(key) ?? this.#remember(key, newSearch(topics));
    const reading = { request, search, covered };

    let plan = planFor(search, after);
    const worthPlanning = log.sequence - after > SHORT_SCAN_RECORDS + topics.length * RECORDS_PER_TOPIC;
    const sparse = search.onlyNames || search.sparseAt.includes(after);
    if (!plan && (newest || (sparse && worthPlanning))) plan = await this.#plan(key, reading, Boolean(newest));
    if (!plan?.sequences) {
      const scanned = await view.slice(tenant, () => this.#scan(reading, plan === undefined && worthPlanning));
      if (scanned) return scanned;
      // The scan has met damage. The index knows whether it is in any of these topics.
      plan = await this.#plan(key, reading, true);
    }
    const { sequences, through } = plan;
    return view.slice(tenant, () => this.#follow(reading, sequences as Float64Array, through));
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

  /** Undefined if the very next record is damaged. */
  #scan(reading: Reading, mayStopToPlan: boolean): ManySlice | undefined {
    const { request, search } = reading;
    const { log, clock } = this.#parts;
    const builder = new SliceBuilder(request, clock);
    const isSparse = (): boolean => builder.steps >= SHORT_SCAN_RECORDS && builder.count < builder.steps * SPARSE_SHARE;
    let position = request.after;
    let step: Step = Step.End;
    while (step === Step.End && position < log.sequence) {
      const segment = log.segmentOf(position + 1);
      const scanner = new Scanner(segment, segment.positionFrom(position + 1), readWindow);
      const { record } = scanner;
      for (step = scanner.next(); step === Step.Record; step = scanner.next()) {
        if (!builder.step() || (mayStopToPlan && isSparse())) break;
        const matches = record.type === RecordType.Message && record.tenant === request.tenant;
        if (matches && search.topics.matches(record.name) && !this.#take(record, reading, builder)) break;
        position = Math.max(position, record.sequence);
      }
      // A sealed segment without its last mark has been cut short.
      if (step === Step.End && segment.end !== Infinity && segment.lastTime() === Infinity) step = Step.Damage;
      if (step === Step.End) position = Math.min(segment.end, log.sequence);
    }
    if (step === Step.Damage && position === request.after) return undefined;
    if (isSparse()) noteSparse(search, position);
    return { messages: builder.finish(log.place.partition), position, atEnd: position >= log.sequence };
  }

  #follow(reading: Reading, sequences: Float64Array, through: number): ManySlice {
    const { log, clock } = this.#parts;
    const builder = new SliceBuilder(reading.request, clock);
    const fetcher = new RecordFetcher(log);
    let position = reading.request.after;
    let index = bisect(sequences.length, (at) => sequences[at] > position);
    for (; index < sequences.length && builder.step(); index++) {
      const sequence = sequences[index];
      const record = sequence > position && !this.#parts.state.holes.has(sequence) && fetcher.fetch(sequence);
      if (record && !this.#take(record, reading, builder)) break;
      position = sequence;
    }
    if (index === sequences.length) position = Math.max(position, through);
    return { messages: builder.finish(log.place.partition), position, atEnd: position >= log.sequence };
  }

  /** Adds a matching message if it is to be shown. False means that the slice ends before it. */
  #take(record: RecordView, { covered }: Reading, builder: SliceBuilder): boolean {
    const { view, state } = this.#parts;
    const head = view.visible(state.topics.find(record));
    if (head === BEHIND) return false;
    return !head || !view.shows(head, record, covered) || builder.add(record);
  }
}

function newSearch(topics: readonly string[]): Search {
  return {
    topics: PatternTrie.of(topics),
    onlyNames: !topics.some(hasWildcard),
    sparseAt: [],
    plans: [],
    building: undefined,
  };
}

function noteSparse(search: Search, position: number): void {
  if (search.sparseAt.push(position) > SPARSE_PLACES) search.sparseAt.shift();
}

function planFor(search: Search, after: number): ReadPlan | undefined {
  return search.plans.find((plan) => plan.after <= after && after < plan.through);
}
