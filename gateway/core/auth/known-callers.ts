/**
 * Remembers who each credential is, so that a client's next request costs one look-up.
 *
 * Invariant: a caller is handed out again only if nothing at all has been revoked since it was authenticated, and it
 * has not expired. Every refusal therefore comes from authenticating afresh.
 */
import { PassingCache } from '../../../storage/api/passing-cache.js';
import type { AuthenticateOptions } from '../api/caller.js';
import type { Identity } from './identity.js';
import type { Revocations } from './revocations.js';

const MAX_BYTES = 8 * 2 ** 20;
/** Roughly what an identity takes, and what each character of a token adds to that in grants. */
const IDENTITY_BYTES = 2048;
const BYTES_PER_CHARACTER = 16;

interface Known {
  caller: Identity;
  /** The tenant that the request named. */
  tenant: string | undefined;
  revocations: number;
}

export class KnownCallers {
  readonly #revocations: Revocations;
  readonly #known = new PassingCache<Known>({
    maxSize: MAX_BYTES,
    sizeCalculation: (_known, name) => IDENTITY_BYTES + BYTES_PER_CHARACTER * name.length,
  });

  constructor(revocations: Revocations) {
    this.#revocations = revocations;
  }

  find(credential: string, { tenant, tokenOnly }: AuthenticateOptions): Identity | undefined {
    const known = this.#known.get(nameOf(credential, tenant));
    if (!known || known.tenant !== tenant || known.revocations !== this.#revocations.count) return undefined;
    const { caller } = known;
    return caller.expired || (tokenOnly && caller.kind !== 'token') ? undefined : caller;
  }

  /** Call it straight after the caller has been found valid. */
  remember(credential: string, tenant: string | undefined, caller: Identity): void {
    // These two can change with no revocation: a deleted tenant's name is used again, or a provider drops a key.
    if (caller.parts.former || caller.parts.keyId === 'provider') return;
    this.#known.admit(nameOf(credential, tenant), { caller, tenant, revocations: this.#revocations.count });
  }
}

function nameOf(credential: string, tenant: string | undefined): string {
  return tenant === undefined ? credential : `${tenant} ${credential}`;
}
