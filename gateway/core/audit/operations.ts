/** Reading the audit trail. */

import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { Identity } from '../auth/identity.js';
import type { ControlPlane } from '../control/control-plane.js';
import { AUDIT, type AuditFact, OPERATOR_AUDIT } from '../control/facts.js';
import { defineOperation, type Operation } from '../operations/operation.js';
import { Listing, Text, Time } from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';
import { type Ledger, LedgerQuery, pageLedger } from './ledger.js';

const LEDGER: Ledger<AuditFact> = { space: AUDIT, operatorSpace: OPERATOR_AUDIT, timeOf: ({ at }) => at };

const Entry = Type.Object({
  id: Text,
  at: Time,
  actor: Text,
  action: Text,
  target: Type.Object({ kind: Text }, { additionalProperties: true }),
  receipt: Type.Optional(Text),
  settings: Type.Optional(Type.Object({}, { additionalProperties: true })),
});

export function auditOperations({ store: { control }, cipher, audit }: ControlPlane): Operation[] {
  return [
    defineOperation({
      name: 'audit.list',
      method: 'GET',
      path: '/v1/audit',
      summary: 'List who created, changed or deleted what',
      access: 'tenant',
      query: LedgerQuery,
      response: Listing('entries', Entry),
      async run({ caller, query }) {
        if (Identity.of(caller).grants) {
          throw new TopicmuxError('forbidden', 'The audit trail covers the whole tenant. Use a key without grants.');
        }
        const { items, next } = pageLedger({ control, cipher }, LEDGER, caller, query);
        return { body: { entries: await audit.present(items), next } };
      },
    }),
  ];
}
