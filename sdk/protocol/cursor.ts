/**
 * Cursors as text. Users treat them as opaque; the SDK shares this codec so that a frame need not
 * carry one for each message.
 *
 * Layout, in base64url: a kind byte, unsigned LEB128 numbers, then a 32-bit FNV-1a checksum of both.
 * The checksum catches a mangled cursor. It is no signature: a cursor is a position, not a permission.
 */
import { TopicmuxError } from './errors.js';
import { decodeVarints, putVarint } from './varint.js';

/** A place in one topic. */
export interface TopicCursor {
  kind: 'topic';
  /** Identifies the store, the tenant and the topic's name. */
  scope: number;
  /** The topic's id, which names its generation, or 0 while the reader waits for it to exist. */
  topicId: number;
  /** The next offset to read. */
  offset: number;
  /** How far the topic's partition had got when the cursor was made. */
  sequence: number;
}

/** A place in many topics. */
export interface ManyCursor {
  kind: 'many';
  /** Identifies the store and the tenant. */
  scope: number;
  /** For each partition, the last sequence that has been passed. */
  positions: number[];
  /** While a `lastPerTopic` read is unfinished: up to `through`, only each topic's newest `count` are wanted. */
  newest?: { count: number; through: number[] };
}

export type Cursor = TopicCursor | ManyCursor;

/** What moving a cursor needs to know of a message. */
export interface MessagePlace {
  partition: number;
  sequence: number;
  topicId: number;
  offset: number;
}

const TOPIC = 1;
const MANY = 2;
const MANY_NEWEST = 3;
const MAX_CHARACTERS = 1500;
const ALPHABET = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_';

/** The cursor that continues after `message`, the next one delivered from `cursor`. */
export function advanceCursor(cursor: Cursor, message: MessagePlace): Cursor {
  if (cursor.kind === 'topic') {
    const sequence = Math.max(cursor.sequence, message.sequence);
    return { kind: 'topic', scope: cursor.scope, topicId: message.topicId, offset: message.offset + 1, sequence };
  }
  const positions = cursor.positions.slice();
  positions[message.partition] = message.sequence;
  return { kind: 'many', scope: cursor.scope, positions, newest: cursor.newest };
}

export function formatCursor(cursor: Cursor): string {
  const bytes: number[] = [];
  for (const value of numbersOf(cursor)) putVarint(bytes, bytes.length, value);
  const sum = checksum(bytes);
  bytes.push(sum & 255, (sum >>> 8) & 255, (sum >>> 16) & 255, sum >>> 24);

  let text = '';
  for (let bit = 0; bit < bytes.length * 8; bit += 6) {
    const pair = (bytes[bit >> 3] << 8) | (bytes[(bit >> 3) + 1] ?? 0);
    text += ALPHABET[(pair >> (10 - (bit & 7))) & 63];
  }
  return text;
}

/** Throws `invalid_cursor` for anything that `formatCursor` did not write. */
export function parseCursor(text: string): Cursor {
  const cursor = text.length <= MAX_CHARACTERS ? cursorOf(readNumbers(text)) : undefined;
  // Writing it again checks the checksum, the alphabet and the length at once.
  if (cursor && formatCursor(cursor) === text) return cursor;
  throw new TopicmuxError('invalid_cursor', 'The cursor is not one that topicmux made. Pass it back unchanged.');
}

function numbersOf(cursor: Cursor): number[] {
  if (cursor.kind === 'topic') return [TOPIC, cursor.scope, cursor.topicId, cursor.offset, cursor.sequence];
  if (!cursor.newest) return [MANY, cursor.scope, ...cursor.positions];
  return [MANY_NEWEST, cursor.scope, cursor.newest.count, ...cursor.positions, ...cursor.newest.through];
}

function cursorOf(numbers: number[]): Cursor | undefined {
  if (numbers.length < 3 || !numbers.every(Number.isSafeInteger)) return undefined;
  const [kind, scope, ...rest] = numbers;
  if (kind === TOPIC && rest.length === 3) {
    return { kind: 'topic', scope, topicId: rest[0], offset: rest[1], sequence: rest[2] };
  }
  if (kind === MANY) return { kind: 'many', scope, positions: rest };
  if (kind !== MANY_NEWEST || rest.length % 2 === 0) return undefined;
  const half = (rest.length + 1) / 2;
  return { kind: 'many', scope, positions: rest.slice(1, half), newest: { count: rest[0], through: rest.slice(half) } };
}

function readNumbers(text: string): number[] {
  const bytes = Uint8Array.from({ length: Math.floor((text.length * 6) / 8) - 4 }, (_, index) => {
    const at = Math.floor((index * 8) / 6);
    const pair = (ALPHABET.indexOf(text[at]) << 6) | ALPHABET.indexOf(text[at + 1]);
    return pair >> (4 - ((index * 8) % 6));
  });
  return decodeVarints(bytes).values;
}

function checksum(bytes: number[]): number {
  let hash = 0x811c9dc5;
  for (const byte of bytes) hash = Math.imul(hash ^ byte, 0x01000193);
  return hash >>> 0;
}
