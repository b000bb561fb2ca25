/**
 * What this node does with its copies of the partitions, whether it is asked over a link or by itself.
 *
 * Invariant: an owner answers only from a state that Kafka has confirmed since the call began, either by taking a
 * commit or by showing that nobody has claimed the partition. `Moved` is thrown only before anything has been done.
 */
import type { Control } from '../../../storage/api/control.js';
import { standingBy } from '../../../storage/api/failures.js';
import {
  Outcome,
  type Partition,
  type PartitionStats,
  type PublishBatch,
  type PublishResults,
} from '../../../storage/api/partition.js';
import type { PartitionCopy, Replication } from '../../../storage/api/replication.js';
import type { Store } from '../../../storage/api/store.js';
import { failsCheck } from '../../core/auth/subject-revocations.js';
import {
  type ArgumentsOf,
  callsTo,
  type Lane,
  type OwnerMethod,
  type PartitionCalls,
  type ResultOf,
} from '../links/calls.js';
import { Moved } from '../links/link-protocol.js';
import type { StreamCalls } from '../streams/protocol.js';
import { StreamHost } from '../streams/stream-host.js';
import { guardLane } from './publish-queue.js';

/** A node that is further behind the control partition than this may be honouring a revoked credential. */
export const MAX_CONTROL_LAG_MS = 10_000;

/** A partition's methods, typed so that one can be called by a name that is a type parameter. */
type Methods = { [M in OwnerMethod]: (...args: ArgumentsOf<M>) => Promise<ResultOf<M>> };

export class LocalNode implements PartitionCalls {
  readonly streams: PartitionCalls['streams'];
  readonly #copies: readonly PartitionCopy[];
  readonly #control: PartitionCopy;
  readonly #partitions: readonly Partition[];
  readonly #facts: Control;
  readonly #isFounded: () => boolean;

  constructor(
    { copies, control }: Replication,
    store: Pick<Store, 'partitions' | 'control'>,
    isFounded: () => boolean,
  ) {
    this.streams = callsTo<StreamCalls>(new StreamHost(copies, store.partitions));
    this.#copies = copies;
    this.#control = control;
    this.#partitions = store.partitions;
    this.#facts = store.control;
    this.#isFounded = isFounded;
  }

  partition<M extends OwnerMethod>(index: number, method: M, args: ArgumentsOf<M>): Promise<ResultOf<M>> {
    const partition: Methods = this.#partitions[index];
    return this.asOwner(index, () => {
      const result = partition[method](...args);
      // A call that takes a signal is a wait, so a handover ends it instead of letting it finish.
      return args.some((each) => each instanceof AbortSignal) ? result : this.#copies[index].inFlight.track(result);
    });
  }

  async openLane(index: number): Promise<Lane> {
    this.#requireServing(index);
    return this.lane(index);
  }

  lane(index: number): Lane {
    const copy = this.#copies[index];
    const confirmed = async (results: PublishResults): Promise<PublishResults> => {
      // A batch that was refused wrote nothing, so Kafka has not yet confirmed that this node is still the owner.
      if (results.outcomes.includes(Outcome.Stored)) return results;
      await copy.current();
      if (!copy.leading) throw standingBy();
      return results;
    };
    return guardLane((batch) => {
      this.#requireServing(index);
      return copy.inFlight.track(this.#publish(index, batch).then(confirmed));
    });
  }

  erase(index: number, deadlineMs: number): Promise<number> {
    return this.asOwner(index, () => this.#copies[index].erase(deadlineMs));
  }

  async progress(index: number): Promise<number> {
    return this.#copies[index].erasureProgress;
  }

  purge(index: number, offset: number, deadlineMs: number): Promise<void> {
    return this.#copies[index].purge(offset, deadlineMs);
  }

  stats(index: number): Promise<PartitionStats> {
    return this.#partitions[index].stats();
  }

  /** A note is durable, so it is true whoever owns the partition by now. */
  listCorrections(index: number, after: number): ReturnType<Partition['listCorrections']> {
    return this.#partitions[index].listCorrections(after);
  }

  async serves(index: number): Promise<boolean> {
    return this.#isServing(index);
  }

  async asOwner<T>(index: number, work: () => Promise<T>): Promise<T> {
    const copy = this.#copies[index];
    if (copy.serving) await copy.current();
    this.#requireServing(index);
    return work();
  }

  #isServing(index: number): boolean {
    // Another node can read the default tenant from Kafka, and publish, before it is durable on the node that made it.
    return this.#copies[index].serving && this.#control.lagMs < MAX_CONTROL_LAG_MS && this.#isFounded();
  }

  /** The sender may have been revoked while its batch was on the way, or forgotten, which covers nothing later. */
  #publish(index: number, batch: PublishBatch): Promise<PublishResults> {
    const { tenant, revocation, drafts } = batch;
    const partition = this.#partitions[index];
    if (!revocation || !failsCheck(this.#facts, tenant, revocation)) return partition.publish(batch);
    // The partition still gets the batch: if it has stored it before, it answers as it did then.
    for (const draft of drafts) draft.refused = true;
    return partition.publish(batch).then((results) => ({
      ...results,
      outcomes: results.outcomes.map((outcome) => (outcome === Outcome.Refused ? Outcome.Revoked : outcome)),
    }));
  }

  #requireServing(index: number): void {
    if (!this.#isServing(index)) throw new Moved();
  }
}
