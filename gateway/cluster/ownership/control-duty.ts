/**
 * The control plane in a cluster. Its operations read and then write, and its loops must run once, so both belong to
 * the node that owns the control partition. Any other node forwards the request, and says whom it has authenticated.
 *
 * Invariant: a request that may have changed something is answered only once no node's lease lets it miss the change.
 */
import { setMaxListeners } from 'node:events';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { InFlight } from '../../../storage/api/in-flight.js';
import type { NodeAddress } from '../../../storage/api/replication.js';
import type { Caller } from '../../core/api/caller.js';
import type { Limits } from '../../core/api/config.js';
import type { AuditEvent } from '../../core/audit/audit.js';
import { Identity } from '../../core/auth/identity.js';
import type { Principal } from '../../core/auth/principal.js';
import type { Plane, Restrictions } from '../../core/control/control-plane.js';
import type { CoordinatorCall } from '../../core/kafka-groups/coordinator.js';
import type { Operation, OperationResult } from '../../core/operations/operation.js';
import { requireAccess } from '../../core/operations/run.js';
import { LeaseHolders } from '../leases/lease-holders.js';
import type { ForwardedOperation } from '../links/calls.js';
import { asMoved, Moved } from '../links/link-protocol.js';
import { RemoteNode } from '../links/remote-node.js';
import type { Routing } from '../routing/routing.js';
import type { Duty } from './ownership.js';

interface Parts {
  restrictions: Restrictions;
  openPlane(): Plane;
  identify(principal: Principal): Caller;
}

interface Term {
  plane: Plane;
  /** The plane's operations, for each set of restrictions that a node has sent. */
  operations: Map<string, Operation[]>;
  holders: LeaseHolders;
  over: AbortController;
}

/**
 * Receipts show the state of the owner's loops. Every other read is served from the local copy, and a read mark goes
 * straight to its topic's partition.
 */
function needsOwner({ name, method }: Operation): boolean {
  return name.startsWith('deletions.') || (method !== 'GET' && name !== 'tokens.create' && name !== 'marks.put');
}

/** A forwarded request may do only what both nodes' flags allow. */
function strictest(own: Restrictions, other: Restrictions = own): Restrictions {
  const limits = { ...own.limits };
  for (const name of Object.keys(limits) as (keyof Limits)[]) {
    limits[name] = Math.min(limits[name], other.limits[name] ?? Infinity);
  }
  return { allowDelete: own.allowDelete && other.allowDelete, limits };
}

export class ControlDuty implements Duty {
  readonly #routing: Routing;
  readonly #parts: Parts;
  readonly #running = new InFlight();
  #term: Term | undefined;

  constructor(routing: Routing, parts: Parts) {
    this.#routing = routing;
    this.#parts = parts;
  }

  /** The control plane's operations. Those that `needsOwner` picks run on the control partition's owner. */
  operations(): Operation[] {
    const { controlRoute } = this.#routing;
    return this.#parts
      .openPlane()
      .operations()
      .map((operation) => ({
        ...operation,
        run: async (request) => {
          if (!needsOwner(operation)) {
            // A lease does not cover what the owner writes in the background, and a read may show that.
            if (operation.method === 'GET') await controlRoute.copy.current();
            return operation.run(request);
          }
          const { caller, signal, ...input } = request;
          const forwarded = {
            name: operation.name,
            principal: Identity.of(caller).principal,
            input,
            restrictions: this.#parts.restrictions,
          };
          return controlRoute.withOwner((owner) => {
            const answer = (owner instanceof RemoteNode ? owner : this).operation(forwarded, signal);
            return operation.method === 'GET' ? answer.catch(asMoved) : answer;
          });
        },
      }));
  }

  /** The sender has checked the input against the operation's schemas. */
  operation(forwarded: ForwardedOperation, signal: AbortSignal | undefined): Promise<OperationResult> {
    const { local, replication } = this.#routing;
    return local.asOwner(replication.control.index, () => this.#run(forwarded, signal));
  }

  /** A handover does not wait for these calls: closing the plane answers those that wait. */
  coordinate(call: CoordinatorCall): Promise<unknown> {
    const { local, replication } = this.#routing;
    return local.asOwner(replication.control.index, () => {
      if (!this.#term) throw new Moved();
      return this.#term.plane.coordinate(call);
    });
  }

  audit(principal: Principal, entry: AuditEvent): Promise<void> {
    const { local, replication } = this.#routing;
    return local.asOwner(replication.control.index, () => {
      if (!this.#term) throw new Moved();
      return this.#running.track(this.#term.plane.auditAhead(this.#parts.identify(principal), entry));
    });
  }

  /** Grants a node its lease, and resolves with the offset that it must reach first. */
  lease(node: string): Promise<number> {
    const { local, replication } = this.#routing;
    return local.asOwner(replication.control.index, async () => {
      if (!this.#term) throw new Moved();
      return this.#term.holders.grant(node);
    });
  }

  async #run(forwarded: ForwardedOperation, signal: AbortSignal | undefined): Promise<OperationResult> {
    const { name, principal, input } = forwarded;
    const caller = this.#parts.identify(principal);
    const term = this.#term;
    if (!term) throw new Moved();
    const restrictions = strictest(this.#parts.restrictions, forwarded.restrictions);
    const key = JSON.stringify(restrictions);
    const operations = term.operations.get(key) ?? term.plane.operations(restrictions);
    term.operations.set(key, operations);
    const operation = operations.find((each) => each.name === name);
    if (!operation) throw new TopicmuxError('unavailable', `The cluster's nodes differ in ${name}. Run one version.`);
    requireAccess(caller, operation.access);
    const stop = new AbortController();
    for (const source of [signal, term.over.signal]) {
      if (source?.aborted) stop.abort();
      source?.addEventListener('abort', () => stop.abort(), { signal: stop.signal });
    }
    try {
      const request = { ...input, caller, signal: stop.signal } as Parameters<Operation['run']>[0];
      const result = await this.#running.track(operation.run(request));
      // A wait that the handover cut short goes on at the next owner.
      if (operation.method === 'GET' && term.over.signal.aborted) throw new Moved();
      return result;
    } finally {
      stop.abort();
      // A refusal waits too: "no such key" may be the answer to a revocation whose first answer was lost.
      if (operation.method !== 'GET') await term.holders.settle();
    }
  }

  async start(): Promise<void> {
    const plane = this.#parts.openPlane();
    try {
      await plane.start();
    } catch (error) {
      await plane.close();
      throw error;
    }
    const { replication, registration: self } = this.#routing;
    const { control } = replication;
    // Any call will do, since a node answers only once it has read the control partition as far as the caller has.
    const hearFrom = async (node: NodeAddress): Promise<unknown> =>
      (await this.#routing.link(node, { quiet: true })).serves(control.index);
    this.#term = {
      plane,
      operations: new Map(),
      holders: new LeaseHolders({ control, self, hearFrom }),
      over: new AbortController(),
    };
    setMaxListeners(0, this.#term.over.signal);
  }

  async stop(): Promise<void> {
    const term = this.#term;
    this.#term = undefined;
    term?.over.abort();
    await this.#running.finished();
    await term?.plane.close();
  }
}
