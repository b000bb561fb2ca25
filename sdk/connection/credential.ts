/**
 * The client's credential, and which refusals of it are final.
 *
 * Invariant: access counts as withdrawn only when the gateway refuses a credential that it had accepted, or when
 * `getToken` says so. Whatever else `getToken` returns or throws is trouble in the backend, which may pass.
 */

import { type ErrorCode, TopicmuxError } from '../protocol/errors.js';
import type { Welcome } from '../protocol/frames.js';
import { cleanCredential, type Settings } from './options.js';
import { abortable } from './waiting.js';

const GET_TOKEN_TIMEOUT_MS = 30_000;
/** What `getToken` throws to say that the user has no access any more. */
const SIGNED_OUT: ErrorCode[] = ['unauthorized', 'token_expired', 'forbidden'];
/** `not_found` is for the admin key, when the tenant that it acts on is gone. */
const REVOKED: ErrorCode[] = ['unauthorized', 'not_found'];

export class Credential {
  /** The latest credential that a gateway accepted. */
  accepted: string | undefined;
  /** Whose credential it is, from the first Welcome. */
  user: Pick<Welcome, 'tenant' | 'actor'> | undefined;
  readonly #settings: Settings;
  readonly #closing: AbortSignal;
  readonly #signedOut: (error: TopicmuxError) => void;

  constructor(settings: Settings, closing: AbortSignal, signedOut: (error: TopicmuxError) => void) {
    this.#settings = settings;
    this.#closing = closing;
    this.#signedOut = signedOut;
  }

  /** The credential to present next. */
  async get(): Promise<string> {
    const { key, token, getToken } = this.#settings;
    return cleanCredential(getToken ? await this.#ask(getToken) : (key ?? token));
  }

  /**
   * Whether a Welcome is for the tenant and subject of the first one.
   * Otherwise one user's calls would run as another's.
   */
  isSameUser({ tenant, actor }: Welcome): boolean {
    this.user ??= { tenant, actor };
    return tenant === this.user.tenant && actor === this.user.actor;
  }

  /** Whether the gateway's refusal of `presented` means that no later attempt can succeed. */
  isWithdrawn(presented: string | undefined, { code, retryable }: TopicmuxError): boolean {
    if (retryable || presented !== this.accepted) return false;
    return code === 'token_expired' ? !this.#settings.getToken : REVOKED.includes(code);
  }

  async #ask(getToken: () => unknown): Promise<unknown> {
    let timer: ReturnType<typeof setTimeout> | undefined;
    const late = new Promise((_, reject) => {
      timer = setTimeout(() => reject(new Error('it did not return in time')), GET_TOKEN_TIMEOUT_MS);
    });
    try {
      return await abortable(Promise.race([getToken(), late]), this.#closing);
    } catch (cause) {
      if (!(cause instanceof TopicmuxError)) {
        throw new TopicmuxError('unavailable', `getToken failed: ${(cause as Error)?.message ?? cause}`, { cause });
      }
      if (!cause.retryable && SIGNED_OUT.includes(cause.code)) this.#signedOut(cause);
      throw cause;
    } finally {
      clearTimeout(timer);
    }
  }
}
