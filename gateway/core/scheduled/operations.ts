/**
 * Listing and cancelling scheduled messages. A token reaches only its subject's. A key reaches those that have no
 * publisher, and with `delete` the others too.
 */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { normalizeTopic } from '../../../sdk/protocol/names.js';
import type { Caller } from '../api/caller.js';
import { authorOf } from '../audit/audit.js';
import { requireRight } from '../auth/rights.js';
import type { ControlPlane } from '../control/control-plane.js';
import { requireDeletionAllowed } from '../deletions/deletions.js';
import { defineOperation, type Operation } from '../operations/operation.js';
import { invalidAfter, Listing, PAGE_QUERY, pageSize, Strict, Text, Time } from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';
import { requireTopic, TopicParams } from '../topics/operations.js';
import { listAllScheduled } from './listing.js';
import { presentScheduled } from './present.js';

/** A page's payloads are parsed in one turn of the event loop. */
const PAGE_BYTES = 256 * 1024;
const NEXT = /^[0-9a-f]{42}$/;
const NEXT_OF_ALL = /^[^ ]+ [0-9a-f]{42}$/;

const SUMMARY = { topic: Text, id: Text, deliverAt: Time, publisher: Type.Optional(Text) };
const Scheduled = Type.Object({
  ...SUMMARY,
  state: Type.Union([Type.Literal('waiting'), Type.Literal('failed')]),
  error: Type.Optional(Type.Object({ code: Text, message: Text })),
  scheduledAt: Type.Optional(Time),
  key: Type.Optional(Text),
  headers: Type.Optional(Type.Object({}, { additionalProperties: Type.String() })),
  contentType: Type.Optional(Text),
  data: Type.Optional(Type.Unknown()),
  dataBase64: Type.Optional(Type.String()),
});

export function scheduledOperations(plane: ControlPlane): Operation[] {
  const { store, quotas } = plane;

  /** Whose message a key means when it names no publisher: the one without any, or else the only one with the id. */
  const publisherOf = async (caller: Caller, topic: string, id: string): Promise<string | undefined> => {
    const tenant = caller.tenant.id;
    const [first, second] = await store.partitionOf(tenant, topic).findScheduled({ tenant, topic, id, limit: 2 });
    if (first?.publisher === undefined || !second) return first?.publisher;
    caller.require('delete', [topic]);
    const message = `Several publishers have scheduled a message with the id ${quote(id)}. Name one with "publisher".`;
    throw new TopicmuxError('conflict', message);
  };

  return [
    defineOperation({
      name: 'schedule.list',
      method: 'GET',
      path: '/v1/scheduled',
      summary: "List all of the tenant's scheduled messages, by topic",
      access: 'tenant',
      query: Strict(PAGE_QUERY),
      response: Listing('scheduled', Scheduled),
      async run({ caller, query: { after, limit } }) {
        if (!caller.unrestricted) {
          const advice = 'Use a key without grants, or name a topic.';
          throw new TopicmuxError('forbidden', `This listing covers the whole tenant. ${advice}`);
        }
        if (after !== undefined && !NEXT_OF_ALL.test(after)) throw invalidAfter();
        const read = { tenant: caller.tenant.id, after, limit: pageSize(limit), maxBytes: PAGE_BYTES };
        const { scheduled, next = null } = await listAllScheduled(store.partitions, read);
        return { body: { scheduled: scheduled.map((one) => presentScheduled(one, true)), next } };
      },
    }),
    defineOperation({
      name: 'scheduled.list',
      method: 'GET',
      path: '/v1/topics/:topic/scheduled',
      summary: "List a topic's scheduled messages, soonest first",
      access: 'tenant',
      params: TopicParams,
      query: Strict(PAGE_QUERY),
      response: Listing('scheduled', Scheduled),
      async run({ caller, params, query: { after, limit } }) {
        const tenant = caller.tenant.id;
        const topic = normalizeTopic(params.topic);
        const mayRead = caller.allows('subscribe', topic);
        const mayDelete = caller.allows('delete', topic);
        const isGranted = mayRead || mayDelete || caller.allows('publish', topic);
        // Every member may read its topic, even one that may not publish.
        if (!isGranted) await requireRight(store, caller, caller.member ? 'subscribe' : 'publish', topic);
        if (after !== undefined && !NEXT.test(after)) throw invalidAfter();
        const publisher = caller.subject ?? (mayDelete ? undefined : null);
        const read = { tenant, topic, publisher, after, limit: pageSize(limit), maxBytes: PAGE_BYTES };
        const { scheduled, next = null } = await store.partitionOf(tenant, topic).listScheduled(read);
        if (scheduled.length === 0) await requireTopic(store, tenant, topic);
        const withContent = mayRead || caller.subject !== undefined;
        return { body: { scheduled: scheduled.map((one) => presentScheduled(one, withContent)), next } };
      },
    }),
    defineOperation({
      name: 'scheduled.cancel',
      method: 'DELETE',
      path: '/v1/topics/:topic/scheduled/:id',
      summary: 'Cancel a scheduled message',
      access: 'tenant',
      params: Strict({ ...TopicParams.properties, id: Text }),
      query: Strict({ publisher: Type.Optional(Text) }),
      response: Type.Object(SUMMARY),
      async run({ caller, params: { topic: name, id }, query }) {
        const { subject, tenant } = caller;
        const topic = normalizeTopic(name);
        if (!caller.allows('delete', topic)) await requireRight(store, caller, 'publish', topic);
        if (subject !== undefined && (query.publisher ?? subject) !== subject) {
          throw new TopicmuxError('forbidden', 'A token cancels only its own messages. Leave "publisher" out.');
        }
        quotas.requireWritable(caller);
        const publisher = subject ?? query.publisher ?? (await publisherOf(caller, topic, id));
        if (publisher !== subject) {
          caller.require('delete', [topic]);
          requireDeletionAllowed(plane);
        }
        quotas.admitCorrection(caller);
        caller.assertValid();
        const partition = store.partitionOf(tenant.id, topic);
        const cancelled = await partition.cancelScheduled({
          tenant: tenant.id,
          topic,
          id,
          publisher,
          author: authorOf(caller),
        });
        if (cancelled) return { body: cancelled };
        const missing = `${quote(topic)} has no scheduled message with the id ${quote(id)}.`;
        throw new TopicmuxError('not_found', `${missing} It may have been appended or cancelled already.`);
      },
    }),
  ];
}
