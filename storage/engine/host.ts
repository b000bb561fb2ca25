/** Keeps an engine open: when one fails, it opens another from what is durable, while callers wait or are refused. */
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
import type { StoreContext } from './context.js';
import { Engine, type EngineOptions } from './engine.js';
import type { Replica } from './upstream.js';

export interface HostOptions<Service> extends Pick<EngineOptions, 'place' | 'rules' | 'cacheBytes'> {
  /** Builds what callers use on each new engine. */
  serve(engine: Engine): Service;
  /** Called when an engine has taken the place of one that failed. */
  reopened?(): void;
}

interface Hosted<Service> {
  engine: Engine;
  service: Service;
}

const REOPEN_RETRY_MS = 1000;
const ATTEMPTS = 3;

export class EngineHost<Service> implements Replica {
  /** Set for good once a sync has failed: what the disk holds is then unknown. */
  failedSync: FailedSync | undefined;
  readonly #context: StoreContext;
  readonly #options: HostOptions<Service>;
  readonly #closing = new AbortController();
  #current: Hosted<Service> | undefined;
  #failure: unknown;
  /** The first attempt to reopen, for which callers wait, and all of them. */
  #firstAttempt: Promise<void> | undefined;
  #reopening: Promise<void> | undefined;

  private constructor(context: StoreContext, options: HostOptions<Service>) {
    this.#context = context;
    this.#options = options;
  }

  static async open<Service>(context: StoreContext, options: HostOptions<Service>): Promise<EngineHost<Service>> {
    const host = new EngineHost(context, options);
    await host.#open({});
    host.engine?.upstream?.attach(host);
    return host;
  }

  get engine(): Engine | undefined {
    return this.#current?.engine;
  }

  lead(): void {
    const engine = this.engine;
    if (!engine) throw toStorageError(this.#failure);
    engine.committer.leading = true;
    this.#current = { engine, service: this.#options.serve(engine) };
    engine.compactor.wake();
  }

  async restart(rebuild: boolean): Promise<void> {
    if (this.engine) this.#replace(this.engine, partitionClosed(), rebuild);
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
    if (!current.engine.committer.leading) throw standingBy();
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
        // With an upstream, the next engine only stands by.
        if (this.#current === current || attempt === ATTEMPTS || current.engine.upstream) throw refusal;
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
    if (refusal !== error && !engine.signal.aborted && !this.failedSync) {
      this.#context.report('error', 'A storage call failed', { reason: reasonOf(error) });
    }
    return refusal;
  }

  async #open(recovery: Pick<EngineOptions, 'durable' | 'rebuild'>): Promise<void> {
    const { place, rules, cacheBytes, serve } = this.#options;
    const failed = (error: unknown): void => this.#failed(engine, error);
    const options = { place, rules, cacheBytes, failed, failedSync: this.failedSync, ...recovery };
    const engine: Engine = await Engine.open(this.#context, options);
    try {
      this.#current = { engine, service: serve(engine) };
    } catch (error) {
      await engine.close();
      if (recovery.rebuild || !isCheckpointDamage(error)) throw error;
      await this.#open({ ...recovery, rebuild: true });
    }
  }

  #failed(engine: Engine, error: unknown): void {
    if (this.#current?.engine !== engine) return;
    if (error instanceof FailedSync) this.failedSync = error;
    if (isOutOfSpace(error)) void this.#context.space.exhausted();
    const { folder } = this.#options.place;
    this.#context.report('error', 'Reopening a partition after a failure', { folder, reason: reasonOf(error) });
    this.#replace(engine, error, isCheckpointDamage(error));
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
    const { base, bytes } = failed.log.active;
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
          this.failedSync = error;
          continue;
        }
      }
      attempted();
      await sleep(clock, REOPEN_RETRY_MS, this.#closing.signal);
    }
    attempted();
  }
}
