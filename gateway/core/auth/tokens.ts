/** Tokens as text: JWTs signed with HS256 under a secret that only this store has. Minting one stores nothing. */
import { randomBytes, webcrypto } from 'node:crypto';
import { errors, jwtVerify, SignJWT } from 'jose';
import type { Grants } from '../../../sdk/protocol/api.js';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Clock } from '../../../storage/api/clock.js';
import { PassingCache } from '../../../storage/api/passing-cache.js';
import type { SteadyClock } from '../../../storage/api/steady-clock.js';
import { attribute, type Requester } from '../api/request-trace.js';

export const MAX_TOKEN_TTL_MS = 24 * 3_600_000;
/** How far behind the clock that issued a token this one may be. */
export const CLOCK_MARGIN_MS = 3_600_000;
/** A token must fit in a header or a URL, through proxies too. */
const MAX_TOKEN_CHARACTERS = 8000;
/** The encoded header of every token that `sign` makes. Any other is told apart without the cost of an exception. */
const HEADER = `${Buffer.from('{"alg":"HS256","typ":"JWT"}').toString('base64url')}.`;
const CACHED_TOKEN_CHARACTERS = 4 * 2 ** 20;

export type Claims = {
  sub: string;
  /** Seconds since 1970, with a fraction. */
  exp: number;
  tenant: string;
  /** The tenant's `life`. */
  life: string;
  /** The id of the key that made it. */
  key: string;
  /** The tenant's count of revocations when it was made. Unlike a time, that cannot tie or step back. */
  rev: number;
  grants: Grants;
  /** Whether it also has its subject's memberships. */
  member?: boolean;
};

/** The claims, with the two that signing adds: the process that issued the token, and when, in seconds. */
export type SignedClaims = Claims & { iss: string; iat: number };

type Identify = (claims: SignedClaims) => Requester | undefined;

export function tokenExpired(): TopicmuxError {
  return new TopicmuxError('token_expired', 'The token has expired. Get a new one from your backend.');
}

export class TokenCodec {
  readonly #secret: Promise<webcrypto.CryptoKey>;
  readonly #clock: SteadyClock;
  readonly #issuer = randomBytes(6).toString('base64url');
  /** Signatures already checked. Expiry and revocation are checked again for each use. */
  readonly #verified = new PassingCache<SignedClaims>({
    maxSize: CACHED_TOKEN_CHARACTERS,
    sizeCalculation: (_claims, token) => token.length,
  });

  constructor(secret: Buffer, clock: SteadyClock) {
    this.#secret = webcrypto.subtle.importKey('raw', secret, { name: 'HMAC', hash: 'SHA-256' }, false, [
      'sign',
      'verify',
    ]);
    this.#clock = clock;
  }

  async sign(claims: Claims): Promise<string> {
    const token = await new SignJWT(claims)
      .setProtectedHeader({ alg: 'HS256', typ: 'JWT' })
      .setIssuer(this.#issuer)
      .setIssuedAt(new Date(this.#clock.now()))
      .sign(await this.#secret);
    if (token.length <= MAX_TOKEN_CHARACTERS) return token;
    throw new TopicmuxError(
      'too_large',
      `These grants make a token of ${token.length} characters, and the most is ${MAX_TOKEN_CHARACTERS}. Use fewer, wider patterns.`,
    );
  }

  /** The clock by which a token expires. Another process may have known the time better than this one does. */
  clockOf(claims: SignedClaims): Clock {
    return claims.iss === this.#issuer ? this.#clock : this.#clock.strict;
  }

  /** Undefined for anything that `sign` did not make. `identify` tells the log whose token has expired. */
  async verify(token: string, identify: Identify): Promise<SignedClaims | undefined> {
    const claims = await this.#decode(token, identify);
    // Without this check, a token that was made while the clock ran ahead would outlast its lifetime.
    if (claims && 1000 * claims.iat > this.clockOf(claims).now() + CLOCK_MARGIN_MS) throw tokenExpired();
    return claims;
  }

  async #decode(token: string, identify: Identify): Promise<SignedClaims | undefined> {
    if (token.length > MAX_TOKEN_CHARACTERS || !token.startsWith(HEADER)) return undefined;
    const known = this.#verified.get(token);
    if (known) return known;
    // Base64 has spare bits at its end. Only the spelling that was signed is the token.
    const signature = token.slice(token.lastIndexOf('.') + 1);
    if (Buffer.from(signature, 'base64url').toString('base64url') !== signature) return undefined;
    try {
      const options = { algorithms: ['HS256'], currentDate: new Date(this.#clock.now()) };
      const { payload } = await jwtVerify<SignedClaims>(token, await this.#secret, options);
      this.#verified.admit(token, payload);
      return payload;
    } catch (error) {
      if (error instanceof errors.JWTExpired) throw attribute(tokenExpired(), identify(error.payload as SignedClaims));
      if (error instanceof errors.JOSEError) return undefined;
      throw error;
    }
  }
}
