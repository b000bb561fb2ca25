/** The four things that a worker can do with its deliveries. They write nothing to the control partition. */

import { shorten, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { MAX_REASON_CHARACTERS } from '../../../sdk/protocol/groups.js';
import type { Verdict } from '../../../storage/api/groups.js';
import { parseDuration } from '../../codec/units.js';
import type { Caller } from '../api/caller.js';
import { invalidRequest } from '../api/errors.js';
import { defineOperation, type Operation, type OperationResult } from '../operations/operation.js';
import { GroupParams, NackBody, Results, SettleBody } from './schemas.js';
import type { GroupService } from './service.js';

const MAX_DELIVERIES = 10_000;

const SUMMARIES = {
  ack: 'Finish messages for good',
  extend: 'Give deliveries a whole ackWait from now',
  release: 'Hand messages back untried, without counting an attempt',
} as const;

export function settleOperations(groups: GroupService): Operation[] {
  const shared = (kind: Verdict['kind']) =>
    ({
      name: `groups.${kind}`,
      method: 'POST',
      path: `/v1/groups/:group/${kind}`,
      access: 'tenant',
      params: GroupParams,
      response: Results,
    }) as const;

  const settle = async (
    caller: Caller,
    name: string,
    handles: string[],
    verdict: Verdict,
  ): Promise<OperationResult> => {
    const group = await groups.directory.require(caller, name);
    if (handles.length > MAX_DELIVERIES) {
      throw new TopicmuxError('too_large', `One request can settle ${MAX_DELIVERIES} deliveries. Split it.`);
    }
    if (verdict.kind === 'nack' && verdict.terminal && group.spec.deadLetter === undefined) {
      throw invalidRequest(
        'A terminal nack needs a "deadLetter" topic in the group. Give it one, or ack to drop the message.',
      );
    }
    const body = await groups.settle(group, handles, verdict);
    return { status: body.failed > 0 ? 207 : 200, body };
  };

  return [
    ...(['ack', 'extend', 'release'] as const).map((kind) =>
      defineOperation({
        ...shared(kind),
        summary: SUMMARIES[kind],
        body: SettleBody,
        run: ({ caller, params, body }) => settle(caller, params.group, body.deliveries, { kind }),
      }),
    ),
    defineOperation({
      ...shared('nack'),
      summary: 'Report that messages failed, so that they are retried or become dead letters',
      body: NackBody,
      async run({ caller, params, body: { deliveries, delay, reason, terminal } }) {
        const delayMs = delay === undefined ? undefined : parseDuration(delay, '"delay"');
        // The reason may become a header, and stored text is well-formed. UTF-8 has no form for a lone surrogate.
        const text = reason === undefined ? undefined : Buffer.from(shorten(reason, MAX_REASON_CHARACTERS)).toString();
        return settle(caller, params.group, deliveries, { kind: 'nack', delayMs, reason: text, terminal });
      },
    }),
  ];
}
