/**
 * After a restore or a repair, the counters may be behind numbers that were already given out. Partitions would take a
 * new deletion for an old one, a new tenant would get a lost one's id, and a revocation would miss a lost token.
 *
 * The new values come from the clock, so that a second restore of the same backup also skips the first one's numbers.
 */
import type { Control, FactChange } from '../../../storage/api/control.js';
import { COUNTERS, NAMES, NO_TENANT } from './facts.js';

/** The highest average rates that a store can keep up. Events then fit 48 bits, and tenants 32, until after 2150. */
const EVENTS_PER_MS = 64;
const TENANTS_PER_MS = 1 / 1000;
/** How far a counter skips if it is already ahead of the value that the clock gives. */
const LEAST_STEP = 2 ** 16;

export async function skipLostNumbers(control: Control, sinceEpochMs: number): Promise<void> {
  const skip = (tenant: number, counter: string, perMs: number): FactChange => {
    const value = COUNTERS.get(control, tenant, counter) ?? 0;
    const byClock = Math.floor(sinceEpochMs * perMs);
    return COUNTERS.set(tenant, counter, Math.max(byClock, value + LEAST_STEP));
  };
  await control.write([skip(NO_TENANT, 'event', EVENTS_PER_MS), skip(NO_TENANT, 'tenant', TENANTS_PER_MS)]);
  for (const names of NAMES.scan(control, NO_TENANT)) {
    await control.write(names.map(({ value: tenant }) => skip(tenant, 'revocation', EVENTS_PER_MS)));
  }
}
