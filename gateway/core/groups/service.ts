/**
 * Pulling and settling, for every transport.
 *
 * Invariant: whatever a pull has leased is either returned to its caller or handed back before the pull ends.
 */
import { type ErrorBody, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { PullRequest, SettleResults } from '../../../sdk/protocol/groups.js';
import type { Abandonment, GroupCounts, Verdict } from '../../../storage/groups/api.js';
import type { StoredMessage } from '../../../storage/message.js';
import { parseDuration } from '../../units.js';
import type { Caller } from '../caller.js';
import type { Core } from '../core.js';
import { malformed, toTopicmuxError } from '../errors.js';
import { GROUPS } from '../facts.js';
import { DEFAULT_PAGE_MESSAGES, MAX_WAIT_MS } from '../messaging/read-plan.js';
import { requireAccess } from '../operations.js';
import { DeadLetters } from './dead-letters.js';
import { consumable, Directory, type Group } from './directory.js';
import { Waits } from './waits.js';

export interface Deliveries {
  ackWaitMs: number;
  messages: StoredMessage[];
  /** For each message. */
  handles: string[];
  attempts: number[];
}

export interface PullOptions extends PullRequest {
  /** Names a connection that will call `abandon` when it ends. */
  holder?: string;
  /** Ends the wait, with no messages and no error. */
  signal: AbortSignal;
}

type Parts = Pick<Core, 'clock' | 'log' | 'store' | 'sendBudget' | 'meters'>;

const MAX_PULL_BYTES = 4 * 2 ** 20;
/** How long a pull with no wait of its own goes on looking through messages that are not for it. */
const SEARCH_MS = 1000;
const DELIVERIES_PER_CALL = 2048;

const EXPIRED = new TopicmuxError(
  'delivery_expired',
  'The delivery was settled already, or its lease has ended. If the message is unfinished, it will be delivered again.',
).toJSON();
const FOREIGN = new TopicmuxError(
  'invalid_request',
  'This is not a delivery of this group. Pass the "delivery" of a pulled message unchanged.',
).toJSON();

export class GroupService {
  readonly directory: Directory;
  readonly #parts: Parts;
  readonly #waits: Waits;
  readonly #letters: DeadLetters;
  readonly #unwatch: () => void;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.directory = new Directory(parts.store);
    this.#waits = new Waits(parts);
    this.#letters = new DeadLetters({ ...parts, directory: this.directory });
    this.#unwatch = parts.store.control.watch({
      changed: (change) => {
        if (GROUPS.has(change)) this.#waits.wakeAll(change.tenant, change.key);
      },
      reset: () => {},
    });
  }

  /** Looks, in the background, for the dead letters whose move a crash interrupted. */
  resumeDeadLetters(): void {
    this.#letters.resume();
  }

  async pull(caller: Caller, text: string, options: PullOptions): Promise<Deliveries> {
    const { clock, meters } = this.#parts;
    const { signal } = options;
    caller.assertValid();
    requireAccess(caller, 'tenant');
    const name = consumable(caller, text);
    const waitMs = parseDuration(options.wait ?? '0s', '"wait"');
    if (waitMs > MAX_WAIT_MS) throw malformed('wait', 'from 0s to 60s');
    const startedAt = clock.now();
    let last = await this.#try(caller, name, options, undefined);
    while (last.taken.messages.length === 0 && !signal.aborted) {
      const leftMs = startedAt + (last.more ? Math.max(waitMs, SEARCH_MS) : waitMs) - clock.now();
      if (leftMs <= 0) break;
      const first = last.more ? undefined : await this.#waits.wait(last.group, leftMs, signal);
      last = await this.#try(caller, name, options, first);
    }
    if (signal.aborted && last.taken.messages.length > 0) {
      await this.settle(last.group, last.taken.handles, { kind: 'release' });
      last.taken = noDeliveries(last.group);
    }
    caller.assertValid();
    meters.delivered += last.taken.messages.length;
    return last.taken;
  }

  /** Each delivery succeeds or fails alone. */
  async settle(group: Group, handles: readonly string[], verdict: Verdict): Promise<SettleResults> {
    const { partitions } = this.#parts.store;
    const errors = new Map<number, ErrorBody>();
    const shares = partitions.map(() => ({ indexes: [] as number[], leases: [] as number[], slots: [] as number[] }));
    for (const [index, target] of group.handles.open(handles).entries()) {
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

  /** Returns what a lost connection held. Where that fails, the leases time out instead. */
  async abandon(tenant: number, name: string, request: Abandonment): Promise<void> {
    const group = await this.directory.find(tenant, name).catch(() => undefined);
    if (!group) return;
    await Promise.allSettled(
      this.#parts.store.partitions.map(async (partition) => {
        this.#letters.expect(group, partition.index, await partition.abandonGroup(group.spec, request));
      }),
    );
  }

  async count(group: Group): Promise<GroupCounts> {
    const total = { lag: 0, inFlight: 0, stuck: 0 };
    await Promise.all(
      this.#parts.store.partitions.map(async (partition) => {
        const counts = await partition.describeGroup(group.spec);
        this.#letters.expect(group, partition.index, counts);
        for (const field of ['lag', 'inFlight', 'stuck'] as const) total[field] += counts[field];
      }),
    );
    return total;
  }

  close(): Promise<void> {
    this.#unwatch();
    return this.#letters.close();
  }

  /** Asks the partitions in turn until the pull is full. A failure counts only if none of them gave anything. */
  async #try(
    caller: Caller,
    name: string,
    { limit = DEFAULT_PAGE_MESSAGES, holder, signal }: PullOptions,
    first: number | undefined,
  ): Promise<{ group: Group; taken: Deliveries; more: boolean }> {
    const { partitions } = this.#parts.store;
    try {
      caller.assertValid();
      const group = await this.directory.require(caller, name);
      const taken = noDeliveries(group);
      let maxBytes = Math.min(MAX_PULL_BYTES, await this.#allowance(caller.tenant.id, signal));
      let more = false;
      let failure: { error: unknown } | undefined;
      const start = first ?? group.turn;
      for (let step = 0; step < partitions.length && taken.messages.length < limit && maxBytes > 0; step++) {
        const index = (start + step) % partitions.length;
        try {
          const request = { limit: limit - taken.messages.length, maxBytes, holder };
          const pulled = await partitions[index].pullGroup(group.spec, request);
          const { messages, lease, attempts } = pulled;
          this.#letters.expect(group, index, pulled);
          more ||= pulled.more;
          if (messages.length === 0) continue;
          if (taken.messages.length === 0) group.turn = (index + 1) % partitions.length;
          taken.messages.push(...messages);
          taken.attempts.push(...attempts);
          taken.handles.push(...group.handles.seal(index, lease, messages.length));
          for (const message of messages) maxBytes -= message.recordBytes;
        } catch (error) {
          failure ??= { error };
        }
      }
      if (failure && taken.messages.length === 0) throw failure.error;
      return { group, taken, more };
    } finally {
      this.#waits.resume(caller.tenant.id, name);
    }
  }

  /** Waits for room in the send budget. It is 0 only once `signal` has aborted. */
  async #allowance(tenant: number, signal: AbortSignal): Promise<number> {
    const { sendBudget } = this.#parts;
    while (!signal.aborted) {
      const bytes = sendBudget.allowance(tenant);
      if (bytes > 0) return bytes;
      await new Promise<void>((resolve) => {
        const wake = (): void => {
          cancel();
          signal.removeEventListener('abort', wake);
          resolve();
        };
        const cancel = sendBudget.onRoom(tenant, wake);
        signal.addEventListener('abort', wake);
      });
    }
    return 0;
  }
}

function noDeliveries({ spec }: Group): Deliveries {
  return { ackWaitMs: spec.ackWaitMs, messages: [], handles: [], attempts: [] };
}
