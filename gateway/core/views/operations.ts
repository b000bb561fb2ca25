/** Defining views. A view shows many topics to Kafka's clients as one read-only topic. */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Caller } from '../api/caller.js';
import type { ControlPlane } from '../control/control-plane.js';
import { VIEWS, type ViewFact } from '../control/facts.js';
import { defineOperation, type Operation } from '../operations/operation.js';
import { Listing, Named, PAGE_QUERY, pageOfFacts, Strict, Text, Time } from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';
import { checkViewName, parseView, presentView, storeView, VIEW_CONFIG } from './definition.js';

const ViewSchema = Named('View', Type.Object({ view: Text, ...VIEW_CONFIG, createdAt: Time }));
const ONE_VIEW = {
  path: '/v1/views/:view',
  access: 'tenant',
  params: Strict({ view: Type.String() }),
  response: ViewSchema,
} as const;

function managed(caller: Caller, text: string): string {
  const name = checkViewName(text);
  caller.require('manage', [name]);
  return name;
}

function nameTaken(name: string): TopicmuxError {
  return new TopicmuxError('conflict', `${quote(name)} is a topic. Give the view another name.`);
}

export function viewOperations(plane: ControlPlane): Operation[] {
  const { store, config, quotas, audit } = plane;
  const { control } = store;

  const existing = (caller: Caller, name: string): ViewFact => {
    const fact = VIEWS.get(control, caller.tenant.id, name);
    if (fact) return fact;
    throw new TopicmuxError('not_found', `There is no view ${quote(name)}. Check the name in the list of views.`);
  };

  const isTopic = async (tenant: number, name: string): Promise<boolean> => {
    const partition = store.partitionOf(tenant, name);
    // A topic shows only once it is durable, and an empty publish waits for all before it.
    await partition.publish({ tenant, drafts: [], atomic: false, internal: true });
    return (await partition.describe(tenant, name)) !== undefined;
  };

  const remove = async (caller: Caller, name: string): Promise<void> => {
    const entry = { action: 'views.delete', target: { kind: 'view' }, label: name } as const;
    await audit.commit(caller, entry, () => [VIEWS.remove(caller.tenant.id, name)]);
  };

  return [
    defineOperation({
      ...ONE_VIEW,
      name: 'views.put',
      method: 'PUT',
      summary: 'Show many topics to Kafka clients as one',
      body: Strict(VIEW_CONFIG),
      async run({ caller, params, body }) {
        const tenant = caller.tenant.id;
        const name = managed(caller, params.view);
        const settings = parseView(body, config.limits);
        caller.require('subscribe', settings.topics);
        if (await isTopic(tenant, name)) throw nameTaken(name);
        quotas.requireWritable(caller);
        const { fact, created } = await storeView(plane, caller, name, settings);
        // Partitions refuse the name only once the view is durable, so a publish may have taken it meanwhile.
        if (created && (await isTopic(tenant, name))) {
          await remove(caller, name);
          throw nameTaken(name);
        }
        return { status: created ? 201 : 200, body: presentView(name, fact) };
      },
    }),
    defineOperation({
      ...ONE_VIEW,
      name: 'views.get',
      method: 'GET',
      summary: 'Show a view',
      async run({ caller, params }) {
        const name = managed(caller, params.view);
        return { body: presentView(name, existing(caller, name)) };
      },
    }),
    defineOperation({
      ...ONE_VIEW,
      name: 'views.delete',
      method: 'DELETE',
      summary: 'Remove a view; its topics stay',
      async run({ caller, params }) {
        const name = managed(caller, params.view);
        quotas.requireWritable(caller);
        const fact = existing(caller, name);
        await remove(caller, name);
        return { body: presentView(name, fact) };
      },
    }),
    defineOperation({
      name: 'views.list',
      method: 'GET',
      path: '/v1/views',
      summary: 'List views in name order',
      access: 'tenant',
      query: Strict(PAGE_QUERY),
      response: Listing('views', ViewSchema),
      async run({ caller, query }) {
        caller.require('manage', []);
        const visible = (name: string): boolean => caller.allows('manage', name);
        const { items, next } = pageOfFacts(control, { space: VIEWS, tenant: caller.tenant.id, visible }, query);
        return { body: { views: items.map(({ key, value }) => presentView(key, value)), next } };
      },
    }),
  ];
}
