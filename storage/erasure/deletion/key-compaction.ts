/**
 * Keeps only each key's newest message in a topic that asks for it. A message with a null value is a marker that
 * its key was removed; it goes too, once it is old enough and all that it hides has gone before it.
 *
 * The topic is read once, newest first. The keys met first are compacted in memory, and the others afterwards from a
 * `KeySpill`, a bucket at a time. Either way, all messages of one key are judged in one `Round`.
 */
import { createHash } from 'node:crypto';
import { isOutOfSpace } from '../../api/failures.js';
import { hasNullValue, keyOf } from '../../api/kafka-fields.js';
import type { StoredMessage } from '../../api/message.js';
import { type Head, HeadFlag } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import { type Entry, entryOf } from '../../index/entry.js';
import { type KeyedEntry, KeySpill } from './key-spill.js';
import { MESSAGE_SLICE, type ReadsTopic } from './readers.js';

export type KeyCompactionParts = Uses<
  'log' | 'report' | 'state' | 'journal' | 'committer' | 'flow' | 'clock' | 'settings'
> & {
  reader: ReadsTopic;
};

/** A share of the topic's keys that fits in memory. */
interface Round {
  seen: Set<string>;
  /** The markers that are old enough to go, newest first. */
  markers: Entry[];
}

const LONG_KEY = 48;

export class KeyCompaction {
  readonly #parts: KeyCompactionParts;
  readonly #tenant: number;
  readonly #topic: string;
  readonly #topicId: number;
  /** When the oldest marker that was kept may go. */
  #markerDueAt = Infinity;
  #spill: KeySpill | undefined;
  /** Whether some keys are left for the next run, because this one was broken off or had no room for the spill. */
  #leftKeys = false;

  constructor(parts: KeyCompactionParts, head: Head) {
    this.#parts = parts;
    this.#tenant = head.tenant;
    this.#topic = head.name;
    this.#topicId = head.topicId;
  }

  async run(): Promise<void> {
    const { state, committer, clock } = this.#parts;
    const startedAt = clock.now();
    const { nextOffset: end, messages } = this.#head() ?? { nextOffset: 0, messages: 0 };
    await committer.flush();
    try {
      await this.#compactTopic(end, messages);
      // A spill that lacks the oldest messages would let a marker go before what it hides.
      const buckets = this.#leftKeys ? [] : (this.#spill?.buckets() ?? []);
      for (const bucket of buckets) await this.#compactBucket(bucket);
    } finally {
      await this.#spill?.close();
    }
    const head = state.catalog.named(this.#tenant, this.#topic);
    if (head?.topicId !== this.#topicId) return;
    state.topics.compacting.set(head, this.#markerDueAt);
    if (!this.#head()) return;
    if (head.nextOffset > end) state.topics.scheduleKeys(head, startedAt);
    else if (this.#leftKeys) state.topics.scheduleKeys(head, clock.now());
  }

  async #compactTopic(end: number, messages: number): Promise<void> {
    const { settings, reader, flow } = this.#parts;
    const round: Round = { seen: new Set(), markers: [] };
    for (let before = end, done = messages === 0; !done; ) {
      const slice = await reader.read({
        tenant: this.#tenant,
        topic: this.#topic,
        start: { before },
        ...MESSAGE_SLICE,
      });
      await flow.pause();
      if (slice.state?.topicId !== this.#topicId || !this.#head()) {
        this.#leftKeys = true;
        return;
      }
      const others = this.#judge(round, slice.messages.flatMap(keyedEntryOf), settings.keysInMemory);
      if (others.length > 0) await this.#setAside(others, Math.ceil(messages / settings.keysInMemory));
      before = slice.continueOffset;
      done = before <= slice.state.firstOffset;
    }
    await this.#removeMarkers(round);
  }

  /** A full disk must not stop the run, since removing the messages of the keys in memory is what frees space. */
  async #setAside(entries: KeyedEntry[], buckets: number): Promise<void> {
    if (this.#leftKeys) return;
    try {
      this.#spill ??= await KeySpill.create(this.#parts.log.place, buckets);
      await this.#spill.add(entries);
    } catch (error) {
      if (!isOutOfSpace(error)) throw error;
      this.#parts.report('warn', 'The disk is too full to compact all keys of a topic', { topicId: this.#topicId });
      this.#leftKeys = true;
      await this.#spill?.close();
      this.#spill = undefined;
    }
  }

  async #compactBucket(blocks: Iterable<KeyedEntry[]>): Promise<void> {
    const round: Round = { seen: new Set(), markers: [] };
    for (const entries of blocks) {
      await this.#parts.flow.pause();
      if (!this.#head()) {
        this.#leftKeys = true;
        return;
      }
      this.#judge(round, entries, Infinity);
    }
    await this.#removeMarkers(round);
  }

  /** Removes the entries whose key has a newer message. Returns those whose key the round has no room for. */
  #judge({ seen, markers }: Round, entries: KeyedEntry[], maxKeys: number): KeyedEntry[] {
    const { clock, settings } = this.#parts;
    const superseded: Entry[] = [];
    const others: KeyedEntry[] = [];
    for (const entry of entries) {
      if (seen.has(entry.key)) superseded.push(entry);
      else if (seen.size >= maxKeys) others.push(entry);
      else {
        seen.add(entry.key);
        if (!entry.isMarker) continue;
        const dueAt = entry.time + settings.keyDeleteRetentionMs;
        if (dueAt <= clock.now()) markers.push(entry);
        else this.#markerDueAt = Math.min(this.#markerDueAt, dueAt);
      }
    }
    this.#remove(superseded, false);
    return others;
  }

  async #removeMarkers({ markers }: Round): Promise<void> {
    for (let first = 0; first < markers.length; first += MESSAGE_SLICE.limit) {
      this.#remove(markers.slice(first, first + MESSAGE_SLICE.limit), true);
      await this.#parts.flow.pause();
    }
  }

  /** `places` are newest first. */
  #remove(places: Entry[], areMarkers: boolean): void {
    const { state, journal } = this.#parts;
    const head = this.#head();
    const held = head ? places.filter((place) => state.holdsEntry(head, place)) : [];
    if (!head || held.length === 0) return;
    // After a stop this may be long overdue, and the erasure deadline has been running.
    if (head.compactAt > 0) state.garbage.startErasureDeadline(Math.min(head.compactAt, this.#parts.clock.now()));
    const details = state.config.detailsOf(head);
    const offset = Math.max(held[0].offset, details?.droppedMarker?.offset ?? 0);
    const droppedMarker = { offset, sequence: state.sequence + 1 };
    head.flags |= HeadFlag.Compacted;
    journal.removeMessages(head, held, 0, areMarkers ? { details: { ...details, droppedMarker } } : {});
  }

  /** Undefined once the topic is gone, or no longer compacted. */
  #head(): Head | undefined {
    const { catalog, config } = this.#parts.state;
    const head = catalog.named(this.#tenant, this.#topic);
    if (head?.topicId !== this.#topicId) return undefined;
    return config.settingsOf(head, config.rules.tenant(this.#tenant))?.compact ? head : undefined;
  }
}

function keyedEntryOf(message: StoredMessage): KeyedEntry | [] {
  const key = keyOf(message.fields);
  if (key === undefined) return [];
  const { offset, sequence, bytes, uncountedBytes } = entryOf(message);
  return {
    offset,
    sequence,
    bytes,
    uncountedBytes,
    time: message.loggedAt ?? message.timestamp,
    key: typeof key !== 'string' || key.length > LONG_KEY ? createHash('sha256').update(key).digest('hex') : key,
    isMarker: hasNullValue(message),
  };
}
