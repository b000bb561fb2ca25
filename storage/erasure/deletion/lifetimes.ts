/**
 * Applies retention: expires a topic's old or excess messages, and drops idle topics. Expiry takes effect only by
 * logging a higher first offset (the topic's floor) or a tombstone, so nothing comes back when the clock or a policy
 * changes. Whoever is about to use a topic brings it up to date first.
 */

import type { TopicSettings } from '../../api/rules.js';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import { Column, type Entry } from '../../index/entry.js';
import { AT_ONCE } from '../../state/due-index.js';
import { countedBytes, isOverLimit } from '../../state/topics.js';
import { CountLimits, type Counts } from './count-limits.js';
import type { CoverageCounter } from './coverage.js';
import { StagedFloors } from './staged-floors.js';
import type { Tombstones } from './tombstones.js';

/** Says that more has expired than one slice can log, so the caller must try again in another turn. */
export const BEHIND = Symbol('behind');

const ENTRIES_PER_SLICE = 16_384;
/** How often an idle topic that stays for its scheduled messages is looked at again. */
const KEPT_IDLE_MS = 3_600_000;
/** What reading a record costs, in entries: a slice reads at most 512 of them, or 1 MiB. */
const readingCost = ({ bytes }: Entry): number => Math.max(32, bytes / 64);

interface Parts extends Uses<'log' | 'state' | 'journal' | 'writable' | 'clock'> {
  tombstones: Tombstones;
  coverage: CoverageCounter;
  /** Hears of each topic that has ended by being idle. */
  dropped(tenant: number, topic: string): void;
}

export class Lifetimes {
  /** The last record that a reader must see durable before it answers. */
  lastExpiry = 0;
  readonly floors: StagedFloors;
  readonly #parts: Parts;
  readonly #tombstones: Tombstones;
  readonly #limits: CountLimits;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.#tombstones = parts.tombstones;
    this.#limits = new CountLimits(parts);
    this.floors = new StagedFloors(parts);
  }

  hasTombstones(tenant: number): boolean {
    return this.#tombstones.of(tenant).length > 0;
  }

  /** Whether the head may still count messages that a deletion hides. */
  awaitsSweep(head: Head): boolean {
    return this.#tombstones.coversByContent(head) || this.#tombstones.hiddenBelow(head) > head.firstOffset;
  }

  /** Whether all of the tenant's messages that readers must not see are marked as garbage, so that none awaits that. */
  isSettled(tenant: number): boolean {
    const { state, clock } = this.#parts;
    if (!this.#parts.writable || this.hasTombstones(tenant)) return false;
    return state.deadRanges.allWalked && state.topics.expiring.earliest() > clock.now();
  }

  /** Returns the head, unless its topic is deleted or idle. Such a topic is dropped now, so that its name is free. */
  forWriting(head: Head | undefined): Head | undefined {
    let left = this.stepTowardsWriting(head);
    while (left === BEHIND) left = this.stepTowardsWriting(head);
    return left;
  }

  /** One slice of `forWriting`. It takes more only if a large topic ends while an earlier deletion is searching it. */
  stepTowardsWriting(head: Head | undefined): Head | undefined | typeof BEHIND {
    if (!head) return undefined;
    const tombstone = this.#tombstones.coveringTopic(head);
    if (tombstone) return this.drop(head, tombstone.id) ? undefined : BEHIND;
    const isIdle = this.#isDue(head) && idleAt(head, this.#settingsOf(head)) <= this.#parts.clock.now();
    return isIdle ? this.expire(head) : head;
  }

  /** The head with all that has expired taken from it, or undefined if its topic is deleted or idle. */
  forReading(head: Head | undefined): Head | undefined | typeof BEHIND {
    if (!head || this.#tombstones.coveringTopic(head)) return undefined;
    // A message that is not yet durable may have raised the floor.
    if (head.firstOffset > 0) this.lastExpiry = Math.max(this.lastExpiry, head.lastSequence);
    return this.#isDue(head) ? this.expire(head, { forReader: true }) : head;
  }

  /** Logs what has expired in the topic, and notes when the next thing will. After a failed sync it only hides it. */
  expire(head: Head, { forReader = false } = {}): Head | undefined | typeof BEHIND {
    const { state, clock } = this.#parts;
    const settings = this.#settingsOf(head);
    let maxAgeMs = settings.maxAgeMs ?? Infinity;
    let dueAt = idleAt(head, settings);
    if (dueAt <= clock.now()) {
      if (!state.schedule.hasAny(head)) return this.#dropIdle(head);
      // The topic stays for its scheduled messages, but all that it holds expires as if it had ended.
      maxAgeMs = -Infinity;
      dueAt = clock.now() + KEPT_IDLE_MS;
    }
    if (head.messages > 0 && (maxAgeMs < Infinity || isOverLimit(head, settings))) {
      const now = clock.now();
      const isExcess = this.#limits.excessOf(head, settings, forReader);
      const expired = (entry: Entry, left: Counts): boolean =>
        entry.time + maxAgeMs <= now || isExcess?.(entry, left) === true;
      const { firstOffset } = head;
      const first = this.#trim(head, expired, firstOffset, 0);
      if (head.firstOffset > firstOffset) this.#startDeadlineAtExpiry(head);
      if (first === BEHIND) {
        state.topics.expiring.set(head, AT_ONCE);
        return BEHIND;
      }
      if (first) dueAt = Math.min(dueAt, isExcess ? first.time + maxAgeMs : AT_ONCE);
    }
    state.topics.expiring.set(head, dueAt);
    return head;
  }

  /** Expires what a batch has left over its topics' limits, until that has been about one slice of work. */
  expireExcess(heads: Iterable<Head>): void {
    let budget = ENTRIES_PER_SLICE;
    for (const head of heads) {
      const { firstOffset } = head;
      this.expire(head);
      budget -= head.firstOffset - firstOffset;
      if (budget <= 0) return;
    }
  }

  /** Call it when the topic's settings may have changed. */
  review(head: Head): void {
    const { topics } = this.#parts.state;
    if (this.expire(head) === undefined) return;
    if (!this.#settingsOf(head).compact) topics.compacting.set(head, Infinity);
    else if (head.messages > 0) topics.scheduleKeys(head, this.#parts.clock.now());
  }

  /** Deletes some of the messages below `offset`, and returns whether that was all of them. */
  raiseFloor(head: Head, offset: number, intentId: number): boolean {
    return this.#trim(head, (entry) => entry.offset < offset, offset, intentId) !== BEHIND;
  }

  /**
   * Takes a step towards ending a topic for a deletion (0 for expiry), and returns whether it has ended.
   * Most take one step.
   */
  drop(head: Head, intentId: number): boolean {
    return this.#parts.coverage.together(() => {
      if (!this.#countEarlierDeletions(head, intentId)) return false;
      this.#parts.coverage.add(intentId, head, head, true);
      this.#parts.journal.dropTopic(head, intentId);
      return true;
    });
  }

  /** The topic's settings, if it looks over a limit only by counts that may include deleted, unswept messages. */
  waitingLimits(head: Head): TopicSettings | undefined {
    const settings = this.#settingsOf(head);
    return this.#limits.mustWait(head, settings) ? settings : undefined;
  }

  /** What earlier deletions hide belongs on their receipts. Returns false if one slice was not enough to find it. */
  #countEarlierDeletions(head: Head, intentId: number): boolean {
    return !this.awaitsSweep(head) || head.messages === 0 || this.raiseFloor(head, head.nextOffset, intentId);
  }

  /** Takes the oldest messages while they are `over`, and returns the first entry that is not. */
  #trim(
    head: Head,
    over: (entry: Entry, left: Counts) => boolean,
    leastFloor: number,
    intentId: number,
  ): Entry | undefined | typeof BEHIND {
    const { state, journal, log } = this.#parts;
    const left = { messages: head.messages, bytes: head.bytes };
    const byContent = this.#tombstones.coversByContent(head);
    const hides = this.awaitsSweep(head);
    /** By deletion, with expiry under 0. */
    const taken = new Map<number, Counts>();
    const deleted: number[] = [];
    const from = head.firstOffset;
    let firstOffset = from;
    let budget = ENTRIES_PER_SLICE;
    let first: Entry | undefined;
    state.index.walk({ topic: head, column: Column.Offset, from: firstOffset }, (entry) => {
      if (!over(entry, left)) {
        first = entry;
        return false;
      }
      firstOffset = entry.offset + 1;
      if (state.holdsEntry(head, entry)) {
        const hiddenBy = hides ? this.#tombstones.coveringEntry(head, entry, byContent)?.id : undefined;
        const deletion = hiddenBy !== undefined && (intentId === 0 || hiddenBy < intentId) ? hiddenBy : intentId;
        const counts = taken.get(deletion) ?? { messages: 0, bytes: 0 };
        const bytes = countedBytes(head, entry);
        taken.set(deletion, counts);
        if (deletion !== 0) deleted.push(entry.offset);
        counts.messages++;
        counts.bytes += bytes;
        left.messages--;
        left.bytes -= bytes;
        if (byContent) budget -= readingCost(entry);
        state.garbage.mark(entry.sequence, entry.bytes);
      }
      return --budget > 0;
    });
    if (budget > 0) firstOffset = Math.max(firstOffset, Math.min(leastFloor, head.nextOffset));
    if (firstOffset > head.firstOffset && !this.#parts.writable) {
      Object.assign(head, { firstOffset, ...left });
      state.catalog.cache.touch(head);
    } else if (firstOffset > head.firstOffset) {
      // A deleted message that expiry takes before the sweep does must still be remembered as deleted.
      journal.changeTopic(head, { firstOffset, ...left }, Math.max(intentId, ...taken.keys()), deleted);
      const mayBePushedOut = intentId === 0 && head.lastSequence > log.sequence;
      this.floors.add(head, from, mayBePushedOut ? (deleted.at(-1) ?? -1) + 1 : firstOffset);
      for (const [deletion, counts] of taken) this.#parts.coverage.add(deletion, head, counts, false);
      this.lastExpiry = state.sequence;
    }
    return budget > 0 ? first : BEHIND;
  }

  #isDue(head: Head): boolean {
    if (head.expiresAt > 0 && head.expiresAt <= this.#parts.clock.now()) return true;
    return this.#tombstones.isReviewing(head.tenant);
  }

  #dropIdle(head: Head): undefined | typeof BEHIND {
    const { state } = this.#parts;
    if (!this.#parts.writable) return undefined;
    const { tenant, name } = head;
    this.#startDeadlineAtExpiry(head);
    if (!this.drop(head, 0)) {
      state.topics.expiring.set(head, AT_ONCE);
      return BEHIND;
    }
    this.lastExpiry = state.sequence;
    this.#parts.dropped(tenant, name);
    return undefined;
  }

  /** The erasure deadline runs from when a thing expired, which after a stop may be long before that was noticed. */
  #startDeadlineAtExpiry({ expiresAt }: Head): void {
    if (expiresAt > AT_ONCE)
      this.#parts.state.garbage.startErasureDeadline(Math.min(expiresAt, this.#parts.clock.now()));
  }

  #settingsOf(head: Head): TopicSettings {
    const { config } = this.#parts.state;
    return config.settingsOf(head, config.rules.tenant(head.tenant)) ?? {};
  }
}

/** An imported topic is younger than its last message, and must not be idle from the start. */
function idleAt(head: Head, settings: TopicSettings): number {
  return Math.max(head.lastPublishAt, head.createdAt) + (settings.idleTtlMs ?? Infinity);
}
