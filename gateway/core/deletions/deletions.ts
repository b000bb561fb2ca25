/**
 * The steps that every deletion shares.
 *
 * Invariant: one write to the control partition holds the intent, the receipt, the promise to erase and the audit
 * entry. Before it is durable nothing has happened; after it, everything will, whatever crashes.
 */
import type { Receipt, ReceiptTarget } from '../../../sdk/protocol/api.js';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Control, FactChange } from '../../../storage/api/control.js';
import type { DeletionTarget } from '../../../storage/api/partition.js';
import type { Caller } from '../api/caller.js';
import { toTopicmuxError } from '../api/errors.js';
import type { AuditEvent } from '../audit/audit.js';
import type { ControlPlane } from '../control/control-plane.js';
import { ERASURES, NO_TENANT, numberKey, OPERATOR_RECEIPTS, RECEIPTS, type ReceiptFact } from '../control/facts.js';
import type { EventRef } from '../control/id-cipher.js';
import { mayHaveDeadLetters } from '../groups/letter-flags.js';
import type { OperationResult } from '../operations/operation.js';
import { missingTopic } from '../topics/operations.js';
import { partitionsHolding } from './intents.js';
import { patternsOf } from './receipts.js';

/** Past the allowance, a deletion's receipt must not be much larger than the smallest thing that it can remove. */
const MAX_TARGET_CHARACTERS_WHEN_SHORT = 2048;

export interface Deletion {
  /** The operation's name, for the audit trail. */
  action: string;
  /** As the receipt shows it. */
  target: ReceiptTarget;
  /** As the partitions carry it out. */
  intent: DeletionTarget;
  erase: 'now' | undefined;
  /** When a whole tenant goes: its id. */
  offboarding?: number;
  /** Other facts that change in the same write. */
  changesOf?(event: EventRef): FactChange[];
}

export function requireDeletionAllowed({ config }: Pick<ControlPlane, 'config'>): void {
  if (config.allowDelete) return;
  throw new TopicmuxError('deletion_disabled', 'This gateway refuses deletions. Start it with --allow-delete=true.');
}

/** The checks that come before anything is looked up, so that a refusal says nothing of what exists. */
export async function admitDeletion(plane: ControlPlane, caller: Caller, patterns: readonly string[]): Promise<void> {
  caller.require('delete', patterns);
  requireDeletionAllowed(plane);
  await plane.scheduler.deletionTurn(caller);
  plane.quotas.requireWritable(caller);
}

/** The partitions that a deletion must reach. Dead letters may be in any. */
export function partitionsToReach(control: Control, count: number, tenant: number, target: ReceiptTarget): number[] {
  const everywhere = mayHaveDeadLetters(control, tenant);
  return partitionsHolding(tenant, everywhere ? ['**'] : patternsOf(target), count);
}

function partitionsOf({ store }: ControlPlane, tenant: number, target: ReceiptTarget): number[] {
  return partitionsToReach(store.control, store.partitions.length, tenant, target);
}

function wouldRemove(plane: ControlPlane, caller: Caller, { target, intent }: Deletion): Promise<boolean> {
  const tenant = caller.tenant.id;
  return plane.searches.oneAtATime(caller, async () => {
    for (const index of partitionsOf(plane, tenant, target)) {
      if (await plane.store.partitions[index].wouldRemove(tenant, intent)) return true;
    }
    return false;
  });
}

/** For a deletion whose one topic does not exist. It throws unless dead letters of that topic remain. */
export async function requireDeadLetters(plane: ControlPlane, caller: Caller, deletion: Deletion): Promise<void> {
  const hasDeadLetters = mayHaveDeadLetters(plane.store.control, caller.tenant.id);
  if (hasDeadLetters && (await wouldRemove(plane, caller, deletion))) return;
  throw missingTopic(patternsOf(deletion.target)[0]);
}

/** When there is no room for its receipt, a deletion is allowed only if it removes something. */
async function requireRemoval(
  plane: ControlPlane,
  caller: Caller,
  deletion: Deletion,
  shortage: TopicmuxError,
): Promise<void> {
  const refusal = (reason: string): TopicmuxError => new TopicmuxError(shortage.code, `${reason} ${shortage.message}`);
  if (JSON.stringify(deletion.target).length > MAX_TARGET_CHARACTERS_WHEN_SHORT) {
    throw refusal('There is no room for so long a receipt: name fewer topics at a time, or use a pattern.');
  }
  if (!(await wouldRemove(plane, caller, deletion))) {
    throw refusal('This deletion matches nothing, and only one that removes something can have a receipt now.');
  }
}

/** Commits a deletion, and answers once no read can return what it covers. */
export async function commitDeletion(
  plane: ControlPlane,
  caller: Caller,
  deletion: Deletion,
): Promise<OperationResult> {
  const { config, store, audit, intents, receipts } = plane;
  const { action, target, intent, erase, offboarding, changesOf } = deletion;
  const entry: AuditEvent = { tenant: offboarding, action, target, deletion: true };
  const shortage = audit.shortage(caller, entry);
  if (shortage) await requireRemoval(plane, caller, deletion, shortage);

  const { event, changes: auditChanges } = audit.prepare(caller, entry);
  const { tenant, at: requestedAt } = event;
  const key = numberKey(event.number);
  const eraseBy = requestedAt + config.store.eraseWithinMs;
  const byToken = caller.kind === 'token';
  const partitions = partitionsOf(plane, tenant, target);
  const fact: ReceiptFact = {
    tenant: target.kind === 'tenant' ? target.tenant : caller.tenant.name,
    target,
    requestedBy: caller.actor,
    requestedAt,
    eraseBy,
    erasedAt: null,
    bytesReclaimed: 0,
    covered: null,
    guardUntilMs: 'guardUntilMs' in intent ? intent.guardUntilMs : undefined,
  };
  await store.control.write([
    ...(changesOf?.(event) ?? []),
    ...(offboarding === undefined ? [] : [OPERATOR_RECEIPTS.set(NO_TENANT, key, tenant)]),
    RECEIPTS.set(tenant, key, fact),
    ERASURES.set(NO_TENANT, key, { tenant, partitions, now: erase === 'now', byToken, requestedAt, eraseBy }),
    intents.prepare(event, intent, partitions, byToken),
    ...auditChanges,
  ]);

  const receipt = receipts.present(event, fact);
  await intents.applied(event.number).catch((error: unknown) => {
    throw stillPending(receipt, error);
  });
  return { status: 202, body: receipt };
}

function stillPending({ id }: Receipt, cause: unknown): TopicmuxError {
  const { code, message } = toTopicmuxError(cause);
  const text = `The deletion is recorded under receipt ${id} and will take effect, but has not yet. ${message}`;
  // Sending it again would be a second deletion, which also covers what was published in between.
  return new TopicmuxError(code, text, { cause, retryable: false });
}
