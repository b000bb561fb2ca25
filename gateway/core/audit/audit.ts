/**
 * Who created, changed or deleted what.
 *
 * Invariant: a change to the control partition and its audit entry are one write, so neither exists without the other.
 * A topic's own settings are in another partition: `configurations.ts` keeps the same promise for them.
 */
import type { AuditEntry } from '../../../sdk/protocol/api.js';
import type { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { formatGeneration } from '../../../sdk/protocol/names.js';
import type { FactChange } from '../../../storage/api/control.js';
import type { Author } from '../../../storage/api/partition.js';
import type { Caller } from '../api/caller.js';
import type { Services } from '../api/services.js';
import {
  AUDIT,
  type AuditFact,
  COUNTERS,
  LABELS,
  NO_TENANT,
  numberKey,
  OPERATOR_AUDIT,
  TENANTS,
} from '../control/facts.js';
import type { EventRef, IdCipher } from '../control/id-cipher.js';
import { missingTenant } from '../tenants/tenants.js';
import type { AuditAllowance } from './allowance.js';

export interface AuditEvent extends Omit<AuditFact, 'at' | 'actor'> {
  /** The tenant that it is about, if not the caller's own. */
  tenant?: number;
  /** The policy's pattern or the name of the group or view. It is kept apart, to be erased with the tenant. */
  label?: string;
}

/**
 * Writes, from any node, the entry for a change that cannot be in the same write. Call it after the checks and before
 * the change, so that no change lacks its entry.
 */
export type AuditAhead = (caller: Caller, entry: AuditEvent) => Promise<void>;

/** Who made a change, in which tenant, and when. */
type Occasion = Author & Pick<EventRef, 'tenant' | 'at'>;
type Prepared = { event: EventRef; changes: FactChange[] };
type Parts = Pick<Services, 'config' | 'clock' | 'store'> & { cipher: IdCipher; allowance: AuditAllowance };

/** What an entry or a receipt counts for beside its text: its key, its times and its actor. */
const ENTRY_BYTES = 128;
/**
 * These are allowed past the allowance. Each removes something that exists, so their number is bounded. That is not so
 * for Kafka groups, which any commit creates again.
 */
const REMOVALS = new Set(['policies.delete', 'groups.delete', 'views.delete', 'deletions.erase']);

export function authorOf({ actor, kind }: Caller): Author {
  return { actor, byToken: kind === 'token' };
}

/** A deletion counts twice, because its receipt holds the same text as its audit entry. */
function bytesOf(entry: AuditEvent): number {
  return (ENTRY_BYTES + Buffer.byteLength(JSON.stringify(entry))) * (entry.deletion ? 2 : 1);
}

export class Audit {
  readonly #parts: Parts;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /**
   * Writes the entry and the changes, and resolves when they are durable. The write is made before this returns, so
   * what the caller read since its last `await` still holds.
   */
  async commit(caller: Caller, entry: AuditEvent, changesOf: (event: EventRef) => FactChange[]): Promise<EventRef> {
    const { event, changes } = this.prepare(caller, entry);
    await this.#parts.store.control.write([...changesOf(event), ...changes]);
    return event;
  }

  /** Numbers the event, and gives the changes that store its entry. Write them before the next `await`. */
  prepare(caller: Caller, entry: AuditEvent): Prepared {
    caller.assertValid();
    const { allowance, clock, store } = this.#parts;
    const { id, name } = caller.tenant;
    // A fact written behind a tenant's deletion would never be cleared.
    if (entry.tenant === undefined && !TENANTS.get(store.control, id, '')) throw missingTenant(name);
    const refusal = this.shortage(caller, entry);
    if (entry.action === 'tokens.revoke') allowance.admitRevocation(id, authorOf(caller));
    else if (refusal && !entry.deletion && !REMOVALS.has(entry.action)) throw refusal;
    return this.#prepare({ ...authorOf(caller), tenant: entry.tenant ?? id, at: clock.now() }, entry);
  }

  /** Returns the error to give if the entry does not fit. For a token over its allowance, it throws that error. */
  shortage(caller: Caller, entry: AuditEvent): TopicmuxError | undefined {
    return this.#parts.allowance.check(caller.tenant.id, authorOf(caller), bytesOf(entry), entry.deletion === true);
  }

  /** Writes the entry for a change that a data partition has already made, whatever has happened since. */
  async record(made: Occasion, entry: AuditEvent, changes: FactChange[]): Promise<void> {
    await this.#parts.store.control.write([...changes, ...this.#prepare(made, entry).changes]);
  }

  #prepare(made: Occasion, whole: AuditEvent): Prepared {
    const { allowance, config, store } = this.#parts;
    const { tenant, label, ...entry } = whole;
    const number = (COUNTERS.get(store.control, NO_TENANT, 'event') ?? 0) + 1;
    const event = { tenant: made.tenant, number, at: made.at };
    const key = numberKey(number);
    const expiresAt = event.at + config.receiptRetentionMs;
    const changes = [
      ...allowance.charge(event.tenant, made, bytesOf(whole)),
      COUNTERS.set(NO_TENANT, 'event', number),
      AUDIT.set(event.tenant, key, { ...entry, at: event.at, actor: made.actor }, expiresAt),
    ];
    if (label !== undefined) changes.push(LABELS.set(event.tenant, key, label, expiresAt));
    if (tenant !== undefined) changes.push(OPERATOR_AUDIT.set(NO_TENANT, key, tenant, expiresAt));
    return { event, changes };
  }

  /** The entries as the API shows them, with the names that still exist filled in. */
  async present(entries: { event: EventRef; value: AuditFact }[]): Promise<AuditEntry[]> {
    const { store, cipher } = this.#parts;
    const names = await this.#topicNames(entries);
    return entries.map(({ event, value: { at, actor, action, target, settings, deletion } }) => {
      const id = cipher.eventId(event);
      const label = (): string | null => LABELS.get(store.control, event.tenant, numberKey(event.number)) ?? null;
      const shown = (): AuditEntry['target'] => {
        if (target.kind === 'policy') return { kind: 'policy', pattern: label() };
        if (target.kind === 'group' || target.kind === 'kafkaGroup') return { kind: target.kind, group: label() };
        if (target.kind === 'view') return { kind: 'view', view: label() };
        if (target.kind !== 'topicId') return target;
        const generation = formatGeneration(target.partition, target.topicId);
        return { kind: 'topic', topic: names.get(generation) ?? null, generation };
      };
      return { id, at, actor, action, target: shown(), receipt: deletion && id, settings };
    });
  }

  /** Maps generations to topic names. All the entries about topics on one page belong to one tenant. */
  async #topicNames(entries: { event: EventRef; value: AuditFact }[]): Promise<Map<string, string | undefined>> {
    const topics = entries.flatMap(({ event, value: { target } }) =>
      target.kind === 'topicId' ? [{ ...target, tenant: event.tenant }] : [],
    );
    const names = new Map<string, string | undefined>();
    for (const partition of this.#parts.store.partitions) {
      const ids = topics.filter((topic) => topic.partition === partition.index).map(({ topicId }) => topicId);
      const found = ids.length > 0 ? await partition.namesOf(topics[0].tenant, ids) : [];
      for (const [index, id] of ids.entries()) names.set(formatGeneration(partition.index, id), found[index]);
    }
    return names;
  }
}
