/** Finds out whether a worker holds a message of some topics, which makes a deletion of them ask for `force`. */
import { covers, hasWildcard } from '../../../sdk/protocol/names.js';
import { unlessDamaged } from '../../api/failures.js';
import { BEHIND } from '../../erasure/deletion/lifetimes.js';
import { Backlog, type BacklogParts } from './backlog.js';
import type { LoadedGroup } from './loaded-group.js';

const DELIVERIES_PER_SLICE = 512;

export async function findLeased(
  parts: BacklogParts,
  groups: LoadedGroup[],
  tenant: number,
  pattern: string,
): Promise<string | undefined> {
  const { view } = parts;
  if (groups.length === 0) return undefined;
  const named = hasWildcard(pattern) ? undefined : { state: await view.describe(tenant, pattern) };
  const held = groups.flatMap((group) => {
    if (group.closed) return [];
    return named
      ? (group.progress.ledger.topics.get(named.state?.topicId ?? 0)?.held ?? [])
      : [...group.leases.all()].filter(({ topic }) => topic.tenant === tenant);
  });
  for (let first = 0; first < held.length; first += DELIVERIES_PER_SLICE) {
    const found = await view.slice(tenant, () => {
      const backlog = new Backlog(parts);
      for (const { sequence, lease } of held.slice(first, first + DELIVERIES_PER_SLICE)) {
        const record = lease && unlessDamaged(() => backlog.message(sequence), undefined);
        if (record === BEHIND) return BEHIND;
        if (record && covers(pattern, record.name)) return record.name;
      }
      return undefined;
    });
    if (found !== undefined) return found;
  }
  return undefined;
}
