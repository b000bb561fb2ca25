/**
 * The main thread's end of one thread of partitions.
 *
 * If the thread dies, the calls that it had are refused, and another recovers its partitions as after a crash. Later
 * calls wait for that. After a failed sync none is started, since what the disk holds is then unknown.
 */
import { Worker } from 'node:worker_threads';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { sleep } from '../../api/clock.js';
import { FailedSync, LostEnd, partitionClosed, reasonOf, toStorageError } from '../../api/failures.js';
import type { Partition } from '../../api/partition.js';
import type { RuleChange } from '../../api/rules.js';
import type { StoreContext } from '../../engine/context.js';
import { EventQueue, type EventSink } from '../../partition/event-stream.js';
import { Channel } from './channel.js';
import type * as protocol from './protocol.js';
import { PublishBacklog } from './publish-backlog.js';
import { PublishGate } from './publish-gate.js';
import { RemoteStream } from './remote-stream.js';

const RESTART_RETRY_MS = 1000;
/** A call's objects live only as long as its commit, so a larger young generation would only take memory. */
const WORKER_LIMITS = { maxYoungGenerationSizeMb: 24 };

export interface ThreadOptions {
  /** The module that the thread runs. It calls `servePartitions`. */
  entry: URL;
  indexes: number[];
  context: StoreContext;
  askForTurn(asker: Channel<protocol.ThreadCalls>, tenant: number, ticket: number): Promise<void>;
  setup(): protocol.ThreadSetup;
  /** Brings the conditions in all threads up to date. */
  beforeCall(): void;
}

function errorOf(failure: protocol.OpenFailure): Error {
  if ('lostEnd' in failure) return new LostEnd(...failure.lostEnd);
  return 'refusal' in failure ? failure.refusal : Object.assign(new Error(), failure.system);
}

export class PartitionThread {
  failedSync = false;
  readonly indexes: number[];
  /** Resolves with the partitions once the first thread has opened them. */
  readonly opened: Promise<Partition[]>;
  readonly #options: ThreadOptions;
  readonly #backlog: PublishBacklog;
  readonly #streams = new Map<number, RemoteStream>();
  readonly #gates = new Map<number, PublishGate>();
  readonly #closing = new AbortController();
  /** Resolves when the last thread has ended, and no other will start. */
  readonly #supervising: Promise<void>;
  #worker!: Worker;
  #channel!: Channel<protocol.ThreadCalls>;
  #lastStream = 0;

  constructor(options: ThreadOptions) {
    this.indexes = options.indexes;
    this.#options = options;
    this.#backlog = new PublishBacklog(options.context.scheduler, () => this.#channel.call('ping'));
    let supervising!: Promise<void>;
    this.opened = new Promise((resolve, reject) => {
      const opened = (methods: protocol.ForwardedMethod[]): void =>
        resolve(this.indexes.map((index) => this.#partition(index, methods)));
      supervising = this.#supervise(opened).catch(reject);
    });
    this.#supervising = supervising;
  }

  get channel(): Channel<protocol.ThreadCalls> {
    return this.#channel;
  }

  changeRule(change: RuleChange): void {
    this.#channel.notify('changeRule', change);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    // It fails only if the thread has died, and the next start then recovers.
    await this.#channel.call('close').catch(() => {});
    await this.#worker.terminate();
    await this.#supervising;
  }

  /** Rejects if the first thread cannot open the partitions. */
  async #supervise(firstOpened: protocol.MainCalls['opened']): Promise<void> {
    const { clock, report } = this.#options.context;
    const { signal } = this.#closing;
    let end = await this.#run(firstOpened);
    if (!end.served) throw end.cause;
    while (!signal.aborted) {
      report('error', 'A thread of partitions has stopped', { partitions: this.indexes, reason: reasonOf(end.cause) });
      if (this.failedSync) return;
      // One that fails at once, or soon after each start, must not keep a core busy.
      if (end.ranMs < RESTART_RETRY_MS || !end.served) await sleep(clock, RESTART_RETRY_MS, signal);
      if (signal.aborted) return;
      end = await this.#run(() => {
        for (const stream of this.#streams.values()) stream.sink({ kind: 'gap' });
      });
    }
  }

  /** Starts a thread, and resolves when it has ended. */
  async #run(onOpened: protocol.MainCalls['opened']): Promise<{ served: boolean; ranMs: number; cause: unknown }> {
    const { entry, setup, context, askForTurn } = this.#options;
    const { space, pacer, clock } = context;
    const startMs = clock.monotonic();
    // The parent's own flags, such as --input-type, may make no sense in a thread.
    const worker = new Worker(entry, { execArgv: [], resourceLimits: WORKER_LIMITS, workerData: setup() });
    const channel = new Channel<protocol.ThreadCalls>(worker);
    this.#worker = worker;
    this.#channel = channel;
    for (const stream of this.#streams.values()) stream.connect();
    let served = false;
    let cause: unknown;
    const listener = channel.serve<protocol.MainCalls>({
      opened(methods) {
        served = true;
        onOpened(methods);
      },
      failedToOpen(failure) {
        cause = errorOf(failure);
        void worker.terminate();
      },
      publishFailed: (index, error) => this.#gates.get(index)?.shutUntil(error, channel.call('openGate', index)),
      event: (stream, event) => this.#streams.get(stream)?.sink(event),
      report: context.report,
      checkLogTime: context.checkLogTime,
      syncFailed: () => {
        this.failedSync = true;
      },
      wrote: (bytes) => space.wrote(bytes),
      exhausted: () => space.exhausted(),
      pace: (...args) => pacer.spend(...args),
      askForTurn: (...args) => askForTurn(channel, ...args),
    });
    worker.on('message', listener).on('error', (error) => {
      cause ??= error;
    });
    const status = await new Promise<number>((resolve) => worker.once('exit', resolve));
    channel.end(this.#refusal());
    return { served, ranMs: clock.monotonic() - startMs, cause: cause ?? new Error(`It exited with status ${status}`) };
  }

  #refusal(): TopicmuxError {
    if (this.#closing.signal.aborted) return partitionClosed();
    if (this.failedSync) return toStorageError(new FailedSync('a log', 'see above'));
    return new TopicmuxError('unavailable', 'The partition is starting again after a failure. Try again shortly.');
  }

  #partition(index: number, methods: protocol.ForwardedMethod[]): Partition {
    const { beforeCall } = this.#options;
    const forward =
      (method: protocol.ForwardedMethod) =>
      (...args: unknown[]): Promise<unknown> => {
        beforeCall();
        return this.#channel.call('forward', index, method, ...args);
      };
    const gate = new PublishGate((batch) => {
      beforeCall();
      const results = this.#channel.call('publish', index, batch);
      this.#backlog.sent(batch);
      return results;
    });
    this.#gates.set(index, gate);
    return {
      ...(Object.fromEntries(methods.map((method) => [method, forward(method)])) as unknown as protocol.Forwarded),
      index,
      watch: () => new EventQueue((sink) => this.#openStream(index, sink)),
      publish: gate.publish,
    };
  }

  #openStream(index: number, sink: EventSink): RemoteStream {
    const id = ++this.#lastStream;
    const closed = (): void => void this.#streams.delete(id);
    const stream = new RemoteStream({ id, index, sink, closed, channel: () => this.#channel });
    this.#streams.set(id, stream);
    return stream;
  }
}
