/**
 * Pulling and settling, for every transport.
 *
 * Invariant: whatever a pull has leased is either returned to its caller or handed back before the pull ends.
 */
import { type ErrorBody, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { PullRequest, SettleResults } from '../../../sdk/protocol/groups.js';
import { sleep, waitFor } from '../../../storage/api/clock.js';
import {
  ALL_TENANTS,
  type Freeing,
  type GroupCounts,
  type GroupStart,
  type Verdict,
} from '../../../storage/api/groups.js';
import { parseDuration } from '../../codec/units.js';
import type { Caller } from '../api/caller.js';
import { invalidRequest, malformed, toTopicmuxError } from '../api/errors.js';
import type { Services } from '../api/services.js';
import { GROUPS } from '../control/facts.js';
import { DEFAULT_PAGE_MESSAGES, MAX_WAIT_MS } from '../messaging/read/read-plan.js';
import { requireAccess } from '../operations/run.js';
import { addressOf, tenantNames } from './across-tenants.js';
import { DeadLetters } from './dead-letters.js';
import { type Group, GroupDirectory } from './directory.js';
import { nothingTaken, type Taken } from './holdings.js';
import { PullAttempt } from './pull-attempt.js';
import { Waits } from './waits.js';
import { MAX_TURNED_AWAY_MS, type Worker } from './worker.js';

export interface PullOptions extends PullRequest {
  /** The connection that pulls, if any. It must be passed to `abandon` when it ends. */
  worker?: Worker;
  /** Ends the wait, with no messages and no error. */
  signal: AbortSignal;
}

type Parts = Pick<Services, 'clock' | 'log' | 'store' | 'scheduler' | 'sendBudget' | 'meters'>;

const MAX_PULL_BYTES = 4 * 2 ** 20;
/** How long a pull with no wait of its own goes on looking through messages that are not for it. */
const SEARCH_MS = 1000;
const DELIVERIES_PER_CALL = 2048;

const EXPIRED = new TopicmuxError(
  'delivery_expired',
  'The delivery was settled already, or its lease has ended. If the message is unfinished, it will be delivered again.',
).toJSON();
const FOREIGN = invalidRequest(
  'This is not a delivery of this group. Pass the "delivery" of a pulled message unchanged.',
).toJSON();

export class GroupService {
  readonly directory: GroupDirectory;
  readonly #parts: Parts;
  readonly #waits: Waits;
  readonly #letters: DeadLetters;
  readonly #unwatch: () => void;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.directory = new GroupDirectory(parts.store);
    this.#waits = new Waits(parts);
    this.#letters = new DeadLetters({ ...parts, directory: this.directory });
    this.#unwatch = GROUPS.watch(parts.store.control, ({ tenant, key }) => this.#waits.wakeAll(tenant, key));
  }

  /** Looks, in the background, for the dead letters whose move a crash interrupted. */
  resumeDeadLetters(): void {
    this.#letters.resume();
  }

  async pull(caller: Caller, text: string, options: PullOptions): Promise<Taken> {
    const { clock, meters } = this.#parts;
    const { signal } = options;
    caller.assertValid();
    requireAccess(caller, 'tenant');
    const { name } = addressOf(this.#parts.store.control, caller, text);
    const waitMs = parseDuration(options.wait ?? '0s', '"wait"');
    if (waitMs > MAX_WAIT_MS) throw malformed('wait', 'from 0s to 60s');
    const startedAtMs = clock.monotonic();
    options.worker?.heardFrom();
    let taken = await this.#try(caller, name, options, undefined);
    for (let pauseMs = 1; taken.messages.length === 0 && !signal.aborted; ) {
      const leftMs = startedAtMs + (taken.more ? Math.max(waitMs, SEARCH_MS) : waitMs) - clock.monotonic();
      if (leftMs <= 0) break;
      let first: number | undefined;
      if (taken.turnedAway && !taken.more) {
        await sleep(clock, Math.min(pauseMs, leftMs), signal);
        pauseMs = Math.min(2 * pauseMs, MAX_TURNED_AWAY_MS);
      } else if (!taken.more) first = await this.#waits.wait(taken.group, leftMs, signal);
      taken = await this.#try(caller, name, options, first);
    }
    if (signal.aborted && taken.messages.length > 0) {
      await this.settle(taken.group, taken.handles, { kind: 'release' });
      taken = nothingTaken(taken.group);
    }
    caller.assertValid();
    meters.deliver(caller, taken.messages);
    return taken;
  }

  /** Each delivery succeeds or fails alone. */
  async settle(group: Group, handles: readonly string[], verdict: Verdict): Promise<SettleResults> {
    const { partitions } = this.#parts.store;
    const errors = new Map<number, ErrorBody>();
    const shares = partitions.map(() => ({ indexes: [] as number[], leases: [] as number[], slots: [] as number[] }));
    for (const [index, target] of group.handles.decrypt(handles).entries()) {
      if (!target) errors.set(index, FOREIGN);
      else {
        const share = shares[target.partition];
        share.indexes.push(index);
        share.leases.push(target.lease);
        share.slots.push(target.slot);
      }
    }
    const settleShare = async ({ indexes, leases, slots }: (typeof shares)[0], partition: number): Promise<void> => {
      for (let first = 0; first < indexes.length; first += DELIVERIES_PER_CALL) {
        const part = (column: number[]): number[] => column.slice(first, first + DELIVERIES_PER_CALL);
        try {
          const request = { verdict, leases: part(leases), slots: part(slots) };
          const settled = await partitions[partition].settleGroup(group.spec, request);
          for (const at of settled.expired) errors.set(indexes[first + at], EXPIRED);
          if (verdict.kind === 'nack') await this.#letters.move(group, partition, settled);
          else this.#letters.expect(group, partition, settled);
        } catch (thrown) {
          const error = toTopicmuxError(thrown).toJSON();
          for (const index of part(indexes)) errors.set(index, error);
        }
      }
    };
    await Promise.all(shares.map(settleShare));
    const results = handles.map((delivery, index) => {
      const error = errors.size > 0 ? errors.get(index) : undefined;
      return error ? { error } : { delivery };
    });
    return { results, failed: errors.size };
  }

  /**
   * Returns what a connection held when it ended. Where that fails, the leases time out instead. `faultless` means
   * that the gateway ended it, for a reason that no message can have caused.
   */
  async abandon(worker: Worker, faultless: boolean): Promise<void> {
    const { groups, outcome } = await worker.end();
    const request = { holder: worker.holder, outcome: faultless ? 'release' : outcome } as const;
    for (const group of groups) {
      await Promise.allSettled(
        this.#parts.store.partitions.map(async (partition) => {
          const notice = await partition.abandonGroup(group.spec, request);
          this.#letters.expect(group, partition.index, notice);
          group.suspects.note(partition.index, notice);
        }),
      );
    }
  }

  /**
   * Retries or skips the message that holds a topic up, and resolves with its offset. That is undefined if none does.
   * The topic's own partition comes first. Its redriven dead letters may be in any other.
   */
  async free(group: Group, request: Freeing): Promise<number | undefined> {
    const { store } = this.#parts;
    for (const partition of new Set([store.partitionOf(request.tenant, request.topic), ...store.partitions])) {
      const { offset, ...notice } = await partition.freeTopic(group.spec, request);
      if (offset === undefined) continue;
      await this.#letters.move(group, partition.index, notice);
      return offset;
    }
    return undefined;
  }

  async count(group: Group, seek?: GroupStart): Promise<GroupCounts> {
    const total = { lag: 0, inFlight: 0, stuck: 0, filterFailures: 0 };
    await Promise.all(
      this.#parts.store.partitions.map(async (partition) => {
        const counts = await partition.describeGroup(group.spec, seek);
        this.#letters.expect(group, partition.index, counts);
        for (const field of Object.keys(total) as (keyof GroupCounts)[]) total[field] += counts[field];
      }),
    );
    return total;
  }

  close(): Promise<void> {
    this.#unwatch();
    return this.#letters.close();
  }

  async #try(caller: Caller, name: string, options: PullOptions, first: number | undefined): Promise<Taken> {
    const { limit = DEFAULT_PAGE_MESSAGES, worker, signal } = options;
    try {
      if (caller.subject !== undefined) await this.#parts.scheduler.takeTurn(caller);
      caller.assertValid();
      const group = await this.directory.require(caller, name);
      const maxBytes = Math.min(MAX_PULL_BYTES, await this.#allowance(caller, signal));
      if (maxBytes === 0) return nothingTaken(group);
      const request = { party: caller, scheduler: this.#parts.scheduler, group, limit, maxBytes, worker, first };
      const taken = await new PullAttempt(this.#parts.store.partitions, this.#letters, request).run();
      return group.spec.tenant === ALL_TENANTS ? await this.#nameTenants(taken) : taken;
    } finally {
      for (const tenant of [caller.tenant.id, ALL_TENANTS]) this.#waits.resume(tenant, name);
    }
  }

  /** A message whose tenant has no name is handed back. Its deletion, or this node's news of it, is on the way. */
  async #nameTenants(taken: Taken): Promise<Taken> {
    const { group, messages, handles, attempts } = taken;
    const names = tenantNames(this.#parts.store.control, messages);
    const named = <T>(column: T[]): T[] => column.filter((_, index) => names[index] !== undefined);
    const tenants = named(names) as string[];
    if (tenants.length === names.length) return { ...taken, tenants };
    const nameless = handles.filter((_, index) => names[index] === undefined);
    await this.settle(group, nameless, { kind: 'release' });
    const kept = { messages: named(messages), handles: named(handles), attempts: named(attempts), tenants };
    return { ...taken, ...kept, more: false, turnedAway: true };
  }

  /** Waits for room in the send budget. It is 0 only once `signal` has aborted. */
  async #allowance(caller: Caller, signal: AbortSignal): Promise<number> {
    const { sendBudget } = this.#parts;
    while (!signal.aborted) {
      const bytes = sendBudget.allowance(caller);
      if (bytes > 0) return bytes;
      await waitFor((wake) => sendBudget.onRoom(caller, wake), signal);
    }
    return 0;
  }
}
