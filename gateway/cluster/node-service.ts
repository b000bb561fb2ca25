/**
 * What a node does for the cluster, whether it is asked over a link or by itself.
 *
 * Invariant: an owner answers only from a state that Kafka has confirmed since the call began, either by taking a
 * commit or by showing that nobody has claimed the partition. `Moved` is thrown only before anything has been done.
 */
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import { standingBy } from '../../storage/api/failures.js';
import { Outcome, type Partition, type PublishBatch, type PublishResults } from '../../storage/api/partition.js';
import type { Copy } from '../../storage/kafka/copy.js';
import { pack, unpack } from '../../storage/partition/packing.js';
import type { Restrictions } from '../core/control/control-plane.js';
import type { OperationResult } from '../core/operations/operation.js';
import type { ClockReading } from './clock-check.js';
import { Moved } from './link-protocol.js';
import type { Service } from './link-server.js';
import { guardLane, type Lane } from './publish-queue.js';

/** A node that is further behind the control partition than this may be honouring a revoked credential. */
export const MAX_CONTROL_LAG_MS = 10_000;

export type NodeMethod =
  'partition' | 'publish' | 'erase' | 'progress' | 'purge' | 'serves' | 'catchUp' | 'operation' | 'subscribed';
type Signal = () => AbortSignal | undefined;

export interface ForwardedOperation {
  name: string;
  credential: string | undefined;
  options: object | undefined;
  input: { params: unknown; query: unknown; body: unknown };
  /** Those of the node that took the request. */
  restrictions?: Restrictions;
}

/** The answer to the call `status`, which waits for nothing, not even for the control partition. */
export interface NodeStatus extends ClockReading {
  run: string;
  problem: string | undefined;
}

export interface NodeParts {
  copies: readonly Copy[];
  partitions: readonly Partition[];
  runOperation(operation: ForwardedOperation, signal: AbortSignal | undefined): Promise<OperationResult>;
  subscribedNames(tenant: number, pattern: string): string[];
  status(): NodeStatus;
}

export class NodeService {
  readonly #parts: NodeParts;
  readonly #control: Copy;

  constructor(parts: NodeParts) {
    this.#parts = parts;
    this.#control = parts.copies[parts.copies.length - 1];
  }

  /** One ordered path to a partition of this node's. */
  lane(index: number): Lane {
    const copy = this.#parts.copies[index];
    const confirmed = async (results: PublishResults): Promise<PublishResults> => {
      // A refusal writes nothing, so nothing has shown that it is still this node's to make.
      if (results.outcomes.includes(Outcome.Stored)) return results;
      await copy.current();
      if (!copy.leading) throw standingBy();
      return results;
    };
    return guardLane((batch) => {
      if (!this.serves(index)) throw new Moved();
      return copy.inFlight.track(this.#parts.partitions[index].publish(batch).then(confirmed));
    });
  }

  serves(index: number): boolean {
    return this.#parts.copies[index].serving && this.#control.lagMs < MAX_CONTROL_LAG_MS;
  }

  async call<T>(method: NodeMethod, args: unknown[], signal: Signal): Promise<T> {
    const { copies, partitions, runOperation, subscribedNames } = this.#parts;
    const [first, second, third] = args;
    const index = first as number;
    const answer = (): unknown => {
      switch (method) {
        case 'partition': {
          const partition = partitions[index];
          const run = (): Promise<unknown> =>
            Reflect.apply(Reflect.get(partition, String(second)), partition, third as []);
          // A call that takes a signal is a wait, which a handover ends.
          const waits = (third as unknown[]).some((each) => each instanceof AbortSignal);
          return this.#asOwner(index, () => (waits ? run() : copies[index].inFlight.track(run())));
        }
        case 'erase':
          return this.#asOwner(index, () => copies[index].erase(second as number));
        case 'progress':
          return copies[index].erasureProgress;
        case 'purge':
          return copies[index].purge(second as number, third as number);
        case 'catchUp':
          return copies[index].current();
        case 'serves':
          return this.serves(index);
        case 'operation':
          return this.#asOwner(this.#control.index, () => runOperation(first as ForwardedOperation, signal()));
        case 'subscribed':
          return subscribedNames(first as number, second as string);
        default:
          throw new TopicmuxError('unavailable', `This node does not know the call ${method}. Run one version on all.`);
      }
    };
    return (await answer()) as T;
  }

  /**
   * Serves a link. Each call says how far its sender had read the control partition, and waits until this node has
   * too: a tenant or a policy that was there for the sender is there for the owner.
   */
  overLink(): Service {
    const lanes = new Map<number, { id: number; send: Lane; waiting: Promise<void> | undefined }>();
    const publish = (
      controlOffset: number,
      index: number,
      id: number,
      batch: PublishBatch,
    ): Promise<PublishResults> => {
      let lane = lanes.get(index);
      if (lane && lane.id > id) throw new Moved();
      if (lane?.id !== id) lane = { id, send: this.lane(index), waiting: undefined };
      lanes.set(index, lane);
      const { send } = lane;
      if (!lane.waiting && this.#control.has(controlOffset)) return send(batch);
      // Once one call of a lane has waited, all later ones go through the same chain, to keep their order.
      lane.waiting = (lane.waiting ?? Promise.resolve()).then(() => this.#control.reach(controlOffset));
      return lane.waiting.then(() => send(batch));
    };
    return async (method, [controlOffset, ...packed], signal) => {
      if (method === 'status') return this.#parts.status();
      const args = unpack(packed, signal) as unknown[];
      if (method === 'publish') return publish(controlOffset as number, ...(args as [number, number, PublishBatch]));
      await this.#control.reach(controlOffset as number);
      return pack(await this.call(method as NodeMethod, args, signal));
    };
  }

  async #asOwner<T>(index: number, work: () => Promise<T>): Promise<T> {
    const copy = this.#parts.copies[index];
    if (copy.serving) await copy.current();
    if (!this.serves(index)) throw new Moved();
    return work();
  }
}
