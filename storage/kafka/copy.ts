/**
 * This node's copy of one Kafka partition. It follows the partition, or leads it for a term; never both.
 *
 * Invariant: when `current` resolves, the copy has everything that any node had acknowledged before the call, and
 * `leading` says whether this node still owned the partition then. That asks Kafka, not a clock, so a node that was
 * paused for however long cannot serve what its successor has deleted.
 */

import { EventEmitter, once } from 'node:events';
import { sleep, systemClock } from '../api/clock.js';
import { type Report, standingBy } from '../api/failures.js';
import { InFlight } from '../api/in-flight.js';
import { explain, FatalKafkaError, kafkaUnavailable } from '../api/kafka-errors.js';
import type { Claim, PartitionCopy } from '../api/replication.js';
import type { OpenLog, Replica, ReplicaUpstream } from '../partition/host.js';
import type { Cleaner } from './cleaner.js';
import { EndOffsets } from './end-offsets.js';
import { Follower } from './follower.js';
import type { TenantNames } from './mapping.js';
import type { Position } from './replay.js';
import type { StoreWatch } from './store-watch.js';
import { TermEraser } from './term-eraser.js';
import type { PhysicalTopic } from './topic.js';
import type { PhysicalTopicConfig } from './topic-config.js';
import { claimNote, PartitionWriter } from './writer.js';

const RETRY_MS = 100;
const TIMEOUT_MS = 12_000;
const MAX_STAGED_BYTES = 4 * 2 ** 20;

export interface CopyOptions {
  topic: PhysicalTopic;
  watch: StoreWatch;
  config: PhysicalTopicConfig;
  cleaner: Cleaner;
  index: number;
  isControl: boolean;
  tenantNames: TenantNames;
  report: Report;
  /** Aborts when the node closes. */
  signal: AbortSignal;
}

interface Term {
  writer: PartitionWriter;
  eraser: TermEraser;
  engine: OpenLog;
  over: AbortController;
  resigning?: true;
}

export class Copy implements PartitionCopy, ReplicaUpstream {
  readonly index: number;
  readonly maxStagedBytes: number;
  /** It also emits `moved` when it has read on, and `stale` with the tenants whose subscribers must read again. */
  readonly events = new EventEmitter().setMaxListeners(0);
  readonly inFlight = new InFlight();
  readonly #options: CopyOptions;
  readonly #ends: EndOffsets;
  #replica!: Replica;
  #follower!: Follower;
  #following: { stop: AbortController; done: Promise<void> } | undefined;
  #term: Term | undefined;
  /** After a term the engine saves a checkpoint and reopens. That runs in the background, so as not to delay a handover. */
  #reopening: Promise<void> | undefined;

  constructor(options: CopyOptions) {
    this.#options = options;
    this.index = options.index;
    this.maxStagedBytes = Math.min(MAX_STAGED_BYTES, options.config.batchBytes / 2);
    this.#ends = new EndOffsets(options.topic, options.index);
  }

  get position(): Position {
    return (this.#term?.writer ?? this.#follower).position;
  }

  get dropped(): readonly number[] {
    return this.#follower.dropped;
  }

  get leading(): boolean {
    return this.#term !== undefined && !this.#term.over.signal.aborted;
  }

  get serving(): boolean {
    return this.leading && !this.#term?.resigning;
  }

  get lagMs(): number {
    if (this.#halted || this.#replica.engine?.writable === false) return Infinity;
    return performance.now() - this.#follower.currentAtMs;
  }

  get erasureProgress(): number {
    return this.#term?.eraser.progress ?? 0;
  }

  get #halted(): boolean {
    return this.#options.watch.fault !== undefined;
  }

  attach(replica: Replica): void {
    const { topic, index: partition, config } = this.#options;
    const nullsKeptMs = (): number => config.nullsKeptMs;
    const folder = replica.engine?.log.place.folder ?? '';
    const announceStale = ({ state }: OpenLog): void => void this.events.emit('stale', state.tallies.tenants());
    this.#replica = replica;
    this.#follower = new Follower({ topic, partition, replica, folder, nullsKeptMs, announceStale });
  }

  follow(): void {
    if (this.#following || this.#halted || this.#options.signal.aborted) return;
    const stop = new AbortController();
    this.#following = { stop, done: this.#followUntil(stop.signal) };
  }

  async current(signal = this.#options.signal): Promise<void> {
    const askedAtMs = performance.now();
    await this.reach(await this.#ends.next(TIMEOUT_MS, signal), signal);
    this.#follower.confirm(askedAtMs);
  }

  has(offset: number): boolean {
    return this.position.offset >= offset && this.#follower.soundness === 'sound' && !this.#halted;
  }

  async reach(offset: number, signal = this.#options.signal): Promise<void> {
    let timeout: AbortSignal | undefined;
    while (!this.has(offset)) {
      timeout ??= AbortSignal.timeout(TIMEOUT_MS);
      if (signal.aborted || timeout.aborted || this.#halted) throw kafkaUnavailable(this.#options.watch.fault);
      if (this.leading) await this.#term?.writer.reach(offset).catch(() => {});
      else await once(this.events, 'moved', { signal: timeout }).catch(() => {});
    }
  }

  async claim(claim: Claim): Promise<boolean> {
    const { topic, config, cleaner, index: partition, tenantNames, report } = this.#options;
    await this.reach((await topic.note(partition, [claimNote(claim)])) + 1);
    const isOurs = (): boolean => this.position.owner?.term === claim.owner?.term;
    if (!isOurs()) return false;
    await this.#stopFollowing();
    const { engine } = this.#replica;
    if (!isOurs() || !this.has(0) || !engine?.writable || engine.log.sequence !== this.position.sequence) {
      this.follow();
      return false;
    }
    const over = new AbortController();
    const end = (): void => {
      over.abort(standingBy());
      this.events.emit('owner');
    };
    const ended = (cause: unknown): void => {
      if (cause instanceof FatalKafkaError) this.#halt(cause);
      else report('warn', 'Lost a partition', { partition, reason: explain(cause) });
      end();
    };
    engine.signal.addEventListener('abort', end, { signal: over.signal });
    const batchBytes = (): number => config.batchBytes;
    const writer = new PartitionWriter(this.position, { topic, partition, tenantNames, batchBytes, ended });
    const eraser = new TermEraser({ topic, config, cleaner, partition, writer, engine, report, signal: over.signal });
    this.#term = { writer, eraser, engine, over };
    this.#replica.lead();
    this.events.emit('moved');
    return true;
  }

  async resign(): Promise<void> {
    const term = this.#term;
    if (!term) return;
    const { writer, engine, over } = term;
    term.resigning = true;
    await this.inFlight.finished();
    over.abort(standingBy());
    // Restarting an engine stops its background writers. The control partition's engine stays open, since it has no
    // such writers and every request reads it.
    const { isControl } = this.#options;
    if (!isControl && this.#replica.engine === engine) this.#reopening = this.#replica.restart(false);
    try {
      while (!engine.committer.idle) await engine.committer.flush();
    } catch {
      // Its writers have been told, and the engine that replaces it learns from Kafka what counted.
    }
    if (isControl) engine.committer.leading = false;
    await writer.close(true);
    this.#follower.position = writer.position;
    this.#term = undefined;
    this.follow();
  }

  async heartbeat(): Promise<void> {
    await this.current();
    const term = this.#term;
    if (!term) return;
    this.#follower.position = term.writer.position;
    term.eraser.verifyIfDue();
    await this.#follower.saveNowAndThen();
  }

  async append(records: Buffer): Promise<void> {
    const { writer } = this.#requireTerm();
    await writer.append(records);
    await this.#follower.saveAhead(writer.position);
  }

  async drop(sequences: number[], isBookkeeping: boolean): Promise<void> {
    if (sequences.length === 0) return;
    const { eraser } = this.#requireTerm();
    for (const sequence of sequences) this.#follower.dropped.push(sequence);
    await eraser.drop(sequences, isBookkeeping);
  }

  forgetGone(): void {
    this.#follower.forgetGone();
  }

  async erase(deadlineMs: number): Promise<number> {
    return this.#requireTerm().eraser.erase(deadlineMs);
  }

  async purge(offset: number, deadlineMs: number): Promise<void> {
    await this.reach(offset);
    const { engine } = this.#replica;
    if (!engine) throw standingBy();
    await engine.eraser.erase(deadlineMs);
  }

  invalidate(): void {
    this.#follower.soundness = 'suspect';
  }

  /** Call it after `resign`, and after the signal has aborted. */
  async close(): Promise<void> {
    this.events.emit('moved');
    await this.#stopFollowing();
    await this.#reopening;
    await this.#follower?.save().catch(() => {});
  }

  #requireTerm(): Term {
    if (!this.#term) throw standingBy();
    return this.#term;
  }

  #halt(fault: FatalKafkaError): void {
    this.#options.watch.halt(fault);
    this.events.emit('moved');
  }

  async #stopFollowing(): Promise<void> {
    if (!this.#following) return;
    this.#following.stop.abort();
    this.#options.topic.connections.interrupt(this.#follower.lane);
    await this.#following.done;
    this.#following = undefined;
  }

  async #followUntil(signal: AbortSignal): Promise<void> {
    const { index: partition, report } = this.#options;
    for (let failing = false; !signal.aborted; ) {
      const { engine } = this.#replica;
      const { epoch } = this.position;
      try {
        if (engine) await this.#follower.step(engine, signal);
        else await sleep(systemClock, RETRY_MS, signal);
        failing = false;
      } catch (error) {
        if (error instanceof FatalKafkaError) return this.#halt(error);
        const fields = { partition, reason: explain(error) };
        if (!failing && !signal.aborted) report('warn', 'Cannot follow a Kafka partition; trying again', fields);
        failing = true;
        await sleep(systemClock, RETRY_MS, signal);
      }
      this.events.emit('moved');
      if (this.position.epoch !== epoch) this.events.emit('owner');
    }
  }
}
