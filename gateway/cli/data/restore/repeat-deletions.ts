/**
 * Repeats the deletions of topics, messages and tenants in a restored store. Each is left as a crash just after its
 * commit would leave it, under its own number and so under its own receipt. The first start then carries it out before
 * it serves, and erases at once.
 *
 * Invariant: all that a backup holds is older than these deletions, so each covers all that it matches there. None
 * reaches an offset that the backup had not given out, because that will belong to another message.
 */
import { parseGeneration } from '../../../../sdk/protocol/names.js';
import type { FactChange } from '../../../../storage/api/control.js';
import type { DeletionTarget } from '../../../../storage/api/partition.js';
import {
  ERASURES,
  FORMER_NAMES,
  INTENTS,
  NAMES,
  NO_TENANT,
  OPERATOR_RECEIPTS,
  RECEIPTS,
  type ReceiptFact,
  TENANTS,
} from '../../../core/control/facts.js';
import { partitionsToReach } from '../../../core/deletions/deletions.js';
import { forgettingOf } from '../../../core/members/forget.js';
import type { History } from './history.js';

export function repeatDeletions(history: History): FactChange[] {
  const receipts = history.events(RECEIPTS);
  const nextOffsets = history.restored.nextOffsets(
    receipts.flatMap(({ value: { target } }) => ('offset' in target || 'before' in target ? [target.generation] : [])),
  );
  const formerNames = new Map(history.facts(FORMER_NAMES).map(({ key, expiresAt }) => [key, expiresAt]));
  return receipts.flatMap(({ tenant, key, value: receipt }) => {
    const { target, requestedAt, eraseBy } = receipt;
    const partitions = partitionsToReach(history.restored.control, history.restored.partitions, tenant, target);
    const changes = [
      RECEIPTS.set(tenant, key, { ...receipt, erasedAt: null, bytesReclaimed: 0, covered: null }),
      ERASURES.set(NO_TENANT, key, { tenant, partitions, now: true, requestedAt, eraseBy }),
      INTENTS.set(NO_TENANT, key, { tenant, partitions, target: intentOf(receipt, nextOffsets) }),
    ];
    if (target.kind !== 'tenant') return changes;
    return [
      ...changes,
      TENANTS.remove(tenant, ''),
      NAMES.remove(NO_TENANT, target.tenant),
      FORMER_NAMES.set(NO_TENANT, target.tenant, tenant, formerNames.get(target.tenant) ?? eraseBy),
      OPERATOR_RECEIPTS.set(NO_TENANT, key, tenant),
    ];
  });
}

function intentOf({ target, guardUntilMs = 0 }: ReceiptFact, nextOffsets: Map<string, number>): DeletionTarget {
  if (target.kind === 'tenant') return { kind: 'tenant' };
  if (target.kind === 'pattern') return { ...target, guardUntilMs };
  if (target.kind === 'subject') return forgettingOf(target);
  if ('hash' in target) return target;
  const { topic, generation } = target;
  const { topicId } = parseGeneration(generation);
  if (target.kind === 'topic') return { ...target, topicId, guardUntilMs };
  const range = target.kind === 'message' ? [target.offset, target.offset + 1] : [0, target.before];
  const [start, end] = range.map((offset) => Math.min(offset, nextOffsets.get(generation) ?? 0));
  return { kind: target.kind, topic, topicId, generation, start, end };
}
