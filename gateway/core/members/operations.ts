/** Adding, removing and listing a topic's members. */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Member, MemberOptions, MembershipResults, SubjectTopic } from '../../../sdk/protocol/members.js';
import { normalizeTopic } from '../../../sdk/protocol/names.js';
import type { MemberChange, MemberResult } from '../../../storage/api/members.js';
import type { Caller } from '../api/caller.js';
import { toTopicmuxError } from '../api/errors.js';
import { requireRight } from '../auth/rights.js';
import { checkSubject } from '../auth/subject.js';
import type { ControlPlane } from '../control/control-plane.js';
import { defineOperation, type Operation } from '../operations/operation.js';
import { Listing, PAGE_QUERY, pageSize, Strict, Text } from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';
import { missingTopic, TopicParams } from '../topics/operations.js';
import { unreserved } from '../topics/settings.js';
import { changeMembers } from './changes.js';
import { MEMBER_OPTIONS, MembershipSchema, RemovalSchema, ResultsSchema, SUBJECT_TOPIC } from './schemas.js';

const ONE = { path: '/v1/subjects/:subject/topics/:topic', access: 'tenant', params: Strict(SUBJECT_TOPIC) } as const;

export function missingMember({ subject, topic }: SubjectTopic): TopicmuxError {
  return new TopicmuxError('not_found', `${quote(subject)} is not a member of ${quote(topic)}. List its members.`);
}

function present({ subject, topic, terms }: MemberChange, result: MemberResult): MembershipResults['results'][number] {
  if ('error' in result) return result;
  return terms ? { subject, topic, ...terms } : { subject, topic, removed: result.existed };
}

export function memberOperations(plane: ControlPlane): Operation[] {
  const { config, store } = plane;

  const removal = ({ subject, topic }: SubjectTopic): MemberChange => {
    checkSubject(subject, config.limits);
    return { subject, topic: unreserved(normalizeTopic(topic)) };
  };

  const addition = ({ publish = true, history = true, ...names }: SubjectTopic & MemberOptions): MemberChange => ({
    ...removal(names),
    terms: { publish, history },
  });

  const changeOne = async (caller: Caller, action: string, change: MemberChange): Promise<{ existed: boolean }> => {
    const [result] = await changeMembers(plane, caller, action, [change]);
    if ('error' in result) throw TopicmuxError.fromJSON(result.error);
    return result;
  };

  return [
    defineOperation({
      ...ONE,
      name: 'members.put',
      method: 'PUT',
      summary: 'Make a subject a member of a topic, or change its rights there',
      body: Strict(MEMBER_OPTIONS),
      response: MembershipSchema,
      async run({ caller, params, body }) {
        const change = addition({ ...body, ...params });
        const result = await changeOne(caller, 'members.put', change);
        return { status: result.existed ? 200 : 201, body: present(change, result) };
      },
    }),
    defineOperation({
      ...ONE,
      name: 'members.delete',
      method: 'DELETE',
      summary: "Remove a subject from a topic's members",
      response: RemovalSchema,
      async run({ caller, params }) {
        const change = removal(params);
        const result = await changeOne(caller, 'members.delete', change);
        if (!result.existed) throw missingMember(change);
        return { body: present(change, result) };
      },
    }),
    defineOperation({
      name: 'members.change',
      method: 'POST',
      path: '/v1/memberships',
      summary: 'Add and remove many members',
      access: 'tenant',
      body: Strict({
        add: Type.Optional(Type.Array(Strict({ ...SUBJECT_TOPIC, ...MEMBER_OPTIONS }))),
        remove: Type.Optional(Type.Array(Strict(SUBJECT_TOPIC))),
      }),
      response: ResultsSchema,
      async run({ caller, body: { add = [], remove = [] } }) {
        const { batchMessages } = config.limits;
        if (add.length + remove.length > batchMessages) {
          throw new TopicmuxError('too_large', `One request can change ${batchMessages} memberships. Split it.`);
        }
        const changes = [...add, ...remove].map((item, index) => {
          try {
            return index < add.length ? addition(item) : removal(item);
          } catch (error) {
            const { code, message } = toTopicmuxError(error);
            const place = index < add.length ? `add[${index}]` : `remove[${index - add.length}]`;
            throw new TopicmuxError(code, `${place}: ${message}`, { index });
          }
        });
        const outcomes = await changeMembers(plane, caller, 'members.change', changes);
        const results = changes.map((change, index) => present(change, outcomes[index]));
        const failed = outcomes.filter((outcome) => 'error' in outcome).length;
        return { status: failed > 0 ? 207 : 200, body: { results, failed } };
      },
    }),
    defineOperation({
      name: 'members.list',
      method: 'GET',
      path: '/v1/topics/:topic/members',
      summary: "List a topic's members",
      access: 'tenant',
      params: TopicParams,
      query: Strict({
        ...PAGE_QUERY,
        withHistory: Type.Optional(Type.Boolean({ description: 'Also tell whether each may read the whole history.' })),
      }),
      response: Listing(
        'members',
        Type.Object({ subject: Text, publish: Type.Boolean(), history: Type.Optional(Type.Boolean()) }),
      ),
      async run({ caller, params, query }) {
        const tenant = caller.tenant.id;
        const topic = normalizeTopic(params.topic);
        await requireRight(store, caller, 'subscribe', topic);
        const partition = store.partitionOf(tenant, topic);
        const limit = pageSize(query.limit);
        const members: Member[] = [];
        let { after } = query;
        do {
          const page = await partition.membersOf(tenant, topic, { after, limit: limit - members.length });
          if (!page) throw missingTopic(topic);
          for (const { subject, publish, from } of page.memberships) {
            members.push(query.withHistory ? { subject, publish, history: from === undefined } : { subject, publish });
          }
          after = page.next;
        } while (after !== undefined && members.length < limit);
        return { body: { members, next: after ?? null } };
      },
    }),
  ];
}
