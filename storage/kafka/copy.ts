/**
 * This node's copy of one Kafka partition. It follows the partition, or leads it for a term; never both. It may also
 * be absent, and then only knows who owns the partition.
 *
 * Invariant: when `current` resolves, the copy has everything that any node had acknowledged before the call, and
 * `leading` says whether this node still owned the partition then. That asks Kafka, not a clock, so a node that was
 * paused for however long cannot serve what its successor has deleted.
 */

import { EventEmitter, once } from 'node:events';
import { existsSync } from 'node:fs';
import { sleep, systemClock } from '../api/clock.js';
import { type Report, standingBy } from '../api/failures.js';
import { InFlight } from '../api/in-flight.js';
import { explain, FatalKafkaError, kafkaUnavailable } from '../api/kafka-errors.js';
import type { Claim, CopyState, Owner, PartitionCopy } from '../api/replication.js';
import type { OpenLog, Replica, ReplicaUpstream } from '../partition/host.js';
import { isPartial, removeCopyFolder, setPartial } from './bookmark.js';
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
/** A copy that has come this close to Kafka can take over without a long wait. */
const READY_LAG_MS = 3000;
/** A standby that has caught up lets this much gather, since a fetch and a sync cost as much as hundreds of messages. */
const STANDBY_REST_MS = 250;
const MAX_STAGED_BYTES = 4 * 2 ** 20;

export interface CopyOptions {
  topic: PhysicalTopic;
  watch: StoreWatch;
  config: PhysicalTopicConfig;
  cleaner: Cleaner;
  index: number;
  isControl: boolean;
  folder: string;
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
  /** It also emits `moved` when it has read on. */
  readonly events = new EventEmitter().setMaxListeners(0);
  readonly inFlight = new InFlight();
  state: CopyState;
  readonly #options: CopyOptions;
  readonly #ends: EndOffsets;
  #replica!: Replica;
  #follower!: Follower;
  #following: { stop: AbortController; done: Promise<void> } | undefined;
  /** Aborts when somebody waits for the copy to read on. */
  #wanted = new AbortController();
  #term: Term | undefined;
  /** After a term the engine saves a checkpoint and reopens. That runs in the background, so no handover waits. */
  #reopening: Promise<void> | undefined;
  #announced: Owner | null = null;
  /** It stays set after a removal that failed, though the copy is then absent. */
  #hasFiles: boolean;
  /** The copy is begun and removed in turns. */
  #turn: Promise<unknown> = Promise.resolve();

  constructor(options: CopyOptions) {
    this.#options = options;
    this.index = options.index;
    this.maxStagedBytes = Math.min(MAX_STAGED_BYTES, options.config.batchBytes / 2);
    this.#ends = new EndOffsets(options.topic, options.index);
    this.#hasFiles = existsSync(options.folder);
    this.state = this.#hasFiles ? 'building' : 'absent';
    if (options.isControl) this.state = 'ready';
  }

  get absent(): boolean {
    return this.state === 'absent';
  }

  get partial(): boolean {
    return this.state === 'building' && isPartial(this.#options.folder);
  }

  get owner(): Owner | null {
    return this.state === 'ready' ? this.position.owner : this.#announced;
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
    return this.broken || this.absent ? Infinity : performance.now() - this.#follower.currentAtMs;
  }

  get broken(): boolean {
    return this.#halted || this.#replica.engine?.writable === false;
  }

  get progress(): number {
    return this.state === 'ready' ? 1 : Math.min(1, this.position.offset / Math.max(1, this.#follower.endOffset));
  }

  get erasureProgress(): number {
    return this.#term?.eraser.progress ?? 0;
  }

  get #halted(): boolean {
    return this.#options.watch.fault !== undefined;
  }

  attach(replica: Replica): void {
    const { topic, index: partition, config, folder } = this.#options;
    const nullsKeptMs = (): number => config.nullsKeptMs;
    this.#replica = replica;
    this.#follower = new Follower({ topic, partition, replica, folder, nullsKeptMs });
  }

  /** Takes the owner that the control partition names. */
  hearOwner(owner: Owner | null): void {
    const before = this.owner;
    if (owner?.term !== this.#announced?.term) this.#wanted.abort();
    this.#announced = owner;
    if (this.owner?.term !== before?.term) this.events.emit('owner');
  }

  build(): Promise<void> {
    return this.#inTurn(async () => {
      if (this.#halted || this.#options.signal.aborted) throw kafkaUnavailable(this.#options.watch.fault);
      if (!this.absent) return;
      await this.#removeFiles();
      this.#hasFiles = true;
      await this.#replica.create();
      setPartial(this.#options.folder, true);
      this.attach(this.#replica);
      this.#become('building');
      this.follow();
    });
  }

  remove(): Promise<boolean> {
    return this.#inTurn(async () => {
      // Once Kafka has lost the topic, the nodes' folders are all that is left of it.
      if (this.#term || this.#halted || this.#options.signal.aborted) return false;
      if (!this.absent) this.#become('absent');
      return this.#removeFiles();
    });
  }

  follow(): void {
    if (this.#following || this.absent || this.#halted || this.#options.signal.aborted) return;
    const stop = new AbortController();
    this.#following = { stop, done: this.#followUntil(stop.signal) };
    // A fetch at the end of a quiet partition waits, so asking is the quicker way to learn that nothing is missing.
    if (this.state === 'building') this.current(stop.signal).catch(() => {});
  }

  async current(signal = this.#options.signal): Promise<void> {
    const askedAtMs = performance.now();
    await this.reach(await this.#ends.next(TIMEOUT_MS, signal), signal);
    this.#follower.confirm(askedAtMs);
    this.#noteCaughtUp();
    // An owner does not follow, so this is when it has read the notes that other nodes wrote.
    if (this.leading) this.events.emit('moved');
  }

  has(offset: number): boolean {
    return this.position.offset >= offset && this.#follower.soundness === 'sound' && !this.#halted && !this.absent;
  }

  async reach(offset: number, signal = this.#options.signal): Promise<void> {
    let timeout: AbortSignal | undefined;
    while (!this.has(offset)) {
      if (this.absent) throw standingBy();
      timeout ??= AbortSignal.timeout(TIMEOUT_MS);
      if (signal.aborted || timeout.aborted || this.#halted) throw kafkaUnavailable(this.#options.watch.fault);
      this.#wanted.abort();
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
    // A copy that is begun after this reads only what Kafka has left.
    if (this.absent) await this.#inTurn(async () => this.absent && this.#removeFiles());
    if (this.absent) return;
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
    await this.#turn;
    await this.#stopFollowing();
    await this.#reopening;
    if (!this.absent) await this.#follower?.save().catch(() => {});
  }

  #inTurn<T>(change: () => Promise<T>): Promise<T> {
    const result = this.#turn.then(change);
    this.#turn = result.catch(() => {});
    return result;
  }

  #become(state: CopyState): void {
    const before = this.owner;
    this.state = state;
    this.events.emit('state');
    this.events.emit('moved');
    if (this.owner?.term !== before?.term) this.events.emit('owner');
  }

  #noteCaughtUp(): void {
    if (this.state !== 'building' || this.lagMs >= READY_LAG_MS) return;
    // A log that goes further than Kafka has records that Kafka has lost, which following is about to show.
    if (this.#replica.engine?.log.sequence !== this.position.sequence) return;
    setPartial(this.#options.folder, false);
    this.#become('ready');
  }

  async #removeFiles(): Promise<boolean> {
    if (!this.#hasFiles) return false;
    await this.#stopFollowing();
    await this.#replica.vacate();
    await this.#follower.saved();
    await removeCopyFolder(this.#options.folder);
    this.#hasFiles = false;
    this.attach(this.#replica);
    return true;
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
    this.#wanted.abort();
    this.#options.topic.connections.interrupt(this.#follower.lane);
    await this.#following.done;
    this.#following = undefined;
  }

  async #followUntil(signal: AbortSignal): Promise<void> {
    const { index: partition, report } = this.#options;
    for (let failing = false; !signal.aborted; ) {
      const { engine } = this.#replica;
      const { epoch } = this.position;
      this.#wanted = new AbortController();
      try {
        if (engine) await this.#follower.step(engine, signal);
        else await sleep(systemClock, RETRY_MS, signal);
        this.#noteCaughtUp();
        failing = false;
      } catch (error) {
        if (error instanceof FatalKafkaError) return this.#halt(error);
        const fields = { partition, reason: explain(error) };
        if (!failing && !signal.aborted) report('warn', 'Cannot follow a Kafka partition; trying again', fields);
        failing = true;
        await sleep(systemClock, RETRY_MS, signal);
      }
      this.events.emit('moved');
      if (this.state === 'ready' && this.position.epoch !== epoch) this.events.emit('owner');
      if (this.#mayRest()) await sleep(systemClock, STANDBY_REST_MS, this.#wanted.signal);
    }
  }

  /** Requests go to the owner that the copy names, so it follows closely while that is changing. */
  #mayRest(): boolean {
    const { owner, offset } = this.position;
    return !this.#options.isControl && this.state === 'ready' && owner !== null && offset >= this.#follower.endOffset;
  }
}
