/** Settings for every topic that a pattern matches, present and future. */

import type { Policy } from '../../../sdk/protocol/api.js';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { covers, normalizePattern, normalizeTopic, overlap } from '../../../sdk/protocol/names.js';
import { PatternTrie } from '../../../storage/api/pattern-trie.js';
import type { TopicSettings } from '../../../storage/api/rules.js';
import type { Caller } from '../api/caller.js';
import type { ControlPlane } from '../control/control-plane.js';
import { POLICIES } from '../control/facts.js';
import { defineOperation, type Operation } from '../operations/operation.js';
import { Listing, Named, Nullable, PAGE_QUERY, pageOfFacts, Strict, Text } from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';
import { TopicParams } from './operations.js';
import { canRemoveData, formatSettings, parseSettings, TOPIC_CONFIG, unreserved } from './settings.js';

export const POLICY_CONFIG = { ...TOPIC_CONFIG, autoCreate: Type.Optional(Nullable(Type.Boolean())) };
const PolicySchema = Named('Policy', Type.Object({ pattern: Text, ...POLICY_CONFIG }));
const ONE_POLICY = {
  path: '/v1/policies/:pattern',
  access: 'tenant',
  params: Strict({ pattern: Type.String() }),
  response: PolicySchema,
} as const;

function present(pattern: string, settings: TopicSettings): Policy {
  return { pattern, ...formatSettings(settings) };
}

function managed(caller: Caller, text: string): string {
  const pattern = unreserved(normalizePattern(text));
  caller.require('manage', [pattern]);
  return pattern;
}

export function policyOperations({ store, scheduler, tenants, quotas, audit, intents }: ControlPlane): Operation[] {
  const { control } = store;
  const policiesOf = (caller: Caller): { key: string; value: TopicSettings }[] =>
    [...POLICIES.scan(control, caller.tenant.id)].flat();

  const existing = (caller: Caller, pattern: string): TopicSettings => {
    const settings = POLICIES.get(control, caller.tenant.id, pattern);
    if (settings) return settings;
    throw new TopicmuxError('not_found', `There is no policy for ${quote(pattern)}. Check the list of policies.`);
  };

  /** Logs what has expired under the old policies, so that a change of policy cannot bring it back. */
  const expireFirst = async (caller: Caller, pattern: string): Promise<void> => {
    quotas.requireWritable(caller);
    await Promise.all(
      intents.partitionsFor(caller.tenant.id, [pattern]).map((index) => store.partitions[index].expire()),
    );
  };

  /** Sets or removes a policy, and resolves when the partitions have been told to review what it matches. */
  const change = async (caller: Caller, pattern: string, settings: TopicSettings | undefined): Promise<void> => {
    const tenant = caller.tenant.id;
    if (!caller.allows('delete', pattern)) {
      const others = (): TopicSettings[] =>
        policiesOf(caller).flatMap(({ key, value }) => (key !== pattern && overlap(key, pattern) ? [value] : []));
      const previous = POLICIES.get(control, tenant, pattern) ?? {};
      if (canRemoveData(settings ?? {}, previous, others)) caller.require('delete', [pattern]);
    }
    const action = settings ? 'policies.put' : 'policies.delete';
    const entry = {
      action,
      target: { kind: 'policy' },
      label: pattern,
      settings: settings && formatSettings(settings),
    } as const;
    const { number } = await audit.commit(caller, entry, (event) => {
      const review = intents.prepare(event, { kind: 'review', pattern }, intents.partitionsFor(tenant, [pattern]));
      if (!settings) return [POLICIES.remove(tenant, pattern), review];
      tenants.tenant(tenant)?.admitPolicy(pattern);
      return [POLICIES.set(tenant, pattern, settings), review];
    });
    await intents.applied(number);
  };

  return [
    defineOperation({
      ...ONE_POLICY,
      name: 'policies.put',
      method: 'PUT',
      summary: 'Set the policy for a pattern',
      body: Strict(POLICY_CONFIG),
      async run({ caller, params, body }) {
        const pattern = managed(caller, params.pattern);
        const settings = parseSettings(body);
        await expireFirst(caller, pattern);
        const created = POLICIES.get(control, caller.tenant.id, pattern) === undefined;
        await change(caller, pattern, settings);
        return { status: created ? 201 : 200, body: present(pattern, settings) };
      },
    }),
    defineOperation({
      ...ONE_POLICY,
      name: 'policies.get',
      method: 'GET',
      summary: 'Show the policy for a pattern',
      async run({ caller, params }) {
        const pattern = managed(caller, params.pattern);
        return { body: present(pattern, existing(caller, pattern)) };
      },
    }),
    defineOperation({
      ...ONE_POLICY,
      name: 'policies.delete',
      method: 'DELETE',
      summary: 'Remove the policy for a pattern',
      async run({ caller, params }) {
        const pattern = managed(caller, params.pattern);
        await expireFirst(caller, pattern);
        const settings = existing(caller, pattern);
        await change(caller, pattern, undefined);
        return { body: present(pattern, settings) };
      },
    }),
    defineOperation({
      name: 'policies.list',
      method: 'GET',
      path: '/v1/policies',
      summary: 'List policies in the order of their patterns',
      access: 'tenant',
      query: Strict(PAGE_QUERY),
      response: Listing('policies', PolicySchema),
      async run({ caller, query }) {
        caller.require('manage', []);
        const visible = (pattern: string): boolean => caller.allows('manage', pattern);
        const { items, next } = pageOfFacts(control, { space: POLICIES, tenant: caller.tenant.id, visible }, query);
        return { body: { policies: items.map(({ key, value }) => present(key, value)), next } };
      },
    }),
    defineOperation({
      name: 'topics.policies',
      method: 'GET',
      path: '/v1/topics/:topic/policies',
      summary: 'List the policies that match a topic, most specific first',
      access: 'tenant',
      params: TopicParams,
      response: Type.Object({ policies: Type.Array(PolicySchema) }),
      async run({ caller, params }) {
        const topic = normalizeTopic(params.topic);
        // A pattern that matches holds only wildcards and parts of this name, so it tells nothing of other topics.
        caller.require('manage', [topic]);
        const matching = new PatternTrie<Policy>();
        for (const facts of POLICIES.scan(control, caller.tenant.id)) {
          for (const { key, value } of facts) if (covers(key, topic)) matching.set(key, present(key, value));
          if (scheduler.turnIsOver()) await scheduler.takeTurn(caller);
        }
        return { body: { policies: matching.match(topic) } };
      },
    }),
  ];
}
