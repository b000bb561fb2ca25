/** Moving a Kafka group. Like Kafka's own tools, it commits new offsets for a group that has no members. */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { KafkaSeek, KafkaSeekPreview } from '../../../sdk/protocol/kafka-groups.js';
import { normalizeTopic } from '../../../sdk/protocol/names.js';
import type { Committed } from '../../../storage/api/commits.js';
import type { Caller } from '../api/caller.js';
import { invalidRequest } from '../api/errors.js';
import type { Records } from '../api/records.js';
import type { Services } from '../api/services.js';
import type { AuditAhead } from '../audit/audit.js';
import { parseFrom } from '../messaging/read/read-plan.js';
import { noAccess } from '../topics/directory.js';
import { missingTopic } from '../topics/operations.js';
import { type LagParts, lagBefore } from './lag.js';
import type { Refusal } from './protocol.js';
import type { KafkaGroups, TopicPartition } from './service.js';

export interface SeekParts extends Pick<Services, 'store'>, LagParts {
  auditAhead: AuditAhead;
  records: Pick<Records, 'offsetAtTime'>;
}

interface Request extends KafkaSeek {
  caller: Caller;
  group: string;
  signal: AbortSignal;
}

type Place = Committed & TopicPartition;
type Move = Place & { to: number };

export const NO_MEMBER = { memberId: '', instanceId: null, generation: -1 };

export function missingGroup(group: string): TopicmuxError {
  return new TopicmuxError('not_found', `There is no Kafka group ${quote(group)}.`);
}

/** For a change that only a group without members allows. */
export function refusedChange(group: string, refusal: Refusal): TopicmuxError {
  if (refusal === 'GROUP_ID_NOT_FOUND') return missingGroup(group);
  if (refusal === 'NOT_COORDINATOR') return new TopicmuxError('unavailable', 'The group is moving. Try again.');
  return new TopicmuxError('conflict', `The Kafka group ${quote(group)} has members. Stop its consumers first.`);
}

/** Returns how many offsets it has set. */
export async function seekGroup(groups: KafkaGroups, parts: SeekParts, request: Request): Promise<number> {
  const { caller, group, from } = request;
  const moves = await planSeek(groups, parts, request);
  const commits = moves.map(({ topic, partition, topicId, to }) => ({
    topic,
    partition,
    topicId,
    offset: to,
    metadata: '',
  }));
  // The entry outlasts a topic's erasure, so it holds no topic's name.
  const settings = { from, offsets: commits.length };
  await parts.auditAhead(caller, {
    action: 'kafkaGroups.seek',
    target: { kind: 'kafkaGroup' },
    label: group,
    settings,
  });
  const results = await groups.commit(caller, group, NO_MEMBER, commits);
  if (typeof results === 'string') throw refusedChange(group, results);
  const outcomes = results.map((result) => (typeof result === 'string' ? result : result.outcome));
  if (outcomes.includes('full')) throw new TopicmuxError('too_large', 'The group has no room for another topic.');
  return outcomes.filter((outcome) => outcome === 'stored').length;
}

export async function previewSeek(groups: KafkaGroups, parts: SeekParts, request: Request): Promise<KafkaSeekPreview> {
  const preview: KafkaSeekPreview = { passesOver: 0 };
  for (const move of await planSeek(groups, parts, request)) {
    const { lag, lagIsLowerBound } = await lagBefore(parts, request.caller, move, move.to);
    preview.passesOver += lag;
    preview.isLowerBound ??= lagIsLowerBound;
  }
  return preview;
}

async function planSeek(groups: KafkaGroups, parts: SeekParts, request: Request): Promise<Move[]> {
  const { caller, group, topic, signal } = request;
  const from = parseFrom(request.from);
  const described = await groups.describe(caller, group);
  if (!described) throw missingGroup(group);
  if (described.state !== 'Empty') throw refusedChange(group, 'NON_EMPTY_GROUP');
  const places = await placesOf(groups, parts, request);
  if (from.kind === 'offset' && (topic === undefined || places[0].view !== undefined)) {
    throw invalidRequest('An offset belongs to one topic. Name that topic, or give earliest, latest or a time.');
  }

  const offsetIn = async ({ topic, partition, view, firstOffset, nextOffset }: Place): Promise<number> => {
    if (from.kind === 'time') {
      if (view !== undefined) return (await parts.views.offsetAtTime(partition, from.timeMs)) ?? nextOffset;
      return (await parts.records.offsetAtTime(caller, topic, from.timeMs, signal))?.offset ?? nextOffset;
    }
    if (from.kind !== 'offset') return from.kind === 'earliest' ? firstOffset : nextOffset;
    if (from.offset >= firstOffset && from.offset <= nextOffset) return from.offset;
    throw invalidRequest(`${quote(topic)} has no offset ${from.offset}. Give ${firstOffset} to ${nextOffset}.`);
  };
  const moves: Move[] = [];
  for (const place of places) moves.push({ ...place, to: await offsetIn(place) });
  return moves;
}

/** The topic that is named, or else those that the group has committed in. A view has a place in every partition. */
async function placesOf(groups: KafkaGroups, { store, views }: SeekParts, request: Request): Promise<Place[]> {
  const { caller, group, topic: named } = request;
  const topics =
    named === undefined ? (await groups.findAll(caller, group)).map(({ topic }) => topic) : [normalizeTopic(named)];
  const targets = [...new Set(topics)].flatMap((topic) =>
    views.namesOf(caller).has(topic)
      ? store.partitions.map(({ index }) => ({ topic, partition: index }))
      : [{ topic, partition: 0 }],
  );
  return (await groups.find(caller, group, targets)).flatMap((found, index) => {
    if (typeof found !== 'string' && (found.view !== undefined || found.topicId !== 0)) {
      return [{ ...found, ...targets[index] }];
    }
    // One of the group's own topics may have been deleted just now.
    if (named === undefined) return [];
    throw found === 'forbidden' ? noAccess() : missingTopic(named);
  });
}
