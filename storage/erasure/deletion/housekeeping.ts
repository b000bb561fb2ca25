/** A data partition's background deletions: sweeping tombstones, expiring what is due, and compacting keys. */

import { isDeepStrictEqual } from 'node:util';
import type { BackgroundTask } from '../../api/background-task.js';
import { isRecordDamage, reasonOf } from '../../api/failures.js';
import type { Intent } from '../../api/partition.js';
import { type Head, HeadFlag } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import { entryOf } from '../../index/entry.js';
import { AT_ONCE, type DueIndex } from '../../state/due-index.js';
import { countedBytes, isOverLimit } from '../../state/topics.js';
import { KeyCompaction, type KeyCompactionParts } from './key-compaction.js';
import { BEHIND } from './lifetimes.js';
import { MESSAGE_SLICE } from './readers.js';
import { type SweeperParts, sweepTombstones } from './sweeper.js';

type Parts = SweeperParts & KeyCompactionParts & Uses<'tasks' | 'report'>;

const TOPICS_PER_SLICE = 128;
/** Readers never see what has expired, so background expiry may wait this long, and log many messages in one record. */
const MAX_EXPIRY_DELAY_MS = 1000;
/** After a long pass it rests this many times as long, up to a limit, so that publishes can do most of its work. */
const REST_PER_PASS = 4;
const MAX_REST_MS = 60_000;
/** Lets the answer to a deletion leave before its sweep begins. */
const SWEEP_DELAY_MS = 20;
/** How long a limit waits for sweeps before the topic's live messages are counted by reading them. */
const MAX_LIMIT_WAIT_MS = 60_000;
/** It does not wait once the topic is this far over. Each sweep would read the excess too, and end later still. */
const MAX_WAITING_EXCESS = 1.25;
const DAMAGE_RETRY_MS = 3_600_000;

export class Housekeeping {
  readonly #parts: Parts;
  readonly #sweeps: BackgroundTask;
  readonly #expiries: BackgroundTask;
  /** Whether someone waits for the next pass of expiry, which must then leave nothing out. */
  #allWanted = false;
  /** By the monotonic clock. */
  #restsUntilMs = 0;

  constructor(parts: Parts) {
    const { state, clock, settings, report, tasks } = parts;
    const { expiring, compacting } = state.topics;
    const delayMs = Math.min(MAX_EXPIRY_DELAY_MS, settings.eraseWithinMs / 8);
    const soonest = (timeMs: number): number => Math.max(timeMs, clock.now() + delayMs);
    const rested = (timeMs: number): number =>
      Math.max(soonest(timeMs), clock.now() + this.#restsUntilMs - clock.monotonic());
    this.#parts = parts;
    this.#sweeps = tasks.leaderTask('Sweeping deletions', async () => {
      await sweepTombstones(parts);
      return Infinity;
    });
    this.#expiries = tasks.leaderTask('Expiry', async () => {
      if (this.#allWanted || clock.monotonic() >= this.#restsUntilMs) await this.#expireDue();
      return rested(expiring.earliest());
    });
    const keys = tasks.leaderTask('Compacting keys', async () => {
      await this.#eachDue(compacting, async (head) => {
        const { tenant, name } = head;
        try {
          await new KeyCompaction(parts, head).run();
        } catch (error) {
          if (!isRecordDamage(error)) throw error;
          report('error', 'A damaged topic cannot be compacted by key', { reason: reasonOf(error) });
          const damaged = state.catalog.named(tenant, name);
          if (damaged) compacting.set(damaged, clock.now() + DAMAGE_RETRY_MS);
        }
      });
      return soonest(compacting.earliest());
    });
    expiring.on('due', (timeMs) => this.#expiries.wakeAt(rested(timeMs)));
    compacting.on('due', (timeMs) => keys.wakeAt(soonest(timeMs)));
    this.#expiries.wakeAt(expiring.earliest());
    keys.wakeAt(compacting.earliest());
    this.sweepSoon();
  }

  sweepSoon(): void {
    const { clock, tombstones } = this.#parts;
    if (tombstones.tenants.length > 0) this.#sweeps.wakeAt(clock.now() + SWEEP_DELAY_MS);
  }

  /** Resolves when the removal of every topic and message that was deleted or expired before the call is staged. */
  async settle(): Promise<void> {
    await this.#sweeps.run();
    await this.#expireAll();
  }

  /** Resolves when what has expired by now is durable, under the policies of now. */
  async expire(): Promise<void> {
    const { committer, tombstones } = this.#parts;
    if (tombstones.tenants.some((tenant) => tombstones.isReviewing(tenant))) await this.#sweeps.run();
    await this.#expireAll();
    await committer.flush();
  }

  /**
   * Logs what is over a limit of messages or bytes, before these hide messages that count toward it. Otherwise the
   * older ones would come back. It never rejects: the tasks report what fails, and a deletion must go ahead.
   */
  async beforeHiding(intents: Intent[]): Promise<void> {
    const { state, tombstones } = this.#parts;
    const { catalog, topics } = state;
    const tenantsOf = (some: Intent[]): Set<number> => new Set(some.map(({ tenant }) => tenant));
    const byContent = tenantsOf(intents.filter(({ target }) => 'topics' in target && target.topics.length > 0));
    try {
      if ([...byContent].some((tenant) => tombstones.isReviewing(tenant))) await this.#sweeps.run();
      if (byContent.size > 0) {
        const expire = (head: Head): Promise<void> | undefined =>
          byContent.has(head.tenant) ? this.#expire(head) : undefined;
        await this.#eachDue(topics.expiring, expire, AT_ONCE);
      }
      for (const tenant of tenantsOf(intents)) {
        for (const name of topics.deadLetterTopics(tenant)) {
          const head = catalog.named(tenant, name);
          if (head?.expiresAt === AT_ONCE) await this.#expire(head);
        }
      }
    } catch {}
  }

  #expireAll(): Promise<void> {
    this.#allWanted = true;
    return this.#expiries.run();
  }

  async #expireDue(): Promise<void> {
    const { state, clock, settings, tombstones } = this.#parts;
    const slackMs = settings.eraseWithinMs / 8;
    const limitWaitMs = Math.min(MAX_LIMIT_WAIT_MS, slackMs);
    const startMs = clock.monotonic();
    // A topic that its publishes keep short is passed over, until its due time is too old to start a deadline from.
    const passesOverAfterMs = this.#allWanted ? Infinity : clock.now() - slackMs;
    this.#allWanted = false;
    await this.#eachDue(state.topics.expiring, (head) => {
      if (head.flags & HeadFlag.ExpiredByPublish) {
        head.flags &= ~HeadFlag.ExpiredByPublish;
        state.catalog.cache.touch(head);
        if (head.expiresAt > passesOverAfterMs) return undefined;
      }
      const mustRead = tombstones.unsweptForMs(head.tenant) > limitWaitMs || this.#waitsFarOverLimit(head);
      return mustRead ? this.#expireByReading(head) : this.#expire(head);
    });
    const endMs = clock.monotonic();
    this.#restsUntilMs = endMs + Math.min(REST_PER_PASS * (endMs - startMs), MAX_REST_MS, slackMs);
  }

  #waitsFarOverLimit(head: Head): boolean {
    const { lifetimes } = this.#parts;
    const limits = lifetimes.hasTombstones(head.tenant) ? lifetimes.waitingLimits(head) : undefined;
    if (!limits) return false;
    return isOverLimit(
      { messages: head.messages / MAX_WAITING_EXCESS, bytes: head.bytes / MAX_WAITING_EXCESS },
      limits,
    );
  }

  #expire(head: Head): Promise<void> | undefined {
    const { flow, state, lifetimes, tombstones } = this.#parts;
    // A deleted topic is left for the sweep.
    if (tombstones.coveringTopic(head) || lifetimes.expire(head) !== BEHIND) return undefined;
    const { tenant, name } = head;
    return flow.pause().then(() => {
      const again = state.catalog.named(tenant, name);
      return again && this.#expire(again);
    });
  }

  /**
   * Keeps a topic from growing for ever beside deletions that never let up. It counts back from the newest message.
   * All that it reads was live when it began, so whatever is past the limit then had expired by that moment.
   */
  async #expireByReading(due: Head): Promise<void> {
    const { state, flow, lifetimes, tombstones } = this.#parts;
    const { tenant, name: topic, topicId, nextOffset } = due;
    const current = (): Head | undefined => {
      const head = state.catalog.named(tenant, topic);
      return head?.topicId === topicId && !tombstones.coveringTopic(head) ? head : undefined;
    };
    const limits = lifetimes.waitingLimits(due);
    const name = { nameLength: due.nameLength };
    await this.#expire(due);
    const live = { messages: 0, bytes: 0 };
    let floor: number | undefined;
    try {
      for (let before = nextOffset; limits && floor === undefined; await flow.pause()) {
        const slice = await this.#parts.reader.read({ tenant, topic, start: { before }, ...MESSAGE_SLICE });
        if (slice.state?.topicId !== topicId || before <= slice.state.firstOffset) return;
        const excess = slice.messages.find((message) => {
          live.messages++;
          live.bytes += countedBytes(name, entryOf(message));
          return isOverLimit(live, limits);
        });
        floor = excess && excess.offset + 1;
        before = slice.continueOffset;
      }
    } catch (error) {
      // The sweep reports the damage, and the other topics must still expire.
      if (!isRecordDamage(error)) throw error;
    }
    for (let head = current(); head && floor !== undefined; head = current()) {
      // A limit that has been raised meanwhile must keep what it allows.
      if (!isDeepStrictEqual(lifetimes.waitingLimits(head), limits) || lifetimes.raiseFloor(head, floor, 0)) return;
      await flow.pause();
    }
  }

  async #eachDue(
    index: DueIndex,
    visit: (head: Head) => Promise<void> | undefined,
    now = this.#parts.clock.now(),
  ): Promise<void> {
    const { state, flow } = this.#parts;
    for (let due = index.due(now, undefined, TOPICS_PER_SLICE); due.length > 0; ) {
      for (const { tenant, topic } of due) {
        const head = state.catalog.named(tenant, topic);
        const unfinished = head && visit(head);
        if (unfinished) await unfinished;
      }
      await flow.pause();
      due = index.due(now, due[due.length - 1].key, TOPICS_PER_SLICE);
    }
  }
}
