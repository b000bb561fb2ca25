/** Listing who is present in a topic. */
import type { Store } from '../../../storage/api/store.js';
import { requireRight } from '../auth/rights.js';
import { defineOperation, type Operation } from '../operations/operation.js';
import { Count, cutPage, Nullable, PAGE_QUERY, pageSize, Strict } from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';
import { presentJson } from './room.js';
import type { Rooms } from './rooms.js';
import { checkRoomName } from './service.js';

/** A page is parsed and written in one turn of the event loop, so one with much data is cut short. */
const PAGE_DATA_BYTES = 256 * 1024;

const Present = Type.Object({ subject: Type.String(), data: Type.Optional(Type.Unknown()) });

export function presenceOperation(store: Store, rooms: Rooms): Operation {
  return defineOperation({
    name: 'presence.list',
    method: 'GET',
    path: '/v1/topics/:topic/presence',
    summary: 'List the subjects that are present in a topic',
    access: 'tenant',
    params: Strict({ topic: Type.String() }),
    query: Strict(PAGE_QUERY),
    response: Type.Object({ count: Count, present: Type.Array(Present), next: Nullable(Type.String()) }),
    async run({ caller, params, query }) {
      const topic = checkRoomName(params.topic);
      await requireRight(store, caller, 'subscribe', topic);
      const room = await rooms.findWhole(caller.tenant.id, topic);
      const limit = pageSize(query.limit);
      const found = room?.list(query.after ?? '', limit + 1) ?? [];
      let fitting = 0;
      for (let bytes = 0; fitting < Math.min(limit, found.length) && bytes < PAGE_DATA_BYTES; fitting++) {
        bytes += found[fitting].data?.length ?? 0;
      }
      const { items, next } = cutPage(found, fitting, ({ subject }) => subject);
      return { body: { count: room?.count ?? 0, present: items.map((item) => JSON.parse(presentJson(item))), next } };
    },
  });
}
