/** The facts that groups keep in a data partition. These keys are a stored format. */

import { ALL_TENANTS, type GroupSpec } from '../../api/groups.js';
import { sortable } from '../../platform/numbers.js';
import { factKey } from '../../state/fact-keys.js';

/**
 * Under an epoch: `scan`, `topics/<chunk>`, and, where dead letters are stored, `letters/<source partition>`,
 * `queue/<id>/<sequence>` and `redriven/<topic id>[/<offset>]`. A group over all tenants also has `behind/<tenant>`,
 * and keeps `letters/`, `queue/` and `redriven/` under `tenants/<tenant>/`.
 */
export const PROGRESS = 'group';
/** Under an epoch, by sequence: the text of a message's last nack. */
export const REASONS = 'reason';
/** Under no tenant, by `<tenant>/` or `<tenant>/<group>/`: the epoch below which facts are yet to be removed. */
export const STALE = factKey('stalegroup', 0);

export function groupPart(id: number): string {
  return `${sortable(id)}/`;
}

export function epochScope(space: string, { tenant, id, epoch }: GroupSpec): string {
  return factKey(space, tenant, `${groupPart(id)}${sortable(epoch)}/`);
}

/** Where a group keeps the facts that are about one tenant. */
export function tenantScope(group: GroupSpec, tenant: number): string {
  return epochScope(PROGRESS, group) + (group.tenant === ALL_TENANTS ? `tenants/${tenant}/` : '');
}

/** Holds a dead-letter topic's floor: the offset below which nothing is left to redrive. Later letters lie under it. */
export function redrivenKey(group: GroupSpec, tenant: number, topicId: number): string {
  return `${tenantScope(group, tenant)}redriven/${sortable(topicId)}`;
}

export function reasonKey(group: GroupSpec, sequence: number): string {
  return epochScope(REASONS, group) + sortable(sequence);
}

/** Holds the id of the tenant's last deletion that the partition has carried out. */
export function fenceKey(tenant: number): string {
  return factKey('deleted', tenant);
}
