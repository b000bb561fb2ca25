/**
 * Delivers intents. An intent is a change, such as a deletion, that the control partition has stored and that data
 * partitions must apply.
 *
 * Invariant: each partition gets its intents in the order of their numbers, only after they are durable, and again
 * until it has accepted them. An intent's fact is removed after that, so a crash at any point repeats it, which is
 * safe.
 */
import { EventEmitter, once } from 'node:events';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { hasWildcard } from '../../../sdk/protocol/names.js';
import { sleep } from '../../../storage/api/clock.js';
import type { FactChange } from '../../../storage/api/control.js';
import type { Intent, Partition } from '../../../storage/api/partition.js';
import { partitionOfTopic } from '../../../storage/api/topic-hash.js';
import { TOKENS_SHARE } from '../../scheduling/party.js';
import { drainingError } from '../api/errors.js';
import type { Services } from '../api/services.js';
import { FACTS_PER_STEP, INTENTS, type IntentFact, NO_TENANT, numberKey } from '../control/facts.js';
import type { EventRef } from '../control/id-cipher.js';

/** A queue gets this long only if its partition keeps failing. Further requests that need it are then refused. */
const MAX_WAITING = 10_000;
export const RETRY_MS = 1000;

interface Parts extends Pick<Services, 'clock' | 'log' | 'store'> {
  /** Runs once an intent has taken effect everywhere, and before its fact is removed. It must not reject. */
  onApplied(intent: Intent): Promise<void>;
}

/** Which of so many partitions can hold topics with these names and patterns. */
export function partitionsHolding(tenant: number, patterns: readonly string[], count: number): number[] {
  if (patterns.some(hasWildcard)) return Array.from({ length: count }, (_, index) => index);
  return [...new Set(patterns.map((topic) => partitionOfTopic(tenant, topic, count)))];
}

/**
 * Waits for the publishes that forgotten subjects sent before their tokens were revoked, so that their deletions cover
 * those too. An empty batch waits behind them. One that another node has yet to pass on is refused when it arrives.
 */
async function finishPublishes(partition: Partition, intents: Intent[]): Promise<void> {
  const tenants = new Set(intents.flatMap(({ tenant, target }) => ('forgets' in target ? tenant : [])));
  // A partition that refuses the empty batch has refused those too.
  await Promise.allSettled(
    Array.from(tenants, (tenant) => partition.publish({ tenant, drafts: [], atomic: false, internal: true })),
  );
}

export class Intents {
  readonly #parts: Parts;
  /** For each partition, what it has yet to accept. The loop that empties a queue runs while it is not empty. */
  readonly #queues: Intent[][];
  /** By number: how many partitions have yet to accept it. */
  readonly #waiting = new Map<number, number>();
  /** Emits an intent's number when it has been applied, or with the error when an attempt has failed. */
  readonly #outcomes = new EventEmitter().setMaxListeners(0);
  readonly #tasks = new Set<Promise<void>>();
  readonly #stop = new AbortController();
  #unwatch: (() => void) | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.#queues = parts.store.partitions.map(() => []);
  }

  /** Finishes what a crash interrupted. Serve nothing before this resolves: reads could return what was deleted. */
  async start(): Promise<void> {
    const { control } = this.#parts.store;
    for (const facts of INTENTS.scan(control, NO_TENANT)) {
      for (const { key, value } of facts) this.#enqueue(Number(key), value);
    }
    this.#unwatch = INTENTS.watch(control, ({ key, value }) => {
      if (value) this.#enqueue(Number(key), value);
    });
    await Promise.all([...this.#waiting.keys()].map((number) => this.applied(number)));
  }

  partitionsFor(tenant: number, patterns: readonly string[]): number[] {
    return partitionsHolding(tenant, patterns, this.#parts.store.partitions.length);
  }

  /** The change that, once it is durable, sends an intent to those partitions. */
  prepare({ tenant, number }: EventRef, target: Intent['target'], partitions: number[], byToken = false): FactChange {
    const limit = byToken ? TOKENS_SHARE * MAX_WAITING : MAX_WAITING;
    if (partitions.some((index) => this.#queues[index].length >= limit)) {
      throw new TopicmuxError('unavailable', 'Too many earlier changes are waiting for a partition. Try again later.');
    }
    return INTENTS.set(NO_TENANT, numberKey(number), { tenant, target, partitions });
  }

  /** For a durable intent: resolves when it has taken effect. If it rejects, the intent is still tried again. */
  async applied(number: number): Promise<void> {
    if (!this.#waiting.has(number)) return;
    if (this.#stop.signal.aborted) throw drainingError();
    const [error] = await once(this.#outcomes, String(number));
    if (error) throw error;
  }

  async close(): Promise<void> {
    this.#unwatch?.();
    this.#stop.abort();
    while (this.#tasks.size > 0) await Promise.all(this.#tasks);
    for (const number of this.#waiting.keys()) this.#outcomes.emit(String(number), drainingError());
  }

  #enqueue(id: number, { tenant, target, partitions }: IntentFact): void {
    this.#waiting.set(id, partitions.length);
    for (const index of partitions) {
      if (this.#queues[index].push({ id, tenant, target }) === 1) this.#own(this.#drain(index));
    }
  }

  async #drain(index: number): Promise<void> {
    const queue = this.#queues[index];
    const partition = this.#parts.store.partitions[index];
    // Let the control partition's watcher return first, so that all the intents of one commit share one call.
    await Promise.resolve();
    let failures = 0;
    while (queue.length > 0 && !this.#stop.signal.aborted) {
      const intents = queue.slice(0, FACTS_PER_STEP);
      try {
        await finishPublishes(partition, intents);
        await partition.apply(intents);
      } catch (error) {
        // A partition that failed a sync refuses until the next start, so the cause is logged only once.
        if (failures++ === 0) {
          this.#parts.log.error('A partition refused a deletion or a policy; retrying', { partition: index, error });
        }
        for (const { id } of queue) this.#outcomes.emit(String(id), error);
        await sleep(this.#parts.clock, RETRY_MS, this.#stop.signal);
        continue;
      }
      failures = 0;
      queue.splice(0, intents.length);
      for (const intent of intents) this.#accepted(intent);
    }
  }

  #accepted(intent: Intent): void {
    const remaining = (this.#waiting.get(intent.id) ?? 1) - 1;
    if (remaining > 0) {
      this.#waiting.set(intent.id, remaining);
      return;
    }
    this.#waiting.delete(intent.id);
    this.#outcomes.emit(String(intent.id));
    this.#own(this.#retire(intent));
  }

  async #retire(intent: Intent): Promise<void> {
    const { clock, log, store, onApplied } = this.#parts;
    await onApplied(intent);
    for (let failures = 0; failures === 0 || !this.#stop.signal.aborted; failures++) {
      try {
        return await store.control.write([INTENTS.remove(NO_TENANT, numberKey(intent.id))]);
      } catch (error) {
        if (failures === 0) log.error('Could not record that a deletion or a policy was applied', { error });
        await sleep(clock, RETRY_MS, this.#stop.signal);
      }
    }
  }

  #own(task: Promise<void>): void {
    this.#tasks.add(task);
    void task.then(() => this.#tasks.delete(task));
  }
}
