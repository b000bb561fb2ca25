/**
 * Groups over all tenants. They are kept under `ALL_TENANTS`, apart from each tenant's own groups, so a tenant can
 * neither learn of their names nor take one over.
 */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Control } from '../../../storage/api/control.js';
import type { GroupName } from '../../../storage/api/dead-letters.js';
import { ALL_TENANTS } from '../../../storage/api/groups.js';
import type { Caller } from '../api/caller.js';
import { invalidRequest } from '../api/errors.js';
import type { AuditEvent } from '../audit/audit.js';
import { Identity } from '../auth/identity.js';
import { GROUPS, TENANTS } from '../control/facts.js';
import { checkGroupName } from './definition.js';

/** Whether the name can mean a group over all tenants. The admin key acts only within a tenant that it has named. */
export function reachesAcross(caller: Caller, name: string): boolean {
  if (caller.kind === 'admin') return Identity.of(caller).operator === true;
  return caller.allows('consumeAcrossTenants', name);
}

/** Checks the name and the caller's grant for it, and says which group it means. That group may not exist. */
export function addressOf(control: Control, caller: Caller, text: string): GroupName {
  const name = checkGroupName(text);
  if (reachesAcross(caller, name) && (GROUPS.get(control, ALL_TENANTS, name) || !caller.allows('consume', name))) {
    return { tenant: ALL_TENANTS, name };
  }
  caller.require('consume', [name]);
  return { tenant: caller.tenant.id, name };
}

export function requireOperator(caller: Caller): void {
  if (caller.kind !== 'admin') {
    throw new TopicmuxError('forbidden', 'Only the admin key can define or delete a group over all tenants.');
  }
  if (!Identity.of(caller).operator) {
    throw invalidRequest('A group over all tenants belongs to no tenant. Send the request without naming one.');
  }
}

/** The group that a definition is for. It may not turn a group into one of the other kind, nor hide one. */
export function addressToDefine(control: Control, caller: Caller, text: string, across: boolean): GroupName {
  if (across) requireOperator(caller);
  const address = addressOf(control, caller, text);
  const { name } = address;
  if (across === (address.tenant === ALL_TENANTS)) return address;
  if (!across) requireOperator(caller);
  if (!GROUPS.get(control, address.tenant, name)) return { tenant: ALL_TENANTS, name };
  const cause = across
    ? 'belongs to the tenant "default". Choose another name'
    : 'is over all tenants. Repeat "tenants": "*" to change it';
  throw new TopicmuxError('conflict', `The group ${quote(name)} ${cause}, or delete it first.`);
}

/** What is done to a group over all tenants is in no tenant's audit trail. Only the admin key sees it. */
export function auditEntryOf({ tenant, name }: GroupName, action: string, settings?: object): AuditEvent {
  return {
    tenant: tenant === ALL_TENANTS ? tenant : undefined,
    action,
    target: { kind: 'group' },
    label: name,
    settings,
  };
}

/** The name of each item's tenant. Undefined for one that has been deleted, or that this node has yet to hear of. */
export function tenantNames(control: Control, items: readonly { tenant: number }[]): (string | undefined)[] {
  const names = new Map<number, string | undefined>();
  return items.map(({ tenant }) => {
    if (!names.has(tenant)) names.set(tenant, TENANTS.get(control, tenant, '')?.name);
    return names.get(tenant);
  });
}
