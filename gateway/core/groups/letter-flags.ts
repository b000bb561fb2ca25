/** Once a tenant may have dead letters, copies of its messages may be in any partition, so its deletions go to all. */
import type { Control, FactChange } from '../../../storage/api/control.js';
import { ALL_TENANTS } from '../../../storage/api/groups.js';
import { COUNTERS, NO_TENANT, TENANTS } from '../control/facts.js';

/** The counter that is 1 once a group over all tenants has had a dead-letter topic. */
const EVERY_TENANT = 'deadLetters';

export function mayHaveDeadLetters(control: Control, tenant: number): boolean {
  return TENANTS.get(control, tenant, '')?.hasDeadLetters || COUNTERS.get(control, NO_TENANT, EVERY_TENANT) === 1;
}

/** The changes to write with a definition that has a dead-letter topic. */
export function noteDeadLetters(control: Control, tenant: number): FactChange[] {
  if (tenant === ALL_TENANTS) return [COUNTERS.set(NO_TENANT, EVERY_TENANT, 1)];
  const owner = TENANTS.get(control, tenant, '');
  return owner && !owner.hasDeadLetters ? [TENANTS.set(tenant, '', { ...owner, hasDeadLetters: true })] : [];
}
