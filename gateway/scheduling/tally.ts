/** Counts what parties hold, such as connections, in each scope that they lie in. A count of 0 takes no memory. */
import { type Party, type Scopes, scopeName, scopesOf } from './party.js';

/** Changes one count in a map that keeps no zeros. */
export function addCount(counts: Map<string, number>, name: string, amount: number): void {
  const count = (counts.get(name) ?? 0) + amount;
  if (count === 0) counts.delete(name);
  else counts.set(name, count);
}

export class Tally {
  total = 0;
  readonly #counts = new Map<string, number>();

  /** A negative amount gives back. */
  count(party: Party, amount: number): void {
    this.total += amount;
    for (const scope of scopesOf(party)) addCount(this.#counts, scopeName(party, scope), amount);
  }

  /** Keys are counted only in the tenant's scope, so their other two counts are 0. */
  of(party: Party): Scopes {
    const counts = { tenant: 0, tokens: 0, subject: 0 };
    for (const scope of scopesOf(party)) counts[scope] = this.#counts.get(scopeName(party, scope)) ?? 0;
    return counts;
  }
}
