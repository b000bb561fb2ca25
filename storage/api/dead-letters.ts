/** How a message becomes a dead letter, and how a dead letter is shown as that message again. */
import { formatGeneration, isReservedHeader, parseGeneration } from '../../sdk/protocol/names.js';
import { ALL_TENANTS, type Failure } from './groups.js';
import type { MessageFields, Origin, StoredMessage } from './message.js';

/** Names a group as its dead letters do. `tenant` is the one that the group is kept under. */
export interface GroupName {
  tenant: number;
  name: string;
}

const GROUP_HEADER = 'topicmux-group';
/** For a correction. As fields, its offsets would name messages of the dead-letter topic. */
const REPLACES_HEADER = 'topicmux-replaces';
const ORIGINAL_HEADER = 'topicmux-original';

function originHeaders({ topic, generation, offset }: Origin): Record<string, string> {
  return {
    'topicmux-origin-topic': topic,
    'topicmux-origin-generation': generation,
    'topicmux-origin-offset': String(offset),
  };
}

/** `id` and `final` meant something in the original's topic only. Key and publisher stay, for deletions to find. */
export function letterFields(message: StoredMessage, group: GroupName, failure: Failure): MessageFields {
  const { topic, offset, timestamp } = message;
  const {
    key,
    keyBase64,
    kafka,
    publisher,
    contentType,
    headers,
    replaces,
    original,
    origins = [],
  } = message.fields ?? {};
  const origin: Origin = { topic, generation: formatGeneration(message.partition, message.topicId), offset, timestamp };
  if (group.tenant === ALL_TENANTS) origin.acrossTenants = true;
  const added = {
    ...originHeaders(origin),
    ...(replaces !== undefined && { [REPLACES_HEADER]: String(replaces), [ORIGINAL_HEADER]: String(original) }),
    [GROUP_HEADER]: group.name,
    'topicmux-attempts': String(failure.attempts),
    'topicmux-reason': failure.reason ?? failure.cause,
  };
  const kept = { key, keyBase64, kafka, publisher, contentType };
  return { ...kept, headers: { ...headers, ...added }, origins: [origin, ...origins] };
}

/** For an imported dead letter: whether it has both of a correction's offsets, or neither. */
export function hasUsableOffsets(headers: Record<string, string>): boolean {
  const offsets = [headers[REPLACES_HEADER], headers[ORIGINAL_HEADER]];
  const isOffset = (text: string): boolean => /^\d{1,16}$/.test(text) && Number.isSafeInteger(Number(text));
  return offsets.every((text) => text === undefined) || offsets.every(isOffset);
}

export function isLetterOf({ fields }: StoredMessage, { tenant, name }: GroupName): boolean {
  const origin = fields?.origins?.[0];
  if (!origin || fields.headers?.[GROUP_HEADER] !== name) return false;
  return (origin.acrossTenants ?? false) === (tenant === ALL_TENANTS);
}

/**
 * A dead letter with the topic, generation, offset and time of its original.
 * It keeps the headers that say why it failed.
 */
export function atOrigin(letter: StoredMessage): StoredMessage {
  const { sequence, tenant, format, recordBytes, payload, fields } = letter;
  const [{ topic, generation, offset, timestamp = letter.timestamp }, ...origins] = (fields as MessageFields)
    .origins as Origin[];
  const bytes = Buffer.concat([Buffer.from(topic), payload]);
  const topicEnd = bytes.length - payload.length;
  const extent = { bytes, topicStart: 0, topicEnd, payloadStart: topicEnd, payloadEnd: bytes.length, recordBytes };
  const place = { ...parseGeneration(generation), tenant, topic, offset, sequence };
  const rest = { ...fields, origins: origins.length > 0 ? origins : undefined };
  return { ...place, ...extent, timestamp, format, payload, fields: rest };
}

/** The original as nearly as its dead letter can tell it: the `id` and `final` are lost. */
export function originalOf(letter: StoredMessage): StoredMessage {
  const message = atOrigin(letter);
  const { headers = {}, origins } = message.fields as MessageFields;
  const kept = Object.entries(headers).filter(([name]) => !isReservedHeader(name));
  if (origins) kept.push(...Object.entries(originHeaders(origins[0])));
  const fields = { ...message.fields, headers: kept.length > 0 ? Object.fromEntries(kept) : undefined };
  if (!origins && headers[REPLACES_HEADER] !== undefined) {
    fields.replaces = Number(headers[REPLACES_HEADER]);
    fields.original = Number(headers[ORIGINAL_HEADER]);
  }
  return { ...message, fields };
}
