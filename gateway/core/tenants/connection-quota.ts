/**
 * Counts connections, and admits a new one only within its tenant's quota.
 *
 * Invariant: in a cluster, a connection counts as *opening* here before the other nodes are asked for their counts. Of
 * those that open together, the last therefore sees all the others, and so they cannot pass a quota together.
 */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { sleep, systemClock } from '../../../storage/api/clock.js';
import { type Party, type Scopes, scopesOf } from '../../scheduling/party.js';
import { Tally } from '../../scheduling/tally.js';

/** Connections that compete for the last places try again, after a random pause whose limit doubles each time. */
const ATTEMPTS = 9;
const FIRST_PAUSE_MS = 10;

export const HOLDERS: Record<keyof Scopes, string> = {
  tenant: 'The tenant has reached its quota',
  tokens: "The tenant's tokens have reached their share",
  subject: "The token's subject has reached its share",
};

/** One node's counts in the scopes that a party lies in. */
export interface ConnectionCounts {
  open: Scopes;
  opening: Scopes;
}

type CountElsewhere = (party: Party) => Promise<ConnectionCounts[]>;

export class ConnectionQuota {
  readonly #open = new Tally();
  readonly #opening = new Tally();
  readonly #countElsewhere: CountElsewhere | undefined;

  constructor(countElsewhere: CountElsewhere | undefined) {
    this.#countElsewhere = countElsewhere;
  }

  get total(): number {
    return this.#open.total;
  }

  countsOf(party: Party): ConnectionCounts {
    return { open: this.#open.of(party), opening: this.#opening.of(party) };
  }

  /** Rejects with `quota_exceeded`. Calling the result, even twice, releases the connection once. */
  async admit(party: Party, allowed: Scopes): Promise<() => void> {
    const isLimited = scopesOf(party).some((scope) => allowed[scope] < Infinity);
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      if (attempt > 0) await sleep(systemClock, Math.random() * FIRST_PAUSE_MS * 2 ** (attempt - 1));
      const counts = [this.countsOf(party)];
      if (!hasRoom(party, allowed, counts)) continue;
      if (isLimited && this.#countElsewhere) {
        this.#opening.count(party, 1);
        try {
          counts.push(...(await this.#countElsewhere(party)));
        } finally {
          this.#opening.count(party, -1);
        }
      }
      if (hasRoom(party, allowed, counts)) return this.#count(party);
    }
    throw new TopicmuxError('unavailable', "Too many of the tenant's connections are opening at once. Try again.");
  }

  #count(party: Party): () => void {
    this.#open.count(party, 1);
    let released = false;
    return () => {
      if (!released) this.#open.count(party, -1);
      released = true;
    };
  }
}

/** Throws if the open connections leave no room. False if only those that are opening may leave none. */
function hasRoom(party: Party, allowed: Scopes, counts: ConnectionCounts[]): boolean {
  const sum = (kind: keyof ConnectionCounts, scope: keyof Scopes): number =>
    counts.reduce((total, each) => total + each[kind][scope], 0);
  const full = scopesOf(party).find((scope) => sum('open', scope) >= allowed[scope]);
  if (!full) return scopesOf(party).every((scope) => sum('open', scope) + sum('opening', scope) < allowed[scope]);
  const message = `${HOLDERS[full]} of ${allowed[full]} connections. Close one, or have the quota raised.`;
  throw new TopicmuxError('quota_exceeded', message);
}
