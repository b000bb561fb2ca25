/** The payload of a topic record: all of a head that must outlive the messages which led to it. */

import { decodeVarints } from '../../sdk/protocol/varint.js';
import { malformedRecord } from '../api/failures.js';
import type { TopicState } from '../api/partition.js';
import type { TopicSettings } from '../api/rules.js';
import { parseStored } from '../log/extensions.js';
import { encodeVarints } from '../platform/numbers.js';
import type { OffsetRange } from './offset-ranges.js';

/** What only some topics have, and a head has no room for. */
export interface TopicDetails {
  settings?: TopicSettings;
  droppedMarker?: TopicState['droppedMarker'];
  /** The offsets that deletions have removed. A message missing elsewhere has expired instead. */
  deleted?: OffsetRange[];
}

export interface TopicSnapshot {
  firstOffset: number;
  nextOffset: number;
  messages: number;
  bytes: number;
  createdAt: number;
  lastPublishAt: number;
  sealed: boolean;
  details: TopicDetails | undefined;
}

const NUMBERS = 7;

export function encodeSnapshot(snapshot: TopicSnapshot): Buffer {
  const { firstOffset, nextOffset, messages, bytes, createdAt, lastPublishAt, sealed, details } = snapshot;
  const numbers = encodeVarints([firstOffset, nextOffset, messages, bytes, createdAt, lastPublishAt, Number(sealed)]);
  return details ? Buffer.concat([numbers, Buffer.from(JSON.stringify(details))]) : numbers;
}

export function decodeSnapshot(payload: Buffer): TopicSnapshot {
  const { values, end } = decodeVarints(payload, NUMBERS);
  if (values.length < NUMBERS) throw malformedRecord("a topic's head is cut short");
  const [firstOffset, nextOffset, messages, bytes, createdAt, lastPublishAt, flags] = values;
  const details = end < payload.length ? parseStored<TopicDetails>(payload.toString('utf8', end)) : undefined;
  return { firstOffset, nextOffset, messages, bytes, createdAt, lastPublishAt, sealed: (flags & 1) !== 0, details };
}
