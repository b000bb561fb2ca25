/** Reading receipts, and hurrying their erasure. A caller sees those of the deletions that it could have asked for. */

import type { Receipt } from '../../../sdk/protocol/api.js';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { parseDuration } from '../../codec/units.js';
import type { Caller } from '../api/caller.js';
import { invalidRequest } from '../api/errors.js';
import { type Ledger, LedgerQuery, pageLedger } from '../audit/ledger.js';
import type { ControlPlane } from '../control/control-plane.js';
import { INTENTS, NO_TENANT, numberKey, OPERATOR_RECEIPTS, RECEIPTS, type ReceiptFact } from '../control/facts.js';
import type { EventRef } from '../control/id-cipher.js';
import { MAX_WAIT_MS } from '../messaging/read/read-plan.js';
import { defineOperation, type Operation } from '../operations/operation.js';
import { Duration, Listing, Strict, Text } from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';
import { pagePending } from './pending-receipts.js';
import { patternsOf } from './receipts.js';
import { ReceiptSchema } from './schemas.js';

const LEDGER: Ledger<ReceiptFact> = {
  space: RECEIPTS,
  operatorSpace: OPERATOR_RECEIPTS,
  timeOf: ({ requestedAt }) => requestedAt,
};

/** The admin can follow any receipt by its id, since a deleted tenant's name may be gone or taken again. */
function canSee(caller: Caller, { tenant }: EventRef, { target }: ReceiptFact): boolean {
  if (caller.kind === 'admin') return true;
  return tenant === caller.tenant.id && patternsOf(target).every((pattern) => caller.allows('delete', pattern));
}

export function receiptOperations(plane: ControlPlane): Operation[] {
  const { store, cipher, quotas, audit, receipts, intents, eraser, waitingFor } = plane;
  const { control } = store;
  const present = async (found: { event: EventRef; value: ReceiptFact }[]): Promise<Receipt[]> => {
    // `tombstoned` promises that no read returns the data, and a receipt can be found a moment before that holds.
    if (found.some(({ event }) => INTENTS.get(control, NO_TENANT, numberKey(event.number)))) {
      await control.write([]);
      await Promise.all(found.map(({ event }) => intents.applied(event.number)));
    }
    const shown = found.map(({ event, value }) => receipts.present(event, value));
    const erasing = shown.filter(({ state }) => state === 'erasing');
    const progress = erasing.length > 0 ? await eraser.progress() : 0;
    for (const receipt of erasing) Object.assign(receipt, { progress }, waitingFor && { waitingFor: waitingFor() });
    return shown;
  };
  const find = (caller: Caller, id: string): { event: EventRef; value: ReceiptFact } => {
    const event = cipher.eventOf(id);
    const value = event && receipts.get(event);
    if (value && Math.floor(value.requestedAt) === event.at && canSee(caller, event, value)) return { event, value };
    throw new TopicmuxError('not_found', `There is no receipt ${quote(id)}. It is mistyped, or has expired.`);
  };

  return [
    defineOperation({
      name: 'deletions.get',
      method: 'GET',
      path: '/v1/deletions/:id',
      summary: 'Show a receipt, or wait until it says erased',
      access: 'tenant',
      params: Strict({ id: Text }),
      query: Strict({ wait: Type.Optional(Duration) }),
      response: ReceiptSchema,
      async run({ caller, params: { id }, query: { wait = '0s' }, signal }) {
        const waitMs = parseDuration(wait, 'wait');
        if (waitMs > MAX_WAIT_MS) throw invalidRequest(`wait can be at most 60s, not ${quote(wait)}.`);
        const { event, value } = find(caller, id);
        if (waitMs > 0) await receipts.waitUntilErased(event, waitMs, signal);
        caller.assertValid();
        const [receipt] = await present([{ event, value: receipts.get(event) ?? value }]);
        return { body: receipt };
      },
    }),
    defineOperation({
      name: 'deletions.erase',
      method: 'POST',
      path: '/v1/deletions/:id/erase',
      summary: "Start a waiting receipt's erasure now",
      access: 'tenant',
      params: Strict({ id: Text }),
      response: ReceiptSchema,
      async run({ caller, params: { id } }) {
        const { event, value } = find(caller, id);
        // The admin may be acting within the tenant that this receipt deleted.
        if (caller.kind !== 'admin') quotas.requireWritable(caller);
        const tenant = caller.kind === 'admin' ? event.tenant : undefined;
        const entry = { tenant, action: 'deletions.erase', target: { kind: 'receipt', id } } as const;
        await eraser.hurry(event.number, caller.kind === 'token', () => audit.prepare(caller, entry).changes);
        const [receipt] = await present([{ event, value: receipts.get(event) ?? value }]);
        return { body: receipt };
      },
    }),
    defineOperation({
      name: 'deletions.list',
      method: 'GET',
      path: '/v1/deletions',
      summary: 'List receipts',
      access: 'tenant',
      query: Strict({
        ...LedgerQuery.properties,
        pending: Type.Optional(Type.Boolean({ description: 'Only those that are not erased yet.' })),
      }),
      response: Listing('deletions', ReceiptSchema),
      async run({ caller, query }) {
        const { items, next } = query.pending
          ? pagePending({ control, cipher }, caller, query)
          : pageLedger({ control, cipher }, LEDGER, caller, query);
        const visible = items.filter(({ event, value }) => canSee(caller, event, value));
        return { body: { deletions: await present(visible), next } };
      },
    }),
  ];
}
