/** How each record changes a topic's head, and what follows: index entries, totals, due times and garbage. */

import type { Clock } from '../api/clock.js';
import type { TopicSettings } from '../api/rules.js';
import { topicHash } from '../api/topic-hash.js';
import type { Catalog } from '../catalog/catalog.js';
import { type Head, HeadFlag } from '../catalog/head.js';
import type { Memtable } from '../index/memtable.js';
import { HEADER_BYTES, type RecordView } from '../log/record.js';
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
    const hash = topicHash(tenant, bytes, nameStart, nameEnd);
    const head = this.#parts.catalog.find(tenant, bytes, nameStart, nameEnd, hash);
    if (head?.topicId === record.topicId) return head;
    if (head) this.drop(head, record);
    return this.create(record, hash);
  }

  create(record: RecordView, hash: number): Head {
    const head = this.#parts.catalog.create(record.tenant, record.bytes, record.nameStart, record.nameEnd, hash);
    head.topicId = record.topicId;
    head.createdAt = record.time;
    if (!head.reserved) this.#parts.tallies.add(record.tenant, 1, 0);
    return head;
  }

  addMessage(head: Head, record: RecordView, final: boolean, settings: TopicSettings | undefined): void {
    const { catalog, memtable, tallies } = this.#parts;
    const { sequence, time, offset, length } = record;
    const bytes = length - HEADER_BYTES - head.nameLength;
    memtable.add(head.topicId, offset, sequence, time, length, head.lastSequence);
    head.nextOffset = offset + 1;
    head.messages++;
    head.bytes += bytes;
    head.lastPublishAt = time;
    head.lastSequence = sequence;
    if (final) head.flags |= HeadFlag.Sealed;
    catalog.cache.touch(head);
    catalog.cache.markUsed(head);
    if (!head.reserved) tallies.add(record.tenant, 0, bytes);
    if (!settings) return;
    const lifeMs = Math.min(settings.maxAgeMs ?? Infinity, settings.idleTtlMs ?? Infinity);
    this.expiring.bringForward(head, isOverLimit(head, settings) ? AT_ONCE : time + lifeMs);
    if (settings.compact) this.scheduleKeys(head, time);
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
    const { catalog, config, garbage, deadRanges, tallies } = this.#parts;
    const snapshot = decodeSnapshot(record.payload);
    const head = this.open(record);
    const deadBytes = Math.max(0, logBytes(head, head) - logBytes(head, snapshot));
    if (replayed && snapshot.firstOffset > head.firstOffset) {
      const { topicId, lastSequence, firstOffset: start } = head;
      deadRanges.add(record.identity, { topicId, lastSequence, start, end: snapshot.firstOffset }, deadBytes);
    }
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
export function overheadBytes(head: Head): number {
  return HEADER_BYTES + head.nameLength;
}

function logBytes(head: Head, counts: Counts): number {
  return counts.bytes + counts.messages * overheadBytes(head);
}
