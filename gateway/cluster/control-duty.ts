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
import { asMoved, Moved } from './link-protocol.js';
import type { ForwardedOperation } from './node-service.js';
import type { Duty } from './ownership.js';
import type { Route } from './route.js';

interface Parts extends Pick<Core, 'authenticate'> {
  restrictions: Restrictions;
  openPlane(): Plane;
  spread(): Promise<unknown>;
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
  readonly #route: Route;
  readonly #restrictions: Restrictions;
  readonly #openPlane: () => Plane;
  readonly #authenticate: Core['authenticate'];
  readonly #spread: Parts['spread'];
  readonly #credentials = new WeakMap<Caller, Pick<ForwardedOperation, 'credential' | 'options'>>();
  readonly #running = new InFlight();
  /** `operations` has the plane's for each set of restrictions that a node has sent. */
  #term: { plane: Plane; operations: Map<string, Operation[]>; over: AbortController } | undefined;

  /** `spread` resolves when the other nodes have what the control partition has now, or have been slow to say so. */
  constructor(route: Route, { restrictions, openPlane, authenticate, spread }: Parts) {
    this.#restrictions = restrictions;
    this.#spread = spread;
    this.#route = route;
    this.#openPlane = openPlane;
    this.#authenticate = authenticate;
  }

  /** Sees every key, token and revocation that any node had acknowledged before the call. */
  async authenticate(credential: string | undefined, options?: AuthenticateOptions): Promise<Caller> {
    if (credential) await this.#route.copy.current();
    const caller = await this.#authenticate(credential, options);
    this.#credentials.set(caller, { credential, options });
    return caller;
  }

  /** The plane's operations, each run where it must be. */
  operations(): Operation[] {
    const { copy } = this.#route;
    return this.#openPlane()
      .operations()
      .map((operation) => ({
        ...operation,
        run: async (request) => {
          if (!needsOwner(operation)) return copy.current().then(() => operation.run(request));
          const { caller, signal, ...input } = request;
          const forwarded = {
            name: operation.name,
            ...this.#credentials.get(caller),
            input,
            restrictions: this.#restrictions,
          };
          return this.#route.withOwner((owner) => {
            const answer = owner.call<OperationResult>('operation', [forwarded], signal);
            return operation.method === 'GET' ? answer.catch(asMoved) : answer;
          });
        },
      }));
  }

  /** The sender has checked the input against the operation's schemas. */
  async run(forwarded: ForwardedOperation, signal?: AbortSignal): Promise<OperationResult> {
    const { name, credential, options, input } = forwarded;
    const caller = await this.#authenticate(credential, options);
    const term = this.#term;
    if (!term) throw new Moved();
    const restrictions = strictest(this.#restrictions, forwarded.restrictions);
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
      // Open sockets do not authenticate again, so this is how a change reaches them before it is acknowledged.
      if (operation.method !== 'GET') await this.#spread();
      return result;
    } finally {
      stop.abort();
    }
  }

  async start(): Promise<void> {
    const plane = this.#openPlane();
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
