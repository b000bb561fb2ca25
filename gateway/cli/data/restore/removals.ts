/** Repeats in a restored store what was deleted or revoked after its backup, with the audit entries that say so. */
import { quote, TopicmuxError } from '../../../../sdk/protocol/errors.js';
import type { FactChange } from '../../../../storage/api/control.js';
import type { LaterFacts, OldFolder, RestoredStore } from '../../../../storage/tools/index.js';
import { parseFactKey } from '../../../../storage/tools/index.js';
import {
  AUDIT,
  type AuditFact,
  CORRECTIONS,
  COUNTERS,
  FACTS_PER_STEP,
  type FactSpace,
  FORMER_NAMES,
  INTENTS,
  KEYS,
  NO_TENANT,
  OPERATOR_AUDIT,
  RECEIPTS,
  REVOCATIONS,
} from '../../../core/control/facts.js';
import { type Fact, History } from './history.js';
import { repeatCorrections } from './repeat-corrections.js';
import { repeatDeletions } from './repeat-deletions.js';

/** One kind of removal. A new kind needs only a row in `REMOVALS`. */
interface Removal {
  noun: string;
  /** Whether an audit entry records one. */
  matches(entry: AuditFact): boolean;
  /** What it reads of the old folder, beside the audit trail and the counters. */
  spaces: FactSpace<unknown>[];
  /** The changes that repeat them all. It sees the control partition as the backup has it. */
  repeat(history: History, entries: Fact<AuditFact>[]): FactChange[];
  /** How many an entry records, if that can be several. Such a kind is reported only if there are any. */
  count?(entry: AuditFact): number;
}

const REMOVALS: Removal[] = [
  {
    noun: 'deletion',
    matches: ({ deletion }) => deletion === true,
    spaces: [RECEIPTS, FORMER_NAMES],
    repeat: repeatDeletions,
  },
  {
    noun: 'key revocation',
    matches: ({ action }) => action === 'keys.revoke',
    spaces: [],
    repeat: (_history, entries) =>
      entries.flatMap(({ tenant, value: { target } }) =>
        target.kind === 'apiKey' ? [KEYS.remove(tenant, target.id)] : [],
      ),
  },
  {
    noun: 'token revocation',
    matches: ({ action }) => action === 'tokens.revoke' || action === 'subjects.delete',
    spaces: [REVOCATIONS],
    repeat: (history) => [...history.facts(REVOCATIONS), ...history.raise(({ tenant }) => tenant !== NO_TENANT)],
  },
  {
    noun: 'member removal',
    matches: ({ removedMembers }) => removedMembers !== undefined,
    count: ({ removedMembers = [] }) => removedMembers.length,
    spaces: [],
    repeat: ({ restored }, entries) => {
      // A keyed hash does not tell which partition has the topic.
      const partitions = Array.from({ length: restored.partitions }, (_, index) => index);
      return entries.map(({ tenant, key, value: { removedMembers: removed = [] } }) =>
        INTENTS.set(NO_TENANT, key, { tenant, partitions, target: { kind: 'members', removed } }),
      );
    },
  },
];

export class Removals implements OldFolder {
  readonly spaces = [AUDIT, OPERATOR_AUDIT, CORRECTIONS, COUNTERS, ...REMOVALS.flatMap(({ spaces }) => spaces)].map(
    ({ name }) => name,
  );
  /** How many of each kind were repeated. */
  readonly repeated: { noun: string; count: number }[] = [];
  /** Why the old folder may not show them all. */
  readonly gaps: string[] = [];
  readonly folder: string;
  readonly #allowGaps: boolean;
  #lastEvent = 0;

  constructor(folder: string, { allowGaps }: { allowGaps: boolean }) {
    this.folder = folder;
    this.#allowGaps = allowGaps;
  }

  /** Must hear each fact of the backup. The restored store's own counter has skipped ahead. */
  noteBackupFact(key: string, json: string): void {
    const address = parseFactKey(key);
    if (address.space === COUNTERS.name && isEventCounter(address)) this.#lastEvent = JSON.parse(json);
  }

  review(later: LaterFacts, takenAt: number): void {
    this.gaps.push(...later.harms.map(({ file }) => `${file} has lost records`));
    if (this.#lacksEvents(later, takenAt)) this.gaps.push('audit entries of that time have expired or are lost');
    if (this.gaps.length === 0 || this.#allowGaps) return;
    const problem = `${quote(this.folder)} may not show every deletion and revocation since the backup`;
    const remedy = 'Use a later backup, or add --repair to repeat those that it does show.';
    throw new TopicmuxError('data_corrupt', `${problem}: ${this.gaps.join(', and ')}. Nothing was restored. ${remedy}`);
  }

  async repeat(restored: RestoredStore, later: LaterFacts): Promise<void> {
    const history = new History(restored, later.facts, this.#lastEvent);
    const trail = history.events(AUDIT);
    const kinds = REMOVALS.map((removal) => ({
      removal,
      entries: trail.filter(({ value }) => removal.matches(value)),
    }));
    const entries = kinds.flatMap((kind) => kind.entries);
    const numbers = new Set(entries.map(({ key }) => key));
    const changes = [
      ...kinds.flatMap((kind) => kind.removal.repeat(history, kind.entries)),
      ...entries,
      ...history.events(OPERATOR_AUDIT).filter(({ key }) => numbers.has(key)),
      // A restore skips ahead by the clock. Even with a wrong one, later deletions must come after these.
      ...history.raise(isEventCounter),
    ];
    for (let at = 0; at < changes.length; at += FACTS_PER_STEP) {
      await restored.control.write(changes.slice(at, at + FACTS_PER_STEP));
    }
    for (const { removal, entries: own } of kinds) {
      const count = own.reduce((sum, { value }) => sum + (removal.count?.(value) ?? 1), 0);
      if (count > 0 || !removal.count) this.repeated.push({ noun: removal.noun, count });
    }
    const { corrected, cancelled } = await repeatCorrections(history, later);
    if (corrected > 0) this.repeated.push({ noun: 'correction', count: corrected });
    if (cancelled > 0) this.repeated.push({ noun: 'cancellation', count: cancelled });
  }

  /** Every event has an audit entry, or a record of corrections, until that expires, the oldest first. */
  #lacksEvents({ facts, rolledBack }: LaterFacts, takenAt: number): boolean {
    const trail = facts.filter(
      (fact): fact is Fact<{ at: number }> =>
        (AUDIT.has(fact) || CORRECTIONS.has(fact)) && Number(fact.key) > this.#lastEvent,
    );
    const counter = facts.find((fact): fact is Fact<number> => COUNTERS.has(fact) && isEventCounter(fact));
    if (!rolledBack) return trail.length < (counter?.value ?? 0) - this.#lastEvent;
    // A rollback skips numbers, so only the time can tell.
    return trail.some(({ value, expiresAt = Infinity }) => takenAt + (expiresAt - value.at) <= Date.now());
  }
}

function isEventCounter({ tenant, key }: { tenant: number; key: string }): boolean {
  return tenant === NO_TENANT && key === 'event';
}
