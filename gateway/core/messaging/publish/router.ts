/**
 * Takes drafts from a client to their partitions.
 *
 * Invariant: everything up to the partitions' `publish` happens in one synchronous step, so calls keep their order.
 * Where a draft goes depends only on its tenant and its name, never on whether it was refused, so a batch that is
 * sent again splits as it did the first time.
 */
import { hash } from 'node:crypto';
import { TopicmuxError } from '../../../../sdk/protocol/errors.js';
import type { Clock } from '../../../../storage/api/clock.js';
import type { Draft } from '../../../../storage/api/message.js';
import { Outcome, type Partition, type PublishBatch, type SessionBatch } from '../../../../storage/api/partition.js';
import { PassingCache } from '../../../../storage/api/passing-cache.js';
import { partitionOfHash, topicHash } from '../../../../storage/api/topic-hash.js';
import type { Caller } from '../../api/caller.js';
import type { CoreConfig, Limits } from '../../api/config.js';
import { locateError, toTopicmuxError } from '../../api/errors.js';
import type { Acknowledgements, PublishOptions } from '../../api/messaging.js';
import type { Services } from '../../api/services.js';
import type { QuotaKeeper } from '../../tenants/quotas.js';
import { CorrectionRights } from './correction-rights.js';
import { checkBatchCount, checkContent, checkTopic, fieldBytes } from './draft-check.js';
import { checkTimes } from './draft-times.js';
import { type Refusal, refusalError, scheduledAnswer } from './outcomes.js';
import { PublishRights } from './publish-rights.js';

const CACHED_SESSIONS = 1024;

export type Quotas = Pick<QuotaKeeper, 'admit' | 'admitCorrection'>;
type OnFailure = PublishOptions['onPartitionFailure'];

export interface RouterParts extends Pick<Services, 'config' | 'clock'> {
  quotas: Quotas;
}

export class PublishRouter {
  readonly #partitions: readonly Partition[];
  readonly #config: CoreConfig;
  readonly #limits: Limits;
  readonly #quotas: Quotas;
  readonly #clock: Clock;
  /** By the client's id. Hashing that again would be a noticeable part of a lone publish. */
  readonly #sessions = new PassingCache<{ tenant: number; subject?: string; id: string }>({ max: CACHED_SESSIONS });

  constructor(partitions: readonly Partition[], { config, quotas, clock }: RouterParts) {
    this.#partitions = partitions;
    this.#config = config;
    this.#limits = config.limits;
    this.#clock = clock;
    this.#quotas = quotas;
  }

  publish(caller: Caller, drafts: Draft[], options: PublishOptions): Promise<Acknowledgements> {
    caller.assertValid();
    checkBatchCount(drafts.length, this.#limits);
    const rights = caller.unrestricted ? undefined : new PublishRights(caller, options.separate);
    const { errors, bytes } = this.#check(caller, rights, drafts, options);
    if (!options.separate) this.#quotas.admit(caller, drafts.length - errors.size, bytes);

    const session = options.session && this.#scope(caller, options.session);
    const { tenant, kind, revocation } = caller;
    return this.#send(
      { tenant: tenant.id, drafts, atomic: options.atomic, byToken: kind === 'token', revocation, session },
      errors,
      options.onPartitionFailure,
      rights,
    );
  }

  /** Stores the gateway's own drafts, unchecked, and rejects with the first refusal. */
  async publishInternal(tenant: number, drafts: Draft[]): Promise<void> {
    const { errors } = await this.#send({ tenant, drafts, atomic: true, internal: true }, new Map());
    for (const error of errors.values()) throw error;
  }

  /** Marks the drafts that it refuses. `bytes` is what the others count against a rate. */
  #check(
    caller: Caller,
    rights: PublishRights | undefined,
    drafts: Draft[],
    { atomic, separate, scanned }: PublishOptions,
  ): { errors: Map<number, TopicmuxError>; bytes: number } {
    const errors = new Map<number, TopicmuxError>();
    const signature = caller.subject === undefined ? undefined : { publisher: caller.subject };
    let corrections: CorrectionRights | undefined;
    let bytes = 0;
    for (let index = 0; index < drafts.length; index++) {
      const draft = drafts[index];
      let refusal: TopicmuxError | undefined;
      try {
        checkTopic(draft);
        refusal = rights?.refusalOf(draft);
        if (!refusal) checkContent(draft, this.#limits, scanned);
        if (!refusal && draft.options) {
          checkTimes(draft.options, this.#clock);
          // Replacing a publisher's waiting message cancels it, so it takes of a key what cancelling does.
          if (draft.options.deliverAt !== undefined && draft.options.publisher !== undefined && !signature) {
            draft.options.keepsWaiting = !(this.#config.allowDelete && caller.allows('delete', draft.topic));
          }
          if (draft.options.replaces !== undefined) {
            corrections ??= new CorrectionRights({ config: this.#config, quotas: this.#quotas }, caller);
            refusal = corrections.refusalOf(draft);
          }
        }
      } catch (error) {
        if (!(error instanceof TopicmuxError)) throw error;
        if (atomic) throw locateError(error, { index });
        refusal = error;
      }
      const size = refusal
        ? 0
        : draft.payloadEnd - draft.payloadStart + (draft.options ? fieldBytes(draft.options) : 0);
      if (separate) refusal = this.#admitAlone(caller, refusal ? 0 : 1, size) ?? refusal;
      if (refusal) {
        draft.refused = true;
        errors.set(index, refusal);
        continue;
      }
      bytes += size;
      // Drafts with no options of their own share `signature`.
      if (signature) draft.options = draft.options ? Object.assign(draft.options, signature) : signature;
    }
    return { errors, bytes };
  }

  /** Returns the refusal that `admit` throws. */
  #admitAlone(caller: Caller, messages: number, bytes: number): TopicmuxError | undefined {
    try {
      this.#quotas.admit(caller, messages, bytes);
      return undefined;
    } catch (error) {
      if (error instanceof TopicmuxError) return error;
      throw error;
    }
  }

  /** Hashes the client's session id with its tenant and subject, so that nobody can use another's session. */
  #scope({ tenant, subject }: Caller, session: SessionBatch): SessionBatch {
    let known = this.#sessions.get(session.id);
    if (!known || known.tenant !== tenant.id || known.subject !== subject) {
      const id = hash('sha256', JSON.stringify([tenant.id, subject, session.id]), 'base64url').slice(0, 22);
      known = { tenant: tenant.id, subject, id };
      this.#sessions.admit(session.id, known);
    }
    return { ...session, id: known.id };
  }

  async #send(
    batch: PublishBatch,
    errors: Map<number, TopicmuxError>,
    onFailure?: OnFailure,
    rights?: PublishRights,
  ): Promise<Acknowledgements> {
    const { tenant, drafts } = batch;
    const acks: Acknowledgements = {
      errors,
      partitions: new Uint8Array(drafts.length),
      topicIds: new Float64Array(drafts.length),
      offsets: new Float64Array(drafts.length),
      duplicates: new Uint8Array(drafts.length),
    };
    // Only a session needs its partitions to hear of a refusal, in case the batch is sent again.
    if (errors.size === drafts.length && !batch.session) return acks;
    const shares = this.#partitions.map((): number[] | undefined => undefined);
    for (let index = 0; index < drafts.length; index++) {
      const draft = drafts[index];
      draft.hash = topicHash(tenant, draft.topicBytes, draft.topicStart, draft.topicEnd);
      const partition = partitionOfHash(draft.hash, shares.length);
      acks.partitions[index] = partition;
      shares[partition] ??= [];
      shares[partition].push(index);
    }
    const sent: Promise<void>[] = [];
    for (let index = 0; index < shares.length; index++) {
      const places = shares[index];
      if (!places) continue;
      const own = places.length === drafts.length ? batch : { ...batch, drafts: places.map((place) => drafts[place]) };
      if (rights) own.asMember = rights.asMember(own.drafts);
      sent.push(sendShare(this.#partitions[index], own, places, acks, onFailure));
    }
    // Every share is under way already, and none rejects.
    for (const share of sent) await share;
    return acks;
  }
}

/** Fills in the acknowledgements of one partition's drafts. `places` has the index of each in the whole batch. */
async function sendShare(
  partition: Partition,
  batch: PublishBatch,
  places: number[],
  acks: Acknowledgements,
  onFailure: OnFailure,
): Promise<void> {
  const { errors } = acks;
  try {
    const { outcomes, offsets, topicIds, madeIds } = await partition.publish(batch);
    let shared: Map<Refusal, TopicmuxError> | undefined;
    for (let at = 0; at < places.length; at++) {
      const index = places[at];
      const outcome = outcomes[at] as Outcome;
      if (outcome === Outcome.Stored || outcome === Outcome.Duplicate || outcome === Outcome.Scheduled) {
        if (outcome !== Outcome.Stored) {
          const scheduled = scheduledAnswer(batch.drafts[at], outcome, offsets[at], madeIds?.get(at));
          if (scheduled) acks.scheduled = (acks.scheduled ?? new Map()).set(index, scheduled);
        }
        acks.offsets[index] = offsets[at];
        acks.topicIds[index] = topicIds[at];
        acks.duplicates[index] = outcome === Outcome.Duplicate ? 1 : 0;
        // A resent draft that today's grants refuse may have been stored the first time.
        if (errors.size > 0) errors.delete(index);
      } else if (!errors.has(index)) {
        shared ??= new Map();
        errors.set(index, refusalError(outcome, offsets[at], shared, batch));
      }
    }
  } catch (thrown) {
    const error = toTopicmuxError(thrown);
    onFailure?.(error);
    for (const index of places) errors.set(index, error);
  }
}
