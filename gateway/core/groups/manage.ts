/**
 * Defining, moving, showing and deleting groups.
 *
 * A `consume` grant lets a worker take whatever the group matches. So whoever defines or moves a group must be able to
 * read those topics without it, and to publish to its dead-letter topic.
 */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { GroupInfo, StuckTopic } from '../../../sdk/protocol/groups.js';
import type { GroupName } from '../../../storage/api/dead-letters.js';
import { ALL_TENANTS, LAST_EPOCH, type Stuck } from '../../../storage/api/groups.js';
import type { Caller } from '../api/caller.js';
import type { ControlPlane } from '../control/control-plane.js';
import { GROUPS, type GroupFact } from '../control/facts.js';
import { defineOperation, type Operation } from '../operations/operation.js';
import {
  Count,
  cutPage,
  invalidAfter,
  Listing,
  PAGE_QUERY,
  pageOfFacts,
  pageSize,
  Strict,
  Text,
} from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';
import {
  addressOf,
  addressToDefine,
  auditEntryOf,
  reachesAcross,
  requireOperator,
  tenantNames,
} from './across-tenants.js';
import { checkSameStart, findStart, parseSettings, presentDefinition } from './definition.js';
import { missingGroup } from './directory.js';
import { noteDeadLetters } from './letter-flags.js';
import { recoveryOperations } from './recovery.js';
import * as schemas from './schemas.js';

export const MAX_GROUPS = 1000;
const ONE_GROUP = { path: '/v1/groups/:group', access: 'tenant', params: schemas.GroupParams } as const;

function presentStuck(stuck: Stuck): StuckTopic {
  const { topic, generation, offset, attempts, cause, reason = null, state } = stuck;
  const retryAt = state === 'waiting' ? stuck.retryAt : null;
  return { topic, generation, offset, attempts, cause, reason, state, retryAt };
}

export function groupOperations(plane: ControlPlane): Operation[] {
  const { config, clock, store, quotas, audit, intents, cipher, groups } = plane;
  const { control } = store;

  /** The group as it is now, if the caller may change it. */
  const changeable = (caller: Caller, { tenant, name }: GroupName): GroupFact | undefined => {
    const fact = GROUPS.get(control, tenant, name);
    caller.require('subscribe', fact?.topics ?? []);
    quotas.requireWritable(caller);
    return fact;
  };

  const existing = (caller: Caller, address: GroupName): GroupFact => {
    const fact = changeable(caller, address);
    if (!fact) throw missingGroup(address.name);
    return fact;
  };

  /** Stores the definition that `next` makes from the event's number, and waits until all partitions apply it. */
  const change = async (
    caller: Caller,
    { action, tenant, name, settings }: GroupName & { action: string; settings?: object },
    next: (event: number) => GroupFact,
  ): Promise<GroupFact> => {
    const entry = auditEntryOf({ tenant, name }, action, settings);
    const { number } = await audit.commit(caller, entry, (event) => {
      const fact = next(event.number);
      const target = { kind: 'group', group: fact.id, epoch: fact.epoch } as const;
      return [
        fact.epoch === LAST_EPOCH ? GROUPS.remove(tenant, name) : GROUPS.set(tenant, name, fact),
        ...(fact.deadLetter === undefined ? [] : noteDeadLetters(control, tenant)),
        intents.prepare(event, target, intents.partitionsFor(tenant, ['**'])),
      ];
    });
    await intents.applied(number);
    // A wait of no time loads the group, so that its scan has started before the first worker comes.
    const across = tenant === ALL_TENANTS && (await groups.directory.find(tenant, name));
    if (across) await Promise.allSettled(store.partitions.map((partition) => partition.awaitGroup(across.spec, 0)));
    return next(number);
  };

  const describe = async (caller: Caller, name: string): Promise<GroupInfo> => {
    const group = await groups.directory.require(caller, name);
    return {
      ...presentDefinition({ tenant: group.spec.tenant, name: group.name }, group.spec),
      ...(await groups.count(group)),
    };
  };

  return [
    ...recoveryOperations(plane),
    defineOperation({
      ...ONE_GROUP,
      name: 'groups.put',
      method: 'PUT',
      summary: 'Create a group, or replace its settings and keep its progress',
      body: schemas.GroupBody,
      response: schemas.Definition,
      async run({ caller, params, body }) {
        const locate = (): GroupName => addressToDefine(control, caller, params.group, body.tenants === '*');
        locate();
        const settings = parseSettings(body, config.limits);
        caller.require('subscribe', settings.topics);
        caller.require('publish', settings.deadLetter === undefined ? [] : [settings.deadLetter]);
        const start = await findStart(plane, body.from ?? 'earliest');
        // A group of the other kind may have taken the name meanwhile.
        const address = locate();
        const old = changeable(caller, address);
        if (old && body.from !== undefined) checkSameStart(address.name, old, start.from);
        if (!old && GROUPS.list(control, address.tenant, { limit: MAX_GROUPS }).length === MAX_GROUPS) {
          throw new TopicmuxError('quota_exceeded', `A tenant can have ${MAX_GROUPS} groups. Delete some.`);
        }
        const createdAt = clock.now();
        const fact = await change(caller, { action: 'groups.put', ...address }, (event) => ({
          ...(old ?? { id: event, epoch: event, createdAt, ...start }),
          ...settings,
          revision: event,
          filterRevision: old && old.filter !== settings.filter ? event : old?.filterRevision,
        }));
        return { status: old ? 200 : 201, body: presentDefinition(address, fact) };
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
        const address = addressOf(control, caller, params.group);
        if (address.tenant === ALL_TENANTS) requireOperator(caller);
        const fact = existing(caller, address);
        await change(caller, { action: 'groups.delete', ...address }, () => ({ ...fact, epoch: LAST_EPOCH }));
        return { body: presentDefinition(address, fact) };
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
        const address = addressOf(control, caller, params.group);
        const start = await findStart(plane, body.from);
        const old = existing(caller, address);
        const entry = { action: 'groups.seek', ...address, settings: { from: start.from } };
        const moved = { ...old, ...start, createdFrom: old.createdFrom ?? old.from };
        const fact = await change(caller, entry, (event) => ({ ...moved, epoch: event, revision: event }));
        return { body: presentDefinition(address, fact) };
      },
    }),
    defineOperation({
      ...ONE_GROUP,
      name: 'groups.previewSeek',
      method: 'GET',
      path: '/v1/groups/:group/seek',
      summary: 'Count the unfinished messages that a seek would pass over, and change nothing',
      query: Strict({ from: schemas.From }),
      response: Type.Object({ from: Text, passesOver: Count }),
      async run({ caller, params, query }) {
        const group = await groups.directory.require(caller, params.group);
        const { from, ...start } = await findStart(plane, query.from);
        const passesOver = from === 'earliest' ? 0 : (await groups.count(group, start)).lag;
        return { body: { from, passesOver } };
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
          const tenants = spec.tenant === ALL_TENANTS ? tenantNames(control, page.topics) : [];
          topics.push(...page.topics.map((stuck, at) => ({ tenant: tenants[at], ...presentStuck(stuck) })));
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
        const across = (name: string): boolean => reachesAcross(caller, name);
        const own = (name: string): boolean =>
          caller.allows('consume', name) && addressOf(control, caller, name).tenant !== ALL_TENANTS;
        const pages = [
          { space: GROUPS, tenant: ALL_TENANTS, visible: across },
          { space: GROUPS, tenant: caller.tenant.id, visible: own },
        ].map((scope) => ({ tenant: scope.tenant, ...pageOfFacts(control, scope, query) }));
        const found = pages
          .flatMap(({ tenant, items }) =>
            items.map(({ key, value }) => presentDefinition({ tenant, name: key }, value)),
          )
          .sort((one, other) => Buffer.compare(Buffer.from(one.group), Buffer.from(other.group)));
        const { items, next } = cutPage(found, pageSize(query.limit), ({ group }) => group);
        const more = pages.some((page) => page.next !== null);
        return { body: { groups: items, next: more ? items[items.length - 1].group : next } };
      },
    }),
  ];
}
