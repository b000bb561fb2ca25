/** Another node, as seen through the link to it. */
import type { Replication } from '../../../storage/api/replication.js';
import type { OperationResult } from '../../core/operations/operation.js';
import type * as calls from './calls.js';
import type { NodeLink } from './link.js';
import { asMoved, Moved } from './link-protocol.js';

type Arguments<Name extends keyof calls.LinkCalls> = Parameters<calls.LinkCalls[Name]>;
type Answer<Name extends keyof calls.LinkCalls> = Awaited<ReturnType<calls.LinkCalls[Name]>>;

interface CallOptions {
  /** When it aborts, answers are no longer waited for. */
  abandon: AbortSignal;
  /** Whether the node is known to have lost the partition that it was reached for. */
  deposed?(): boolean;
}

function signalIn(args: readonly unknown[]): AbortSignal | undefined {
  return args.find((each) => each instanceof AbortSignal);
}

export class RemoteNode implements calls.PartitionCalls, calls.GatewayCalls {
  readonly erase = this.#sender('erase');
  readonly drain = this.#sender('drain');
  readonly reaches = this.#sender('reaches');
  readonly progress = this.#sender('progress');
  readonly purge = this.#sender('purge');
  readonly stats = this.#sender('stats');
  readonly listCorrections = this.#sender('listCorrections');
  readonly streams = this.#sender('streams') as calls.PartitionCalls['streams'];
  readonly quotas = this.#sender('quotas') as calls.GatewayCalls['quotas'];
  readonly serves = this.#sender('serves');
  readonly coordinate = this.#sender('coordinate');
  readonly audit = this.#sender('audit');
  readonly lease = this.#sender('lease');
  readonly charge = this.#sender('charge');
  readonly countConnections = this.#sender('countConnections');
  readonly ask = this.#sender('ask');
  readonly subscribed = this.#sender('subscribed');
  readonly livesRead = this.#sender('livesRead');
  readonly relay = this.#sender('relay');
  readonly status = this.#sender('status');
  readonly #link: NodeLink;
  readonly #replication: Replication;
  readonly #options: CallOptions;

  constructor(link: NodeLink, replication: Replication, options: CallOptions) {
    this.#link = link;
    this.#replication = replication;
    this.#options = options;
  }

  partition<M extends calls.OwnerMethod>(
    index: number,
    method: M,
    args: calls.ArgumentsOf<M>,
  ): Promise<calls.ResultOf<M>> {
    return this.#call('partition', [index, method, args], signalIn(args)) as Promise<calls.ResultOf<M>>;
  }

  async openLane(index: number): Promise<calls.Lane> {
    if (!(await this.serves(index).catch(asMoved))) throw new Moved();
    const lane = this.#link.nextLane();
    return (batch) => this.#call('publish', [index, lane, batch]);
  }

  operation(operation: calls.ForwardedOperation, signal: AbortSignal | undefined): Promise<OperationResult> {
    return this.#call('operation', [operation], signal);
  }

  #sender<Name extends keyof calls.LinkCalls>(name: Name): (...args: Arguments<Name>) => Promise<Answer<Name>> {
    return (...args) => this.#call(name, args, signalIn(args));
  }

  /** Each call says how far this node has read the control partition. */
  async #call<Name extends keyof calls.LinkCalls>(
    name: Name,
    args: Arguments<Name>,
    cancel?: AbortSignal,
  ): Promise<Answer<Name>> {
    const { control, packing } = this.#replication;
    const { abandon, deposed } = this.#options;
    if (deposed?.()) throw new Moved();
    const answer = await this.#link.call(name, [control.position.offset, packing.pack(args)], {
      cancel,
      abandon,
    });
    return packing.unpack(answer) as Answer<Name>;
  }
}
