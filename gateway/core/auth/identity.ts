/** An authenticated caller. Once it has stopped working it never works again. */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { isReserved } from '../../../sdk/protocol/names.js';
import { type Clock, Deadline } from '../../../storage/api/clock.js';
import type { FactKey } from '../../../storage/api/control.js';
import type { Action, Caller, MemberAction } from '../api/caller.js';
import { attribute } from '../api/request-trace.js';
import { missingTenant } from '../tenants/tenants.js';
import { type GrantSet, notGranted } from './grants.js';
import type { Principal } from './principal.js';
import type { Revocations } from './revocations.js';
import { tokenExpired } from './tokens.js';

export interface IdentityParts extends Pick<Caller, 'kind' | 'tenant' | 'actor' | 'revocation'> {
  principal: Principal;
  /** The key that was presented, or that made the token. */
  keyId: string;
  /** Undefined for the whole tenant. */
  grants: GrantSet | undefined;
  subject?: string;
  /** Present if it has its subject's memberships. They count only `within` these grants, or in the whole tenant. */
  memberships?: { within: GrantSet | undefined };
  expiresAt?: number;
  /** The clock by which it expires, if not the gateway's. */
  clock?: Clock;
  /** The admin key with no tenant named. It also sees the receipts and audit entries of tenants as a whole. */
  operator?: boolean;
  /** The admin key on a deleted tenant. It can read receipts and audit entries, and nothing else. */
  former?: boolean;
  /** The facts that `revoked` reads. */
  facts: FactKey[];
  /** Why the credential no longer works, if it does not. */
  revoked(): string | undefined;
}

/** How soon a watched credential is checked again when the control partition could not be read. */
const RECHECK_MS = 100;

export class Identity implements Caller {
  readonly kind: Caller['kind'];
  readonly tenant: Caller['tenant'];
  readonly actor: string;
  readonly subject: string | undefined;
  readonly expiresAt: number | undefined;
  readonly unrestricted: boolean;
  readonly member: boolean;
  readonly revocation: Caller['revocation'];
  readonly parts: IdentityParts;
  readonly #clock: Clock;
  readonly #expiry: Deadline | undefined;
  readonly #revocations: Revocations;
  readonly #listeners = new Set<(error: Error) => void>();
  #checkedAtCount = -1;
  #error: TopicmuxError | undefined;
  #stopWatching: (() => void) | undefined;
  #cancelTimer: (() => void) | undefined;

  constructor(parts: IdentityParts, clock: Clock, revocations: Revocations) {
    this.kind = parts.kind;
    this.tenant = parts.tenant;
    this.actor = parts.actor;
    this.subject = parts.subject;
    this.expiresAt = parts.expiresAt;
    this.unrestricted = !parts.grants && !parts.former;
    this.member = parts.memberships !== undefined;
    this.revocation = parts.revocation;
    this.parts = parts;
    this.#clock = clock;
    if (parts.expiresAt !== undefined) this.#expiry = new Deadline(parts.clock ?? clock, parts.expiresAt);
    this.#revocations = revocations;
  }

  /** Every caller that reaches an operation was made by the authenticator. */
  static of(caller: Caller): IdentityParts {
    if (caller instanceof Identity) return caller.parts;
    throw new TypeError('The caller did not come from the authenticator.');
  }

  get expired(): boolean {
    return this.#error?.code === 'token_expired' || (this.#expiry !== undefined && this.#expiry.leftMs <= 0);
  }

  allows(action: Action, pattern: string): boolean {
    return this.#hasAll(action) || (this.parts.grants?.allows(action, pattern) ?? false);
  }

  allowsAsMember(action: MemberAction | 'delete', topic: string): boolean {
    const { memberships } = this.parts;
    return memberships !== undefined && !isReserved(topic) && (memberships.within?.allows(action, topic) ?? true);
  }

  require(action: Action, patterns: readonly string[]): void {
    if (this.parts.former) throw missingTenant(this.tenant.name);
    const refused = this.#hasAll(action) ? undefined : patterns.find((pattern) => !this.allows(action, pattern));
    if (refused !== undefined) throw notGranted(action, refused);
  }

  assertValid(): void {
    const error = this.#check();
    if (error) throw attribute(error, this);
  }

  onInvalid(callback: (error: Error) => void): () => void {
    // Wrap the callback, so that the same one can be registered twice.
    const listener = (error: Error): void => callback(error);
    if (this.#listeners.add(listener).size === 1) {
      this.#stopWatching = this.#revocations.watch(this.parts.facts, () => this.#notify());
      this.#armTimer();
    }
    return () => {
      if (this.#listeners.delete(listener) && this.#listeners.size === 0) this.#stop();
    };
  }

  /** Having a whole tenant gives nothing in the other tenants. */
  #hasAll(action: Action): boolean {
    return this.unrestricted && (action !== 'consumeAcrossTenants' || this.kind === 'admin');
  }

  #check(): TopicmuxError | undefined {
    if (this.expired) this.#error ??= tokenExpired();
    if (this.#error) return this.#error;
    if (this.#checkedAtCount !== this.#revocations.count) {
      const reason = this.parts.revoked();
      this.#checkedAtCount = this.#revocations.count;
      if (reason !== undefined) this.#error = new TopicmuxError('unauthorized', reason);
    }
    return this.#error;
  }

  #armTimer(): void {
    this.#cancelTimer?.();
    // A timer may fire a little early, and then it is set again.
    if (this.#expiry) this.#armTimerAfter(this.#expiry.leftMs);
    // Notify in a microtask, so that `onInvalid` first returns the function that cancels the callback.
    if (this.#checkWatched()) queueMicrotask(() => this.#notify());
  }

  #armTimerAfter(delayMs: number): void {
    this.#cancelTimer?.();
    this.#cancelTimer = this.#clock.after(delayMs, () => this.#armTimer());
  }

  /** Like `#check`, but retries later if the facts cannot be read. An error thrown in a timer would end the process. */
  #checkWatched(): TopicmuxError | undefined {
    try {
      return this.#check();
    } catch {
      this.#armTimerAfter(RECHECK_MS);
      return undefined;
    }
  }

  #notify(): void {
    const error = this.#checkWatched();
    if (!error) return;
    this.#stop();
    for (const listener of this.#listeners) {
      this.#listeners.delete(listener);
      listener(error);
    }
  }

  #stop(): void {
    this.#stopWatching?.();
    this.#cancelTimer?.();
  }
}
