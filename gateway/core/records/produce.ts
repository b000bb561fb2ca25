/**
 * Takes Kafka's batches to their partitions, under the rules of any publish. Unlike a publish, a malformed record
 * refuses its own topic's batch and no other.
 *
 * Invariant: everything up to the partitions' `publish` happens in one synchronous step, so calls keep their order.
 */
import { isUtf8 } from 'node:buffer';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { type Draft, type DraftOptions, Format } from '../../../storage/api/message.js';
import { Outcome, type Partition, type PublishBatch } from '../../../storage/api/partition.js';
import type { ProducerMark } from '../../../storage/api/producers.js';
import { partitionOfHash, topicHash } from '../../../storage/api/topic-hash.js';
import { Byte, checkJson } from '../../codec/json-scan.js';
import type { Caller } from '../api/caller.js';
import { toTopicmuxError } from '../api/errors.js';
import type { ProducedBatch, ProduceResult } from '../api/records.js';
import type { Services } from '../api/services.js';
import { checkContent, checkTopic, fieldBytes } from '../messaging/publish/draft-check.js';
import { type Refusal, refusalError } from '../messaging/publish/outcomes.js';
import { PublishRights } from '../messaging/publish/publish-rights.js';
import { requireAccess } from '../operations/run.js';
import type { QuotaKeeper } from '../tenants/quotas.js';
import { ProducerIds } from './producer-ids.js';

export interface ProduceParts extends Pick<Services, 'config' | 'clock' | 'store' | 'meters'> {
  quotas: Pick<QuotaKeeper, 'admit'>;
}

/** What one partition gets of a call. */
interface Share {
  drafts: Draft[];
  producers: ProducerMark[];
  /** Each batch's index in the call. */
  indexes: number[];
  alike: boolean;
}

const SEQUENCE_ERRORS: Partial<Record<Outcome, ProduceResult['sequenceError']>> = {
  [Outcome.OutOfOrder]: 'outOfOrder',
  [Outcome.StaleEpoch]: 'staleEpoch',
};

export class Producing {
  readonly #parts: ProduceParts;
  readonly #ids: ProducerIds;

  constructor(parts: ProduceParts) {
    this.#parts = parts;
    this.#ids = new ProducerIds(parts.clock);
  }

  newProducerId(caller: Caller): number {
    caller.assertValid();
    requireAccess(caller, 'tenant');
    return this.#ids.next();
  }

  produce(caller: Caller, batches: ProducedBatch[]): Promise<ProduceResult[]> {
    const { store, quotas, meters } = this.#parts;
    caller.assertValid();
    requireAccess(caller, 'tenant');
    const tenant = caller.tenant.id;
    const rights = caller.unrestricted ? undefined : new PublishRights(caller);
    const results: ProduceResult[] = batches.map(() => ({ offset: -1, topicId: 0 }));
    const shares: Share[] = [];
    const topics = new Set<string>();
    let messages = 0;
    let bytes = 0;
    for (const [index, batch] of batches.entries()) {
      const { drafts } = batch;
      try {
        checkTopic(drafts[0]);
        const { topic, topicBytes, topicStart, topicEnd } = drafts[0];
        const mark = this.#markOf(caller, topic, batch);
        if (topics.has(topic)) throw new TopicmuxError('invalid_request', 'A request may have one batch for a topic.');
        topics.add(topic);
        bytes += this.#check(caller, rights, drafts);
        messages += drafts.length;
        const hash = topicHash(tenant, topicBytes, topicStart, topicEnd);
        const partition = partitionOfHash(hash, store.partitions.length);
        shares[partition] ??= { drafts: [], producers: [], indexes: [], alike: true };
        addTo(shares[partition], index, drafts, hash, mark);
      } catch (error) {
        if (!(error instanceof TopicmuxError)) throw error;
        results[index].error = error;
      }
    }
    quotas.admit(caller, messages, bytes);

    const sender = { tenant, atomic: true, byToken: caller.kind === 'token', revocation: caller.revocation };
    const sent = shares.flatMap(({ indexes, ...share }, partition) => {
      const batch = { ...sender, ...share, asMember: rights?.asMember(share.drafts) };
      const own = indexes.map((index) => ({ count: batches[index].drafts.length, result: results[index] }));
      return this.#send(store.partitions[partition], batch, own);
    });
    const done = Promise.all(sent).then(() => results);
    meters.watchProduce(batches, done);
    return done;
  }

  refused(caller: Caller, topic: string, producer: ProducedBatch['producer']): void {
    this.#markOf(caller, topic, { drafts: [], producer });
  }

  #markOf(caller: Caller, topic: string, { drafts, producer }: ProducedBatch): ProducerMark | undefined {
    if (!producer) return undefined;
    const { id, epoch, sequence: number } = producer;
    if (!(epoch >= 0 && number >= 0)) {
      throw new TopicmuxError('invalid_request', 'A batch with a producer id needs an epoch and a sequence from 0 up.');
    }
    const hash = this.#parts.store.keyedHash(caller.tenant.id, `producer ${caller.actor} ${id} ${topic}`);
    const mark = { first: 0, count: drafts.length, hash, epoch, number, mayResume: false };
    mark.mayResume = this.#ids.begin(id, mark);
    return mark;
  }

  /** Throws the batch's refusal, or returns what it counts against a rate. The first draft's name has been checked. */
  #check(caller: Caller, rights: PublishRights | undefined, drafts: Draft[]): number {
    const { limits } = this.#parts.config;
    const { topicBytes, topicStart, topicEnd } = drafts[0];
    let bytes = 0;
    for (const draft of drafts) {
      draft.topicBytes = topicBytes;
      draft.topicStart = topicStart;
      draft.topicEnd = topicEnd;
      const refusal = rights?.refusalOf(draft);
      if (refusal) throw refusal;
      checkContent(draft, limits, undefined);
      draft.format = guessFormat(draft, limits.jsonDepth);
      const options = draft.options as DraftOptions;
      bytes += draft.payloadEnd - draft.payloadStart + fieldBytes(options);
      if (caller.subject !== undefined) options.publisher = caller.subject;
    }
    return bytes;
  }

  async #send(
    partition: Partition,
    batch: PublishBatch,
    own: { count: number; result: ProduceResult }[],
  ): Promise<void> {
    try {
      const { outcomes, offsets, topicIds } = await partition.publish(batch);
      for (const { first, hash } of batch.producers ?? [])
        if (outcomes[first] <= Outcome.Duplicate) this.#ids.stored(hash);
      const shared = new Map<Refusal, TopicmuxError>();
      let first = 0;
      for (const { count, result } of own) {
        let at = first;
        while (outcomes[at] === Outcome.Companion && at < first + count - 1) at++;
        const outcome = outcomes[at] as Outcome;
        if (outcome === Outcome.Stored || outcome === Outcome.Duplicate) {
          result.offset = offsets[first];
          result.topicId = topicIds[first];
        } else {
          result.error = refusalError(outcome as Refusal, offsets[at], shared, batch);
          result.sequenceError = SEQUENCE_ERRORS[outcome];
        }
        first += count;
      }
    } catch (thrown) {
      const error = toTopicmuxError(thrown);
      for (const { result } of own) result.error = error;
    }
  }
}

function addTo(share: Share, index: number, drafts: Draft[], hash: number, mark: ProducerMark | undefined): void {
  if (mark) {
    mark.first = share.drafts.length;
    share.producers.push(mark);
  }
  share.indexes.push(index);
  const hasKey = ({ options }: Draft): boolean => (options?.key ?? options?.keyBase64) !== undefined;
  for (const draft of drafts) {
    draft.hash = hash;
    share.drafts.push(draft);
    if (hasKey(draft) !== hasKey(drafts[0])) share.alike = false;
  }
}

/** A record has no content type. With this guess, filters see into JSON, and HTTP shows text as text. */
function guessFormat({ payloadBytes: bytes, payloadStart: start, payloadEnd: end }: Draft, jsonDepth: number): Format {
  if (!isUtf8(new Uint8Array(bytes.buffer, bytes.byteOffset + start, end - start))) return Format.Bytes;
  const close =
    bytes[start] === Byte.OpenObject ? Byte.CloseObject : bytes[start] === Byte.OpenList ? Byte.CloseList : -1;
  if (start === end || close < 0 || (bytes[end - 1] !== close && bytes[end - 1] > Byte.Space)) return Format.Text;
  try {
    checkJson(bytes, start, end, jsonDepth);
    return Format.Json;
  } catch {
    return Format.Text;
  }
}
