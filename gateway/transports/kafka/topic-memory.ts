/**
 * What connections remember about topics from one request to the next.
 *
 * Invariant: all of it counts against one budget that parties share. A party without room is refused further topics,
 * since forgetting one that is in use could make its consumer skip messages.
 */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Clock } from '../../../storage/api/clock.js';
import type { Party } from '../../scheduling/party.js';
import type { SharedMemory } from '../../scheduling/shared-memory.js';

/** Roughly what is held for a topic beside its name. */
const ENTRY_BYTES = 200;
/** A party that is short of room forgets topics which it has not used for this long. */
const UNUSED_MS = 10 * 60_000;

export function bytesOfTopic(topic: string): number {
  return ENTRY_BYTES + topic.length;
}

export function noRoomForTopics(): TopicmuxError {
  return new TopicmuxError(
    'quota_exceeded',
    "The credential's Kafka consumers have no room for more topics. Use a view, or raise --selection-budget.",
  );
}

/** One connection's part of the budget. */
export class MemoryAccount {
  readonly party: Party;
  readonly #memory: SharedMemory;
  #bytes = 0;

  constructor(memory: SharedMemory, party: Party) {
    this.#memory = memory;
    this.party = party;
  }

  /** Whether the party has used half of its share. The other half is kept for what consumers cannot do without. */
  get isShort(): boolean {
    return 2 * this.#memory.heldBytes(this.party) > this.#memory.shareBytes(this.party);
  }

  fits(bytes: number): boolean {
    return this.#memory.heldBytes(this.party) + bytes <= this.#memory.shareBytes(this.party);
  }

  /** A negative amount gives memory back. */
  count(bytes: number): void {
    if (bytes === 0) return;
    this.#bytes += bytes;
    this.#memory.count(this.party, bytes);
  }

  /** Call it once the connection's requests have ended. */
  close(): void {
    this.count(-this.#bytes);
  }
}

/** A value for each topic, counted in an account. Setting a value counts as using the topic. */
export class TopicMemory<Value> {
  readonly #account: MemoryAccount;
  readonly #clock: Clock;
  readonly #entries = new Map<string, { value: Value; used: boolean }>();
  #sweptAtMs = -Infinity;

  constructor(account: MemoryAccount, clock: Clock) {
    this.#account = account;
    this.#clock = clock;
  }

  get size(): number {
    return this.#entries.size;
  }

  get(topic: string): Value | undefined {
    return this.#entries.get(topic)?.value;
  }

  *entries(): Generator<[string, Value]> {
    for (const [topic, { value }] of this.#entries) yield [topic, value];
  }

  /** Whether so many more bytes fit, once unused topics have been forgotten. */
  makeRoom(bytes: number): boolean {
    if (this.#account.isShort && this.#clock.monotonic() >= this.#sweptAtMs + UNUSED_MS) {
      this.#sweptAtMs = this.#clock.monotonic();
      for (const [topic, entry] of this.#entries) {
        if (entry.used) entry.used = false;
        else this.delete(topic);
      }
    }
    return this.#account.fits(bytes);
  }

  /** Make room for a new topic first. */
  set(topic: string, value: Value): void {
    const entry = this.#entries.get(topic);
    if (entry) {
      entry.value = value;
      entry.used = true;
      return;
    }
    this.#entries.set(topic, { value, used: true });
    this.#account.count(bytesOfTopic(topic));
  }

  delete(topic: string): void {
    if (this.#entries.delete(topic)) this.#account.count(-bytesOfTopic(topic));
  }

  /** Gives the memory back. After this the values may only be read. */
  release(): void {
    let bytes = 0;
    for (const topic of this.#entries.keys()) bytes += bytesOfTopic(topic);
    this.#account.count(-bytes);
  }
}
