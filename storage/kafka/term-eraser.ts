/**
 * Erases one partition's dead records in Kafka, for one term of ownership: when a receipt asks, and by the deadline
 * of whatever has expired.
 *
 * Invariant: the position's `owedSinceMs` is cleared only by a verification that began after every null which it
 * stands for. It is kept in Kafka, so the next owner goes on where this one stopped.
 */

import { sleep, systemClock } from '../api/clock.js';
import { erasureStartsAt } from '../api/erasure-timing.js';
import { standingBy } from '../api/failures.js';
import { explain, kafkaUnavailable } from '../api/kafka-errors.js';
import type { OpenLog } from '../partition/host.js';
import { bisect } from '../platform/numbers.js';
import type { PhysicalTopicConfig } from './topic-config.js';
import { type Verification, verify } from './verification.js';

/** How much of an erasure is done after the local rewrite, after the cleaner's pass, and after the reading. */
const [REWRITTEN, CLEANED, SCANNED] = [0.1, 0.2, 0.95];

interface Parts extends Omit<Verification, 'isDropped' | 'scanned'> {
  engine: Pick<OpenLog, 'log' | 'state' | 'eraser' | 'clock' | 'settings'>;
  config: PhysicalTopicConfig;
}

export class TermEraser {
  readonly #parts: Parts;
  /** One verification runs at a time, and serves all who were waiting when it began. */
  #turn: Promise<unknown> = Promise.resolve();
  /** The offset at which the last verification that succeeded began. */
  #verifiedTo = -1;
  /** What has been dropped since the verification under way began. */
  #droppedSince: number[][] | undefined;
  /** When the cleaner last ran. An earlier owner may have made it run just before this term. */
  #cleanedAtMs = performance.now();
  #running = { offset: -1, progress: 0 };
  /** Where the latest erasure that a receipt asked for has to be verified to. Undefined during its local rewrite. */
  #askedTo: number | undefined;
  #verifyingUnasked = false;
  #overdueSinceMs: number | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Of the latest call to `erase`, from 0 to below 1. */
  get progress(): number {
    const offset = this.#askedTo;
    if (offset === undefined) return REWRITTEN * (this.#parts.engine.eraser.compactor.progress ?? 0);
    if (this.#isVerified(offset)) return SCANNED;
    return this.#running.offset >= offset ? this.#running.progress : REWRITTEN;
  }

  /** Dropping only bookkeeping records starts no deadline, so it never forces Kafka's cleaner to run. */
  async drop(sequences: number[], isBookkeeping: boolean): Promise<void> {
    const { writer, engine } = this.#parts;
    this.#droppedSince?.push(sequences);
    const diedAtMs = Math.min(engine.state.garbage.since, engine.clock.now());
    await writer.drop(sequences, isBookkeeping ? undefined : diedAtMs);
  }

  /** Resolves with the offset that other copies must reach and purge to, once the brokers' files are gone too. */
  async erase(deadlineMs: number): Promise<number> {
    const { engine, writer, config, signal } = this.#parts;
    this.#askedTo = undefined;
    await engine.eraser.erase(deadlineMs);
    const { offset } = writer.position;
    this.#askedTo = offset;
    await this.#verifyTo(offset);
    await sleep(systemClock, this.#cleanedAtMs + config.fileDelayMs - performance.now(), signal);
    if (signal.aborted) throw standingBy();
    this.#askedTo = undefined;
    return offset;
  }

  /** Call it every second or so. It starts a verification when one is due. */
  verifyIfDue(): void {
    const { engine, writer, cleaner, partition, report, signal } = this.#parts;
    const { clock, settings } = engine;
    const sinceMs = writer.position.owedSinceMs;
    void cleaner.rest();
    if (sinceMs === null) return;
    const deadlineMs = sinceMs + settings.eraseWithinMs;
    if (sinceMs > 0 && sinceMs !== this.#overdueSinceMs && clock.now() > deadlineMs) {
      this.#overdueSinceMs = sinceMs;
      report('warn', "Erasure is past its deadline, and waits for Kafka's cleaner or for a quota", { partition });
    }
    if (this.#verifyingUnasked || clock.now() < erasureStartsAt(settings.compactionWindow, sinceMs, deadlineMs)) return;
    this.#verifyingUnasked = true;
    engine.eraser
      .erase(deadlineMs)
      .then(() => this.#verifyTo(writer.position.offset))
      .catch((error: unknown) => {
        if (signal.aborted) return;
        report('warn', 'Could not erase in Kafka; trying again', { partition, reason: explain(error) });
        return sleep(systemClock, Math.min(settings.eraseWithinMs / 16, 60_000), signal);
      })
      .finally(() => {
        this.#verifyingUnasked = false;
      });
  }

  #isVerified(offset: number): boolean {
    return this.#verifiedTo >= offset || this.#parts.writer.position.owedSinceMs === null;
  }

  #verifyTo(offset: number): Promise<void> {
    const result = this.#turn.then(() => (this.#isVerified(offset) ? undefined : this.#verify()));
    this.#turn = result.catch(() => {});
    return result;
  }

  async #verify(): Promise<void> {
    const { engine, writer, signal } = this.#parts;
    const running = { offset: writer.position.offset, progress: REWRITTEN };
    const later: number[][] = [];
    const includes = (sorted: number[], sequence: number): boolean =>
      sorted[bisect(sorted.length, (index) => sorted[index] >= sequence)] === sequence;
    const isDropped = (sequence: number): boolean =>
      !engine.log.has(sequence) && !later.some((sequences) => includes(sequences, sequence));
    const scanned = (share: number): void => {
      if (share === 0) this.#cleanedAtMs = performance.now();
      running.progress = CLEANED + share * (SCANNED - CLEANED);
    };
    [this.#running, this.#droppedSince] = [running, later];
    try {
      const settle = writer.beginVerification();
      const everyReplica = await verify({ ...this.#parts, isDropped, scanned });
      // A replica that is out of sync is cleaned only when asked, so it needs another verification later.
      await settle(everyReplica ? Infinity : engine.clock.now());
      this.#verifiedTo = running.offset;
    } catch (error) {
      throw signal.aborted ? standingBy() : kafkaUnavailable(error);
    } finally {
      this.#droppedSince = undefined;
    }
  }
}
