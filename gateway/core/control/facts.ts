/**
 * Every kind of fact that the gateway keeps. A fact is a key and a value in the control partition, under a tenant or
 * under `NO_TENANT`. These names and shapes are a stored format.
 */
import type { AuditEntry, Grants, ReceiptTarget, TenantQuotas } from '../../../sdk/protocol/api.js';
import type { ImportState } from '../../../sdk/protocol/exact-export.js';
import type { Control, FactChange, FactRange } from '../../../storage/api/control.js';
import type { Replaced } from '../../../storage/api/corrections.js';
import type { GroupSpec } from '../../../storage/api/groups.js';
import type { MemberRemovals } from '../../../storage/api/members.js';
import type { Intent } from '../../../storage/api/partition.js';
import type { TopicSettings } from '../../../storage/api/rules.js';

export const NO_TENANT = 0;
/** How many facts one step of a scan reads, or one write of a background job changes. */
export const FACTS_PER_STEP = 256;

/** One space of the control partition, with the type of its values. */
export class FactSpace<T> {
  constructor(readonly name: string) {}

  get(control: Control, tenant: number, key: string): T | undefined {
    return control.get<T>(this.name, tenant, key);
  }

  list(control: Control, tenant: number, range: FactRange): { key: string; value: T }[] {
    return control.list<T>(this.name, tenant, range);
  }

  /** Everything in key order, a step at a time. The space may be changed between steps. */
  *scan(
    control: Control,
    tenant: number,
    range: Pick<FactRange, 'after' | 'before'> = {},
  ): Generator<{ key: string; value: T }[]> {
    for (let { after, before } = range; ; ) {
      const facts = this.list(control, tenant, { after, before, limit: FACTS_PER_STEP });
      if (facts.length > 0) yield facts;
      if (facts.length < FACTS_PER_STEP) return;
      after = facts[facts.length - 1].key;
    }
  }

  set(tenant: number, key: string, value: T, expiresAt?: number): FactChange {
    return { space: this.name, tenant, key, value, expiresAt };
  }

  remove(tenant: number, key: string): FactChange {
    return { space: this.name, tenant, key, value: undefined };
  }

  /** Calls `changed` for each durable change to this space, until the returned function is called. */
  watch(control: Control, changed: (change: FactChange & { value: T | undefined }) => void): () => void {
    return control.watch({ changed: (change) => this.has(change) && changed(change), reset: () => {} });
  }

  /** Whether a change is to this space. */
  has(change: FactChange): change is FactChange & { value: T | undefined } {
    return change.space === this.name;
  }
}

/** A key that sorts as its number does. `Number(key)` reads it back. */
export function numberKey(number: number): string {
  return String(number).padStart(15, '0');
}

export interface TenantFact {
  name: string;
  /** A random value that tokens carry, so that they do not work for a later tenant of the same name. */
  life: string;
  quotas: TenantQuotas;
  suspended: boolean;
  createdAt: number;
  /** Once set, copies of the tenant's messages may be in any partition, and every deletion goes to all of them. */
  hasDeadLetters?: boolean;
  /** Set while an exact export is being imported. The tenant takes no other write meanwhile. */
  importing?: boolean;
}

/** `id`, `tenant` and `createdAt` are from the export's first line. */
export interface ImportFact extends ImportState {
  id: string;
  tenant: string;
  createdAt: number;
}

export interface KeyFact {
  name: string | null;
  grants: Grants | null;
  /** SHA-256 of the whole key, in hex. */
  hash: string;
  createdAt: number;
}

/**
 * Its `id`, `epoch` and `revision` are the numbers of the events that created it, last moved it and last changed it.
 */
export interface GroupFact extends Omit<GroupSpec, 'tenant'> {
  /** The `from` option, as the user wrote it, that `start` was computed from. */
  from: string;
  /** The `from` that it was created with, once a seek has replaced that. */
  createdFrom?: string;
  createdAt: number;
}

export interface ViewFact {
  /** The number of the event that created it. */
  id: number;
  topics: string[];
  filter?: string;
  createdAt: number;
}

export interface KafkaMemberFact {
  id: string;
  instanceId: string | null;
  sessionTimeoutMs: number;
  rebalanceTimeoutMs: number;
}

export interface KafkaGroupFact {
  /** A random number, under which the data partitions keep its commits. */
  id: number;
  /** The keyed hash of the subject whose token made it. */
  creator?: string;
  protocolType: string;
  generation: number;
  /** When that generation began, if one has. */
  beganAt?: number;
  /** As they were then. */
  members: KafkaMemberFact[];
  /** Whether it has ever committed. */
  committed: boolean;
  usedAt: number;
}

export interface IntentFact extends Omit<Intent, 'id'> {
  partitions: number[];
}

export interface ReceiptFact {
  /** The tenant's name. Format 1 did not store it. */
  tenant?: string;
  target: ReceiptTarget;
  requestedBy: string;
  requestedAt: number;
  eraseBy: number;
  erasedAt: number | null;
  bytesReclaimed: number;
  /** Null until it is erased. Absent from a receipt of format 1, whose deletion was not counted. */
  covered?: { topics: number; messages: number } | null;
  /** When the guard on the deleted names ends. It is never shown: a restore repeats the guard from it. */
  guardUntilMs?: number;
}

export interface ErasureFact {
  tenant: number;
  partitions: number[];
  /** Whether the deletion said `erase=now`, or a later request did. */
  now: boolean;
  byToken?: boolean;
  requestedAt: number;
  eraseBy: number;
}

export interface AuditFact extends Pick<AuditEntry, 'at' | 'actor' | 'action' | 'settings'> {
  /** A topic that was configured is kept by id, and a name that must go with the tenant is kept in `LABELS`. */
  target:
    | ReceiptTarget
    | { kind: 'topicId'; partition: number; topicId: number }
    | { kind: 'policy' }
    | { kind: 'group' }
    | { kind: 'kafkaGroup' }
    | { kind: 'view' }
    | { kind: 'apiKey'; tenant: string; id: string }
    | { kind: 'connection' | 'node' | 'receipt'; id: string }
    | { kind: 'memberships'; added: number; removed: number; hash?: string };
  /** It is never shown: a restore repeats the removals from it. */
  removedMembers?: MemberRemovals['removed'];
  /** Set when there is a receipt of the same number. */
  deletion?: true;
}

/**
 * Numbers that only rise. Under no tenant: `tenant` and `event` are the last ones given out, and `erasing` is the last
 * event whose erasure has begun; `configured/<partition>` is the last change of settings there that has an audit
 * entry, and `corrected/<partition>` the last note of corrections there that has been recorded.
 * Under a tenant, `revocation` counts revocations by subject; `lastRevocation` is the number of the last
 * one, and `revocationEnd` is when that expires. `lastRevocationAt` is the time of the last one that covered all of
 * a subject's tokens.
 */
export const COUNTERS = new FactSpace<number>('counter');
/** Maps a tenant's name to its id, under `NO_TENANT`. */
export const NAMES = new FactSpace<number>('name');
/** The same for a deleted tenant, while its receipts last. */
export const FORMER_NAMES = new FactSpace<number>('former');
/** One for each tenant, with the empty key. */
export const TENANTS = new FactSpace<TenantFact>('tenant');
/** By key id. */
export const KEYS = new FactSpace<KeyFact>('key');
/**
 * By a subject's keyed hash, or that and a key id: the `revocation` count below which its tokens are void. Under `#`
 * and a count is that revocation's marker. Keys with `@` hold the same as times; see `auth/subject-revocations.ts`.
 */
export const REVOCATIONS = new FactSpace<number>('revocation');
/** By pattern. */
export const POLICIES = new FactSpace<TopicSettings>('policy');
/** By name. Each data partition keeps its own part of a group's progress. */
export const GROUPS = new FactSpace<GroupFact>('group');
/** By name. */
export const VIEWS = new FactSpace<ViewFact>('view');
/** By name: the groups of Kafka's clients. */
export const KAFKA_GROUPS = new FactSpace<KafkaGroupFact>('kafkagroup');
/** With the empty key: how far the tenant's last import of an exact export has got. */
export const IMPORTS = new FactSpace<ImportFact>('import');
/** What that import moves to `GROUPS` and `POLICIES` when it is complete. */
export const IMPORTED_GROUPS = new FactSpace<GroupFact>('importgroup');
export const IMPORTED_POLICIES = new FactSpace<TopicSettings>('importpolicy');
/** Under no tenant, by event number, until every partition that it names has carried it out. */
export const INTENTS = new FactSpace<IntentFact>('intent');
/** Under no tenant, by event number, until the receipt says `erased` and that has been announced. */
export const ERASURES = new FactSpace<ErasureFact>('erasure');
/** By event number. */
export const RECEIPTS = new FactSpace<ReceiptFact>('receipt');
/** By event number. */
export const AUDIT = new FactSpace<AuditFact>('audit');
/** By event number: what some corrections deleted. Such an event has no audit entry, and lasts as long as one. */
export const CORRECTIONS = new FactSpace<Omit<Replaced, 'tenant'>>('correction');
/** How many bytes of receipts and audit entries the tenant (the empty key) or a subject (its actor) had at `at`. */
export const BALANCES = new FactSpace<{ bytes: number; at: number }>('balance');
/** By event number: the pattern, group or view that an audit entry is about. */
export const LABELS = new FactSpace<string>('label');
/** Under no tenant, by event number: the tenant of each receipt or audit entry that the operator also sees. */
export const OPERATOR_RECEIPTS = new FactSpace<number>('opreceipt');
export const OPERATOR_AUDIT = new FactSpace<number>('opaudit');

/** What is cleared when a tenant is deleted. Its receipts and audit entries stay until they expire. */
export const TENANT_SPACES: FactSpace<unknown>[] = [
  COUNTERS,
  KEYS,
  REVOCATIONS,
  POLICIES,
  GROUPS,
  KAFKA_GROUPS,
  VIEWS,
  LABELS,
  BALANCES,
  IMPORTS,
  IMPORTED_GROUPS,
  IMPORTED_POLICIES,
];
