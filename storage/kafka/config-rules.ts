/** What the physical topic's settings should be, and what goes wrong if they are not. */
import { quote } from '../../sdk/protocol/errors.js';
import { misconfigured } from '../api/kafka-errors.js';

export const LAG = 'max.compaction.lag.ms';
/** Kafka's own default for the lag. */
export const NEVER = '9223372036854775807';
export const NULLS_KEPT = 'delete.retention.ms';
const DIRTY_RATIO = 'min.cleanable.dirty.ratio';
const DAY_MS = 24 * 3_600_000;
const MIN_NULLS_KEPT_MS = 60_000;
/** This is within what managed services allow. */
const USUAL_BATCH_BYTES = 8 * 2 ** 20;
const USUAL_SEGMENT_BYTES = 2 ** 30;

export type Config = Record<string, string | undefined>;

export interface Needs {
  replicas: number;
  eraseWithinMs: number;
  maxRecordBytes: number;
  canHurry: boolean;
}

export interface Fault {
  name: string;
  /** Undefined means the broker's default. */
  wanted: string | undefined;
  /** What goes wrong if the setting stays as it is. Without it, the correction is only an improvement. */
  harm?: string;
  /** What the operator can do instead of changing the setting. */
  or?: string;
}

/** Erasure starts halfway to the deadline, and a cleaner that cannot be hurried then takes one lag to begin. */
function longestLagMs(eraseWithinMs: number): number {
  return Math.max(1000, Math.floor(eraseWithinMs / 4));
}

/** The least `min.insync.replicas` that topicmux accepts. */
export function leastInSync(replicas: number): number {
  return replicas >= 3 ? 2 : 1;
}

/** These suit a Kafka user that can create the topic and cannot change it afterwards. */
export function newTopicConfig({ replicas, eraseWithinMs, maxRecordBytes }: Omit<Needs, 'canHurry'>): Config {
  return {
    'cleanup.policy': 'compact',
    'max.message.bytes': String(Math.max(USUAL_BATCH_BYTES, maxRecordBytes)),
    'min.insync.replicas': String(leastInSync(replicas)),
    ...(replicas === 1 && { 'flush.messages': '1' }),
    'unclean.leader.election.enable': 'false',
    'min.compaction.lag.ms': '0',
    [LAG]: String(longestLagMs(eraseWithinMs)),
    [DIRTY_RATIO]: '1',
    [NULLS_KEPT]: String(DAY_MS),
  };
}

/** The faults that suggest a topic which was made for something else. topicmux creates no store in such a topic. */
export function faultsOfPurpose(config: Config): Fault[] {
  const faults: Fault[] = [];
  if (config['cleanup.policy'] !== 'compact') {
    faults.push({ name: 'cleanup.policy', wanted: 'compact', harm: 'Kafka would drop live messages' });
  }
  if (config['unclean.leader.election.enable'] === 'true') {
    faults.push({ name: 'unclean.leader.election.enable', wanted: 'false', harm: 'a failover could lose messages' });
  }
  if (Number(config[NULLS_KEPT]) < MIN_NULLS_KEPT_MS) {
    faults.push({ name: NULLS_KEPT, wanted: String(DAY_MS), harm: 'a node that fell behind could miss an erasure' });
  }
  return faults;
}

/** In the order in which to correct them. A setting that the broker does not report is taken to be right. */
export function faultsIn(config: Config, { replicas, eraseWithinMs, maxRecordBytes, canHurry }: Needs): Fault[] {
  const faults = faultsOfPurpose(config);
  const check = (name: string, wanted: number, isWrong: (value: number) => boolean, more?: Partial<Fault>): void => {
    if (isWrong(Number(config[name]))) faults.push({ name, wanted: String(wanted), ...more });
  };
  const harmIf = (isHarmful: boolean, harm: string, or?: string): Partial<Fault> => (isHarmful ? { harm, or } : {});

  const inSync = leastInSync(replicas);
  check('min.insync.replicas', inSync, (count) => count < inSync, {
    harm: 'the loss of one broker could lose acknowledged messages',
  });
  check('min.insync.replicas', inSync, (count) => count > replicas, { harm: 'no write would ever succeed' });
  // A lone replica has only its disk to keep a message through a power cut.
  check('flush.messages', 1, (count) => replicas === 1 && count > 1);

  const batchBytes = Math.max(USUAL_BATCH_BYTES, maxRecordBytes);
  for (const [name, wanted] of [
    ['max.message.bytes', batchBytes],
    ['segment.bytes', USUAL_SEGMENT_BYTES],
  ] as const) {
    const isTooSmall = Number(config[name]) < maxRecordBytes;
    const harm = `a message of ${maxRecordBytes} bytes with its headers would not fit`;
    check(name, wanted, (bytes) => bytes < batchBytes, harmIf(isTooSmall, harm, 'lower --max-payload-size'));
  }

  const lagMs = longestLagMs(eraseWithinMs);
  const late = (name: string): Partial<Fault> =>
    harmIf(Number(config[name]) > lagMs, 'erasure would miss its deadline', 'raise --erase-within');
  check('min.compaction.lag.ms', 0, (ms) => ms > 0, late('min.compaction.lag.ms'));
  check(LAG, lagMs, (ms) => !canHurry && ms > lagMs, late(LAG));

  // A topic that topicmux has not yet corrected. Once it has, a delay of 0 is the operator's own choice.
  if (Number(config[DIRTY_RATIO]) < 1 && config['file.delete.delay.ms'] === '0') {
    faults.push({ name: 'file.delete.delay.ms', wanted: undefined });
  }
  // No two records share a key, so a pass that the cleaner makes unasked would copy everything and remove nothing.
  check(DIRTY_RATIO, 1, (ratio) => ratio < 1);
  return faults;
}

/** `refusal` is what Kafka answered when topicmux tried to correct the setting. */
export function unfit(topic: string, config: Config, { name, wanted, harm, or }: Fault, refusal?: string): Error {
  const problem = `The Kafka topic ${quote(topic)} has ${name}=${config[name]}, so ${harm}.`;
  const remedy = refusal
    ? `${or ? `, or ${or}` : ''}. Kafka did not let topicmux change it (${refusal})`
    : ', or give --kafka-topic a new name for topicmux to create';
  return misconfigured(`${problem} Set it to ${wanted}${remedy}.`);
}
