/**
 * After a restore or a repair the counters may be behind numbers that the world has seen. Partitions would take a new
 * deletion for an old one, a new tenant would answer to a lost one's id, and a revocation would miss a lost token.
 *
 * The new values come from the clock, so that restoring the same backup again gets past the first restore too.
 */
import type { Control, FactChange } from '../../../storage/api/control.js';
import { COUNTERS, NAMES, NO_TENANT } from './facts.js';

/** Averages over a store's whole life. Events then fit 48 bits, and tenants 32, until past the year 2150. */
const EVENTS_PER_MS = 64;
const TENANTS_PER_MS = 1 / 1000;
/** For a counter that is ahead of the clock. */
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
