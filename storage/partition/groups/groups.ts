/** A data partition's side of consumer groups, on one engine. `api/groups.ts` says what each call promises. */

import { covers, hasWildcard } from '../../../sdk/protocol/names.js';
import { sleep } from '../../api/clock.js';
import { unlessDamaged } from '../../api/failures.js';
import type * as api from '../../api/groups.js';
import { LAST_EPOCH } from '../../api/groups.js';
import type { Intent } from '../../api/partition.js';
import type { Uses } from '../../engine/parts.js';
import { BEHIND } from '../../erasure/deletion/lifetimes.js';
import type { PartitionPublisher } from '../publish/publisher.js';
import type { PartitionWatcher } from '../publish/watchers.js';
import type { ManyReader } from '../read/many-reader.js';
import type { TopicView } from '../read/topic-view.js';
import { Arrivals } from './arrivals.js';
import { Backlog } from './backlog.js';
import { Cleanup } from './cleanup.js';
import { countGroup, listStuck } from './counts.js';
import { storeLetters, takeLetters } from './dead-letters.js';
import { fenceKey } from './keys.js';
import { readScan } from './ledger.js';
import type { LoadedGroup } from './loaded-group.js';
import { Pull, type PullParts } from './pull.js';
import { finishReview } from './review.js';
import { Roster } from './roster.js';
import type { Delivery } from './unfinished.js';

export interface GroupParts
  extends Uses<
    | 'log'
    | 'state'
    | 'journal'
    | 'committer'
    | 'flow'
    | 'tasks'
    | 'signal'
    | 'clock'
    | 'space'
    | 'report'
    | 'partitions'
  > {
  view: TopicView;
  many: ManyReader;
  publisher: PartitionPublisher;
  watch(watcher: PartitionWatcher): () => void;
}

/** A scan that has gone this far without an ack is saved anyway, so that a restart does not repeat it. */
const UNSAVED_RECORDS = 65_536;
/** Keeps a caller whose definition is out of date from asking again and again. */
const STALE_PAUSE_MS = 50;
const DELIVERIES_PER_SLICE = 512;
const NO_LETTERS = { lettersInMs: Infinity };

export class Groups implements api.PartitionGroups {
  readonly #parts: GroupParts;
  readonly #arrivals: Arrivals;
  readonly #roster: Roster;
  readonly #cleanup: Cleanup;
  readonly #pullParts: PullParts;

  constructor(parts: GroupParts) {
    this.#parts = parts;
    this.#arrivals = new Arrivals(parts.watch);
    this.#roster = new Roster(parts, this.#arrivals);
    this.#cleanup = new Cleanup(parts);
    this.#pullParts = { ...parts, arrivals: this.#arrivals, room: (group) => this.#roster.room(group) };
  }

  async pullGroup(spec: api.GroupSpec, request: api.GroupPull): Promise<api.Pulled> {
    const nothing = { lease: 0, messages: [], attempts: [], more: false, suspectsDue: [], ...NO_LETTERS };
    const group = this.#roster.use(spec);
    if (!group) return nothing;
    if (group.outdated) {
      await sleep(this.#parts.clock, STALE_PAUSE_MS);
      return { ...nothing, more: true };
    }
    const pulled = await group.inTurn(() => new Pull(this.#pullParts, group, request).run());
    this.#parts.signal.throwIfAborted();
    if (group.closed) return nothing;
    const { progress } = group;
    const { saved } = progress.ledger;
    if (progress.position - saved.position > UNSAVED_RECORDS || progress.filterTally !== saved.filter) progress.save();
    // Those who wait have a new time-out to watch for.
    if (pulled.messages.length > 0) group.wake();
    return { ...pulled, suspectsDue: progress.suspectsDue, lettersInMs: group.lettersInMs };
  }

  async awaitGroup(spec: api.GroupSpec, waitMs: number, signal?: AbortSignal): Promise<void> {
    const { clock } = this.#parts;
    const group = this.#roster.use(spec);
    if (!group) return sleep(clock, Math.min(waitMs, STALE_PAUSE_MS), signal);
    for (const endsAt = group.progress.now() + waitMs; !group.closed && !signal?.aborted; ) {
      const delayMs = Math.min(endsAt, this.#workAt(group)) - group.progress.now();
      if (delayMs <= 0) return;
      await group.changed(delayMs, signal);
    }
  }

  async settleGroup(spec: api.GroupSpec, { verdict, leases, slots }: api.GroupSettlement): Promise<api.Settled> {
    const { flow } = this.#parts;
    const writes = verdict.kind === 'ack' || verdict.kind === 'nack';
    if (writes) await flow.waitForCapacity();
    const group = this.#roster.use(spec);
    const deliveries: Delivery[] = [];
    const expired: number[] = [];
    for (let index = 0; index < leases.length; index++) {
      const delivery = group?.leases.find(leases[index], slots[index]);
      if (delivery) deliveries.push(delivery);
      else expired.push(index);
    }
    if (!group) return { expired, ...NO_LETTERS };
    const now = group.progress.now();
    if (verdict.kind === 'nack') this.#nack(group, deliveries, verdict, now);
    else if (verdict.kind === 'ack') for (const delivery of deliveries) group.leases.ack(delivery);
    else if (verdict.kind === 'extend') for (const delivery of deliveries) group.leases.extend(delivery, now);
    else if (verdict.kind === 'alone')
      for (const delivery of deliveries) group.leases.setAlone(delivery, verdict.alone);
    else for (const delivery of deliveries) group.leases.giveBack(delivery);
    if (writes) await this.#commit(group);
    else group.wake();
    return { expired, lettersInMs: group.lettersInMs };
  }

  async abandonGroup(spec: api.GroupSpec, request: api.Abandonment): Promise<api.LetterNotice & api.SuspectNotice> {
    const group = this.#roster.has(spec) ? this.#roster.use(spec) : undefined;
    if (!group) return { suspectsDue: [], ...NO_LETTERS };
    group.leases.abandon(request, group.progress.now());
    await this.#commit(group);
    return { suspectsDue: group.progress.suspectsDue, lettersInMs: group.lettersInMs };
  }

  async groupHoldings(spec: api.GroupSpec, holder: string | undefined): Promise<api.Holdings> {
    const group = this.#roster.has(spec) ? this.#roster.use(spec) : undefined;
    return { held: group?.leases.heldBy(holder) ?? [], suspectsDue: group?.progress.suspectsDue ?? [] };
  }

  async describeGroup(spec: api.GroupSpec): Promise<api.GroupCounts & api.LetterNotice> {
    const group = this.#roster.use(spec);
    if (!group) return { lag: 0, inFlight: 0, stuck: 0, filterFailures: 0, ...NO_LETTERS };
    await finishReview(this.#parts, group);
    return { ...(await countGroup(this.#parts, group)), lettersInMs: group.lettersInMs };
  }

  async stuckTopics(spec: api.GroupSpec, range: { after: number; limit: number }): Promise<api.StuckPage> {
    const group = this.#roster.use(spec);
    if (!group) return { topics: [], next: undefined };
    await finishReview(this.#parts, group);
    return listStuck(this.#parts, group, range);
  }

  async leasedTopic(tenant: number, pattern: string): Promise<string | undefined> {
    const { view } = this.#parts;
    const groups = this.#arrivals.of(tenant);
    if (groups.length === 0) return undefined;
    const named = hasWildcard(pattern) ? undefined : { state: await view.describe(tenant, pattern) };
    const held = groups.flatMap((group) => {
      if (group.closed) return [];
      this.#roster.timeOut(group);
      return named
        ? (group.progress.ledger.topics.get(named.state?.topicId ?? 0)?.held ?? [])
        : [...group.leases.all()];
    });
    for (let first = 0; first < held.length; first += DELIVERIES_PER_SLICE) {
      const found = await view.slice(tenant, () => {
        const backlog = new Backlog(this.#parts);
        for (const { sequence, lease } of held.slice(first, first + DELIVERIES_PER_SLICE)) {
          const record = lease && unlessDamaged(() => backlog.message(sequence), undefined);
          if (record === BEHIND) return BEHIND;
          if (record && covers(pattern, record.name)) return record.name;
        }
        return undefined;
      });
      if (found !== undefined) return found;
    }
    return undefined;
  }

  async takeLetters(spec: api.GroupSpec, stored: number): Promise<api.Letters> {
    const worthLoading = this.#roster.has(spec) || readScan(this.#parts, spec)?.hasLetters;
    const group = worthLoading ? this.#roster.use(spec) : undefined;
    if (!group) return { messages: [], failures: [], applied: 0, ...NO_LETTERS };
    return takeLetters(this.#parts, group, stored).finally(() => group.wake());
  }

  async storeLetters(spec: api.GroupSpec, request: api.LetterCopies): Promise<boolean> {
    const { flow, signal } = this.#parts;
    await flow.waitForCapacity();
    signal.throwIfAborted();
    return this.#roster.isCurrent(spec) && storeLetters(this.#parts, spec, request);
  }

  /** Hears of each intent as the partition stages it. */
  stageIntent({ id, tenant, target }: Intent): void {
    const { journal } = this.#parts;
    if (target.kind === 'group') {
      this.#roster.end(target.group, target.epoch, id);
      this.#cleanup.order(tenant, target.group, target.epoch);
    } else if (target.kind === 'tenant') {
      for (const { spec } of this.#arrivals.of(tenant)) this.#roster.end(spec.id, LAST_EPOCH, id);
      this.#cleanup.order(tenant, undefined, LAST_EPOCH);
      journal.deleteFact(fenceKey(tenant));
    } else if (target.kind !== 'review') {
      journal.putFact(fenceKey(tenant), id);
    }
  }

  /** Resolves when the facts of ended groups, and the nack reasons of removed messages, have been deleted. */
  settle(): Promise<void> {
    return this.#cleanup.settle();
  }

  #workAt(group: LoadedGroup): number {
    const { ready, nextRetryAt: retryAt } = group.progress;
    if (ready.size > 0 || group.unreviewed.length > 0) return 0;
    if (!group.caughtUp && this.#roster.room(group) > 0) return 0;
    return Math.min(retryAt, group.leases.checkAt, retryAt < Infinity ? group.reviewAt : Infinity);
  }

  /** Of a topic's messages only the first gains an attempt, unless each is to be a dead letter. */
  #nack(group: LoadedGroup, deliveries: Delivery[], verdict: api.Verdict & { kind: 'nack' }, at: number): void {
    const { delayMs, terminal } = verdict;
    // On a full disk a nack is stored without its reason, to leave the remaining space for deletions.
    const reason = this.#parts.space.full ? undefined : verdict.reason;
    const backlog = new Backlog(this.#parts);
    for (const delivery of new Set(deliveries.sort((one, other) => one.sequence - other.sequence))) {
      if (!delivery.lease && !terminal) continue;
      // The message may have been erased while the worker held it, and its reason must not bring any of it back.
      const exists = reason !== undefined && unlessDamaged(() => backlog.message(delivery.sequence), undefined);
      const failure = { cause: 'nack', at, delayMs, reason: exists ? reason : undefined, terminal } as const;
      if (delivery.lease) group.leases.giveBack(delivery, failure);
      else group.progress.fail(delivery.topic, delivery.sequence, failure);
    }
  }

  #commit(group: LoadedGroup): Promise<void> {
    group.progress.save();
    group.wake();
    return this.#parts.committer.flush();
  }
}
