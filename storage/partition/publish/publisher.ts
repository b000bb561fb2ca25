/** Turns batches of drafts into records, in the order in which the batches came. */

import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { isReserved } from '../../../sdk/protocol/names.js';
import { storageFull } from '../../api/failures.js';
import type { Draft, DraftOptions } from '../../api/message.js';
import { Outcome, type PublishBatch, type PublishResults, type SessionBatch, type Usage } from '../../api/partition.js';
import { USAGE_UNKNOWN } from '../../api/quota-turns.js';
import { keptForKeys, type TenantRules, type TopicSettings } from '../../api/rules.js';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import type { Guards } from '../../erasure/deletion/guards.js';
import { pushOut } from '../../erasure/deletion/push-out.js';
import { countedLength } from '../../log/extensions.js';
import { decodeResults, newResults, type Session } from '../../state/sessions.js';
import { isOverLimit } from '../../state/topics.js';
import type { TopicView } from '../read/topic-view.js';
import { MadeIds } from '../scheduled/made-ids.js';
import { type SchedulingParts, stageScheduled } from '../scheduled/scheduling.js';
import type { Busiest } from '../traffic/busiest.js';
import { type AdmissionContext, admit, offsetOf } from './admission.js';
import { BatchQueue, hasQuota } from './batch-queue.js';
import { Corrections, extensionsOf } from './corrections.js';
import { stageIdempotently } from './idempotence.js';
import { refuseNonMembers } from './non-members.js';
import { tryAtomically } from './trial.js';
import type { UsageBoard } from './usage-board.js';

export interface PublisherParts
  extends SchedulingParts,
    Uses<'log' | 'flow' | 'signal' | 'space' | 'clock' | 'keyedHash' | 'scheduler'> {
  guards: Guards;
  view: Pick<TopicView, 'wasDeleted' | 'shows'>;
  usage: UsageBoard;
  busiest: Busiest;
}

const DOLLAR = 0x24;
const NOTHING: Usage = { topics: 0, storedBytes: 0 };

export class PartitionPublisher {
  readonly queue: BatchQueue;
  readonly #parts: PublisherParts;
  readonly #corrections: Corrections;
  readonly #madeIds: MadeIds;

  constructor(parts: PublisherParts) {
    this.queue = new BatchQueue(parts, (batch) => this.#store(batch));
    this.#parts = parts;
    this.#corrections = new Corrections(parts);
    this.#madeIds = new MadeIds(parts.keyedHash);
  }

  publish(batch: PublishBatch): Promise<PublishResults> {
    return this.queue.add(batch);
  }

  /** Stages the gateway's own drafts at once, so that the caller can add a fact to their commit. It then flushes. */
  stageInternal(tenant: number, drafts: Draft[]): PublishResults {
    return this.#stageBatch({ tenant, drafts, atomic: false, internal: true });
  }

  /** Creates a topic or replaces its own settings. The caller flushes. */
  configure(
    tenant: number,
    topic: string,
    settings: TopicSettings,
    byToken = false,
    only?: 'create' | 'replace',
  ): { created: boolean; head: Head } {
    const { state, journal, lifetimes } = this.#parts;
    const { views } = this.#rulesOf(tenant);
    const head = lifetimes.forWriting(state.catalog.named(tenant, topic));
    if (head && only === 'create') throw new TopicmuxError('conflict', 'The topic already exists.');
    if (!head && only === 'replace') throw new TopicmuxError('topic_not_found', 'The topic does not exist.');
    if (!head && views?.has(topic))
      throw new TopicmuxError('conflict', 'A view has that name. Give the topic another.');
    if (!head) this.requireRoom(tenant, { topics: isReserved(topic) ? 0 : 1, storedBytes: 0 }, byToken);
    // Settings that were stored without their review would never be enforced.
    return journal.atomically(() => {
      if (head) journal.changeTopic(head, { details: { ...state.config.detailsOf(head), settings } });
      else journal.createTopic(tenant, topic, { settings });
      const configured = head ?? (state.catalog.named(tenant, topic) as Head);
      lifetimes.review(configured);
      return { created: !head, head: configured };
    });
  }

  /** Throws unless the disk and the tenant's quotas have room for this much more. Call it within `withUsage`. */
  requireRoom(tenant: number, needed: Usage, byToken = false): void {
    const rules = this.#rulesOf(tenant);
    if (this.#parts.space.full) throw storageFull();
    const { topicsLeft, bytesLeft, kept, usageUnknown } = this.#admissionContext({ tenant, byToken }, rules);
    const check = (more: number, left: number, reserved: number, quota: string): void => {
      if (more === 0 || more <= left - reserved) return;
      if (usageUnknown) throw new TopicmuxError('unavailable', USAGE_UNKNOWN);
      const limit = more > left ? 'its quota' : 'what tokens may use of its quota';
      throw new TopicmuxError(
        'quota_exceeded',
        `The tenant has reached ${limit} of ${quota}. Delete some, or raise it.`,
      );
    };
    check(needed.topics, topicsLeft, kept.topics, `${rules.maxTopics} topics`);
    check(needed.storedBytes, bytesLeft, kept.storedBytes, `${rules.maxStoredBytes} stored bytes`);
  }

  #rulesOf(tenant: number): TenantRules {
    const rules = this.#parts.state.config.rules.tenant(tenant);
    if (!rules) throw new TopicmuxError('not_found', 'The tenant has been deleted.');
    return rules;
  }

  /** Runs `work` when the tenant's quotas can be applied, which needs its usage in the other partitions. */
  async withUsage<T>(tenant: number, work: () => T | Promise<T>): Promise<T> {
    const { state, usage } = this.#parts;
    return hasQuota(state.config.rules.tenant(tenant)) ? usage.settled(tenant, work) : work();
  }

  #store(batch: PublishBatch): Promise<PublishResults> {
    const { state, committer, signal, space } = this.#parts;
    const { tenant, session } = batch;
    signal.throwIfAborted();
    const known = session && state.sessions.get(tenant, session.id);
    if (session && known && session.number <= known.highest) return this.#repeat(batch, session, known);
    if (space.full && !batch.internal) throw storageFull();
    const results = this.#stageBatch(batch);
    return committer.flush().then(() => results);
  }

  #stageBatch(batch: PublishBatch): PublishResults {
    const { state, journal } = this.#parts;
    const { tenant, session, drafts } = batch;
    const results = newResults(drafts.length);
    const rules = state.config.rules.tenant(tenant);
    const admission = rules && this.#admissionContext(batch, rules);
    state.catalog.trim();
    journal.atomically(() => {
      if (!rules || !admission) results.outcomes.fill(Outcome.TenantGone);
      else if (!batch.producers) this.#stage(batch, rules, admission, results);
      else stageIdempotently(this.#parts, batch, results, () => this.#stage(batch, rules, admission, results));
      // Refused drafts count against no quota, so on their own they must not take room either.
      if (session && drafts.some((draft) => !draft.refused)) journal.sessionResults(tenant, session, results);
    });
    return this.#madeIds.addTo(results, batch);
  }

  #stage(batch: PublishBatch, rules: TenantRules, admission: AdmissionContext, results: PublishResults): void {
    const { state, journal, lifetimes, busiest } = this.#parts;
    const { tenant, drafts } = batch;
    const { outcomes, offsets, topicIds } = results;
    const corrections = this.#corrections;
    const headOf = ({ topicBytes, topicStart, topicEnd }: Draft): Head | undefined =>
      state.catalog.find(tenant, topicBytes, topicStart, topicEnd);
    refuseNonMembers(this.#parts, batch);
    const corrected = corrections.expireFirst(tenant, drafts);
    const time = journal.now();
    const activity = busiest.beginBatch(tenant, admission.nowMs);
    const tombstoned = lifetimes.hasTombstones(tenant);
    // What a batch corrects must not expire under it. Neither that nor what is deleted may count against a limit.
    const mayPushOut = (draft: Draft, head: Head): boolean =>
      draft.options?.timestamp === undefined &&
      !corrected?.has(draft.hash) &&
      !(tombstoned && lifetimes.awaitsSweep(head));
    let overLimit: Map<number, Head> | undefined;
    if (batch.atomic && drafts.length > 1 && !(batch.alike && admission.bytesLeft === Infinity)) {
      tryAtomically({ state, corrections, lifetimes }, { tenant, rules, drafts }, admission, results);
    }
    for (let index = 0; index < drafts.length; index++) {
      const draft = drafts[index];
      if (draft.refused) outcomes[index] = Outcome.Refused;
      if (outcomes[index] !== Outcome.Stored) continue;
      let head = headOf(draft);
      let settings = head && state.config.settingsOf(head, rules);
      if (tombstoned || settings?.idleTtlMs !== undefined) head = lifetimes.forWriting(head);
      if (!head) {
        const inherits = rules.policy || draft.topicBytes[draft.topicStart] === DOLLAR;
        settings = inherits ? state.config.settingsFor(draft.topic, rules) : undefined;
      }
      const replaces = draft.options?.replaces;
      const replaced = replaces === undefined ? undefined : corrections.find(head, replaces);
      const extensions = extensionsOf(draft, replaced);
      const bytes = draft.payloadEnd - draft.payloadStart + countedLength(extensions);
      const outcome = admit(draft, bytes, head, settings, admission, replaced);
      if (outcome === Outcome.Stored && draft.options?.deliverAt !== undefined) {
        outcomes[index] = Outcome.Scheduled;
        offsets[index] = draft.options.deliverAt;
        topicIds[index] = stageScheduled(this.#parts, this.#madeIds, tenant, draft, head);
        continue;
      }
      outcomes[index] = outcome;
      if (outcome === Outcome.Stored) {
        const floor =
          head && settings && mayPushOut(draft, head)
            ? pushOut(state, head, settings, bytes, admission.nowMs)
            : undefined;
        const firstOffset = head?.firstOffset ?? 0;
        if (head && floor) admission.bytesLeft += head.bytes + bytes - floor.bytes;
        head = journal.message(tenant, draft, extensions, head, settings, Math.max(time, state.time), floor);
        if (floor) lifetimes.floors.add(head, firstOffset);
        // Background expiry comes too late for a quota, which would refuse the next batch.
        if (settings && admission.bytesLeft < Infinity && isOverLimit(head, settings)) {
          overLimit = (overLimit ?? new Map<number, Head>()).set(head.topicId, head);
        }
        offsets[index] = head.nextOffset - 1;
        if (--activity.untilSample === 0) busiest.sample(activity, head, draft);
        if (replaced) corrections.remove(head, replaced, draft);
      } else {
        offsets[index] = offsetOf(outcome, draft, head, admission);
      }
      topicIds[index] = head ? head.topicId : 0;
    }
    corrections.stage(tenant);
    if (overLimit) lifetimes.expireExcess(overLimit.values());
    busiest.endBatch(tenant, activity);
  }

  #admissionContext(
    sender: Pick<PublishBatch, 'tenant' | 'internal' | 'byToken'>,
    rules: TenantRules,
  ): AdmissionContext {
    const { tenant, internal = false, byToken } = sender;
    const { state, log, guards, view, usage } = this.#parts;
    let topicsLeft = Infinity;
    let bytesLeft = Infinity;
    let usageUnknown = false;
    if (!internal && hasQuota(rules)) {
      const known = usage.outside(log.place.partition, tenant);
      const elsewhere = known ?? { topics: rules.maxTopics ?? 0, storedBytes: rules.maxStoredBytes ?? 0 };
      usageUnknown = !known;
      const here = state.tallies.usage(tenant);
      topicsLeft = (rules.maxTopics ?? Infinity) - elsewhere.topics - here.topics;
      bytesLeft = (rules.maxStoredBytes ?? Infinity) - elsewhere.storedBytes - here.storedBytes;
    }
    let guarded: boolean | undefined;
    return {
      partition: log.place.partition,
      internal,
      nowMs: this.#parts.clock.now(),
      importing: rules.importing === true,
      views: rules.views,
      topicsLeft,
      bytesLeft,
      usageUnknown,
      kept: byToken
        ? { topics: keptForKeys(rules.maxTopics), storedBytes: keptForKeys(rules.maxStoredBytes) }
        : NOTHING,
      isGuarded: (draft) => {
        guarded ??= guards.any(tenant);
        return guarded && guards.covers(tenant, draft.topic);
      },
      waiting: ({ topic, options }) => {
        const head = state.catalog.named(tenant, topic);
        return head && state.schedule.find(head, options?.id as string, options?.publisher);
      },
      firstUse: (topic, draft) => {
        const offset = state.ids.firstOffset(topic.topicId, draft.options as DraftOptions);
        if (offset === undefined) return undefined;
        return { offset, deleted: view.wasDeleted(state.catalog.named(tenant, draft.topic) as Head, offset) };
      },
    };
  }

  /** Answers a batch that has been here before, from the record of its results. */
  async #repeat(batch: PublishBatch, session: SessionBatch, known: Session): Promise<PublishResults> {
    const { tenant, drafts } = batch;
    const { journal, committer, log } = this.#parts;
    if (session.keepUntilMs > known.keepUntilMs) {
      journal.sessionResults(tenant, { ...session, number: known.highest, confirmed: 0 }, newResults(0));
    }
    await committer.flush();
    const sequence = known.unconfirmed.findLast(([number]) => number === session.number)?.[1];
    const record = sequence === undefined ? undefined : log.segmentOf(sequence).readRecord(sequence);
    const first = record && decodeResults(record.payload);
    if (first?.outcomes.length === drafts.length) return this.#madeIds.addTo(first, batch);
    const results = newResults(drafts.length);
    results.outcomes.fill(Outcome.Forgotten);
    return results;
  }
}
