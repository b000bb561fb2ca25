/**
 * Takes drafts from a client to their partitions.
 *
 * Invariant: everything up to the partitions' `publish` happens in one synchronous step, so calls keep their order.
 * Where a draft goes depends only on its tenant and its name, never on whether it was refused, so a batch that is
 * sent again splits as it did the first time.
 */
import { createHash } from 'node:crypto';
import { TopicmuxError } from '../../../../sdk/protocol/errors.js';
import type { Draft, DraftOptions } from '../../../../storage/api/message.js';
import { Outcome, type Partition, type PublishBatch, type SessionMark } from '../../../../storage/api/partition.js';
import { partitionOfHash, topicHash } from '../../../../storage/api/topic-hash.js';
import type { Caller } from '../../api/caller.js';
import type { Limits } from '../../api/config.js';
import { locateError, toTopicmuxError } from '../../api/errors.js';
import type { Acknowledgements, PublishOptions } from '../../api/messaging.js';
import type { QuotaKeeper } from '../../tenants/quotas.js';
import { checkBatchCount, checkContent, checkTopic } from './draft-check.js';
import { type Refusal, refusalError } from './outcomes.js';
import { PublishRights } from './publish-rights.js';

export type Quotas = Pick<QuotaKeeper, 'admit'>;
type OnFailure = PublishOptions['onPartitionFailure'];

export class PublishRouter {
  readonly #partitions: readonly Partition[];
  readonly #limits: Limits;
  readonly #quotas: Quotas;

  constructor(partitions: readonly Partition[], limits: Limits, quotas: Quotas) {
    this.#partitions = partitions;
    this.#limits = limits;
    this.#quotas = quotas;
  }

  publish(caller: Caller, drafts: Draft[], options: PublishOptions): Promise<Acknowledgements> {
    caller.assertValid();
    checkBatchCount(drafts.length, this.#limits);
    const { errors, bytes } = this.#check(caller, drafts, options);
    this.#quotas.admit(caller, drafts.length - errors.size, bytes);

    const session = options.session && scopeSession(caller, options.session);
    return this.#send(
      { tenant: caller.tenant.id, drafts, atomic: options.atomic, byToken: caller.kind === 'token', session },
      errors,
      options.onPartitionFailure,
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
    drafts: Draft[],
    { atomic, scanned }: PublishOptions,
  ): { errors: Map<number, TopicmuxError>; bytes: number } {
    const errors = new Map<number, TopicmuxError>();
    const rights = caller.unrestricted ? undefined : new PublishRights(caller);
    const signature = caller.subject === undefined ? undefined : { publisher: caller.subject };
    let bytes = 0;
    for (let index = 0; index < drafts.length; index++) {
      const draft = drafts[index];
      let refusal: TopicmuxError | undefined;
      try {
        checkTopic(draft);
        refusal = rights?.refusalOf(draft);
        if (!refusal) checkContent(draft, this.#limits, scanned);
      } catch (error) {
        if (!(error instanceof TopicmuxError)) throw error;
        if (atomic) throw locateError(error, { index });
        refusal = error;
      }
      if (refusal) {
        draft.refused = true;
        errors.set(index, refusal);
        continue;
      }
      bytes += draft.payloadEnd - draft.payloadStart + (draft.options ? fieldBytes(draft.options) : 0);
      // Drafts with no options of their own share `signature`.
      if (signature) draft.options = draft.options ? Object.assign(draft.options, signature) : signature;
    }
    return { errors, bytes };
  }

  async #send(
    batch: PublishBatch,
    errors: Map<number, TopicmuxError>,
    onFailure?: OnFailure,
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
    const shares = this.#partitions.map((): Draft[] => []);
    for (let index = 0; index < drafts.length; index++) {
      const draft = drafts[index];
      draft.hash = topicHash(tenant, draft.topicBytes, draft.topicStart, draft.topicEnd);
      const partition = partitionOfHash(draft.hash, shares.length);
      acks.partitions[index] = partition;
      shares[partition].push(draft);
    }
    const sent: Promise<void>[] = [];
    for (const [index, share] of shares.entries()) {
      if (share.length > 0) sent.push(sendShare(this.#partitions[index], { ...batch, drafts: share }, acks, onFailure));
    }
    await Promise.all(sent);
    return acks;
  }
}

/** Fills in the acknowledgements of one partition's drafts, which are in the same order there as in the whole. */
async function sendShare(
  partition: Partition,
  batch: PublishBatch,
  acks: Acknowledgements,
  onFailure: OnFailure,
): Promise<void> {
  const { errors, partitions } = acks;
  const own = partition.index;
  try {
    const { outcomes, offsets, topicIds } = await partition.publish(batch);
    const shared = new Map<Refusal, TopicmuxError>();
    for (let index = 0, at = 0; at < batch.drafts.length; index++) {
      if (partitions[index] !== own) continue;
      const outcome = outcomes[at] as Outcome;
      if (outcome === Outcome.Stored || outcome === Outcome.Duplicate) {
        acks.offsets[index] = offsets[at];
        acks.topicIds[index] = topicIds[at];
        acks.duplicates[index] = outcome === Outcome.Duplicate ? 1 : 0;
        // A resent draft that today's grants refuse may have been stored the first time.
        if (errors.size > 0) errors.delete(index);
      } else if (!errors.has(index)) errors.set(index, refusalError(outcome, offsets[at], shared));
      at++;
    }
  } catch (thrown) {
    const error = toTopicmuxError(thrown);
    onFailure?.(error);
    for (const [index, target] of partitions.entries()) if (target === own) errors.set(index, error);
  }
}

/** The size of the text that a client has added to a payload. */
function fieldBytes({ key, id, publisher, headers }: DraftOptions): number {
  let bytes = textBytes(key) + textBytes(id) + textBytes(publisher);
  for (const name in headers) bytes += textBytes(name) + textBytes(headers[name]);
  return bytes;
}

function textBytes(text: string | undefined): number {
  return text === undefined ? 0 : Buffer.byteLength(text);
}

/** Hashes the client's session id with its tenant and subject, so that nobody can use another's session. */
function scopeSession(caller: Caller, session: SessionMark): SessionMark {
  const owner = JSON.stringify([caller.tenant.id, caller.subject, session.id]);
  return { ...session, id: createHash('sha256').update(owner).digest('base64url').slice(0, 22) };
}
