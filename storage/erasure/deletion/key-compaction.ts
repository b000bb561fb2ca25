/**
 * Keeps only each key's newest message in a topic that asks for it. A message with an empty payload is a marker that
 * its key was removed; it goes too, once it is old enough and all that it hides has gone before it.
 */
import { createHash } from 'node:crypto';
import { crc32 } from 'node:zlib';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import type { Entry } from '../../index/entry.js';
import { MESSAGE_SLICE, type ReadsTopic } from './readers.js';

export type KeyCompactionParts = Uses<'state' | 'journal' | 'committer' | 'flow' | 'clock' | 'settings'> & {
  reader: ReadsTopic;
};

type Place = Omit<Entry, 'time'>;

/** Bounds the keys held in memory. A longer topic is read several times, for a share of its keys each time. */
const KEYS_PER_ROUND = 2 ** 17;
const LONG_KEY = 48;

export class KeyCompaction {
  readonly #parts: KeyCompactionParts;
  readonly #tenant: number;
  readonly #topic: string;
  readonly #topicId: number;
  /** When the oldest marker that was kept may go. */
  #markerDueAt = Infinity;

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
    const rounds = Math.ceil(messages / KEYS_PER_ROUND);
    for (let round = 0; round < rounds; round++) await this.#round(end, (key) => crc32(key) % rounds === round);
    const head = state.catalog.named(this.#tenant, this.#topic);
    if (head?.topicId !== this.#topicId) return;
    state.topics.compacting.set(head, this.#markerDueAt);
    if (head.nextOffset > end && this.#head()) state.topics.scheduleKeys(head, startedAt);
  }

  async #round(end: number, isOurs: (key: string) => boolean): Promise<void> {
    const { clock, settings, reader } = this.#parts;
    const seen = new Set<string>();
    const markers: Place[] = [];
    for (let before = end, done = false; !done; ) {
      const slice = await reader.read({
        tenant: this.#tenant,
        topic: this.#topic,
        start: { before },
        ...MESSAGE_SLICE,
      });
      await this.#parts.flow.pause();
      if (slice.state?.topicId !== this.#topicId || !this.#head()) return;
      const superseded: Place[] = [];
      for (const message of slice.messages) {
        const { fields, offset, sequence, recordBytes: bytes } = message;
        if (fields?.key === undefined || !isOurs(fields.key)) continue;
        const key = fields.key.length > LONG_KEY ? createHash('sha256').update(fields.key).digest('hex') : fields.key;
        if (seen.has(key)) {
          superseded.push({ offset, sequence, bytes });
        } else if (message.payloadStart === message.payloadEnd) {
          const dueAt = message.timestamp + settings.keyDeleteRetentionMs;
          if (dueAt <= clock.now()) markers.push({ offset, sequence, bytes });
          else this.#markerDueAt = Math.min(this.#markerDueAt, dueAt);
        }
        seen.add(key);
      }
      this.#remove(superseded, false);
      before = slice.continueOffset;
      done = before <= slice.state.firstOffset;
    }
    for (let first = 0; first < markers.length; first += MESSAGE_SLICE.limit) {
      this.#remove(markers.slice(first, first + MESSAGE_SLICE.limit), true);
      await this.#parts.flow.pause();
    }
  }

  /** `places` are newest first. */
  #remove(places: Place[], areMarkers: boolean): void {
    const { state, journal } = this.#parts;
    const head = this.#head();
    const held = head ? places.filter((place) => state.holdsEntry(head, place)) : [];
    if (!head || held.length === 0) return;
    // After a stop this may be long overdue, and the erasure deadline has been running.
    if (head.compactAt > 0) state.garbage.startErasureDeadline(Math.min(head.compactAt, this.#parts.clock.now()));
    const details = state.config.detailsOf(head);
    const offset = Math.max(held[0].offset, details?.droppedMarker?.offset ?? 0);
    const droppedMarker = { offset, sequence: state.sequence + 1 };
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
