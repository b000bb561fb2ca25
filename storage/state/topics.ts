/** How each record changes a topic's head, and what follows: index entries, totals, due times and garbage. */

import type { Clock } from '../api/clock.js';
import type { TopicSettings } from '../api/rules.js';
import type { Catalog } from '../catalog/catalog.js';
import { type Head, HeadFlag } from '../catalog/head.js';
import { type Entry, packBytes } from '../index/entry.js';
import type { Memtable } from '../index/memtable.js';
import { type Floor, givenTimeOf, uncountedBytesOf } from '../log/extensions.js';
import { Flag, HEADER_BYTES, type RecordView } from '../log/record.js';
import type { DeadRanges } from './dead-ranges.js';
import { AT_ONCE, DueIndex } from './due-index.js';
import { factKey } from './fact-keys.js';
import type { Facts } from './facts.js';
import type { Garbage } from './garbage.js';
import type { Tallies } from './tallies.js';
import type { TopicConfig } from './topic-config.js';
import { decodeSnapshot, type TopicSnapshot } from './topic-snapshot.js';

export interface TopicParts {
  catalog: Catalog;
  memtable: Memtable;
  facts: Facts;
  garbage: Garbage;
  deadRanges: DeadRanges;
  tallies: Tallies;
  config: TopicConfig;
  clock: Clock;
  eraseWithinMs: number;
}

/** About what the two copies of a topic record take, but for their names. */
const SNAPSHOT_BYTES = 2 * (HEADER_BYTES + 20);
/** Looking for superseded keys reads the whole topic, so a longer one waits longer. */
const MIN_KEY_DELAY_MS = 10_000;
const KEY_DELAY_PER_MESSAGE_MS = 10;

export class Topics {
  readonly expiring: DueIndex;
  readonly compacting: DueIndex;
  readonly #parts: TopicParts;

  constructor(parts: TopicParts) {
    this.#parts = parts;
    this.expiring = new DueIndex(parts.facts, parts.catalog.cache, 'expiresAt');
    this.compacting = new DueIndex(parts.facts, parts.catalog.cache, 'compactAt');
  }

  /** The head of the record's topic, unless that generation of the topic has ended. */
  find(record: RecordView): Head | undefined {
    const head = this.#parts.catalog.find(record.tenant, record.bytes, record.nameStart, record.nameEnd);
    return head?.topicId === record.topicId ? head : undefined;
  }

  /** The same, but makes the head if this is the first record of that generation that is still in the log. */
  open(record: RecordView): Head {
    const { tenant, bytes, nameStart, nameEnd } = record;
    const head = this.#parts.catalog.find(tenant, bytes, nameStart, nameEnd);
    if (head?.topicId === record.topicId) return head;
    if (head) this.drop(head, record);
    return this.create(record);
  }

  create(record: RecordView): Head {
    const head = this.#parts.catalog.create(record.tenant, record.bytes, record.nameStart, record.nameEnd);
    head.topicId = record.topicId;
    head.createdAt = record.time;
    if (!head.reserved) this.#parts.tallies.add(record.tenant, 1, 0);
    return head;
  }

  /**
   * Whoever gives the `floor` that the message carries has marked the garbage below it. A dead letter is a copy of a
   * message that was published, and does not count as one again.
   */
  addMessage(
    head: Head,
    record: RecordView,
    settings: TopicSettings | undefined,
    floor: Floor | undefined,
    isDeadLetter: boolean,
  ): void {
    const { catalog, memtable, tallies } = this.#parts;
    const { sequence, time, offset, length } = record;
    const timestamp = givenTimeOf(record) ?? time;
    const uncountedBytes = uncountedBytesOf(record);
    const bytes = floor ? floor.bytes - head.bytes : countedBytes(head, { bytes: length, uncountedBytes });
    memtable.add(head.topicId, offset, sequence, timestamp, packBytes(length, uncountedBytes), head.lastSequence);
    head.nextOffset = offset + 1;
    head.messages++;
    head.bytes += bytes;
    head.lastPublishAt = timestamp;
    head.lastSequence = sequence;
    if (floor) {
      head.firstOffset = floor.firstOffset;
      head.messages = floor.messages;
      head.createdAt = floor.createdAt;
      this.#parts.garbage.startErasureDeadline(time);
    }
    if (record.flags & Flag.Final) head.flags |= HeadFlag.Sealed;
    catalog.cache.touch(head);
    if (!head.reserved) {
      if (isDeadLetter) tallies.add(record.tenant, 0, bytes);
      else tallies.addPublished(record.tenant, bytes, record.end - record.payloadStart);
    }
    if (!settings) return;
    const lifeMs = Math.min(settings.maxAgeMs ?? Infinity, settings.idleTtlMs ?? Infinity);
    let dueAt = timestamp + lifeMs;
    // An import that is already too old expires when it is logged, and its erasure deadline runs from then.
    // The log's time may be ahead of the clock, and must not put off the expiry.
    if (dueAt < time) dueAt = Math.max(dueAt, Math.min(time, this.#parts.clock.now()));
    this.expiring.bringForward(head, isOverLimit(head, settings) ? AT_ONCE : dueAt);
    if (settings.compact) this.scheduleKeys(head, time);
  }

  /** For a replay, before it applies the record that raises the floor: notes that the messages below are dead. */
  markBelow(head: Head, floor: Counts & { firstOffset: number }, record: RecordView, addedBytes = 0): void {
    const { garbage, deadRanges } = this.#parts;
    const { topicId, lastSequence, firstOffset: start } = head;
    if (floor.firstOffset <= start) return;
    const deadBytes = Math.max(0, logBytes(head, head) + addedBytes - logBytes(head, floor));
    if (soleEntryOf(head)) garbage.mark(lastSequence, deadBytes);
    else deadRanges.add(record.identity, { topicId, lastSequence, start, end: floor.firstOffset }, deadBytes);
  }

  scheduleKeys(head: Head, changedAtMs: number): void {
    const delayMs = Math.max(MIN_KEY_DELAY_MS, head.messages * KEY_DELAY_PER_MESSAGE_MS);
    // A log that is stamped ahead of the clock must not stop compacting until the clock has caught up.
    const fromMs = Math.min(changedAtMs, this.#parts.clock.now());
    this.compacting.bringForward(head, fromMs + Math.min(delayMs, this.#parts.eraseWithinMs / 8));
  }

  /** Notes that the topic holds copies of other topics' messages, which deletions must then look through. */
  addDeadLetter(head: Head): void {
    if (head.flags & HeadFlag.DeadLetters) return;
    head.flags |= HeadFlag.DeadLetters;
    this.#parts.facts.derive(factKey('letters', head.tenant, head.name), true);
  }

  deadLetterTopics(tenant: number): string[] {
    return Array.from(this.#parts.facts.listAll(factKey('letters', tenant)), ({ key }) => key);
  }

  snapshotOf(head: Head): TopicSnapshot {
    const { firstOffset, nextOffset, messages, bytes, createdAt, lastPublishAt, sealed } = head;
    const details = this.#parts.config.detailsOf(head);
    return { firstOffset, nextOffset, messages, bytes, createdAt, lastPublishAt, sealed, details };
  }

  /** Whoever staged the snapshot has marked the garbage and set the due times. Only a replay must do both here. */
  applySnapshot(record: RecordView, replayed: boolean): void {
    const { catalog, config, garbage, tallies } = this.#parts;
    const snapshot = decodeSnapshot(record.payload);
    const head = this.open(record);
    if (replayed) this.markBelow(head, snapshot, record);
    if (head.snapshotSequence > 0 || snapshot.firstOffset > head.firstOffset) garbage.startErasureDeadline(record.time);
    this.#markSnapshot(head);
    if (!head.reserved) tallies.add(record.tenant, 0, snapshot.bytes - head.bytes);

    head.firstOffset = snapshot.firstOffset;
    head.nextOffset = snapshot.nextOffset;
    head.messages = snapshot.messages;
    head.bytes = snapshot.bytes;
    head.createdAt = snapshot.createdAt;
    head.lastPublishAt = snapshot.lastPublishAt;
    head.snapshotSequence = record.identity;
    if (snapshot.sealed) head.flags |= HeadFlag.Sealed;
    config.setDetails(head, snapshot.details);
    catalog.cache.touch(head);
    const settings = replayed ? config.settingsOf(head, config.rules.tenant(record.tenant)) : undefined;
    if (settings) this.expiring.set(head, AT_ONCE);
    if (settings?.compact) this.scheduleKeys(head, record.time);
  }

  /** Ends a generation of a topic. It costs the same however many messages there are. */
  drop(head: Head, cause: RecordView): void {
    const { catalog, config, facts, garbage, deadRanges, tallies } = this.#parts;
    const { tenant, topicId, lastSequence, firstOffset: start, nextOffset: end } = head;
    const deadBytes = logBytes(head, head);
    if (head.messages > 0) deadRanges.add(cause.identity, { topicId, lastSequence, start, end }, deadBytes);
    this.#markSnapshot(head);
    garbage.startErasureDeadline(cause.time);
    if (!head.reserved) tallies.add(tenant, -1, -head.bytes);
    this.expiring.set(head, Infinity);
    this.compacting.set(head, Infinity);
    config.setDetails(head, undefined);
    if (head.flags & HeadFlag.DeadLetters) facts.forget(factKey('letters', tenant, head.name));
    catalog.remove(head);
  }

  #markSnapshot(head: Head): void {
    if (head.snapshotSequence === 0) return;
    this.#parts.garbage.mark(head.snapshotSequence, SNAPSHOT_BYTES + 2 * head.nameLength);
  }
}

type Counts = Pick<TopicSnapshot, 'messages' | 'bytes'>;

export function isOverLimit(counts: Counts, settings: TopicSettings): boolean {
  return counts.messages > (settings.maxMessages ?? Infinity) || counts.bytes > (settings.maxBytes ?? Infinity);
}

/** What each of a topic's records takes in the log beyond the bytes that it counts for. */
export function overheadBytes(head: Pick<Head, 'nameLength'>): number {
  return HEADER_BYTES + head.nameLength;
}

/** What a message counts for in its topic's size and its tenant's quota. */
export function countedBytes(head: Pick<Head, 'nameLength'>, entry: Pick<Entry, 'bytes' | 'uncountedBytes'>): number {
  return entry.bytes - overheadBytes(head) - entry.uncountedBytes;
}

/**
 * The entry of a topic that holds only its newest message, without a look in the index. Its length leaves out the
 * uncounted bytes, and after an exact import its time may be later than the message's.
 */
export function soleEntryOf(head: Head): Entry | undefined {
  const { firstOffset: offset, lastSequence: sequence, lastPublishAt: time } = head;
  if (head.messages !== 1 || head.nextOffset !== offset + 1 || sequence === 0) return undefined;
  return { offset, sequence, time, bytes: logBytes(head, head), uncountedBytes: 0 };
}

function logBytes(head: Head, counts: Counts): number {
  return counts.bytes + counts.messages * overheadBytes(head);
}
