/**
 * An outbox of the changes made to topics' own settings. Each is logged in the same commit as its change, and kept
 * until the audit trail has it. It holds no topic's name, so erasure need not look here.
 */

import type { Configuration } from '../../api/partition.js';
import type { Uses } from '../../engine/parts.js';
import { fromSortable, sortable } from '../../platform/numbers.js';
import { factKey } from '../../state/fact-keys.js';

type Parts = Uses<'log' | 'state' | 'journal' | 'writable'>;

const SCOPE = factKey('configured', 0);

export function noteConfiguration({ state, journal }: Parts, change: Omit<Configuration, 'number' | 'at'>): void {
  journal.putFact(SCOPE + sortable(state.sequence + 1), { ...change, at: journal.now() });
}

export function takeConfigurations(parts: Parts, recorded: number, limit: number): Configuration[] {
  const { state, journal, log } = parts;
  const done = parts.writable ? state.facts.list(SCOPE, { before: sortable(recorded + 1), limit: 2 * limit }) : [];
  for (const { key } of done) journal.deleteFact(SCOPE + key);
  const durable = { after: sortable(recorded), before: sortable(log.sequence + 1), limit };
  return state.facts
    .list<Omit<Configuration, 'number'>>(SCOPE, durable)
    .map(({ key, value }) => ({ ...value, number: fromSortable(key) }));
}
