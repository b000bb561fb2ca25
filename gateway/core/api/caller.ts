/** Who is asking. A transport gets one from the authenticator, and passes it to the core with every call. */
import type { RevocationCheck } from '../../../storage/api/partition.js';

export type Action = 'publish' | 'subscribe' | 'manage' | 'delete' | 'consume' | 'consumeAcrossTenants';
/** What a membership can confer. */
export type MemberAction = 'publish' | 'subscribe';

export interface Caller {
  readonly kind: 'admin' | 'key' | 'token' | 'metrics';
  /** The tenant acted on. A name can be used again after a deletion; an id never is. */
  readonly tenant: { readonly id: number; readonly name: string };
  /** How receipts and the audit trail name the caller. It is never a credential. */
  readonly actor: string;
  /** A token's subject, which is the publisher of all that it publishes. */
  readonly subject: string | undefined;
  /** When a token stops working. */
  readonly expiresAt: number | undefined;
  /** True when the caller may do anything in its tenant, so that a hot path can skip `allows`. */
  readonly unrestricted: boolean;
  /** True for a token that has its subject's memberships beside its grants. */
  readonly member: boolean;
  /** For a token or a tenant's key: what shows, on any node, that it has been revoked. */
  readonly revocation?: RevocationCheck;

  /** Whether a normalised name or pattern (for `consume`, a group's name) lies wholly inside a grant. */
  allows(action: Action, pattern: string): boolean;
  /**
   * Whether a member's right would count in this topic: the caller is a member, and the key that made it has the grant.
   */
  allowsAsMember(action: MemberAction | 'delete', topic: string): boolean;
  /** Throws `forbidden`, naming the first pattern that `allows` refuses. */
  require(action: Action, patterns: readonly string[]): void;
  /** Throws `token_expired` or `unauthorized` if the credential has stopped working. Cheap enough for each frame. */
  assertValid(): void;
  /** Calls back once, with that error, when the credential stops working. Returns a function that cancels it. */
  onInvalid(callback: (error: Error) => void): () => void;
}

export interface AuthenticateOptions {
  /** The tenant that the request names. The admin key acts on it; any other credential must belong to it. */
  tenant?: string;
  /** Refuses keys, for a credential that came in a URL. */
  tokenOnly?: boolean;
  /** For a route that only the admin and metrics keys may call. A node knows those without asking its cluster. */
  monitoring?: boolean;
}
