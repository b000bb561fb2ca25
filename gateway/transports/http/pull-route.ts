/** Pulling from a group over HTTP. It is no ordinary operation, because payloads are spliced in as they were stored. */
import type { FastifyInstance } from 'fastify';
import type { Static } from 'typebox';
import { parseDuration } from '../../codec/units.js';
import { GroupParams, PULL_FIELDS } from '../../core/groups/schemas.js';
import { messageMembers } from '../../core/messaging/read/message-json.js';
import { requireAccess } from '../../core/operations/run.js';
import { checkBody, checkParameters } from '../../core/operations/schema-check.js';
import { Strict } from '../../core/operations/schemas.js';
import type { Authenticated, Exchange } from './exchange.js';
import { describeRoute } from './openapi.js';
import { sendMessagesJson } from './outflow.js';
import { PullAnswer, TopicReadQuery } from './schemas.js';

const PullBody = Strict({ ...PULL_FIELDS, encoding: TopicReadQuery.properties.encoding });

export function addPullRoute(app: FastifyInstance, authenticated: Authenticated): void {
  const schema = { params: GroupParams, body: PullBody, response: { 200: PullAnswer } };
  app.post(
    '/v1/groups/:group/pull',
    describeRoute('groups.pull', "Lease a group's next messages", schema),
    authenticated(pull),
  );
}

async function pull(exchange: Exchange): Promise<void> {
  const { core, caller, request, bodies } = exchange;
  requireAccess(caller, 'tenant');
  checkParameters(undefined, exchange.query, 'query parameter');
  const { encoding, ...options } = checkBody(PullBody, await bodies.json(request.raw, caller));
  const { group } = request.params as Static<typeof GroupParams>;
  const waits = options.wait !== undefined && parseDuration(options.wait, '"wait"') > 0;
  const signal = exchange.watch(waits ? { transport: 'http' } : undefined);
  const disconnect = waits ? await core.quotas.connect(caller) : undefined;
  const { messages, handles, attempts, tenants } = await core.groups
    .pull(caller, group, { ...options, signal })
    .finally(disconnect);
  const tenantOf = (index: number): string => (tenants ? `"tenant":"${tenants[index]}",` : '');
  const items = messages.map(
    (message, index) =>
      `{${tenantOf(index)}${messageMembers(message, encoding)},"delivery":"${handles[index]}","attempt":${attempts[index]}}`,
  );
  sendMessagesJson(exchange, `{"messages":[${items.join(',')}]}`);
}
