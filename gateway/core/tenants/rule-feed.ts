/**
 * Pushes tenants, their policies and their views' names to storage: all of them at first, and then each change once it
 * is durable.
 */
import type { Control, FactChange } from '../../../storage/api/control.js';
import type { RuleChange } from '../../../storage/api/rules.js';
import { POLICIES, TENANTS, VIEWS } from '../control/facts.js';

function ruleChangeOf(change: FactChange): RuleChange | undefined {
  const { tenant, key } = change;
  if (POLICIES.has(change)) return { kind: 'policy', tenant, pattern: key, settings: change.value };
  if (VIEWS.has(change)) return { kind: 'view', tenant, name: key, exists: change.value !== undefined };
  if (!TENANTS.has(change)) return undefined;
  const limits = change.value && {
    name: change.value.name,
    importing: change.value.importing,
    maxTopics: change.value.quotas.topics ?? undefined,
    maxStoredBytes: change.value.quotas.storedBytes ?? undefined,
  };
  return { kind: 'tenant', tenant, limits };
}

export function feedRules(control: Control, push: (change: RuleChange) => void): void {
  const changed = (change: FactChange): void => {
    const rule = ruleChangeOf(change);
    if (rule) push(rule);
  };
  const pushAll = (): void => {
    // Everything is read first. If a read failed halfway, the partitions would take the other tenants for deleted.
    const rules = [TENANTS, POLICIES, VIEWS].flatMap(({ name }) => control.mapAll(name, ruleChangeOf));
    push({ kind: 'clear' });
    for (const rule of rules) if (rule) push(rule);
  };
  const reset = (): void => {
    try {
      pushAll();
    } catch {
      // Storage has reported the failure, and resets again when it has reopened the control partition.
    }
  };
  pushAll();
  control.watch({ changed, reset });
}
