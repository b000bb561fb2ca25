/**
 * Retry, skip and redrive: what an operator does about failed messages. Each acts on one group, and on no other reader.
 */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { normalizeTopic } from '../../../sdk/protocol/names.js';
import { ALL_TENANTS, type Redrive } from '../../../storage/api/groups.js';
import type { Caller } from '../api/caller.js';
import { invalidRequest } from '../api/errors.js';
import { Identity } from '../auth/identity.js';
import type { ControlPlane } from '../control/control-plane.js';
import { NAMES, NO_TENANT } from '../control/facts.js';
import { compileFilter } from '../filter/filter.js';
import { checkTopicList } from '../messaging/read/read-plan.js';
import { defineOperation, type Operation } from '../operations/operation.js';
import { Count, Strict, Text } from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';
import { addressOf, auditEntryOf } from './across-tenants.js';
import { type Group, missingGroup } from './directory.js';
import { GroupParams } from './schemas.js';

const TENANT_QUERY = {
  tenant: Type.Optional(Type.String({ description: 'In a group over all tenants: the tenant to act on.' })),
};

const SUMMARIES = {
  retry: "End a stuck topic's pause now",
  skip: 'Finish the message that holds a topic up, for this group alone',
} as const;

/** What a request acts on. `tenant` is undefined if it names none, in a group over all of them. */
interface Target {
  group: Group;
  tenant: number | undefined;
}

export function recoveryOperations(plane: ControlPlane): Operation[] {
  const { config, store, scheduler, tenants, quotas, audit, groups } = plane;

  const find = async (caller: Caller, text: string, named: string | undefined): Promise<Target> => {
    const { tenant, name } = addressOf(store.control, caller, text);
    const found = await groups.directory.find(tenant, name);
    if (found && tenant === ALL_TENANTS) {
      return { group: found, tenant: named === undefined ? undefined : tenants.require(named).id };
    }
    // The admin key, acting within a tenant, may also reach that tenant's share of a group over all of them.
    const isWithin = caller.kind === 'admin' && !Identity.of(caller).operator;
    const group = found ?? (isWithin ? await groups.directory.find(ALL_TENANTS, name) : undefined);
    if (!group) throw missingGroup(name);
    if (named === undefined || named === caller.tenant.name) return { group, tenant };
    throw invalidRequest(`This request acts on the tenant ${quote(caller.tenant.name)}, so leave "tenant" out.`);
  };

  /** Checks what a seek would check, does the work, and records that in the audit trail. */
  const audited = async <T>(caller: Caller, action: string, { group }: Target, work: () => Promise<T>): Promise<T> => {
    caller.require('subscribe', group.spec.topics);
    quotas.requireWritable(caller);
    const entry = auditEntryOf({ tenant: group.spec.tenant, name: group.name }, action);
    const shortage = audit.shortage(caller, entry);
    if (shortage) throw shortage;
    const result = await work();
    await audit.commit(caller, entry, () => []);
    return result;
  };

  const redriveTenant = async (
    { caller, signal }: { caller: Caller; signal: AbortSignal },
    { spec }: Group,
    request: Redrive,
    total: { redriven: number; full: boolean },
  ): Promise<void> => {
    const partition = store.partitionOf(request.tenant, spec.deadLetter as string);
    let resume: Redrive['resume'];
    do {
      await scheduler.takeTurn(caller);
      signal.throwIfAborted();
      const slice = await partition.redriveGroup(spec, { ...request, resume });
      total.redriven += slice.redriven;
      total.full ||= slice.full === true;
      resume = slice.resume;
    } while (resume);
  };

  const freeing = (action: keyof typeof SUMMARIES): Operation =>
    defineOperation({
      name: `groups.${action}`,
      method: 'POST',
      path: `/v1/groups/:group/topics/:topic/${action}`,
      summary: SUMMARIES[action],
      access: 'tenant',
      params: Strict({ ...GroupParams.properties, topic: Type.String() }),
      query: Strict({
        ...TENANT_QUERY,
        offset: Type.Optional(
          Type.Integer({ minimum: 0, description: 'Act only if this message holds the topic up.' }),
        ),
      }),
      response: Type.Object({ topic: Text, offset: Count }),
      async run({ caller, params, query }) {
        const target = await find(caller, params.group, query.tenant);
        const topic = normalizeTopic(params.topic);
        if (target.tenant === undefined) {
          throw invalidRequest(
            `The group ${quote(target.group.name)} is over all tenants. Name the topic's with "tenant".`,
          );
        }
        const request = { tenant: target.tenant, topic, action, offset: query.offset };
        return audited(caller, `groups.${action}`, target, async () => {
          const offset = await groups.free(target.group, request);
          if (offset !== undefined) return { body: { topic, offset } };
          const place = query.offset === undefined ? '' : ` at offset ${query.offset}`;
          throw new TopicmuxError(
            'conflict',
            `No failed message${place} holds up ${quote(topic)}. List the stuck topics.`,
          );
        });
      },
    });

  return [
    freeing('retry'),
    freeing('skip'),
    defineOperation({
      name: 'groups.redrive',
      method: 'POST',
      path: '/v1/groups/:group/redrive',
      summary: "Deliver a group's dead letters again, to that group alone",
      access: 'tenant',
      params: GroupParams,
      query: Strict(TENANT_QUERY),
      body: Strict({
        topics: Type.Optional(
          Type.Array(Type.String(), { description: "Names and patterns of the originals' topics." }),
        ),
        filter: Type.Optional(Type.String({ description: 'A CEL expression.' })),
      }),
      response: Type.Object({ redriven: Count }),
      async run(request) {
        const { caller, params, query, body } = request;
        const target = await find(caller, params.group, query.tenant);
        const { group } = target;
        const topics = body.topics && checkTopicList(body.topics, config.limits);
        if (body.filter !== undefined) compileFilter(body.filter, config.limits);
        const total = { redriven: 0, full: false };
        const redrive = (tenant: number): Promise<void> =>
          redriveTenant(request, group, { tenant, name: group.name, topics, filter: body.filter }, total);
        await audited(caller, 'groups.redrive', target, async () => {
          if (group.spec.deadLetter === undefined) {
            throw invalidRequest(`The group ${quote(group.name)} has no "deadLetter" topic to redrive from.`);
          }
          if (target.tenant !== undefined) return redrive(target.tenant);
          for (const names of NAMES.scan(store.control, NO_TENANT)) {
            await Promise.all(names.map(({ value }) => redrive(value)));
          }
        });
        if (!total.full) return { body: { redriven: total.redriven } };
        const message = `After ${total.redriven} dead letters, the group has as many unfinished topics as it may.`;
        throw new TopicmuxError('quota_exceeded', `${message} Redrive again when its workers have finished some.`);
      },
    }),
  ];
}
