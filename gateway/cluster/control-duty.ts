/**
 * The control plane in a cluster. Its operations read and then write, and its loops must run once, so both belong to
 * the node that owns the control partition. Any other node forwards the request with its credential.
 */
import { setMaxListeners } from 'node:events';
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import { InFlight } from '../../storage/api/in-flight.js';
import type { AuthenticateOptions, Caller } from '../core/api/caller.js';
import type { Limits } from '../core/api/config.js';
import type { Core } from '../core/api/core.js';
import type { Plane, Restrictions } from '../core/control/control-plane.js';
import type { Operation, OperationResult } from '../core/operations/operation.js';
import { requireAccess } from '../core/operations/run.js';
import type { ForwardedOperation } from './calls.js';
import { asMoved, Moved } from './link-protocol.js';
import type { Duty } from './ownership.js';
import { RemoteNode } from './remote-node.js';
import type { Routing } from './routing.js';

interface Parts extends Pick<Core, 'authenticate'> {
  restrictions: Restrictions;
  openPlane(): Plane;
}

/** Receipts show the state of the owner's loops. Every other read is served from the local copy. */
function needsOwner({ name, method }: Operation): boolean {
  return name.startsWith('deletions.') || (method !== 'GET' && name !== 'tokens.create');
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
  readonly #credentials = new WeakMap<Caller, Pick<ForwardedOperation, 'credential' | 'options'>>();
  readonly #running = new InFlight();
  /** `operations` has the plane's for each set of restrictions that a node has sent. */
  #term: { plane: Plane; operations: Map<string, Operation[]>; over: AbortController } | undefined;

  constructor(routing: Routing, parts: Parts) {
    this.#routing = routing;
    this.#parts = parts;
  }

  /** Sees every key, token and revocation that any node had acknowledged before the call. */
  async authenticate(credential: string | undefined, options?: AuthenticateOptions): Promise<Caller> {
    if (credential) await this.#routing.replication.control.current();
    const caller = await this.#parts.authenticate(credential, options);
    this.#credentials.set(caller, { credential, options });
    return caller;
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
          if (!needsOwner(operation)) return controlRoute.copy.current().then(() => operation.run(request));
          const { caller, signal, ...input } = request;
          const forwarded = {
            name: operation.name,
            ...this.#credentials.get(caller),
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

  async #run(forwarded: ForwardedOperation, signal: AbortSignal | undefined): Promise<OperationResult> {
    const { name, credential, options, input } = forwarded;
    const caller = await this.#parts.authenticate(credential, options);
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
      // Open sockets do not authenticate again, so a change must reach their nodes before it is acknowledged. Any
      // call does that, since a node answers only once it has read the control partition as far as the caller has.
      if (operation.method !== 'GET') await this.#routing.askMembers((node) => node.serves(0));
      return result;
    } finally {
      stop.abort();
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
    this.#term = { plane, operations: new Map(), over: new AbortController() };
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
