/**
 * Tokens that an identity provider signed: whether one is genuine, and whom it names. No error repeats any of it.
 *
 * Anyone can send such a token, so the checks that cost the most come last, few of them run at once, and
 * refusals are slowed when there are many.
 */
import { decodeJwt, decodeProtectedHeader, errors, type JWSHeaderParameters, type JWTPayload, jwtVerify } from 'jose';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { sleep } from '../../../storage/api/clock.js';
import { PassingCache } from '../../../storage/api/passing-cache.js';
import type { SteadyClock } from '../../../storage/api/steady-clock.js';
import { Permits } from '../../scheduling/permits.js';
import type { ProviderConfig } from '../api/config.js';
import type { Log } from '../api/services.js';
import { NO_TENANT } from '../control/facts.js';
import { DEFAULT_TENANT } from '../tenants/tenants.js';
import { GrantSet } from './grants.js';
import { grantsFor } from './provider-grants.js';
import { ProviderKeys } from './provider-keys.js';
import { MAX_TOKEN_TTL_MS, tokenExpired } from './tokens.js';

/** Only asymmetric ones: with a shared secret, whoever can check a token can also make one. */
const ALGORITHMS = 'RS256 RS384 RS512 PS256 PS384 PS512 ES256 ES384 ES512 EdDSA Ed25519'.split(' ');
/** How far the provider's clock may be ahead of this one. */
const SKEW_SECONDS = 60;
/** A longer token would not fit in a request's headers or in a Hello frame. */
const MAX_TOKEN_CHARACTERS = 16 * 1024;
const CACHED_TOKEN_CHARACTERS = 8 * 2 ** 20;
const MAX_WAITING_CHECKS = 4096;
/** A refusal waits this long for each other one that waits, so clients that loop on bad tokens get 100 a second. */
const REFUSAL_PAUSE_MS = 10;
const MAX_REFUSAL_PAUSE_MS = 2000;
/** Until its signature is checked, a token belongs to nobody. */
const STRANGERS = { tenant: { id: NO_TENANT }, subject: undefined };

export interface ProviderClaims {
  subject: string;
  tenant: string;
  issuedAtMs: number;
  expiresAtMs: number;
  grants: GrantSet;
}

export function refusedToken(reason: string): TopicmuxError {
  return new TopicmuxError('unauthorized', `The token is not valid: ${reason}.`);
}

export class ProviderTokens {
  /** The clock by which these tokens expire. */
  readonly clock: SteadyClock['strict'];
  /** The most that a genuine token's `iat` has been ahead of this clock. It is 0 while the two clocks agree. */
  leadMs = 0;
  readonly #config: ProviderConfig;
  readonly #maxSubjectBytes: number;
  readonly #keys: ProviderKeys;
  /** Signatures are checked in the thread pool, where a long queue would also delay every sync of the log. */
  readonly #checks = new Permits();
  #waitingChecks = 0;
  #waitingRefusals = 0;
  /** Tokens already checked, each with the version of the keys. Expiry and revocation are checked for each use. */
  readonly #verified = new PassingCache<{ claims: ProviderClaims; keysVersion: number }>({
    maxSize: CACHED_TOKEN_CHARACTERS,
    sizeCalculation: (_entry, token) => token.length,
  });

  constructor(config: ProviderConfig, maxSubjectBytes: number, clock: SteadyClock, log: Log) {
    this.clock = clock.strict;
    this.#config = config;
    this.#maxSubjectBytes = maxSubjectBytes;
    this.#keys = new ProviderKeys(config.jwksUrl, clock, log);
  }

  /** Undefined for text that is no JWT, or that looks like another gateway's token. */
  async verify(token: string): Promise<ProviderClaims | undefined> {
    const known = this.#verified.get(token);
    if (known && known.keysVersion === (await this.#keys.current())) return known.claims;
    try {
      return await this.#verifyAnew(token);
    } catch (error) {
      await sleep(this.clock, Math.min(REFUSAL_PAUSE_MS * this.#waitingRefusals++, MAX_REFUSAL_PAUSE_MS));
      this.#waitingRefusals--;
      throw error;
    }
  }

  async #verifyAnew(token: string): Promise<ProviderClaims | undefined> {
    const { header, payload } = decode(token) ?? {};
    if (!header || !payload) return undefined;
    if (payload.iss !== this.#config.issuer) {
      if (header.alg === 'HS256') return undefined;
      throw refusedToken('its "iss" claim is not exactly the gateway\'s --jwt-issuer');
    }
    if (!ALGORITHMS.includes(header.alg as string)) {
      throw refusedToken(`its algorithm is not one of ${ALGORITHMS.join(', ')}`);
    }
    const keysVersion = await this.#keys.current();
    const claims = this.#read(await this.#check(token, header));
    this.#verified.admit(token, { claims, keysVersion });
    return claims;
  }

  async #check(token: string, header: JWSHeaderParameters): Promise<JWTPayload> {
    const keys = await this.#keys.find(header);
    if (this.#waitingChecks >= MAX_WAITING_CHECKS) {
      throw new TopicmuxError('unavailable', 'Too many new tokens are waiting to be checked. Try again shortly.');
    }
    const { issuer, audiences: audience } = this.#config;
    const rules = { algorithms: ALGORITHMS, issuer, audience, requiredClaims: ['iat', 'exp'] };
    for (const key of keys) {
      const options = { ...rules, clockTolerance: SKEW_SECONDS, currentDate: new Date(this.clock.now()) };
      this.#waitingChecks++;
      try {
        return (await this.#checks.run(STRANGERS, () => jwtVerify(token, key, options))).payload;
      } catch (error) {
        if (error instanceof errors.JWTExpired) throw tokenExpired();
        if (error instanceof errors.JWTClaimValidationFailed) throw refusedClaim(error);
        // The signature is wrong, or the key is one that `jose` refuses, such as a short RSA key.
      } finally {
        this.#waitingChecks--;
      }
    }
    throw refusedToken("it is not signed with any of the identity provider's usable keys");
  }

  #read(payload: JWTPayload): ProviderClaims {
    const { subjectClaim, tenantClaim, grants } = this.#config;
    const [issuedAtMs, expiresAtMs] = [payload.iat, payload.exp].map((seconds) => Math.round(1000 * Number(seconds)));
    if (!(expiresAtMs > issuedAtMs && expiresAtMs - issuedAtMs <= MAX_TOKEN_TTL_MS)) {
      throw refusedToken('its "exp" must come after its "iat", by at most 24 hours');
    }
    if (issuedAtMs > this.clock.now() + 1000 * SKEW_SECONDS) {
      throw refusedToken('its "iat" is in the future. Check the clocks of the gateway and the identity provider');
    }
    this.leadMs = Math.max(this.leadMs, issuedAtMs - this.clock.now());
    const subject = textClaim(payload, subjectClaim);
    if (Buffer.byteLength(subject) > this.#maxSubjectBytes || /\p{Cs}/u.test(subject)) {
      throw refusedToken(`its subject must be valid Unicode of at most ${this.#maxSubjectBytes} bytes`);
    }
    const tenant = tenantClaim === undefined ? DEFAULT_TENANT : textClaim(payload, tenantClaim);
    return { subject, tenant, issuedAtMs, expiresAtMs, grants: new GrantSet(grantsFor(grants, subject)) };
  }
}

/** Reads a token without checking it. */
function decode(token: string): { header: JWSHeaderParameters; payload: JWTPayload } | undefined {
  if (token.length > MAX_TOKEN_CHARACTERS) return undefined;
  try {
    return { payload: decodeJwt(token), header: decodeProtectedHeader(token) };
  } catch {
    return undefined;
  }
}

function refusedClaim({ claim, reason }: errors.JWTClaimValidationFailed): TopicmuxError {
  if (reason === 'missing') return refusedToken(`it has no "${claim}" claim`);
  if (claim === 'aud') return refusedToken('its "aud" claim does not have the gateway\'s --jwt-audience');
  return refusedToken(`its "${claim}" claim is not a time that has come`);
}

/** `name` is a claim's whole name, which may be a URL, or else a path such as `app_metadata.tenant`. */
function textClaim(payload: JWTPayload, name: string): string {
  const path = Object.hasOwn(payload, name) ? [name] : name.split('.');
  const value = path.reduce<unknown>(
    (parent, part) => (parent instanceof Object && Object.hasOwn(parent, part) ? Reflect.get(parent, part) : undefined),
    payload,
  );
  // A larger number has lost digits in parsing, so two users could share it.
  if ((typeof value === 'string' && value !== '') || Number.isSafeInteger(value)) return String(value);
  throw refusedToken(`it needs the claim ${quote(name)}, as text or a whole number`);
}
