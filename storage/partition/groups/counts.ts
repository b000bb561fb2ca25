/** Counts and lists what a group has left to do. Small numbers are exact; large ones are worked out from samples. */

import { unlessDamaged } from '../../api/failures.js';
import type { GroupCounts, Stuck, StuckPage } from '../../api/groups.js';
import type { Uses } from '../../engine/parts.js';
import { BEHIND } from '../../erasure/deletion/lifetimes.js';
import { MESSAGE_SLICE } from '../../erasure/deletion/readers.js';
import type { ManyReader } from '../read/many-reader.js';
import { Backlog, type BacklogParts } from './backlog.js';
import type { LoadedGroup } from './loaded-group.js';
import type { Unfinished } from './unfinished.js';

type Parts = BacklogParts & Uses<'clock'> & { many: ManyReader };

const SAMPLED_TOPICS = 1024;
const TOPICS_PER_SLICE = 64;
/** Past this many of a topic's messages, the rest are counted by their offsets. */
const COUNTED_MESSAGES = 32;
/** The log beyond the scan is cut into stretches, and each is read until it has given one slice of messages. */
const STRETCHES = 16;
const MIN_STRETCH_RECORDS = 512;
const READS_PER_STRETCH = 8;

export async function countGroup(parts: Parts, group: LoadedGroup): Promise<GroupCounts> {
  const { position, ledger, filterTally } = group.progress;
  const topics = [...ledger.topics.values()];
  const size = Math.min(topics.length, SAMPLED_TOPICS);
  const sample = Array.from({ length: size }, (_, index) => topics[Math.floor((index * topics.length) / size)]);
  const found = { lag: 0, inFlight: 0, stuck: 0, filterFailures: filterTally?.failures ?? 0 };
  await inSlices(parts, group, sample, (topic, backlog) => countTopic(topic, backlog, found));
  const ahead = group.caughtUp ? 0 : await countAhead(parts, group, position);
  if (size === topics.length) return { ...found, lag: found.lag + ahead };
  const lag = Math.round((found.lag * topics.length) / size) + ahead;
  // If nothing is left in the sample, the topics were probably deleted together, so none counts as held or stuck.
  if (found.lag === 0) return { ...found, lag };
  return { ...found, lag, inFlight: group.leases.inFlight, stuck: topics.filter((topic) => topic.hasFailed).length };
}

export async function listStuck(
  parts: Parts,
  group: LoadedGroup,
  { after, limit }: { after: number; limit: number },
): Promise<StuckPage> {
  const { progress } = group;
  const ids: number[] = [];
  for (const topic of progress.ledger.topics.values())
    if (topic.topicId > after && topic.hasFailed) ids.push(topic.topicId);
  const chosen = Array.from(Float64Array.from(ids).sort().subarray(0, limit));
  const topics: Stuck[] = [];
  // The group's own time never steps. This is how far the system clock has stepped since, in whole seconds.
  const clockStepMs = 1000 * Math.round((parts.clock.now() - progress.now()) / 1000);
  const candidates = chosen.map((id) => progress.ledger.topics.get(id) as Unfinished);
  await inSlices(parts, group, candidates, (topic, backlog) => {
    for (const mark of topic.marks) {
      const { sequence, attempts, cause, letter } = mark;
      const record = cause !== 'done' && backlog.message(sequence);
      if (!record || record === BEHIND) continue;
      const held = topic.held.some((delivery) => delivery.sequence === sequence);
      const state = held ? 'inFlight' : letter > 0 ? 'deadLettering' : 'waiting';
      const place = { topic: record.name, topicId: topic.topicId, offset: record.offset };
      const retryAt = progress.retryAt(mark) + clockStepMs;
      topics.push({ ...place, attempts, cause, reason: progress.reasonOf(mark), state, retryAt });
      return;
    }
  });
  return { topics, next: ids.length > limit ? chosen[limit - 1] : undefined };
}

async function inSlices(
  parts: Parts,
  group: LoadedGroup,
  topics: Unfinished[],
  visit: (topic: Unfinished, backlog: Backlog) => void,
): Promise<void> {
  for (let first = 0; first < topics.length; first += TOPICS_PER_SLICE) {
    await parts.view.slice(group.spec.tenant, () => {
      const backlog = new Backlog(parts);
      for (const topic of topics.slice(first, first + TOPICS_PER_SLICE)) {
        if (group.progress.ledger.has(topic)) unlessDamaged(() => visit(topic, backlog), undefined);
      }
    });
  }
}

function countTopic(topic: Unfinished, backlog: Backlog, counts: GroupCounts): void {
  const newestHeld = topic.held.at(-1)?.sequence ?? 0;
  let left = COUNTED_MESSAGES;
  let stuck = false;
  backlog.walk(topic, ({ sequence, offset }, record) => {
    const mark = topic.markAt(sequence);
    if (record && mark?.cause !== 'done') {
      counts.lag++;
      if (sequence <= newestHeld) counts.inFlight++;
      stuck ||= mark !== undefined;
    }
    if (sequence <= newestHeld || --left > 0) return true;
    counts.lag += Math.max(0, backlog.lastOffset(topic) - offset);
    return false;
  });
  if (stuck) counts.stuck++;
}

async function countAhead(parts: Parts, { spec }: LoadedGroup, position: number): Promise<number> {
  let total = 0;
  for (const [start, stop] of stretchesOf(parts.log.spansAfter(position))) {
    let after = start;
    let count = 0;
    for (let reads = 0; after < stop && count < MESSAGE_SLICE.limit && reads < READS_PER_STRETCH; reads++) {
      const slice = await parts.many.read({ tenant: spec.tenant, topics: spec.topics, after, ...MESSAGE_SLICE });
      count += slice.messages.filter(({ sequence }) => sequence <= stop).length;
      after = Math.min(slice.position, stop);
    }
    if (count > 0) total += (count * (stop - start)) / (after - start);
  }
  return Math.round(total);
}

function* stretchesOf(spans: { after: number; through: number }[]): Generator<[start: number, stop: number]> {
  const records = spans.reduce((sum, { after, through }) => sum + through - after, 0);
  const length = Math.max(MIN_STRETCH_RECORDS, Math.ceil(records / STRETCHES));
  for (const { after, through } of spans) {
    for (let start = after; start < through; start += length) yield [start, Math.min(start + length, through)];
  }
}
