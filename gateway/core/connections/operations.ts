/** Listing a tenant's connections on every node, and ending one. */
import type { ConnectionList } from '../../../sdk/protocol/connections.js';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Caller } from '../api/caller.js';
import type { ConnectionSearch } from '../api/nodes.js';
import type { ControlPlane } from '../control/control-plane.js';
import { defineOperation, type Operation } from '../operations/operation.js';
import {
  Count,
  cutPage,
  invalidAfter,
  Named,
  Nullable,
  PAGE_QUERY,
  pageSize,
  Strict,
  Text,
  Time,
  Unreachable,
} from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';

/** Each connection may need a look-up for each subscription that it shows. */
const MAX_PAGE_CONNECTIONS = 200;
const CONNECTION_ID = /^[0-9a-z]{21}$/;

const Subscription = Named(
  'ConnectionSubscription',
  Type.Object({
    topics: Type.Array(Text, { description: 'Up to 10 of its names and patterns.' }),
    topicCount: Count,
    lag: Nullable(Count),
    behindMs: Count,
  }),
);

const Connection = Named(
  'Connection',
  Type.Object({
    id: Text,
    transport: Type.Enum(['websocket', 'event-stream', 'kafka', 'http']),
    actor: Text,
    subject: Nullable(Text),
    address: Nullable(Text),
    client: Nullable(Text),
    connectedAt: Time,
    node: Type.Optional(Text),
    self: Type.Optional(Type.Literal(true, { description: 'This is the WebSocket that asked for the list.' })),
    queuedBytes: Count,
    subscriptions: Type.Array(Subscription, { description: 'Up to 20, those furthest behind first.' }),
    subscriptionCount: Count,
  }),
);

/** Throws unless the caller has its whole tenant. */
function scopeOf(caller: Caller): Pick<ConnectionSearch, 'tenant' | 'withOperators'> {
  // With no patterns, this checks only that the tenant exists.
  caller.require('subscribe', []);
  if (caller.kind !== 'token' && caller.unrestricted) {
    return { tenant: caller.tenant.id, withOperators: caller.kind === 'admin' };
  }
  throw new TopicmuxError('forbidden', 'Connections are those of the whole tenant. Use a key without grants.');
}

export function connectionOperations({ askNodes, audit }: ControlPlane): Operation[] {
  return [
    defineOperation({
      name: 'connections.list',
      method: 'GET',
      path: '/v1/connections',
      summary: "List the tenant's connections, oldest first",
      access: 'tenant',
      query: Strict({ ...PAGE_QUERY, subject: Type.Optional(Text) }),
      response: Type.Object({ connections: Type.Array(Connection), next: Nullable(Text), unreachable: Unreachable }),
      async run({ caller, connection: own, query: { subject, after, limit: asked } }) {
        const scope = scopeOf(caller);
        if (after && !CONNECTION_ID.test(after)) throw invalidAfter();
        const limit = Math.min(pageSize(asked), MAX_PAGE_CONNECTIONS);
        const search = { ...scope, subject, after, limit: limit + 1 };
        const { answers, unreachable } = await askNodes('listConnections', search);
        const found = answers.flatMap(({ node, answer }) =>
          answer.map((each) => ({ ...each, node, self: each.id === own || undefined })),
        );
        found.sort((one, other) => (one.id < other.id ? -1 : 1));
        const { items: connections, next } = cutPage(found, limit, ({ id }) => id);
        return { body: { connections, next, unreachable } satisfies ConnectionList };
      },
    }),
    defineOperation({
      name: 'connections.end',
      method: 'DELETE',
      path: '/v1/connections/:id',
      summary: 'End a connection',
      access: 'tenant',
      params: Strict({ id: Text }),
      response: Type.Object({ id: Text, ended: Type.Literal(true) }),
      async run({ caller, params: { id } }) {
        const scope = scopeOf(caller);
        const { answers, unreachable } = await askNodes('listConnections', { ...scope, id, limit: 1 });
        const holder = answers.find(({ answer }) => answer.length > 0);
        if (!holder && unreachable) throw noAnswer();
        if (!holder) {
          const message = `There is no connection ${quote(id)}. It may have closed, or belong to another tenant.`;
          throw new TopicmuxError('not_found', message);
        }
        await audit.commit(caller, { action: 'connections.end', target: { kind: 'connection', id } }, () => []);
        const ended = await askNodes('endConnection', scope.tenant, id);
        if (!ended.answers.some(({ node }) => node === holder.node)) throw noAnswer();
        return { body: { id, ended: true } };
      },
    }),
  ];
}

function noAnswer(): TopicmuxError {
  return new TopicmuxError('unavailable', 'A node that may have the connection did not answer. Try again shortly.');
}
