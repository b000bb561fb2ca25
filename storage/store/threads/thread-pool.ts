/** Spreads a store's data partitions over worker threads, and keeps each told of the rules and conditions it needs. */
import { hasWildcard } from '../../../sdk/protocol/names.js';
import type { Partition } from '../../api/partition.js';
import { QuotaTurns, type RoomHolder } from '../../api/quota-turns.js';
import type { RuleChange, Rules } from '../../api/rules.js';
import { partitionOfTopic } from '../../api/topic-hash.js';
import type { StoreContext } from '../../engine/context.js';
import type { Manifest } from '../../log/manifest.js';
import type { OpenPartitions } from '../partition-set.js';
import type { RuleBook } from '../rule-book.js';
import type { Channel } from './channel.js';
import { PartitionThread, type ThreadOptions } from './partition-thread.js';
import type { Conditions, ThreadCalls, ThreadSetup } from './protocol.js';
import { machineMs } from './thread-clock.js';

/** How soon a thread that is sent no calls hears of a change in the conditions. */
const CHECK_MS = 1000;
/** A smaller change of the clock is not worth telling, since threads follow the system's small corrections anyway. */
const CLOCK_SLACK_MS = 500;

export interface Threads {
  /** No more are started than there are partitions. */
  count: number;
  /** The module that each runs. It calls `servePartitions`. */
  entry: URL;
}

interface PoolOptions extends Threads, Pick<Rules, 'reserved' | 'started'> {
  context: StoreContext;
  manifest: Manifest;
  book: RuleBook;
}

/** A turn fails while any thread is down, because the usage there is unknown. */
function holderAt(thread: Channel<ThreadCalls>): RoomHolder {
  return {
    yieldRoom: (...args) => thread.call('yieldRoom', ...args),
    runTurn: (...args) => thread.call('runTurn', ...args),
    setCeiling: (...args) => thread.notify('setCeiling', ...args),
  };
}

export class ThreadPool implements OpenPartitions {
  readonly partitions: Partition[] = [];
  readonly #context: StoreContext;
  readonly #threads: PartitionThread[];
  readonly #stopFollowingRules: () => void;
  readonly #timer: NodeJS.Timeout;
  #started: boolean;
  #told: Conditions;

  private constructor({ count: most, entry, context, manifest, book, reserved, started }: PoolOptions) {
    const { folder, settings, partitions, space } = context;
    const count = Math.min(most, partitions);
    this.#context = context;
    this.#started = !started;
    this.#told = this.#conditions();
    const turns = new QuotaTurns(partitions, (tenant) => book.tenant(tenant));
    const askForTurn: ThreadOptions['askForTurn'] = (asker, tenant, ticket) =>
      turns.take(tenant, ticket, holderAt(asker), () =>
        this.#threads.flatMap(({ channel }) => (channel === asker ? [] : [holderAt(channel)])),
      );
    this.#threads = Array.from({ length: count }, (_, number) => {
      const indexes = Array.from({ length: partitions }, (_, index) => index).filter((each) => each % count === number);
      const setup = (): ThreadSetup => {
        const rules = [...book.all()].filter((change) => this.#concerns(change, indexes));
        return { folder, manifest, settings, indexes, reserved, rules, conditions: this.#told };
      };
      return new PartitionThread({ entry, indexes, context, askForTurn, setup, beforeCall: this.#tellConditions });
    });
    this.#stopFollowingRules = book.follow((change) => {
      for (const thread of this.#threads) if (this.#concerns(change, thread.indexes)) thread.changeRule(change);
    });
    this.#timer = setInterval(this.#tellConditions, CHECK_MS);
    space.listeners.add(this.#tellConditions);
    void started?.then(() => {
      this.#started = true;
      this.#tellConditions();
    });
  }

  static async open(options: PoolOptions): Promise<ThreadPool> {
    const pool = new ThreadPool(options);
    try {
      const opened = await Promise.all(pool.#threads.map((thread) => thread.opened));
      for (const partition of opened.flat()) pool.partitions[partition.index] = partition;
      return pool;
    } catch (error) {
      await pool.close();
      throw error;
    }
  }

  get failedSync(): boolean {
    return this.#threads.some((thread) => thread.failedSync);
  }

  async close(): Promise<void> {
    await Promise.all(this.#threads.map((thread) => thread.close()));
    this.#stopFollowingRules();
    this.#context.space.listeners.delete(this.#tellConditions);
    clearInterval(this.#timer);
  }

  /** A policy for one name is needed only where that topic is. */
  #concerns(change: RuleChange, indexes: number[]): boolean {
    if (change.kind !== 'policy' || hasWildcard(change.pattern)) return true;
    return indexes.includes(partitionOfTopic(change.tenant, change.pattern, this.#context.partitions));
  }

  #conditions(): Conditions {
    const { space, clock } = this.#context;
    return { diskFull: space.full, clockOffsetMs: clock.now() - machineMs(), started: this.#started };
  }

  readonly #tellConditions = (): void => {
    const now = this.#conditions();
    const { diskFull, clockOffsetMs, started } = this.#told;
    const sameTime = Math.abs(now.clockOffsetMs - clockOffsetMs) < CLOCK_SLACK_MS;
    if (sameTime && now.diskFull === diskFull && now.started === started) return;
    this.#told = now;
    for (const { channel } of this.#threads) channel.notify('setConditions', now);
  };
}
