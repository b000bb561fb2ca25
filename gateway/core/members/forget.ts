/**
 * Forgets a person: their tokens, and with those their connections, their memberships and all that they published.
 *
 * Invariant: the revocation and the deletion are one write, so no crash leaves one without the other. A deletion covers
 * only what came before it, so `Intents` first lets each partition store what the tokens had already sent.
 */

import type { ReceiptTarget } from '../../../sdk/protocol/api.js';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { DeletionTarget } from '../../../storage/api/partition.js';
import { checkSubject } from '../auth/subject.js';
import { prepareRevocation, revocationKey } from '../auth/subject-revocations.js';
import type { ControlPlane } from '../control/control-plane.js';
import { admitDeletion, commitDeletion } from '../deletions/deletions.js';
import { DELETES, ERASE_QUERY } from '../deletions/schemas.js';
import { defineOperation, type Operation } from '../operations/operation.js';
import { Strict } from '../operations/schemas.js';
import { SubjectParams } from './schemas.js';

/** To the partitions it is the deletion of a publisher's messages everywhere, which also ends its memberships. */
export function forgettingOf({ hash }: Extract<ReceiptTarget, { kind: 'subject' }>): DeletionTarget {
  return { kind: 'publisher', topics: ['**'], hash, forgets: true };
}

export function forgetOperations(plane: ControlPlane): Operation[] {
  const { config, store } = plane;
  return [
    defineOperation({
      ...DELETES,
      name: 'subjects.delete',
      path: '/v1/subjects/:subject',
      summary: 'Forget a person: tokens, connections, memberships, read marks and messages',
      params: SubjectParams,
      query: Strict(ERASE_QUERY),
      async run({ caller, params: { subject }, query: { erase } }) {
        caller.require('delete', []);
        if (!caller.unrestricted) {
          throw new TopicmuxError(
            'forbidden',
            'Forgetting a person covers the whole tenant. Use a key without grants.',
          );
        }
        checkSubject(subject, config.limits);
        await admitDeletion(plane, caller, []);
        const tenant = caller.tenant.id;
        const target = { kind: 'subject', hash: store.keyedHash(tenant, subject) } as const;
        return commitDeletion(plane, caller, {
          action: 'subjects.delete',
          target,
          intent: forgettingOf(target),
          erase,
          changesOf: ({ at }) => prepareRevocation(plane, tenant, revocationKey(target.hash), at),
        });
      },
    }),
  ];
}
