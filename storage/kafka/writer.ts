/**
 * Appends to one Kafka partition for as long as one term of ownership lasts.
 *
 * Invariant: `append` resolves only when replay would accept the commit. One produce is in flight at a time. If it
 * lands where expected, no claim came before it; otherwise the gap is read first. A batch is never sent twice under
 * one epoch: Kafka's cleaner would keep the later copy, which may not count, and drop the one that does.
 */
import { randomUUID } from 'node:crypto';
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import { sleep, systemClock } from '../clock.js';
import { standingBy } from '../failures.js';
import { RecordView } from '../log/record.js';
import { BatchWriter } from './batch.js';
import { brokerCodeOf, kafkaUnavailable, recordsLost, Stranded } from './errors.js';
import { encodeCommit, encodeNotes, recordKey, type TenantNames } from './mapping.js';
import {
  advance,
  CLAIM_PREFIX,
  type Claim,
  epochOf,
  type Owner,
  type Position,
  replay,
  SEQUENCE_PREFIX,
} from './replay.js';
import type { PhysicalTopic } from './topic.js';

/** Giving up costs a replay. This outlasts a controller's election and a dead leader's default session. */
const GIVE_UP_MS = 15_000;
const RETRY_MS = 100;
const GAP_BYTES = 2 ** 20;
const NULLS_PER_BATCH = 20_000;

export function claimBatch(claim: Claim): Buffer {
  return encodeNotes([[CLAIM_PREFIX + randomUUID(), claim]]);
}

export interface WriterOptions {
  topic: PhysicalTopic;
  partition: number;
  tenantNames: TenantNames;
  /** The term is over, and every call from now on fails. */
  ended(cause: unknown): void;
}

export class PartitionWriter {
  /** It never passes another node's claim, so a reader can go on from it. */
  position: Position;
  readonly #options: WriterOptions;
  readonly #owner: Owner | null;
  /** Serves every commit. The client copies a request before it sends it. */
  readonly #batch = new BatchWriter();
  #turn: Promise<unknown> = Promise.resolve();
  #failure: TopicmuxError | undefined;

  /** `position` is at or after this node's claim. */
  constructor(position: Position, options: WriterOptions) {
    this.position = position;
    this.#owner = position.owner;
    this.#options = options;
  }

  /** After a failure the commit may or may not count. Only a replay can tell. */
  append(records: Buffer): Promise<void> {
    const first = new RecordView(records).sequence;
    let doubtful = false;
    return this.#persist(async () => {
      if (doubtful) await this.#renew();
      if (this.position.sequence >= first) return;
      doubtful = true;
      const { offset, count } = await this.#produceCommit(records);
      if (offset === this.position.offset) this.position = advance(this.position, first, count);
      else await this.#readThrough(offset + count);
      if (this.position.sequence < first) throw new Error('Kafka stored a commit that does not count');
    });
  }

  /** Writes a null for each sequence, in order. A null is safe to repeat, and safe from a deposed writer. */
  async drop(sequences: number[]): Promise<void> {
    const { epoch, sequence: last } = this.position;
    if (sequences.at(-1) === last) await this.note([[SEQUENCE_PREFIX + epoch, { sequence: last }]]);
    let keys: string[] = [];
    for (const sequence of sequences) {
      keys.push(recordKey(epochOf(this.position, sequence) ?? 0, sequence));
      if (keys.length < NULLS_PER_BATCH) continue;
      await this.dropKeys(keys);
      keys = [];
    }
    await this.dropKeys(keys);
  }

  async dropKeys(keys: string[]): Promise<void> {
    if (keys.length > 0) await this.note(keys.map((key) => [key]));
  }

  /** Resolves with the offset of the first note. They may be written more than once. */
  note(notes: [key: string, value?: unknown][]): Promise<number> {
    return this.#persist(async () => {
      const offset = await this.#produce(encodeNotes(notes));
      if (offset === this.position.offset) this.position = { ...this.position, offset: offset + notes.length };
      else await this.#readThrough(offset + notes.length);
      return offset;
    });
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
      await this.#produce(claimBatch({ after: this.position.epoch, owner: null })).catch(() => {});
  }

  /** Runs a step in its turn, again and again until it succeeds. Giving up ends the term. */
  #persist<T>(step: () => Promise<T>): Promise<T> {
    const run = async (): Promise<T> => {
      for (const giveUpAt = performance.now() + GIVE_UP_MS; !this.#failure; await sleep(systemClock, RETRY_MS)) {
        try {
          return await step();
        } catch (error) {
          const lasting =
            error instanceof TopicmuxError || error instanceof Stranded || brokerCodeOf(error) === 'MESSAGE_TOO_LARGE';
          if (!lasting && performance.now() < giveUpAt) continue;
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
    await this.#readThrough((await this.#produce(claimBatch({ after, owner: this.#owner }))) + 1);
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
      // Plain consumers can see these. If this fails, the next erasure sweeps them.
      this.dropKeys(rejected).catch(() => {});
    }
  }

  async #produceCommit(records: Buffer): Promise<{ offset: number; count: number }> {
    const batch = this.#batch;
    try {
      encodeCommit(batch, records, this.position.epoch, this.#options.tenantNames);
      return { count: batch.count, offset: await this.#produce(batch.finish()) };
    } finally {
      batch.clear();
    }
  }

  async #produce(batch: Buffer): Promise<number> {
    const offset = await this.#options.topic.produce(this.#options.partition, batch);
    // Retries would fill the partition up to the expected offset, and what followed would seem to count.
    if (offset < this.position.offset) throw recordsLost();
    return offset;
  }
}
