/** Keeps a tenant's totals of traffic when its messages go, and removes them when the tenant does. */
import type { Uses } from '../../engine/parts.js';
import { factKey } from '../../state/fact-keys.js';
import { TrafficSpace } from '../../state/tallies.js';

type Parts = Uses<'state' | 'journal'>;

export function logPublished({ state, journal }: Parts, tenant: number): void {
  journal.putFact(factKey(TrafficSpace.Published, tenant), state.tallies.published(tenant));
}

export function deleteTraffic(parts: Parts, tenant: number): void {
  const { state, journal } = parts;
  // A replay learns that the total is gone only from the deletion of a fact that holds it.
  if (state.tallies.published(tenant).messages > 0) logPublished(parts, tenant);
  journal.deleteFact(factKey(TrafficSpace.Published, tenant));
  journal.deleteFact(factKey(TrafficSpace.Delivered, tenant));
}
