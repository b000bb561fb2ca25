/**
 * Defining, moving, showing and deleting groups.
 *
 * A `consume` grant lets a worker take whatever the group matches. So whoever defines or moves a group must be able to
 * read those topics without it, and to publish to its dead-letter topic.
 */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { GroupInfo, StuckTopic } from '../../../sdk/protocol/groups.js';
import { formatGeneration } from '../../../sdk/protocol/names.js';
import { LAST_EPOCH, type Stuck } from '../../../storage/api/groups.js';
import type { Caller } from '../api/caller.js';
import type { ControlPlane } from '../control/control-plane.js';
import { GROUPS, type GroupFact, TENANTS } from '../control/facts.js';
import { defineOperation, type Operation } from '../operations/operation.js';
import { invalidAfter, Listing, PAGE_QUERY, pageOfFacts, pageSize, Strict } from '../operations/schemas.js';
import { checkSameStart, findStart, parseSettings, presentDefinition } from './definition.js';
import { consumable, missingGroup } from './directory.js';
import * as schemas from './schemas.js';

const MAX_GROUPS = 1000;
const ONE_GROUP = { path: '/v1/groups/:group', access: 'tenant', params: schemas.GroupParams } as const;

function presentStuck(partition: number, stuck: Stuck): StuckTopic {
  const { topic, topicId, offset, attempts, cause, reason = null, state } = stuck;
  const generation = formatGeneration(partition, topicId);
  const retryAt = state === 'waiting' ? stuck.retryAt : null;
  return { topic, generation, offset, attempts, cause, reason, state, retryAt };
}

export function groupOperations(plane: ControlPlane): Operation[] {
  const { config, clock, store, quotas, audit, intents, cipher, groups } = plane;
  const { control } = store;

  /** The group as it is now, if the caller may change it. */
  const changeable = (caller: Caller, name: string): GroupFact | undefined => {
    const fact = GROUPS.get(control, caller.tenant.id, name);
    caller.require('subscribe', fact?.topics ?? []);
    quotas.requireWritable(caller);
    return fact;
  };

  const existing = (caller: Caller, name: string): GroupFact => {
    const fact = changeable(caller, name);
    if (!fact) throw missingGroup(name);
    return fact;
  };

  /** Stores the definition that `next` makes from the event's number, and waits until all partitions apply it. */
  const change = async (
    caller: Caller,
    { action, name, settings }: { action: string; name: string; settings?: object },
    next: (event: number) => GroupFact,
  ): Promise<GroupFact> => {
    const tenant = caller.tenant.id;
    const entry = { action, target: { kind: 'group' }, label: name, settings } as const;
    const { number } = await audit.commit(caller, entry, (event) => {
      const fact = next(event.number);
      const target = { kind: 'group', group: fact.id, epoch: fact.epoch } as const;
      const owner = TENANTS.get(control, tenant, '');
      const firstLetters = owner && !owner.hasDeadLetters && fact.deadLetter !== undefined;
      return [
        fact.epoch === LAST_EPOCH ? GROUPS.remove(tenant, name) : GROUPS.set(tenant, name, fact),
        ...(firstLetters ? [TENANTS.set(tenant, '', { ...owner, hasDeadLetters: true })] : []),
        intents.prepare(event, target, intents.partitionsFor(tenant, ['**'])),
      ];
    });
    await intents.applied(number);
    return next(number);
  };

  const describe = async (caller: Caller, name: string): Promise<GroupInfo> => {
    const group = await groups.directory.require(caller, name);
    return { ...presentDefinition(group.name, group.spec), ...(await groups.count(group)) };
  };

  return [
    defineOperation({
      ...ONE_GROUP,
      name: 'groups.put',
      method: 'PUT',
      summary: 'Create a group, or replace its settings and keep its progress',
      body: schemas.GroupBody,
      response: schemas.Definition,
      async run({ caller, params, body }) {
        const name = consumable(caller, params.group);
        const settings = parseSettings(body, config.limits);
        caller.require('subscribe', settings.topics);
        caller.require('publish', settings.deadLetter === undefined ? [] : [settings.deadLetter]);
        const start = await findStart(plane, body.from ?? 'earliest');
        const old = changeable(caller, name);
        if (old && body.from !== undefined) checkSameStart(name, old, start.from);
        if (!old && GROUPS.list(control, caller.tenant.id, { limit: MAX_GROUPS }).length === MAX_GROUPS) {
          throw new TopicmuxError('quota_exceeded', `A tenant can have ${MAX_GROUPS} groups. Delete some.`);
        }
        const createdAt = clock.now();
        const fact = await change(caller, { action: 'groups.put', name }, (event) => ({
          ...(old ?? { id: event, epoch: event, createdAt, ...start }),
          ...settings,
          revision: event,
          filterRevision: old && old.filter !== settings.filter ? event : old?.filterRevision,
        }));
        return { status: old ? 200 : 201, body: presentDefinition(name, fact) };
      },
    }),
    defineOperation({
      ...ONE_GROUP,
      name: 'groups.get',
      method: 'GET',
      summary: "Show a group's settings and what it has left to do",
      response: schemas.Info,
      run: async ({ caller, params }) => ({ body: await describe(caller, params.group) }),
    }),
    defineOperation({
      ...ONE_GROUP,
      name: 'groups.delete',
      method: 'DELETE',
      summary: 'Remove a group and its progress, but no message',
      response: schemas.Definition,
      async run({ caller, params }) {
        const name = consumable(caller, params.group);
        const fact = existing(caller, name);
        await change(caller, { action: 'groups.delete', name }, () => ({ ...fact, epoch: LAST_EPOCH }));
        return { body: presentDefinition(name, fact) };
      },
    }),
    defineOperation({
      ...ONE_GROUP,
      name: 'groups.seek',
      method: 'POST',
      path: '/v1/groups/:group/seek',
      summary: 'Start a group again from a time, or from either end',
      body: Strict({ from: schemas.From }),
      response: schemas.Definition,
      async run({ caller, params, body }) {
        const name = consumable(caller, params.group);
        const start = await findStart(plane, body.from);
        const old = existing(caller, name);
        const entry = { action: 'groups.seek', name, settings: { from: start.from } };
        const moved = { ...old, ...start, createdFrom: old.createdFrom ?? old.from };
        const fact = await change(caller, entry, (event) => ({ ...moved, epoch: event, revision: event }));
        return { body: presentDefinition(name, fact) };
      },
    }),
    defineOperation({
      ...ONE_GROUP,
      name: 'groups.topics',
      method: 'GET',
      path: '/v1/groups/:group/topics',
      summary: 'List the topics that a failed message holds up',
      query: Strict(PAGE_QUERY),
      response: Listing('topics', schemas.StuckTopic),
      async run({ caller, params, query }) {
        const { spec } = await groups.directory.require(caller, params.group);
        const place = query.after === undefined ? '0 0' : cipher.decrypt(spec.tenant, query.after);
        if (place === undefined || !/^\d+ \d+$/.test(place)) throw invalidAfter();
        const [first, after] = place.split(' ').map(Number);
        const limit = pageSize(query.limit);
        const topics: StuckTopic[] = [];
        const answer = (next: string | null): { body: object } => ({
          body: { topics, next: next && cipher.encrypt(spec.tenant, next) },
        });
        for (const partition of store.partitions.slice(first)) {
          const { index } = partition;
          if (topics.length === limit) return answer(`${index} 0`);
          const range = { after: index === first ? after : 0, limit: limit - topics.length };
          const page = await partition.stuckTopics(spec, range);
          topics.push(...page.topics.map((stuck) => presentStuck(index, stuck)));
          if (page.next !== undefined) return answer(`${index} ${page.next}`);
        }
        return answer(null);
      },
    }),
    defineOperation({
      name: 'groups.list',
      method: 'GET',
      path: '/v1/groups',
      summary: 'List groups in name order',
      access: 'tenant',
      query: Strict(PAGE_QUERY),
      response: Listing('groups', schemas.Definition),
      async run({ caller, query }) {
        caller.require('consume', []);
        const visible = (name: string): boolean => caller.allows('consume', name);
        const { items, next } = pageOfFacts(control, { space: GROUPS, tenant: caller.tenant.id, visible }, query);
        return { body: { groups: items.map(({ key, value }) => presentDefinition(key, value)), next } };
      },
    }),
  ];
}
