/** Listing, describing and deleting groups. */

import { codeOf, groupName } from '../groups/membership.js';
import { type Broker, type Handler, handle } from '../handler.js';
import { DELETE_GROUPS, DESCRIBE_GROUPS, LIST_GROUPS } from '../wire/group-apis.js';
import { answerEach } from './each.js';

const GROUP_TYPE = 'classic';

function passes(filter: string[]): (value: string) => boolean {
  const wanted = new Set(filter.map((each) => each.toLowerCase()));
  return (value) => wanted.size === 0 || wanted.has(value.toLowerCase());
}

/** Clients ask every broker and join the lists, so only one address gives any. */
function listsGroups(broker: Broker): boolean {
  const self = broker.address();
  const first = broker.nodes().reduce((one, other) => (other.nodeId < one.nodeId ? other : one));
  return first.host === self.host && first.port === self.port;
}

export function groupAdminHandlers(broker: Broker): Handler[] {
  const { core } = broker;
  const groups = core.kafkaGroups;
  const identify = (groupId: string): { groupId: string } => ({ groupId });
  return [
    handle(
      LIST_GROUPS,
      async ({ states, types }, { caller }) => {
        if (!listsGroups(broker) || !passes(types)(GROUP_TYPE)) return {};
        const hasState = passes(states);
        const found = [];
        for await (const { name, protocolType, state } of groups.list(caller)) {
          if (hasState(state)) found.push({ groupId: name, protocolType, state, type: GROUP_TYPE });
        }
        return { groups: found };
      },
      (_, errorCode) => ({ errorCode }),
      'group',
    ),
    handle(DESCRIBE_GROUPS, async (request, context) => ({
      groups: await answerEach(
        { core, context, resource: 'group' },
        [...new Set(request.groups)],
        identify,
        async (name) => (await groups.describe(context.caller, groupName(name))) ?? { state: 'Dead' },
      ),
    })),
    handle(DELETE_GROUPS, async (request, context) => ({
      results: await answerEach(
        { core, context, resource: 'group' },
        [...new Set(request.groups)],
        identify,
        async (name) => ({
          errorCode: codeOf(await groups.delete(context.caller, groupName(name))),
        }),
      ),
    })),
  ];
}
