/** Another node, as seen through the link to it. */
import type { Replication } from '../../storage/api/replication.js';
import type { OperationResult } from '../core/operations/operation.js';
import type * as calls from './calls.js';
import type { Link } from './link.js';
import { asMoved, Moved } from './link-protocol.js';

export interface CallOptions {
  /** When it aborts, answers are no longer waited for. */
  abandon: AbortSignal;
  /** Whether the node is known to have lost the partition that it was reached for. */
  deposed?(): boolean;
}

export class RemoteNode implements calls.PartitionCalls, calls.GatewayCalls {
  readonly #link: Link;
  readonly #replication: Replication;
  readonly #options: CallOptions;

  constructor(link: Link, replication: Replication, options: CallOptions) {
    this.#link = link;
    this.#replication = replication;
    this.#options = options;
  }

  /** Whether the link has failed or the wait has been given up, so that a rejection is not the node's answer. */
  get silent(): boolean {
    return this.#link.closed || this.#options.abandon.aborted;
  }

  partition<M extends calls.OwnerMethod>(
    index: number,
    method: M,
    args: calls.ArgumentsOf<M>,
  ): Promise<calls.ResultOf<M>> {
    const cancel = args.find((each) => each instanceof AbortSignal);
    return this.#call('partition', [index, method, args], cancel) as Promise<calls.ResultOf<M>>;
  }

  async openLane(index: number): Promise<calls.Lane> {
    if (!(await this.serves(index).catch(asMoved))) throw new Moved();
    const lane = this.#link.nextLane();
    return (batch) => this.#call('publish', [index, lane, batch]);
  }

  erase(index: number, deadlineMs: number): Promise<number> {
    return this.#call('erase', [index, deadlineMs]);
  }

  progress(index: number): Promise<number> {
    return this.#call('progress', [index]);
  }

  purge(index: number, offset: number, deadlineMs: number): Promise<void> {
    return this.#call('purge', [index, offset, deadlineMs]);
  }

  catchUp(index: number): Promise<void> {
    return this.#call('catchUp', [index]);
  }

  serves(index: number): Promise<boolean> {
    return this.#call('serves', [index]);
  }

  operation(operation: calls.ForwardedOperation, signal: AbortSignal | undefined): Promise<OperationResult> {
    return this.#call('operation', [operation], signal);
  }

  subscribed(tenant: number, pattern: string): Promise<string[]> {
    return this.#call('subscribed', [tenant, pattern]);
  }

  status(): Promise<calls.NodeStatus> {
    return this.#call('status', []);
  }

  /** Each call says how far this node has read the control partition. */
  async #call<Name extends keyof calls.LinkCalls>(
    name: Name,
    args: Parameters<calls.LinkCalls[Name]>,
    cancel?: AbortSignal,
  ): Promise<Awaited<ReturnType<calls.LinkCalls[Name]>>> {
    const { control, packing } = this.#replication;
    const { abandon, deposed } = this.#options;
    if (deposed?.()) throw new Moved();
    const answer = await this.#link.call(name, [control.position.offset, ...args.map(packing.pack)], {
      cancel,
      abandon,
    });
    return packing.unpack(answer) as Awaited<ReturnType<calls.LinkCalls[Name]>>;
  }
}
