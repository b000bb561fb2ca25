/**
 * Brings a local log up to its Kafka partition, one fetch at a time, and remembers how far it has got.
 *
 * Invariant: once `soundness` is `sound`, the local state is what the partition's owner had at `position`.
 */

import { brokerCodeOf, FatalKafkaError } from '../api/kafka-errors.js';
import { ingest, skipTo } from '../engine/ingest.js';
import type { OpenLog, Replica } from '../partition/host.js';
import { type Bookmark, hasMissedNulls, readBookmark, type Soundness, writeBookmark } from './bookmark.js';
import { RecordAssembler } from './mapping.js';
import { epochOf, type Position, replay, startPosition } from './replay.js';
import type { PhysicalTopic } from './topic.js';

const FETCH_BYTES = 2 ** 20;
const FETCH_WAIT_MS = 500;
const SAVE_MS = 5000;
/** With this many nulls waiting, reading waits for compaction. */
const MAX_DROPPED = 2 ** 22;

export interface FollowerOptions {
  topic: PhysicalTopic;
  partition: number;
  replica: Replica;
  folder: string;
  nullsKeptMs(): number;
}

export class Follower {
  position: Position;
  soundness: Soundness;
  dropped: number[] = [];
  /** By `performance.now()`: the copy has all that Kafka had at this time. */
  currentAtMs = -Infinity;
  /** Where the partition ended at the last fetch. */
  endOffset = Infinity;
  readonly #options: FollowerOptions;
  readonly #assembler = new RecordAssembler();
  #saved: Bookmark;
  #savedAtMs = -Infinity;
  #saving: Promise<unknown> = Promise.resolve();
  #syncedAtMs: number;
  #goal: { endOffset: number; askedAtMs: number } | undefined;

  constructor(options: FollowerOptions) {
    this.#options = options;
    this.#saved = readBookmark(options.folder) ?? {
      position: startPosition(),
      soundness: 'sound',
      syncedAtMs: options.topic.clock.now(),
    };
    // A bookmark of format 1 does not say whether Kafka still holds dead values.
    if (this.#saved.position.owedSinceMs === undefined) this.#saved.position.owedSinceMs = 0;
    this.position = this.#saved.position;
    this.soundness = this.#saved.soundness;
    this.#syncedAtMs = this.#saved.syncedAtMs;
  }

  get lane(): string {
    return `follow-${this.#options.partition}`;
  }

  /** Notes that the copy has all that Kafka had at that time. */
  confirm(at: number): void {
    this.currentAtMs = Math.max(this.currentAtMs, at);
    this.#syncedAtMs = this.#options.topic.clock.now() - (performance.now() - this.currentAtMs);
  }

  async step(engine: OpenLog, signal: AbortSignal): Promise<void> {
    const { topic, partition, nullsKeptMs } = this.#options;
    // The local append of a commit can fail after Kafka has it.
    if (engine.log.sequence < this.position.sequence) this.#rewind(engine);
    const askedAtMs = performance.now();
    const options = { lane: this.lane, maxBytes: FETCH_BYTES, waitMs: FETCH_WAIT_MS };
    const { batches, endOffset } = await topic.fetch(partition, this.position.offset, options).catch((error) => {
      if (brokerCodeOf(error) === 'OFFSET_OUT_OF_RANGE') return topic.lost(partition);
      throw error;
    });
    if (hasMissedNulls(this.#syncedAtMs, topic.clock.now(), nullsKeptMs())) {
      throw new FatalKafkaError(
        "This node is further behind than Kafka's delete.retention.ms. Restart it, and it rebuilds.",
      );
    }
    signal.throwIfAborted();

    const { position, records, dropped, missed, firsts } = replay(this.position, batches, this.#assembler);
    // After a restart the local log is ahead of the position.
    // Kafka must have the same records, not others in their place.
    const differs = ([epoch, sequence]: [number, number]): boolean =>
      holds(engine, sequence) && epochOf(this.position, sequence) !== epoch;
    if (firsts.some(differs)) await topic.lost(partition);
    const hasGap = missed > engine.log.sequence;
    if (hasGap && this.soundness === 'sound') this.soundness = 'gaps';
    await this.saveAhead(position);
    await ingest(engine, records);
    if (position.sequence > engine.log.sequence) await skipTo(engine, position.sequence);
    const held = dropped.filter((sequence) => holds(engine, sequence));
    if (this.soundness === 'gaps' && held.length + this.dropped.length > 0) this.soundness = 'suspect';
    await this.saveAhead(position);
    for (const sequence of held) this.dropped.push(sequence);
    this.position = position;

    if (this.dropped.length > MAX_DROPPED) await engine.eraser.erase(0);
    else if (held.length > 0) engine.eraser.wake();
    if (endOffset === undefined) return;
    this.endOffset = endOffset;
    // Under steady load the partition's end is never reached, so the goal is the end that an earlier fetch reported.
    if (!this.#goal || hasGap || position.offset >= endOffset) this.#goal = { endOffset, askedAtMs };
    if (position.offset >= this.#goal.endOffset) await this.#reachGoal(engine, this.#goal.askedAtMs);
    await this.saveNowAndThen();
  }

  forgetGone(): void {
    const { engine } = this.#options.replica;
    if (engine) this.dropped = this.dropped.filter((sequence) => holds(engine, sequence));
  }

  /** Saves what a restart must know before the local log takes the records up to `position`. */
  async saveAhead({ epochs }: Position): Promise<void> {
    const saved = this.#saved;
    if (epochs.length <= saved.position.epochs.length && this.soundness === saved.soundness) return;
    await this.#save({ ...saved, position: { ...saved.position, epochs }, soundness: this.soundness });
  }

  async saveNowAndThen(): Promise<void> {
    if (performance.now() - this.#savedAtMs > SAVE_MS) await this.save();
  }

  /** Saves nothing while records are waiting to be dropped, because a restart must read their nulls again. */
  async save(): Promise<void> {
    const { position, soundness, dropped } = this;
    if (position.unfinished) return;
    if (dropped.length > 0 || (this.#options.replica.engine?.log.sequence ?? -1) < position.sequence) return;
    this.#savedAtMs = performance.now();
    await this.#save({ position, soundness, syncedAtMs: this.#syncedAtMs });
  }

  /** Resolves when no bookmark is being written. */
  async saved(): Promise<void> {
    await this.#saving;
  }

  async #save(bookmark: Bookmark): Promise<void> {
    const write = this.#saving.then(() => writeBookmark(this.#options.folder, bookmark));
    this.#saving = write.catch(() => {});
    await write;
    this.#saved = bookmark;
  }

  #rewind(engine: OpenLog): void {
    const { position } = this.#saved;
    const { epochs } = this.position;
    this.position = { ...(engine.log.sequence < position.sequence ? startPosition() : position), epochs };
  }

  async #reachGoal(engine: OpenLog, askedAtMs: number): Promise<void> {
    const { topic, partition, replica } = this.#options;
    if (engine.log.sequence > this.position.sequence) {
      // A fetch from a new leader can give an end that is too early, which this request never does.
      if (this.position.offset >= (await topic.endOffset(partition))) await topic.lost(partition);
      return;
    }
    if (this.soundness === 'suspect') {
      await engine.eraser.erase(0);
      await replica.restart(true);
    }
    this.soundness = 'sound';
    this.#goal = undefined;
    this.confirm(askedAtMs);
  }
}

function holds({ log }: OpenLog, sequence: number): boolean {
  return sequence <= log.sequence && log.segmentOf(sequence).locate(sequence) >= 0;
}
