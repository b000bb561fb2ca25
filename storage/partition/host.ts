/** Keeps an engine open: when one fails, it opens another from what is durable, while callers wait or are refused. */
import { join } from 'node:path';
import { sleep } from '../api/clock.js';
import {
  FailedSync,
  isCheckpointDamage,
  isOutOfSpace,
  partitionClosed,
  reasonOf,
  standingBy,
  toStorageError,
} from '../api/failures.js';
import type { StoreContext } from '../engine/context.js';
import { Engine, type EngineOptions } from '../engine/engine.js';
import type { EngineParts } from '../engine/parts.js';
import type { Upstream } from '../engine/upstream.js';
import { LogEraser } from '../erasure/log-eraser.js';
import { createLog } from '../log/layout.js';

/** An engine's parts, with the eraser that lasts as long as they do. */
export interface OpenLog extends EngineParts {
  eraser: LogEraser;
}

/** What an upstream may do with its local copy. */
export interface Replica {
  /** Undefined while it is being reopened, and while the copy is absent. */
  readonly engine: OpenLog | undefined;
  /** Makes an empty log where there is none, and opens an engine on it, which stands by. */
  create(): Promise<void>;
  /** Closes the engine and every file of the log, so that its folder can be removed. */
  vacate(): Promise<void>;
  /** Starts the writer and the background work on an engine that has ingested everything. */
  lead(): void;
  /** Finishes what is staged, and opens another engine, which stands by. `rebuild` distrusts the checkpoint. */
  restart(rebuild: boolean): Promise<void>;
}

export interface ReplicaUpstream extends Upstream {
  /** Whether this machine holds no copy of the log. */
  readonly absent: boolean;
  attach(replica: Replica): void;
}

export interface HostOptions<Service> extends Pick<EngineOptions, 'place' | 'rules' | 'cacheBytes' | 'committed'> {
  upstream?: ReplicaUpstream;
  /** Builds what callers use on each new engine. */
  serve(parts: OpenLog): Service;
  /** The first step of each erasure: logs all that is deleted or expired as dead. */
  settle?(service: Service): Promise<void>;
  /** Called when an engine has taken the place of one that failed. */
  reopened?(): void;
  syncFailed?(): void;
}

interface Hosted<Service> {
  engine: Engine;
  parts: OpenLog;
  service: Service;
}

const REOPEN_RETRY_MS = 1000;
const ATTEMPTS = 3;

export class EngineHost<Service> implements Replica {
  /** Set until a restart once a sync has failed, because what the disk holds is then unknown. */
  failedSync: FailedSync | undefined;
  readonly #context: StoreContext;
  readonly #options: HostOptions<Service>;
  #closing = new AbortController();
  #current: Hosted<Service> | undefined;
  #failure: unknown;
  /** Readers wait for the first attempt to reopen. `close` waits for `#reopening`, which covers every attempt. */
  #firstAttempt: Promise<void> | undefined;
  #reopening: Promise<void> | undefined;

  private constructor(context: StoreContext, options: HostOptions<Service>) {
    this.#context = context;
    this.#options = options;
  }

  static async open<Service>(context: StoreContext, options: HostOptions<Service>): Promise<EngineHost<Service>> {
    const host = new EngineHost(context, options);
    if (options.upstream?.absent) host.#failure = standingBy();
    else await host.#open({});
    options.upstream?.attach(host);
    return host;
  }

  get engine(): OpenLog | undefined {
    return this.#current?.parts;
  }

  async create(): Promise<void> {
    await createLog(this.#options.place);
    await this.#context.disk.syncFolder(this.#context.folder);
    await this.#open({});
  }

  async vacate(): Promise<void> {
    const { disk, files, folder } = this.#options.place;
    await this.close();
    this.#closing = new AbortController();
    this.#failure = standingBy();
    for (const name of disk.list(folder)) files.forget(join(folder, name));
  }

  lead(): void {
    const current = this.#current;
    if (!current) throw toStorageError(this.#failure);
    current.parts.committer.leading = true;
    current.service = this.#options.serve(current.parts);
    current.parts.eraser.wake();
  }

  async restart(rebuild: boolean): Promise<void> {
    if (this.#current) this.#replace(this.#current.engine, partitionClosed(), rebuild);
    await this.#firstAttempt;
  }

  /** Runs work at once, or throws because there is no engine just now. */
  use<T>(work: (service: Service) => T): T {
    const current = this.#current;
    if (!current) throw toStorageError(this.#failure);
    try {
      return work(current.service);
    } catch (error) {
      throw this.#refusal(current.engine, error);
    }
  }

  /** Starts a write before it returns, so that writes keep their order. It is never tried again. */
  async write<T>(work: (service: Service) => Promise<T>): Promise<T> {
    const current = this.#current;
    if (!current || this.failedSync) throw toStorageError(this.failedSync ?? this.#failure);
    if (!current.parts.committer.leading) throw standingBy();
    try {
      return await work(current.service);
    } catch (error) {
      throw this.#refusal(current.engine, error);
    }
  }

  /** Runs work that is safe to repeat, again on the next engine if this one fails under it. */
  async read<T>(work: (service: Service) => T | Promise<T>): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      if (!this.#current) await this.#firstAttempt;
      const current = this.#current;
      if (!current) throw toStorageError(this.#failure);
      try {
        return await work(current.service);
      } catch (error) {
        const refusal = this.#refusal(current.engine, error);
        // On Kafka, the engine that replaces a failed one does not lead the partition, so it cannot take the retry.
        if (this.#current === current || attempt === ATTEMPTS || current.parts.upstream) throw refusal;
      }
    }
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#reopening;
    const current = this.#current;
    this.#current = undefined;
    this.#failure = partitionClosed();
    await current?.engine.close();
  }

  #refusal(engine: Engine, error: unknown): Error {
    if (isCheckpointDamage(error)) engine.fail(error);
    const refusal = toStorageError(error);
    if (refusal !== error && !engine.parts.signal.aborted && !this.failedSync) {
      this.#context.report('error', 'A storage call failed', { reason: reasonOf(error) });
    }
    return refusal;
  }

  async #open(recovery: Pick<EngineOptions, 'durable' | 'rebuild'>): Promise<void> {
    const { serve, settle } = this.#options;
    const failed = (error: unknown): void => this.#failed(engine, error);
    const options = { ...this.#options, failed, failedSync: this.failedSync, ...recovery };
    const engine: Engine = await Engine.open(this.#context, options);
    try {
      const parts: OpenLog = {
        ...engine.parts,
        eraser: new LogEraser(engine.parts, async () => settle?.(hosted.service)),
      };
      const hosted: Hosted<Service> = { engine, parts, service: serve(parts) };
      this.#current = hosted;
    } catch (error) {
      await engine.close();
      if (recovery.rebuild || !isCheckpointDamage(error)) throw error;
      await this.#open({ ...recovery, rebuild: true });
    }
  }

  #failed(engine: Engine, error: unknown): void {
    if (this.#current?.engine !== engine) return;
    if (error instanceof FailedSync) this.#stopWriting(error);
    if (isOutOfSpace(error)) void this.#context.space.exhausted();
    const { folder } = this.#options.place;
    this.#context.report('error', 'Reopening a partition after a failure', { folder, reason: reasonOf(error) });
    this.#replace(engine, error, isCheckpointDamage(error));
  }

  #stopWriting(error: FailedSync): void {
    this.failedSync = error;
    this.#options.syncFailed?.();
  }

  #replace(engine: Engine, failure: unknown, rebuild: boolean): void {
    this.#current = undefined;
    this.#failure = failure;
    this.#firstAttempt = new Promise((attempted) => {
      this.#reopening = this.#reopen(engine, rebuild, attempted);
    });
  }

  async #reopen(failed: Engine, rebuild: boolean, attempted: () => void): Promise<void> {
    await failed.close();
    const { base, bytes } = failed.parts.log.active;
    const { clock, report } = this.#context;
    while (!this.#closing.signal.aborted) {
      try {
        await this.#open({ durable: { base, bytes }, rebuild });
        this.#options.reopened?.();
        break;
      } catch (error) {
        this.#failure = error;
        report('error', 'A partition could not be reopened', { reason: reasonOf(error) });
        if (error instanceof FailedSync && !this.failedSync) {
          this.#stopWriting(error);
          continue;
        }
      }
      attempted();
      await sleep(clock, REOPEN_RETRY_MS, this.#closing.signal);
    }
    attempted();
  }
}
