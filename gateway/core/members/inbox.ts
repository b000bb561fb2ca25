/**
 * A subject's inbox, merged from every partition in byte order of the topics' names, and its read marks.
 *
 * Invariant: the name of a topic that the caller may not read appears nowhere in the answer, `next` included.
 */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { normalizeTopic } from '../../../sdk/protocol/names.js';
import type { InboxEntry } from '../../../storage/api/members.js';
import type { Store } from '../../../storage/api/store.js';
import { Permits } from '../../scheduling/permits.js';
import type { Caller } from '../api/caller.js';
import { notMember } from '../auth/rights.js';
import { checkSubject } from '../auth/subject.js';
import type { ControlPlane } from '../control/control-plane.js';
import { messageMembers } from '../messaging/read/message-json.js';
import { defineOperation, jsonResult, type Operation } from '../operations/operation.js';
import { Count, Listing, PAGE_QUERY, pageSize, Strict, Text } from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';
import { compareBytes, hideAfter, readAfter } from '../topics/listing.js';
import { byPartition } from './changes.js';
import { missingMember } from './operations.js';
import { InboxTopicSchema, SUBJECT_TOPIC, SubjectParams } from './schemas.js';

/** How many times one request asks the partitions before it answers with a short page. */
const MAX_ROUNDS = 16;
/** Names spread evenly, so each partition is asked for its share of the page, and this many more. */
const SPARE_TOPICS = 16;
/** A page ends early once its last messages take about this much. */
const MAX_PAGE_BYTES = 4 * 2 ** 20;

function mayRead(caller: Caller, topic: string): boolean {
  return caller.allows('subscribe', topic) || caller.allowsAsMember('subscribe', topic);
}

/** `resume` is where to go on from, if there may be more. */
async function findTopics(
  store: Store,
  caller: Caller,
  subject: string,
  range: { after: string | undefined; limit: number },
): Promise<{ topics: string[]; resume: string | undefined }> {
  const limit = Math.ceil(range.limit / store.partitions.length) + SPARE_TOPICS;
  const topics: string[] = [];
  let { after } = range;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const pages = await Promise.all(
      store.partitions.map((partition) => partition.membershipsOf(caller.tenant.id, subject, { after, limit })),
    );
    // Beyond the first name at which a partition stopped, the merge could miss that partition's names.
    const horizon: string | undefined = pages.flatMap(({ next }) => next ?? []).sort(compareBytes)[0];
    const found = pages
      .flatMap(({ memberships }) => memberships.map(({ topic }) => ({ topic, bytes: Buffer.from(topic) })))
      .sort((one, other) => Buffer.compare(one.bytes, other.bytes));
    for (const { topic } of found) {
      if (horizon !== undefined && compareBytes(topic, horizon) > 0) break;
      if (!mayRead(caller, topic)) continue;
      if (topics.length === range.limit) return { topics, resume: topics.at(-1) };
      topics.push(topic);
    }
    after = horizon;
    if (after === undefined) break;
  }
  return { topics, resume: after };
}

/** The entries of the first few topics, or of all if they fit. A membership that has just ended is undefined. */
async function readEntries(
  store: Store,
  tenant: number,
  subject: string,
  topics: string[],
): Promise<(InboxEntry | undefined)[]> {
  const items = topics.map((topic) => ({ topic }));
  const shares = byPartition(store, tenant, items);
  const entries = new Map<string, InboxEntry | undefined>();
  await Promise.all(
    Array.from(shares, async ([partition, share]) => {
      const names = share.map(({ topic }) => topic);
      const answers = await partition.readInbox(tenant, subject, names, MAX_PAGE_BYTES / shares.size);
      for (const [index, entry] of answers.entries()) entries.set(names[index], entry);
    }),
  );
  const page: (InboxEntry | undefined)[] = [];
  let bytes = 0;
  for (const topic of topics) {
    if (!entries.has(topic) || bytes > MAX_PAGE_BYTES) break;
    page.push(entries.get(topic));
    bytes += entries.get(topic)?.lastMessage?.recordBytes ?? 0;
  }
  return page;
}

function entryJson(caller: Caller, entry: InboxEntry): string {
  const { topic, readThrough, unread, lastMessage } = entry;
  // A token's memberships count only as far as the grants of the key that made it.
  const publish = entry.publish && (caller.allows('publish', topic) || caller.allowsAsMember('publish', topic));
  const counts = `"publish":${publish},"readThrough":${readThrough ?? null},"unread":${unread}`;
  const message = lastMessage ? `{${messageMembers(lastMessage, undefined)}}` : null;
  return `{"topic":${JSON.stringify(topic)},${counts},"lastMessage":${message}}`;
}

function noMembership(caller: Caller, subject: string, topic: string): TopicmuxError {
  return caller.allows('subscribe', topic) ? missingMember({ subject, topic }) : notMember(topic);
}

export function inboxOperations({ config, store, cipher, quotas }: ControlPlane): Operation[] {
  // Counting reads many records, and storage is fair only to tenants.
  const permits = new Permits();
  const requireOwner = (caller: Caller, subject: string): void => {
    // With no patterns, this checks only that the tenant exists.
    caller.require('subscribe', []);
    if (!caller.unrestricted && caller.subject !== subject) {
      const message = "An inbox and its read marks are their subject's own. Use its token, or a key without grants.";
      throw new TopicmuxError('forbidden', message);
    }
    checkSubject(subject, config.limits);
  };
  /** Returns the topic's normalised name. */
  const requireOwnTopic = (caller: Caller, subject: string, name: string): string => {
    requireOwner(caller, subject);
    const topic = normalizeTopic(name);
    if (!mayRead(caller, topic)) caller.require('subscribe', [topic]);
    return topic;
  };

  return [
    defineOperation({
      name: 'inbox.list',
      method: 'GET',
      path: '/v1/subjects/:subject/topics',
      summary: "List a subject's topics, each with its unread count and its last message",
      access: 'tenant',
      params: SubjectParams,
      query: Strict(PAGE_QUERY),
      response: Listing('topics', InboxTopicSchema),
      async run({ caller, params: { subject }, query }) {
        requireOwner(caller, subject);
        const tenant = caller.tenant.id;
        const range = { after: readAfter(cipher, tenant, query.after), limit: pageSize(query.limit) };
        const { topics, resume } = await findTopics(store, caller, subject, range);
        const entries = await permits.run(caller, () => readEntries(store, tenant, subject, topics));
        caller.assertValid();
        let next = (entries.length < topics.length ? topics[entries.length - 1] : resume) ?? null;
        if (next !== null && !mayRead(caller, next)) next = hideAfter(cipher, tenant, next);
        const listed = entries.flatMap((entry) => (entry ? entryJson(caller, entry) : []));
        return jsonResult(`{"topics":[${listed.join(',')}],"next":${JSON.stringify(next)}}`);
      },
    }),
    defineOperation({
      name: 'members.get',
      method: 'GET',
      path: '/v1/subjects/:subject/topics/:topic',
      summary: "Show one topic of a subject's inbox, if the subject is its member",
      access: 'tenant',
      params: Strict(SUBJECT_TOPIC),
      response: InboxTopicSchema,
      async run({ caller, params: { subject, topic: name } }) {
        const topic = requireOwnTopic(caller, subject, name);
        const [entry] = await permits.run(caller, () => readEntries(store, caller.tenant.id, subject, [topic]));
        caller.assertValid();
        if (!entry) throw noMembership(caller, subject, topic);
        return jsonResult(entryJson(caller, entry));
      },
    }),
    defineOperation({
      name: 'marks.put',
      method: 'PUT',
      path: '/v1/subjects/:subject/topics/:topic/read',
      summary: "Move a subject's read mark forward",
      access: 'tenant',
      params: Strict(SUBJECT_TOPIC),
      body: Strict({ offset: Count }),
      response: Type.Object({ topic: Text, readThrough: Count }),
      async run({ caller, params: { subject, topic: name }, body: { offset } }) {
        const topic = requireOwnTopic(caller, subject, name);
        const tenant = caller.tenant.id;
        quotas.requireWritable(caller);
        const membership = await store.partitionOf(tenant, topic).markRead(tenant, subject, topic, offset);
        if (membership) return { body: { topic, readThrough: membership.readThrough } };
        throw noMembership(caller, subject, topic);
      },
    }),
  ];
}
