/** Finds the topics that have overtaken an export. `sdk/protocol/overtaken.ts` says what that is for. */
import type { Operations, OvertakenTopic } from '../../../sdk/protocol/api.js';
import { formatCursor } from '../../../sdk/protocol/cursor.js';
import { literalPrefix } from '../../../sdk/protocol/names.js';
import { Overtaken } from '../../../sdk/protocol/overtaken.js';
import type { StoredMessage } from '../../../storage/api/message.js';
import { PatternTrie } from '../../../storage/api/pattern-trie.js';
import type { Caller } from '../api/caller.js';
import type { Core } from '../api/core.js';
import type { ControlPlane } from '../control/control-plane.js';
import { planAccess } from '../messaging/read/read-access.js';
import { checkCursor, checkTopicList, foreignCursor, scopeOf } from '../messaging/read/read-plan.js';
import { defineOperation, type Operation } from '../operations/operation.js';
import { invokeOperation } from '../operations/run.js';
import { Count, Listing, PAGE_QUERY, pageSize, Strict, Text } from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';
import { searchTopics, type TopicSearch, withoutOverlap } from '../topics/listing.js';

const Flag = Type.Boolean();

/** For an export that the gateway makes, which ends at the sequences `ends`. */
export function overtakenOf(
  { store, operations, scheduler, messaging }: Pick<Core, 'store' | 'operations' | 'scheduler' | 'messaging'>,
  caller: Caller,
  { topics, filter, ends }: { topics: string[]; filter?: string; ends: number[] },
  signal: AbortSignal,
): Overtaken<StoredMessage> {
  const operation = operations.find(({ name }) => name === 'overtaken.list') as Operation;
  const cursor = formatCursor({ kind: 'many', scope: scopeOf(store.id, caller.tenant.id, ''), positions: ends });
  return new Overtaken<StoredMessage>({
    async list(after) {
      const query = { topics: topics.join(','), cursor, ...(after !== undefined && { after }) };
      const { body } = await invokeOperation(operation, { caller, query, signal }, scheduler);
      return body as Operations['overtaken.list']['response'];
    },
    read: (topic, request) => messaging.read(caller, { ...request, topics: topic, filter, uncounted: true }, signal),
    originalOf: ({ fields }) => fields?.original,
  });
}

export function overtakenOperations(plane: ControlPlane): Operation[] {
  const { store, config } = plane;
  return [
    defineOperation({
      name: 'overtaken.list',
      method: 'GET',
      path: '/v1/export/overtaken',
      summary: 'List the topics in which messages have given way to later ones since a cursor',
      access: 'tenant',
      query: Strict({
        topics: Type.String({ description: 'Names and patterns, joined by commas.' }),
        cursor: Type.String({ description: 'From a read of many topics.' }),
        ...PAGE_QUERY,
      }),
      response: Listing(
        'topics',
        Type.Object({ topic: Text, cursor: Text, nextOffset: Count, edited: Flag, compacted: Flag, expired: Flag }),
      ),
      async run({ caller, query }) {
        const tenant = caller.tenant.id;
        const topics = checkTopicList(
          query.topics.split(',').map((topic) => topic.trim()),
          config.limits,
        );
        const { granted, member } = planAccess(store, caller, { topics, single: false });
        const cursor = checkCursor(query.cursor, false, scopeOf(store.id, tenant, ''));
        if (cursor.kind !== 'many' || cursor.positions.length !== store.partitions.length) throw foreignCursor();

        const wanted = PatternTrie.of(granted);
        const searches: TopicSearch[] = [
          { prefixes: withoutOverlap(granted.map(literalPrefix)), shows: (topic) => wanted.matches(topic) },
        ];
        if (member) {
          const shows = (topic: string): boolean => member.selects(topic) && !wanted.matches(topic);
          searches.push({ prefixes: [''], shows, subjectHash: member.subjectHash });
        }
        const range = { after: query.after, limit: pageSize(query.limit), filtered: true };
        const found = await searchTopics(plane, tenant, searches, { ...range, overtakenSince: cursor.positions });
        const listed = found.states.flatMap(
          ({ topic, topicId, partition, nextOffset, overtaken }): OvertakenTopic[] => {
            if (!overtaken) return [];
            const { offset, ...causes } = overtaken;
            const place = {
              scope: scopeOf(store.id, tenant, topic),
              topicId,
              offset,
              sequence: cursor.positions[partition],
            };
            return [{ topic, cursor: formatCursor({ kind: 'topic', ...place }), nextOffset, ...causes }];
          },
        );
        return { body: { topics: listed, next: found.next } };
      },
    }),
  ];
}
