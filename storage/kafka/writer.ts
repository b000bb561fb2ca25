/**
 * Appends to one Kafka partition for as long as one term of ownership lasts.
 *
 * Invariant: `append` resolves only when replay would accept the commit. One produce is in flight at a time. If it
 * lands where expected, no claim came before it; otherwise the gap is read first. A batch is never sent twice under
 * one epoch: Kafka's cleaner would keep the later copy, which may not count, and drop the one that does.
 */

import { randomUUID } from 'node:crypto';
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import { sleep, systemClock } from '../api/clock.js';
import { standingBy } from '../api/failures.js';
import { brokerCodeOf, FatalKafkaError, kafkaUnavailable } from '../api/kafka-errors.js';
import type { Claim, Owner } from '../api/replication.js';
import { BatchWriter } from '../batch/batch-writer.js';
import { placeBatch } from '../batch/layout.js';
import { RecordView } from '../log/record.js';
import { encodeCommit, encodeNotes, type Note, recordKey, type TenantNames } from './mapping.js';
import {
  advance,
  BEGIN_PREFIX,
  CLAIM_PREFIX,
  DEADLINE_NOTE_KEY,
  END_PREFIX,
  type EpochNote,
  epochOf,
  type Position,
  replay,
  SEQUENCE_PREFIX,
} from './replay.js';
import type { PhysicalTopic } from './topic.js';

/** Giving up costs a replay, so this outlasts a controller's election and a dead leader's default session. */
const GIVE_UP_MS = 15_000;
const RETRY_MS = 100;
const GAP_BYTES = 2 ** 20;
/** This many nulls take less than 1 MiB. */
const NULLS_PER_BATCH = 12_000;
/** A broker that compresses a batch can make it a little longer. */
const FILLED_SHARE = 63 / 64;

export function claimNote(claim: Claim): Note {
  return [CLAIM_PREFIX + randomUUID(), claim];
}

export interface WriterOptions {
  topic: PhysicalTopic;
  partition: number;
  tenantNames: TenantNames;
  /** The largest batch that the topic takes now. */
  batchBytes(): number;
  /** The term is over, and every call from now on fails. */
  ended(cause: unknown): void;
}

export class PartitionWriter {
  /** It never passes another node's claim, so a reader can go on from it. */
  position: Position;
  readonly #options: WriterOptions;
  readonly #owner: Owner | null;
  /** One buffer is reused for every commit, which is safe because the client copies a request before it sends it. */
  readonly #batch = new BatchWriter();
  #turn: Promise<unknown> = Promise.resolve();
  #failure: TopicmuxError | undefined;
  /** What `owedSinceMs` would be, counting only the nulls since the last verification began. */
  #lateSinceMs = Infinity;

  /** `position` is at or after this node's claim. */
  constructor(position: Position, options: WriterOptions) {
    this.position = position;
    this.#owner = position.owner;
    this.#options = options;
  }

  /** After a failure the commit may or may not count. Only a replay can tell. */
  append(records: Buffer): Promise<void> {
    const first = new RecordView(records).sequence;
    let mayHaveLanded = false;
    return this.#persist(async () => {
      if (mayHaveLanded) await this.#renew();
      if (this.position.sequence >= first) return;
      mayHaveLanded = true;
      await this.#produceCommit(records, first);
      if (this.position.sequence < first) throw new Error('Kafka stored a commit that does not count');
    });
  }

  /**
   * Writes a null for each sequence, in order. A null is safe to repeat, and safe from a deposed writer. `diedAtMs`
   * starts the deadline for Kafka to remove the values, and is undefined for bookkeeping, which has none.
   */
  async drop(sequences: number[], diedAtMs: number | undefined): Promise<void> {
    const { epoch, sequence: last } = this.position;
    if (sequences.at(-1) === last) await this.note([[SEQUENCE_PREFIX + epoch, { sequence: last }]]);
    for (let start = 0; start < sequences.length; start += NULLS_PER_BATCH) {
      const keyOf = (sequence: number): string => recordKey(epochOf(this.position, sequence) ?? 0, sequence);
      await this.dropKeys(sequences.slice(start, start + NULLS_PER_BATCH).map(keyOf), diedAtMs);
    }
  }

  async dropKeys(keys: string[], diedAtMs: number | undefined): Promise<void> {
    for (let start = 0; start < keys.length; start += NULLS_PER_BATCH) {
      const nulls = keys.slice(start, start + NULLS_PER_BATCH).map((key): Note => [key]);
      await this.#persist(() => {
        if (diedAtMs === undefined) return this.#produceNotes(nulls, true);
        this.#lateSinceMs = Math.min(this.#lateSinceMs, diedAtMs);
        const isOlder = diedAtMs < (this.position.owedSinceMs ?? Infinity);
        return this.#produceNotes(isOlder ? [this.#deadlineNote(diedAtMs), ...nulls] : nulls);
      });
    }
  }

  /**
   * Begins to verify that Kafka has removed all that has a null by now. Call what it returns if that succeeds, with
   * the time since which a replica may still hold dead values, or Infinity.
   */
  beginVerification(): (sinceMs: number) => Promise<unknown> {
    this.#lateSinceMs = Infinity;
    return (sinceMs) =>
      this.#persist(() => this.#produceNotes([this.#deadlineNote(Math.min(sinceMs, this.#lateSinceMs))]));
  }

  /** Resolves with the offset of the first note. They may be written more than once. */
  note(notes: Note[]): Promise<number> {
    return this.#persist(() => this.#produceNotes(notes));
  }

  /** Resolves if no other node had claimed the partition before this offset. */
  async reach(offset: number): Promise<void> {
    if (this.position.offset < offset) await this.#persist(() => this.#readThrough(offset));
  }

  /** Ends the term. With `announce` it tries to tell the next owner, which then need not wait. */
  async close(announce: boolean): Promise<void> {
    const healthy = !this.#failure;
    this.#failure ??= standingBy();
    await this.#turn;
    if (healthy && announce)
      await this.#produce(this.#encode([claimNote({ after: this.position.epoch, owner: null })])).catch(() => {});
  }

  /** Runs a step in its turn, again and again until it succeeds. Giving up ends the term. */
  #persist<T>(step: () => Promise<T>): Promise<T> {
    const run = async (): Promise<T> => {
      for (const giveUpAtMs = performance.now() + GIVE_UP_MS; !this.#failure; await sleep(systemClock, RETRY_MS)) {
        try {
          return await step();
        } catch (error) {
          const isTooLarge = brokerCodeOf(error)?.endsWith('_TOO_LARGE');
          const lasting = error instanceof TopicmuxError || error instanceof FatalKafkaError || isTooLarge;
          if (!lasting && performance.now() < giveUpAtMs) continue;
          if (this.#failure) break;
          this.#failure = error instanceof TopicmuxError ? error : kafkaUnavailable(error);
          this.#options.ended(error);
        }
      }
      throw this.#failure;
    };
    const result = this.#turn.then(run);
    this.#turn = result.catch(() => {});
    return result;
  }

  /** Starts a new epoch. After that, a batch whose fate was unknown has either counted or never will. */
  async #renew(): Promise<void> {
    const after = this.position.epoch;
    await this.#readThrough((await this.#produce(this.#encode([claimNote({ after, owner: this.#owner })]))) + 1);
  }

  async #readThrough(endOffset: number): Promise<void> {
    const { topic, partition } = this.#options;
    const options = { lane: `produce-${partition}`, maxBytes: GAP_BYTES, waitMs: RETRY_MS };
    while (this.position.offset < endOffset) {
      const { batches } = await topic.fetch(partition, this.position.offset, options);
      const { position, rejected } = replay(this.position, batches);
      if (position.owner?.term !== this.#owner?.term) throw standingBy();
      if (position.offset === this.position.offset) throw new Error('Kafka has yet to show what it acknowledged');
      this.position = position;
      // Plain Kafka consumers can see rejected records, so they get nulls.
      // If that fails, the next verification does it.
      this.dropKeys(rejected, topic.clock.now()).catch(() => {});
    }
  }

  #encode(notes: Note[], isBookkeeping = false): Buffer {
    return encodeNotes(notes, this.#options.topic.clock.now(), isBookkeeping);
  }

  #deadlineNote(sinceMs: number): Note {
    const note: EpochNote = { epoch: this.position.epoch, sinceMs: sinceMs === Infinity ? null : sinceMs };
    return [DEADLINE_NOTE_KEY, note];
  }

  async #produceNotes(notes: Note[], isBookkeeping = false): Promise<number> {
    const batch = this.#encode(notes, isBookkeeping);
    const offset = await this.#produce(batch);
    if (offset === this.position.offset) this.position = replay(this.position, placeBatch(batch, offset)).position;
    else await this.#readThrough(offset + notes.length);
    return offset;
  }

  /** A commit that does not fit one batch goes between two notes, which make it count whole or not at all. */
  async #produceCommit(records: Buffer, first: number): Promise<void> {
    const { topic, tenantNames, batchBytes } = this.#options;
    const { epoch, offset: startOffset } = this.position;
    const batch = this.#batch;
    const maxBytes = batchBytes() * FILLED_SHARE;
    let [endOffset, count, notes] = [0, 0, 0];
    const mark = async (prefix: string): Promise<void> => {
      const note: EpochNote = { epoch };
      endOffset = (await this.#produce(this.#encode([[prefix + recordKey(epoch, first), note]]))) + 1;
      notes++;
    };
    for (let start = 0; start < records.length; ) {
      try {
        start = encodeCommit(batch, records, { epoch, tenantNames, nowMs: topic.clock.now(), start, maxBytes });
        if (count === 0 && start < records.length) await mark(BEGIN_PREFIX);
        endOffset = (await this.#produce(batch.finish())) + batch.count;
        count += batch.count;
      } finally {
        batch.clear();
      }
    }
    if (notes > 0) await mark(END_PREFIX);
    if (endOffset > startOffset + count + notes) await this.#readThrough(endOffset);
    else this.position = { ...advance(this.position, first, count), offset: endOffset };
  }

  async #produce(batch: Buffer): Promise<number> {
    const offset = await this.#options.topic.produce(this.#options.partition, batch);
    // Retries would fill the partition up to the expected offset, and what followed would seem to count.
    if (offset < this.position.offset) await this.#options.topic.lost(this.#options.partition);
    return offset;
  }
}
