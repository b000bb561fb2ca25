/** A group's definition: from a request to its stored form, and from that to an answer. */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { GroupConfig, GroupDefinition } from '../../../sdk/protocol/groups.js';
import { covers, isReserved, MINE, normalizeTopic } from '../../../sdk/protocol/names.js';
import { ALL_TENANTS } from '../../../storage/api/groups.js';
import { formatDuration, parseDuration } from '../../codec/units.js';
import type { Limits } from '../api/config.js';
import { invalidRequest, malformed } from '../api/errors.js';
import type { Services } from '../api/services.js';
import type { GroupFact } from '../control/facts.js';
import { compileFilter } from '../filter/filter.js';
import { checkTopicList, parseFrom, reachTime } from '../messaging/read/read-plan.js';
import { unreserved } from '../topics/settings.js';

export type GroupSettings = Omit<GroupFact, 'id' | 'epoch' | 'revision' | 'start' | 'since' | 'from' | 'createdAt'>;

const DEFAULT_ACK_WAIT = '30s';
const DEFAULT_BACKOFF = ['1s', '5s', '15s', '1m', '5m'];
const DEFAULT_MAX_DELIVERIES = 5;
const MAX_ACK_WAIT_MS = 86_400_000;

/** A group is named as a topic is, so that a `consume` grant can cover many with one pattern. */
export function checkGroupName(text: string): string {
  try {
    const name = normalizeTopic(text);
    if (!isReserved(name)) return name;
  } catch {
    // The one message below covers every way in which it can be wrong.
  }
  const rule = 'Use up to 255 bytes of non-empty segments joined by dots, without white space, "*", "," or "/"';
  throw invalidRequest(`${quote(text)} is not a valid group name. ${rule}, or a leading "$".`);
}

export function parseSettings(config: GroupConfig, limits: Limits): GroupSettings {
  const topics = checkTopicList(config.topics, limits);
  if (topics.includes(MINE)) throw malformed('topics', `names and patterns. Only a member's token can read "${MINE}"`);
  const filter = config.filter ?? undefined;
  if (filter !== undefined) compileFilter(filter, limits);
  const ackWaitMs = parseDuration(config.ackWait ?? DEFAULT_ACK_WAIT, '"ackWait"');
  if (ackWaitMs === 0 || ackWaitMs > MAX_ACK_WAIT_MS) throw malformed('ackWait', 'from 1ms to 24h');
  const deadLetter = typeof config.deadLetter === 'string' ? unreserved(normalizeTopic(config.deadLetter)) : undefined;
  const looping = deadLetter === undefined ? undefined : topics.find((pattern) => covers(pattern, deadLetter));
  if (looping !== undefined) {
    throw malformed('deadLetter', `a topic that the group does not match, and ${quote(looping)} matches this one`);
  }
  return {
    topics,
    filter,
    ackWaitMs,
    maxInFlightPerTopic: config.maxInFlightPerTopic ?? 1,
    maxDeliveries: config.maxDeliveries ?? DEFAULT_MAX_DELIVERIES,
    backoffMs: (config.backoff ?? DEFAULT_BACKOFF).map((pause) => parseDuration(pause, 'Each "backoff"')),
    deadLetter,
  };
}

/** Resolves `from` to a sequence in each partition, as of now. */
export async function findStart(
  { clock, store }: Pick<Services, 'clock' | 'store'>,
  text: string,
): Promise<Pick<GroupFact, 'from' | 'start' | 'since'>> {
  const from = parseFrom(text);
  if (from.kind === 'offset') throw malformed('from', 'earliest, latest or a time, since an offset is of one topic');
  const timeMs = from.kind === 'time' ? from.timeMs : undefined;
  if (timeMs !== undefined) await reachTime(clock, timeMs);
  return {
    from: timeMs === undefined ? from.kind : new Date(timeMs).toISOString(),
    since: from.kind === 'latest' ? Math.floor(clock.now()) : timeMs,
    start: await Promise.all(
      store.partitions.map((partition) => (from.kind === 'earliest' ? 0 : partition.position(timeMs))),
    ),
  };
}

/** A group of format 1 has no `since`, and is given the nearest time that it does have. */
export function sinceOf({ since, from, createdAt }: GroupFact): number | undefined {
  if (since !== undefined || from === 'earliest') return since;
  return from === 'latest' ? createdAt : Date.parse(from);
}

/** A group that exists keeps its place. So its definition may repeat where it started, but not name another start. */
export function checkSameStart(name: string, group: GroupFact, from: string): void {
  if (from === group.from || from === group.createdFrom) return;
  const advice = 'Leave "from" out to keep its progress, or seek to move it';
  throw new TopicmuxError('conflict', `The group ${quote(name)} already started from ${group.from}. ${advice}.`);
}

export function presentDefinition(
  { tenant, name }: { tenant: number; name: string },
  fact: GroupFact,
): GroupDefinition {
  const { topics, from, maxInFlightPerTopic, maxDeliveries, createdAt } = fact;
  return {
    group: name,
    tenants: tenant === ALL_TENANTS ? '*' : undefined,
    topics,
    filter: fact.filter ?? null,
    from,
    ackWait: formatDuration(fact.ackWaitMs),
    maxInFlightPerTopic,
    maxDeliveries,
    backoff: fact.backoffMs.map(formatDuration),
    deadLetter: fact.deadLetter ?? null,
    createdAt,
  };
}
