/** Deleting one topic, or every topic that a pattern matches. */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { formatGeneration, hasWildcard, normalizePattern, normalizeTopic } from '../../../sdk/protocol/names.js';
import { parseDuration } from '../../codec/units.js';
import type { Caller } from '../api/caller.js';
import type { ControlPlane } from '../control/control-plane.js';
import { defineOperation, type Operation } from '../operations/operation.js';
import { Strict, Text } from '../operations/schemas.js';
import { TopicParams } from '../topics/operations.js';
import { unreserved } from '../topics/settings.js';
import { admitDeletion, commitDeletion, type Deletion, requireDeadLetters } from './deletions.js';
import { DELETES, TOPIC_DELETION_QUERY } from './schemas.js';

function inUse(topic: string): TopicmuxError {
  return new TopicmuxError(
    'topic_in_use',
    `${quote(topic)} has a live subscriber, or a worker holds one of its messages. Wait for that to end, or force the deletion.`,
  );
}

export function topicDeletionOperations(plane: ControlPlane): Operation[] {
  const { config, clock, store, scheduler, subscribedNames } = plane;
  const guardMsOf = (guard: string | undefined): number =>
    guard === undefined ? config.recreateGuardMs : parseDuration(guard, 'guard');

  /** A subscriber that is only waiting for a name to exist is not using a topic. */
  const requireUnused = async (caller: Caller, pattern: string): Promise<void> => {
    const tenant = caller.tenant.id;
    for (const [index, topic] of (await subscribedNames(tenant, pattern)).entries()) {
      if (index > 0 && scheduler.turnIsOver()) await scheduler.takeTurn(caller);
      if (await store.partitionOf(tenant, topic).describe(tenant, topic)) throw inUse(topic);
    }
    const asked = plane.intents.partitionsFor(tenant, [pattern]);
    const leased = await Promise.all(asked.map((index) => store.partitions[index].leasedTopic(tenant, pattern)));
    for (const topic of leased) if (topic !== undefined) throw inUse(topic);
  };

  const ofPattern = (action: string, pattern: string, guardMs: number, erase: Deletion['erase']): Deletion => {
    const target = { kind: 'pattern', pattern } as const;
    return { action, target, intent: { ...target, guardUntilMs: clock.now() + guardMs }, erase };
  };

  return [
    defineOperation({
      ...DELETES,
      name: 'topics.delete',
      path: '/v1/topics/:topic',
      summary: 'Delete a topic',
      params: TopicParams,
      query: Strict(TOPIC_DELETION_QUERY),
      async run({ caller, params, query }) {
        const topic = unreserved(normalizeTopic(params.topic));
        const guardMs = guardMsOf(query.guard);
        await admitDeletion(plane, caller, [topic]);
        const state = await store.partitionOf(caller.tenant.id, topic).describe(caller.tenant.id, topic);
        if (!state) {
          // There is no generation to name. As a pattern, the name covers the dead letters of all its generations.
          const deletion = ofPattern('topics.delete', topic, guardMs, query.erase);
          await requireDeadLetters(plane, caller, deletion);
          return commitDeletion(plane, caller, deletion);
        }
        const { partition, topicId } = state;
        if (!query.force) await requireUnused(caller, topic);
        const target = { kind: 'topic', topic, generation: formatGeneration(partition, topicId) } as const;
        const intent = { ...target, topicId, guardUntilMs: clock.now() + guardMs };
        return commitDeletion(plane, caller, { action: 'topics.delete', target, intent, erase: query.erase });
      },
    }),
    defineOperation({
      ...DELETES,
      name: 'topics.deleteMatching',
      path: '/v1/topics',
      summary: 'Delete every topic that matches a pattern',
      query: Strict({ match: Text, ...TOPIC_DELETION_QUERY }),
      async run({ caller, query }) {
        const pattern = unreserved(normalizePattern(query.match));
        const guardMs = guardMsOf(query.guard);
        await admitDeletion(plane, caller, [pattern]);
        const tenant = caller.tenant.id;
        const deletion = (): Deletion => ofPattern('topics.deleteMatching', pattern, guardMs, query.erase);
        if (!hasWildcard(pattern) && !(await store.partitionOf(tenant, pattern).describe(tenant, pattern))) {
          await requireDeadLetters(plane, caller, deletion());
        }
        if (!query.force) await requireUnused(caller, pattern);
        return commitDeletion(plane, caller, deletion());
      },
    }),
  ];
}
