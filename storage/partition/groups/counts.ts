/** Counts and lists what a group has left to do. Small numbers are exact; large ones are worked out from samples. */

import { formatGeneration } from '../../../sdk/protocol/names.js';
import { atOrigin } from '../../api/dead-letters.js';
import { unlessDamaged } from '../../api/failures.js';
import type { Cause, GroupCounts, GroupStart, Stuck, StuckPage } from '../../api/groups.js';
import { isOlderImport, type StoredMessage } from '../../api/message.js';
import type { ManyRead, ManySlice } from '../../api/partition.js';
import type { Uses } from '../../engine/parts.js';
import { BEHIND } from '../../erasure/deletion/lifetimes.js';
import { MESSAGE_SLICE } from '../../erasure/deletion/readers.js';
import { LoggedMessage } from '../../log/logged-message.js';
import type { RecordView } from '../../log/record.js';
import type { ManyReader } from '../read/many-reader.js';
import { Backlog, type BacklogParts } from './backlog.js';
import type { LoadedGroup } from './loaded-group.js';
import { Redriven } from './redriven.js';
import { firstFailure } from './stuck.js';
import type { Unfinished } from './unfinished.js';

type Parts = BacklogParts & Uses<'clock'> & { many: ManyReader };
/** Where a seek would start a group in one partition. */
type Cut = { partition: number; position: number; since: number | undefined };

const SAMPLED_TOPICS = 1024;
const TOPICS_PER_SLICE = 64;
/** Past this many of a topic's messages, the rest are counted by their offsets. */
const COUNTED_MESSAGES = 32;
/** The log beyond the scan is cut into stretches, and each is read until it has given one slice of messages. */
const STRETCHES = 16;
const MIN_STRETCH_RECORDS = 512;
const READS_PER_STRETCH = 8;
const SAMPLED_TENANTS = 64;

/** With `seek`, the lag counts only the messages that it would pass over. */
export async function countGroup(parts: Parts, group: LoadedGroup, seek?: GroupStart): Promise<GroupCounts> {
  const { partition } = parts.log.place;
  const cut = seek && { partition, position: seek.start[partition], since: seek.since };
  const { ledger, filterTally } = group.progress;
  const topics = [...ledger.topics.values()];
  const sample = sampleOf(topics, SAMPLED_TOPICS);
  const size = sample.length;
  const found = { lag: 0, inFlight: 0, stuck: 0, filterFailures: filterTally?.failures ?? 0 };
  await inSlices(parts, group, sample, (topic, backlog) => countTopic(group, topic, backlog, found, cut));
  const ahead = await countUnscanned(parts, group, cut);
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
    const failure = firstFailure(parts.log.place.partition, topic, backlog);
    if (!failure || failure === BEHIND) return;
    const { status, message } = failure;
    const { sequence, attempts, cause, letter } = status;
    const held = topic.held.some((delivery) => delivery.sequence === sequence);
    const state = held ? 'inFlight' : letter > 0 ? 'deadLettering' : 'waiting';
    const generation = formatGeneration(message.partition, message.topicId);
    const place = { tenant: topic.tenant, topic: message.topic, generation, offset: message.offset };
    const retryAt = progress.retryAt(status) + clockStepMs;
    topics.push({ ...place, attempts, cause: cause as Cause, reason: progress.reasonOf(status), state, retryAt });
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

function isPassedOver(message: StoredMessage, { position, since }: Cut): boolean {
  return message.sequence <= position || isOlderImport(message, since);
}

function countTopic(
  group: LoadedGroup,
  topic: Unfinished,
  backlog: Backlog,
  counts: GroupCounts,
  cut: Cut | undefined,
): void {
  const isCounted = (record: RecordView): boolean => {
    if (!cut) return true;
    const message = new LoggedMessage(cut.partition, record);
    // A seek forgets a redriven letter, but delivers its original again if that is new enough.
    return topic instanceof Redriven ? atOrigin(message).timestamp < (cut.since ?? 0) : isPassedOver(message, cut);
  };
  const newestHeld = topic.held.at(-1)?.sequence ?? 0;
  let left = COUNTED_MESSAGES;
  let stuck = false;
  backlog.walk(topic, ({ sequence, offset }, record) => {
    // A topic that the patterns no longer match is kept until a pull comes to it, but none of it will be delivered.
    if (record && sequence > newestHeld && !group.matches(record, topic)) return false;
    const status = topic.statusAt(sequence);
    if (record && status?.cause !== 'done' && isCounted(record)) {
      counts.lag++;
      if (sequence <= newestHeld) counts.inFlight++;
      stuck ||= status !== undefined;
    }
    if (sequence <= newestHeld || --left > 0) return true;
    if (!record || isCounted(record)) counts.lag += Math.max(0, backlog.lastOffset(topic, cut?.position) - offset);
    return false;
  });
  if (stuck) counts.stuck++;
}

function sampleOf<T>(items: T[], most: number): T[] {
  const length = Math.min(items.length, most);
  return Array.from({ length }, (_, index) => items[Math.floor((index * items.length) / length)]);
}

/** What lies beyond the scan, and beyond the position of each tenant that it has left behind. */
async function countUnscanned(parts: Parts, group: LoadedGroup, cut: Cut | undefined): Promise<number> {
  const { spec, progress, caughtUp, acrossTenants } = group;
  const { many } = parts;
  const behind = new Map(progress.ledger.behind);
  const request = (tenant: number, after: number): ManyRead => ({
    tenant,
    topics: spec.topics,
    after,
    ...MESSAGE_SLICE,
  });
  const readScan = (after: number): Promise<ManySlice> =>
    acrossTenants ? many.readTenants(request(spec.tenant, after), behind) : many.read(request(spec.tenant, after));
  let total = caughtUp ? 0 : await countAhead(parts, spec.since, cut, progress.position, readScan);
  const sample = sampleOf([...behind], SAMPLED_TENANTS);
  for (const [tenant, position] of sample) {
    const count = await countAhead(parts, spec.since, cut, position, (after) => many.read(request(tenant, after)));
    total += (count * behind.size) / sample.length;
  }
  return Math.round(total);
}

async function countAhead(
  parts: Parts,
  since: number | undefined,
  cut: Cut | undefined,
  position: number,
  read: (after: number) => Promise<ManySlice>,
): Promise<number> {
  let total = 0;
  for (const [start, stop] of stretchesOf(parts.log.spansAfter(position), cut?.position)) {
    let after = start;
    let seen = 0;
    let count = 0;
    for (let reads = 0; after < stop && seen < MESSAGE_SLICE.limit && reads < READS_PER_STRETCH; reads++) {
      const slice = await read(after);
      const unfinished = slice.messages.filter((message) => message.sequence <= stop && !isOlderImport(message, since));
      seen += unfinished.length;
      count += cut ? unfinished.filter((message) => isPassedOver(message, cut)).length : unfinished.length;
      after = Math.min(slice.position, stop);
    }
    if (count > 0) total += (count * (stop - start)) / (after - start);
  }
  return Math.round(total);
}

/** No stretch reaches across `cut`, since its beginning would then be no sample of its end. */
function* stretchesOf(spans: { after: number; through: number }[], cut = 0): Generator<[start: number, stop: number]> {
  const records = spans.reduce((sum, { after, through }) => sum + through - after, 0);
  const length = Math.max(MIN_STRETCH_RECORDS, Math.ceil(records / STRETCHES));
  for (const { after, through } of spans) {
    for (let start = after; start < through; ) {
      const stop = Math.min(start + length, through, start < cut ? cut : Infinity);
      yield [start, stop];
      start = stop;
    }
  }
}
