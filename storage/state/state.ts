/**
 * Everything that a partition knows, as a function of its log.
 *
 * Invariant: applying the records that compaction has left, in order and from nothing, gives the same topics and facts
 * as applying them all did. The writer applies each record as it stages it, so the state runs ahead of what is
 * durable; readers stop at the log's sequence.
 */

import { decodeVarints } from '../../sdk/protocol/varint.js';
import type { Clock } from '../api/clock.js';
import type { MessageFields } from '../api/message.js';
import type { Rules, TopicSettings } from '../api/rules.js';
import { Catalog, type CatalogSummary } from '../catalog/catalog.js';
import type { CheckpointReader } from '../catalog/checkpoint-reader.js';
import { type Head, HeadFlag } from '../catalog/head.js';
import type { Entry } from '../index/entry.js';
import { MessageIndex, type RunSummary } from '../index/message-index.js';
import { type Floor, factKeyOf, fieldsOf, floorOf, newerFormat, refuseRequiredExtensions } from '../log/extensions.js';
import type { Log } from '../log/log.js';
import { Flag, RecordType, type RecordView } from '../log/record.js';
import { DeadRanges } from './dead-ranges.js';
import { Facts } from './facts.js';
import { Garbage, type GarbageSummary } from './garbage.js';
import { Holes } from './holes.js';
import { Memberships } from './memberships.js';
import { type KeyedHash, MessageIds } from './message-ids.js';
import { Producers } from './producers.js';
import { Schedule } from './schedule.js';
import { Sessions } from './sessions.js';
import { countsTraffic, Tallies } from './tallies.js';
import { TopicConfig } from './topic-config.js';
import { Topics } from './topics.js';

/** Damage that a replay met and could not pin on a topic. The lost sequences lie strictly between these two. */
export interface Loss {
  after: number;
  before: number;
  file: string;
  position: number;
}

export interface StateSummary {
  storeId: string;
  partition: number;
  sequence: number;
  time: number;
  catalog: CatalogSummary;
  holeWords: number;
  scheduled: number;
  runs: RunSummary[];
  garbage: GarbageSummary;
  losses: Loss[];
}

export interface StateOptions {
  clock: Clock;
  rules: Rules;
  keyedHash: KeyedHash;
  cacheBytes: number;
  /** How many records the memtable is expected to reach. */
  memtableRows: number;
  /** In a cluster it can change while the node runs. */
  dedupeWindowMs: () => number;
  eraseWithinMs: number;
}

const WITHOUT_EXTENSIONS: number[] = [
  RecordType.Topic,
  RecordType.Drop,
  RecordType.Remove,
  RecordType.Session,
  RecordType.Producers,
];

export class State {
  /** Of the last record applied. */
  sequence: number;
  time: number;
  readonly losses: Loss[];
  readonly catalog: Catalog;
  readonly index: MessageIndex;
  readonly garbage: Garbage;
  readonly facts: Facts;
  readonly holes: Holes;
  readonly deadRanges: DeadRanges;
  readonly tallies: Tallies;
  readonly config: TopicConfig;
  readonly topics: Topics;
  readonly schedule: Schedule;
  readonly sessions: Sessions;
  readonly producers: Producers;
  readonly ids: MessageIds;
  readonly memberships: Memberships;
  readonly #log: Log;

  constructor(log: Log, saved: CheckpointReader, summary: StateSummary | undefined, options: StateOptions) {
    const { clock, eraseWithinMs } = options;
    this.#log = log;
    this.sequence = summary?.sequence ?? 0;
    this.time = summary?.time ?? 0;
    this.losses = summary?.losses ?? [];
    this.catalog = new Catalog(log.place, summary?.catalog, options.cacheBytes);
    this.index = new MessageIndex(log.place, summary?.runs ?? [], options.memtableRows);
    this.garbage = new Garbage(log, summary?.garbage);
    this.facts = new Facts(saved, clock, (fact) => {
      this.garbage.mark(fact.sequence, fact.bytes);
      if (countsTraffic(fact.key)) return;
      this.garbage.startErasureDeadline(this.facts.expired(fact) ? fact.expiresAt : this.time);
    });
    this.holes = new Holes(this.facts, this.garbage, log, summary?.holeWords ?? 0);
    this.deadRanges = new DeadRanges(this.facts, this.garbage, this.holes, log, this.index);
    this.tallies = new Tallies(this.facts);
    this.config = new TopicConfig(this.facts, options.rules);
    const { catalog, facts, garbage, deadRanges, tallies, config } = this;
    const { memtable } = this.index;
    this.topics = new Topics({ catalog, memtable, facts, garbage, deadRanges, tallies, config, clock, eraseWithinMs });
    this.schedule = new Schedule(facts, tallies, summary?.scheduled ?? 0);
    this.sessions = new Sessions(facts);
    this.producers = new Producers(facts);
    this.ids = new MessageIds(facts, options.keyedHash, options.dedupeWindowMs);
    this.memberships = new Memberships(facts, tallies, options.keyedHash);
  }

  /** Applies any record but a mark. `replayed` is false only when the partition's own writer has just made it. */
  apply(record: RecordView, replayed: boolean): void {
    if (record.type === RecordType.Message) {
      const head = this.topics.open(record);
      const settings = this.config.settingsOf(head, this.config.rules.tenant(record.tenant));
      const floor = floorOf(record);
      if (floor) this.topics.markBelow(head, floor, record, record.length);
      this.applyMessage(record, head, fieldsOf(record), settings, floor);
      return;
    }
    const twinApplied = record.identity === this.sequence;
    this.#advance(record);
    this.index.memtable.add(0, 0, this.sequence, 0, 0, 0);
    if (twinApplied) return;
    if (WITHOUT_EXTENSIONS.includes(record.type)) refuseRequiredExtensions(record);
    switch (record.type) {
      case RecordType.Topic:
        this.topics.applySnapshot(record, replayed);
        break;
      case RecordType.Drop: {
        const head = this.topics.find(record);
        if (head) this.topics.drop(head, record);
        this.#markTombstone(record);
        break;
      }
      case RecordType.Remove: {
        const { values } = decodeVarints(record.payload);
        for (let at = 0; at < values.length; at += 2) this.holes.add(values[at], values[at + 1]);
        this.#markTombstone(record);
        break;
      }
      case RecordType.Put: {
        const { identity: sequence, footprint: bytes, offset: expiresAt } = record;
        const key = factKeyOf(record);
        this.memberships.apply(key, record);
        this.tallies.apply(key, record);
        this.facts.replace({ key, text: record.payload.toString(), sequence, bytes, expiresAt });
        break;
      }
      case RecordType.Scheduled:
        this.schedule.apply(record);
        break;
      case RecordType.Delete: {
        const key = factKeyOf(record);
        this.schedule.beforeDeleting(key);
        this.memberships.apply(key, record);
        this.tallies.apply(key, record);
        this.facts.delete(key);
        this.#markTombstone(record);
        break;
      }
      case RecordType.Session:
        this.sessions.apply(record);
        break;
      case RecordType.Producers:
        this.producers.apply(record);
        break;
      default:
        if (!(record.flags & Flag.Optional)) throw newerFormat(`a record of type ${record.type}`);
    }
  }

  /** Applies a message for a caller that has already looked up and decoded what it needs. */
  applyMessage(
    record: RecordView,
    head: Head,
    fields: MessageFields | undefined,
    settings: TopicSettings | undefined,
    floor?: Floor,
  ): void {
    this.#advance(record);
    const isDeadLetter = !!fields?.origins?.length;
    this.topics.addMessage(head, record, settings, floor, isDeadLetter);
    if (fields?.id !== undefined && !(record.flags & Flag.MadeId)) this.ids.add(record, fields);
    if (isDeadLetter) this.topics.addDeadLetter(head);
    if (fields?.replaces !== undefined) head.flags |= HeadFlag.Corrected;
  }

  /** Whether a message of the head's topic is still part of it. Reads and compaction share this one rule. */
  holds(head: Head, { offset, sequence }: Pick<Entry, 'offset' | 'sequence'>): boolean {
    return offset >= head.firstOffset && !this.holes.has(sequence);
  }

  /** The same for an index entry, whose record may be gone. */
  holdsEntry(head: Head, entry: Pick<Entry, 'offset' | 'sequence'>): boolean {
    return this.holds(head, entry) && this.#log.has(entry.sequence);
  }

  /** Its `garbage` is complete only once the last record applied is durable. */
  summary(): StateSummary {
    const { storeId, partition } = this.#log.place;
    return {
      storeId,
      partition,
      sequence: this.sequence,
      time: this.time,
      catalog: this.catalog.summary(),
      holeWords: this.holes.words,
      scheduled: this.schedule.count,
      runs: this.index.summaries(),
      garbage: this.garbage.summary(),
      losses: [...this.losses],
    };
  }

  #advance(record: RecordView): void {
    this.sequence = record.sequence;
    this.time = Math.max(this.time, record.time);
  }

  /** A tombstone is garbage from the start: it goes in the same pass as the last thing that it covers. */
  #markTombstone(record: RecordView): void {
    this.garbage.mark(record.identity, record.footprint);
    this.garbage.startErasureDeadline(record.time);
  }
}
