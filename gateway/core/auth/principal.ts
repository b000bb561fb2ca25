/**
 * Who a credential has been shown to be, as plain data with no secret in it. A node sends this with a request that it
 * forwards. It is no credential: only another node, over its link, is taken at its word.
 */
import type { Grants } from '../../../sdk/protocol/api.js';
import type { ProviderClaims } from './provider-tokens.js';
import type { SignedClaims } from './tokens.js';

export type Principal =
  /** `tenant` is the one that the request named, if any. */
  | { kind: 'admin'; keyId: string; tenant: string | undefined }
  | { kind: 'metrics' }
  | { kind: 'key'; tenant: string; id: string }
  | { kind: 'token'; claims: SignedClaims }
  /** `leadMs` is how far the provider's clock has been seen to be ahead. */
  | { kind: 'provider'; claims: Omit<ProviderClaims, 'grants'>; grants: Grants; leadMs: number };
