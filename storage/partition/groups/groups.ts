/** A data partition's side of consumer groups, on one engine. `api/groups.ts` says what each call promises. */

import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { sleep } from '../../api/clock.js';
import { storageFull, unlessDamaged } from '../../api/failures.js';
import type * as api from '../../api/groups.js';
import { ALL_TENANTS, LAST_EPOCH } from '../../api/groups.js';
import type { PartitionHistory, ProgressPage, RedrivenPage } from '../../api/history.js';
import type { Intent } from '../../api/partition.js';
import type { Uses } from '../../engine/parts.js';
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
import { findLeased } from './leased-topic.js';
import { readScan } from './ledger.js';
import type { LoadedGroup } from './loaded-group.js';
import { Pull, type PullParts } from './pull.js';
import { RedriveSlice } from './redrive.js';
import { finishReview } from './review.js';
import { Roster } from './roster.js';
import { scanAhead } from './scan-ahead.js';
import { freeTopic } from './stuck.js';
import { TenantScan } from './tenant-scan.js';
import { readProgress, restoreProgress } from './transfer.js';
import { readRedriven, restoreRedriven } from './transfer-redriven.js';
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
    | 'keyedHash'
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
const NO_LETTERS = { lettersInMs: Infinity };

export class Groups implements api.PartitionGroups {
  readonly #parts: GroupParts;
  readonly #arrivals: Arrivals;
  readonly #roster: Roster;
  readonly #cleanup: Cleanup;
  readonly #pullParts: PullParts & GroupParts;

  constructor(parts: GroupParts) {
    this.#parts = parts;
    this.#arrivals = new Arrivals(parts.watch);
    this.#roster = new Roster(parts, this.#arrivals);
    this.#cleanup = new Cleanup(parts);
    this.#pullParts = { ...parts, arrivals: this.#arrivals, room: (group) => this.#roster.room(group) };
    scanAhead(this.#pullParts);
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

  async describeGroup(spec: api.GroupSpec, seek?: api.GroupStart): Promise<api.GroupCounts & api.LetterNotice> {
    const group = this.#roster.use(spec);
    if (!group) return { lag: 0, inFlight: 0, stuck: 0, filterFailures: 0, ...NO_LETTERS };
    await finishReview(this.#parts, group);
    return { ...(await countGroup(this.#parts, group, seek)), lettersInMs: group.lettersInMs };
  }

  async stuckTopics(spec: api.GroupSpec, range: { after: number; limit: number }): Promise<api.StuckPage> {
    const group = this.#roster.use(spec);
    if (!group) return { topics: [], next: undefined };
    await finishReview(this.#parts, group);
    return listStuck(this.#parts, group, range);
  }

  async freeTopic(spec: api.GroupSpec, request: api.Freeing): Promise<api.LetterNotice & { offset?: number }> {
    const { flow, view } = this.#parts;
    await flow.waitForCapacity();
    const group = this.#roster.use(spec);
    if (!group) return NO_LETTERS;
    const offset = await view.slice(request.tenant, () => freeTopic(this.#parts, group, request));
    if (offset !== undefined && !group.closed) await this.#commit(group);
    return { offset, lettersInMs: group.lettersInMs };
  }

  async redriveGroup(spec: api.GroupSpec, request: api.Redrive): Promise<api.Redrove> {
    const { flow, view, space, committer } = this.#parts;
    await flow.waitForCapacity();
    if (space.full) throw storageFull();
    const group = this.#roster.use(spec);
    if (!group) return { redriven: 0 };
    const result = await view.slice(request.tenant, () => new RedriveSlice(this.#pullParts, group, request).run());
    await committer.flush();
    group.wake();
    return result;
  }

  async leasedTopic(tenant: number, pattern: string): Promise<string | undefined> {
    const groups = [...this.#arrivals.of(tenant), ...this.#arrivals.working(tenant)];
    for (const group of groups) this.#roster.timeOut(group);
    return findLeased(this.#parts, groups, tenant, pattern);
  }

  async takeLetters(spec: api.GroupSpec, stored: number, except: number[] = []): Promise<api.Letters> {
    const worthLoading = this.#roster.has(spec) || readScan(this.#parts, spec)?.hasLetters;
    const group = worthLoading ? this.#roster.use(spec) : undefined;
    if (!group) return { messages: [], failures: [], applied: 0, ...NO_LETTERS };
    return takeLetters(this.#parts, group, stored, new Set(except)).finally(() => group.wake());
  }

  async storeLetters(spec: api.GroupSpec, request: api.LetterCopies): Promise<boolean> {
    const { flow, signal } = this.#parts;
    await flow.waitForCapacity();
    signal.throwIfAborted();
    return this.#roster.isCurrent(spec) && storeLetters(this.#parts, spec, request);
  }

  async readProgress(...[spec, range]: Parameters<PartitionHistory['readProgress']>): Promise<ProgressPage> {
    return readProgress(this.#parts, this.#require(spec), range);
  }

  async readRedriven(spec: api.GroupSpec, after: string | undefined): Promise<RedrivenPage> {
    const group = this.#require(spec);
    return this.#parts.view.slice(spec.tenant, () => readRedriven(this.#parts, group, after));
  }

  async restoreProgress(...[spec, progress]: Parameters<PartitionHistory['restoreProgress']>): Promise<void> {
    await this.#parts.flow.waitForCapacity();
    const group = this.#require(spec);
    restoreProgress(this.#parts, group, progress);
    restoreRedriven(this.#parts, group, progress.letters ?? []);
    await this.#commit(group);
  }

  /** Hears of each intent as the partition stages it. */
  stageIntent({ id, tenant, target }: Intent): void {
    const { journal } = this.#parts;
    if (target.kind === 'group') {
      this.#roster.end(target.group, target.epoch, id);
      this.#cleanup.order(tenant, target.group, target.epoch);
    } else if (target.kind === 'tenant') {
      for (const { spec } of this.#arrivals.of(tenant)) this.#roster.end(spec.id, LAST_EPOCH, id);
      for (const group of this.#arrivals.of(ALL_TENANTS)) group.dropTenant(tenant);
      this.#cleanup.order(tenant, undefined, LAST_EPOCH);
      this.#cleanup.orderAcross(tenant);
      journal.deleteFact(fenceKey(tenant));
    } else if (target.kind !== 'review') {
      journal.putFact(fenceKey(tenant), id);
    }
  }

  /** Resolves when the facts of ended groups, and the nack reasons of removed messages, have been deleted. */
  settle(): Promise<void> {
    return this.#cleanup.settle();
  }

  #require(spec: api.GroupSpec): LoadedGroup {
    const group = this.#roster.use(spec);
    if (group) return group;
    throw new TopicmuxError('conflict', 'A group was moved or deleted meanwhile. Try again.');
  }

  #workAt(group: LoadedGroup): number {
    const { ready, nextRetryAt: retryAt } = group.progress;
    if (ready.any || group.unreviewed.length > 0) return 0;
    if (!group.caughtUp && (group.acrossTenants || this.#roster.room(group) > 0)) return 0;
    if (group.acrossTenants && new TenantScan(this.#pullParts, group).nextBehind !== undefined) return 0;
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
