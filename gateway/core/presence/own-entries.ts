/** The presence entries of this node's sockets. They share one budget, and the relay hears of every change. */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Clock } from '../../../storage/api/clock.js';
import { SharedMemory } from '../../scheduling/shared-memory.js';
import type { Relay } from './relay.js';
import type { PresenceEntry } from './room.js';
import type { Rooms } from './rooms.js';

/** Roughly what an entry, its watcher and a room of its own take beside their text. */
const ENTRY_BYTES = 4096;
/** Each change looks at all of a subject's entries in the topic. */
const MAX_SUBJECT_ENTRIES = 256;

interface Parts {
  clock: Clock;
  rooms: Rooms;
  relay: Relay | undefined;
  budgetBytes: number;
}

export class OwnEntries {
  readonly #parts: Parts;
  readonly #memory: SharedMemory;
  readonly #entries = new Map<string, PresenceEntry>();

  constructor(parts: Parts) {
    this.#parts = parts;
    this.#memory = new SharedMemory(parts.budgetBytes);
  }

  /**
   * Adds an entry, or replaces the one with its id. Throws `quota_exceeded`, and changes nothing, if there is no room.
   */
  set(given: Omit<PresenceEntry, 'stamp'>): void {
    const { clock, rooms, relay } = this.#parts;
    const before = this.#entries.get(given.id);
    const siblings = rooms.find(given.tenant, given.topic)?.entriesOf(given.subject) ?? [];
    if (!before && siblings.length >= MAX_SUBJECT_ENTRIES) {
      const message = `A subject can be present ${MAX_SUBJECT_ENTRIES} times in one topic. Close some tabs.`;
      throw new TopicmuxError('quota_exceeded', message);
    }
    // The newest update wins even if this node's clock is behind another's.
    const entry = { ...given, stamp: Math.max(clock.now(), ...siblings.map(({ stamp }) => stamp + 1)) };
    const party = { tenant: { id: entry.tenant }, subject: entry.subject };
    const growth = bytesOf(entry) - (before ? bytesOf(before) : 0);
    if (growth > 0 && this.#memory.heldBytes(party) + growth > this.#memory.shareBytes(party)) {
      const message = 'The subject has no room left for presence. Leave some topics, or raise --presence-budget.';
      throw new TopicmuxError('quota_exceeded', message);
    }
    this.#memory.count(party, growth);
    this.#entries.set(entry.id, entry);
    rooms.set(entry);
    relay?.set(entry);
  }

  /** Harmless for an id that has no entry. */
  delete(id: string): void {
    const entry = this.#entries.get(id);
    if (!entry) return;
    this.#entries.delete(id);
    this.#memory.count({ tenant: { id: entry.tenant }, subject: entry.subject }, -bytesOf(entry));
    this.#parts.rooms.delete(entry);
    this.#parts.relay?.delete(entry);
  }
}

/** A character can take two bytes. */
function bytesOf({ topic, subject, data = '' }: PresenceEntry): number {
  return ENTRY_BYTES + 2 * (topic.length + subject.length + data.length);
}
