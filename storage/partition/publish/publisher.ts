/** Turns batches of drafts into records, in the order in which the batches came. */

import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { isReserved } from '../../../sdk/protocol/names.js';
import { storageFull } from '../../api/failures.js';
import type { Draft, DraftOptions } from '../../api/message.js';
import { Outcome, type PublishBatch, type PublishResults, type SessionMark, type Usage } from '../../api/partition.js';
import { keptForKeys, type TenantRules, type TopicSettings } from '../../api/rules.js';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import type { Guards } from '../../erasure/deletion/guards.js';
import type { Lifetimes } from '../../erasure/deletion/lifetimes.js';
import { encodeFields } from '../../log/extensions.js';
import { decodeResults, newResults, type Session } from '../../state/sessions.js';
import type { TopicView } from '../read/topic-view.js';
import { type AdmissionContext, admit, offsetOf } from './admission.js';
import { tryAtomically } from './trial.js';
import type { UsageBoard } from './usage-board.js';

export interface PublisherParts extends Uses<'log' | 'state' | 'journal' | 'committer' | 'flow' | 'signal' | 'space'> {
  guards: Guards;
  lifetimes: Lifetimes;
  view: Pick<TopicView, 'wasDeleted'>;
  usage: UsageBoard;
}

interface Waiting {
  batch: PublishBatch;
  resolve(results: Promise<PublishResults>): void;
  reject(error: unknown): void;
}

const DOLLAR = 0x24;
const NOTHING: Usage = { topics: 0, storedBytes: 0 };

function hasQuota(rules: TenantRules | undefined): boolean {
  return rules?.maxTopics !== undefined || rules?.maxStoredBytes !== undefined;
}

export class PartitionPublisher {
  readonly #parts: PublisherParts;
  /** Batches held back for congestion, or until usage is known. Those who sent them bound how many there are. */
  readonly #waiting: Waiting[] = [];

  constructor(parts: PublisherParts) {
    this.#parts = parts;
  }

  publish(batch: PublishBatch): Promise<PublishResults> {
    if (this.#waiting.length === 0 && !this.#parts.flow.congested && this.#knowsUsage(batch.tenant))
      return this.#store(batch);
    return new Promise((resolve, reject) => {
      if (this.#waiting.push({ batch, resolve, reject }) === 1) void this.#drain();
    });
  }

  /** Stages the gateway's own drafts at once, so that the caller can add a fact to their commit. It then flushes. */
  stageInternal(tenant: number, drafts: Draft[]): PublishResults {
    return this.#stageBatch({ tenant, drafts, atomic: false, internal: true });
  }

  /** Creates a topic or replaces its own settings. The caller flushes. */
  configure(tenant: number, topic: string, settings: TopicSettings, byToken = false): { created: boolean; head: Head } {
    const { state, journal, space, lifetimes } = this.#parts;
    const rules = state.config.rules.tenant(tenant);
    if (!rules) throw new TopicmuxError('not_found', 'The tenant has been deleted.');
    const head = lifetimes.forWriting(state.catalog.named(tenant, topic));
    if (!head) {
      if (space.full) throw storageFull();
      const { topicsLeft, kept } = this.#admissionContext({ tenant, byToken }, rules);
      if (!isReserved(topic) && topicsLeft - kept.topics < 1) {
        const limit = topicsLeft < 1 ? 'its quota' : 'what tokens may use of its quota';
        const message = `The tenant has reached ${limit} of ${rules.maxTopics} topics. Delete some, or raise it.`;
        throw new TopicmuxError('quota_exceeded', message);
      }
    }
    // Settings that were stored without their review would never be enforced.
    return journal.atomically(() => {
      if (head) journal.changeTopic(head, { details: { ...state.config.detailsOf(head), settings } });
      else journal.createTopic(tenant, topic, { settings });
      const configured = head ?? (state.catalog.named(tenant, topic) as Head);
      lifetimes.review(configured);
      return { created: !head, head: configured };
    });
  }

  /** Resolves when the tenant's quotas can be applied, which needs its usage in the other partitions. */
  async learnUsage(tenant: number): Promise<void> {
    while (!this.#knowsUsage(tenant)) await this.#parts.usage.add(tenant);
  }

  #knowsUsage(tenant: number): boolean {
    const { state, usage } = this.#parts;
    return !hasQuota(state.config.rules.tenant(tenant)) || usage.has(tenant);
  }

  async #drain(): Promise<void> {
    const { flow } = this.#parts;
    const waiting = this.#waiting;
    try {
      while (waiting.length > 0) {
        await this.learnUsage(waiting[0].batch.tenant);
        await flow.waitForCapacity();
        while (waiting.length > 0 && !flow.congested && this.#knowsUsage(waiting[0].batch.tenant)) {
          const results = this.#store(waiting[0].batch);
          waiting.shift()?.resolve(results);
        }
      }
    } catch (error) {
      for (const { reject } of waiting.splice(0)) reject(error);
    }
  }

  /** A refusal of the whole batch is thrown at once, so that `#drain` also fails those behind it and none overtakes. */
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
      if (rules && admission) state.catalog.together(() => this.#stage(batch, rules, admission, results));
      else results.outcomes.fill(Outcome.TenantGone);
      // Refused drafts count against no quota, so on their own they must not take room either.
      if (session && drafts.some((draft) => !draft.refused)) journal.sessionResults(tenant, session, results);
    });
    return results;
  }

  #stage(batch: PublishBatch, rules: TenantRules, admission: AdmissionContext, results: PublishResults): void {
    const { state, journal, lifetimes } = this.#parts;
    const { tenant, drafts } = batch;
    const { outcomes, offsets, topicIds } = results;
    const headOf = ({ topicBytes, topicStart, topicEnd, hash }: Draft): Head | undefined =>
      state.catalog.find(tenant, topicBytes, topicStart, topicEnd, hash);
    const time = journal.now();
    const tombstoned = lifetimes.hasTombstones(tenant);
    if (batch.atomic && drafts.length > 1) {
      for (const draft of drafts) if (!draft.refused) lifetimes.forWriting(headOf(draft));
      tryAtomically(state, { tenant, rules, drafts }, admission, results);
    }
    for (let index = 0; index < drafts.length; index++) {
      const draft = drafts[index];
      if (draft.refused) outcomes[index] = Outcome.Refused;
      if (outcomes[index] !== Outcome.Stored) continue;
      let head = headOf(draft);
      if (head && (tombstoned || head.expiresAt > 0)) head = lifetimes.forWriting(head);
      let settings: TopicSettings | undefined;
      if (head) settings = state.config.settingsOf(head, rules);
      else if (rules.policy || draft.topicBytes[draft.topicStart] === DOLLAR) {
        settings = state.config.settingsFor(draft.topic, rules);
      }
      const extensions = encodeFields(draft.options);
      const outcome = admit(
        draft,
        draft.payloadEnd - draft.payloadStart + extensions.length,
        head,
        settings,
        admission,
      );
      outcomes[index] = outcome;
      if (outcome === Outcome.Stored) {
        head = journal.message(tenant, draft, extensions, head, settings, Math.max(time, state.time));
        offsets[index] = head.nextOffset - 1;
      } else {
        offsets[index] = offsetOf(outcome, draft, head, admission);
      }
      topicIds[index] = head ? head.topicId : 0;
    }
  }

  #admissionContext(
    sender: Pick<PublishBatch, 'tenant' | 'internal' | 'byToken'>,
    rules: TenantRules,
  ): AdmissionContext {
    const { tenant, internal = false, byToken } = sender;
    const { state, log, guards, view, usage } = this.#parts;
    let topicsLeft = Infinity;
    let bytesLeft = Infinity;
    if (!internal && hasQuota(rules)) {
      const elsewhere = usage.outside(log.place.partition, tenant);
      const here = state.tallies.usage(tenant);
      topicsLeft = (rules.maxTopics ?? Infinity) - elsewhere.topics - here.topics;
      bytesLeft = (rules.maxStoredBytes ?? Infinity) - elsewhere.storedBytes - here.storedBytes;
    }
    let guarded: boolean | undefined;
    return {
      partition: log.place.partition,
      internal,
      topicsLeft,
      bytesLeft,
      kept: byToken
        ? { topics: keptForKeys(rules.maxTopics), storedBytes: keptForKeys(rules.maxStoredBytes) }
        : NOTHING,
      isGuarded: (draft) => {
        guarded ??= guards.any(tenant);
        return guarded && guards.covers(tenant, draft.topic);
      },
      firstUse: (topic, draft) => {
        const offset = state.ids.firstOffset(topic.topicId, draft.options as DraftOptions);
        if (offset === undefined) return undefined;
        return { offset, deleted: view.wasDeleted(state.catalog.named(tenant, draft.topic) as Head, offset) };
      },
    };
  }

  /** Answers a batch that has been here before, from the record of its results. */
  async #repeat({ tenant, drafts }: PublishBatch, session: SessionMark, known: Session): Promise<PublishResults> {
    const { journal, committer, log } = this.#parts;
    if (session.keepUntilMs > known.keepUntilMs) {
      journal.sessionResults(tenant, { ...session, number: known.highest, confirmed: 0 }, newResults(0));
    }
    await committer.flush();
    const sequence = known.unconfirmed.findLast(([number]) => number === session.number)?.[1];
    const record = sequence === undefined ? undefined : log.segmentOf(sequence).readRecord(sequence);
    const first = record && decodeResults(record.payload);
    if (first?.outcomes.length === drafts.length) return first;
    const results = newResults(drafts.length);
    results.outcomes.fill(Outcome.Forgotten);
    return results;
  }
}
