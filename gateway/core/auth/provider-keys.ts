/**
 * An identity provider's public keys, fetched when they are needed.
 *
 * Invariant: the provider gets one request at a time, with a pause after each, whatever tokens arrive. `jose` pauses
 * only after a fetch that succeeded, so its own schedule is turned off and this class says when to fetch.
 */
import { type CryptoKey, createRemoteJWKSet, errors, type JWSHeaderParameters } from 'jose';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Clock } from '../../../storage/api/clock.js';
import type { Log } from '../api/services.js';

const PAUSE_MS = 5000;
/** A key that the provider withdraws stops working within this time. */
const REFRESH_AFTER_MS = 600_000;
/** While the provider is unreachable, its last keys are used until they are this old. */
const MAX_AGE_MS = 3_600_000;

export class ProviderKeys {
  readonly #remote: ReturnType<typeof createRemoteJWKSet>;
  readonly #clock: Clock;
  readonly #log: Log;
  /** Times are on the monotonic clock. */
  #fetchedAtMs = -Infinity;
  #pausedUntilMs = -Infinity;
  #fetching: Promise<void> | undefined;
  #failing = false;

  constructor(url: string, clock: Clock, log: Log) {
    this.#remote = createRemoteJWKSet(new URL(url), { cacheMaxAge: Infinity, cooldownDuration: Infinity });
    this.#clock = clock;
    this.#log = log;
  }

  /**
   * Makes sure that the keys are recent enough to use, or throws `unavailable`. The number that it returns changes with
   * each fetch, so a signature that was checked under the same number is still good.
   */
  async current(): Promise<number> {
    if (this.#ageMs > REFRESH_AFTER_MS) {
      const fetched = this.#fetch();
      // A provider that hangs must not delay every request for as long as the old keys will do.
      if (!this.#failing || this.#ageMs > MAX_AGE_MS) await fetched;
      if (this.#ageMs > MAX_AGE_MS) throw unreachable();
    }
    return this.#fetchedAtMs;
  }

  /** The keys that may have signed a token with this header. Call `current` first. */
  async find(header: JWSHeaderParameters): Promise<CryptoKey[]> {
    const known = await this.#matching(header);
    if (known.length > 0) return known;
    await this.#fetch();
    if (this.#failing) throw unreachable();
    return this.#matching(header);
  }

  get #ageMs(): number {
    return this.#clock.monotonic() - this.#fetchedAtMs;
  }

  async #matching(header: JWSHeaderParameters): Promise<CryptoKey[]> {
    const keys: CryptoKey[] = [];
    try {
      keys.push(await this.#remote(header));
    } catch (error) {
      // Any other error means that there is no such key, or none that can be used.
      if (error instanceof errors.JWKSMultipleMatchingKeys) for await (const key of error) keys.push(key);
    }
    return keys;
  }

  /** Starts a fetch unless one is under way or has just ended. It never rejects. */
  #fetch(): Promise<void> | undefined {
    if (this.#clock.monotonic() >= this.#pausedUntilMs) this.#fetching ??= this.#reload();
    return this.#fetching;
  }

  async #reload(): Promise<void> {
    try {
      await this.#remote.reload();
      this.#fetchedAtMs = this.#clock.monotonic();
      if (this.#failing) this.#log.info("Fetched the identity provider's keys again");
      this.#failing = false;
    } catch (error) {
      if (!this.#failing) this.#log.warn("Could not fetch the identity provider's keys from --jwt-jwks-url", { error });
      this.#failing = true;
    }
    this.#pausedUntilMs = this.#clock.monotonic() + PAUSE_MS;
    this.#fetching = undefined;
  }
}

function unreachable(): TopicmuxError {
  return new TopicmuxError('unavailable', "The gateway cannot fetch the identity provider's keys. Try again shortly.");
}
