/**
 * Cursors as text. Users treat them as opaque; the SDK shares this codec so that a frame need not
 * carry one for each message.
 *
 * Layout, in base64url: a kind byte, unsigned LEB128 numbers, then a 32-bit FNV-1a checksum of both.
 * The checksum catches a mangled cursor. It is no signature: a cursor is a position, not a permission.
 */
import { TopicmuxError } from './errors.js';
import { decodeVarints, putVarint } from './varint.js';

interface LowerBound {
  /** The time that the read began at, if it named one. An older message may still be imported, and is left out. */
  since?: number;
}

/** A place in one topic. */
export interface TopicCursor extends LowerBound {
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
export interface ManyCursor extends LowerBound {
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
/** Added to the kind when `since` follows it. */
const HAS_SINCE = 16;
const MAX_CHARACTERS = 1500;
const ALPHABET = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_';
/** The bytes of the cursor that is being formatted. */
const scratch = new Uint8Array(MAX_CHARACTERS);

/** The cursor that continues after `message`, the next one delivered from `cursor`. */
export function advanceCursor(cursor: Cursor, message: MessagePlace): Cursor {
  const { scope, since } = cursor;
  if (cursor.kind === 'topic') {
    const sequence = Math.max(cursor.sequence, message.sequence);
    return { kind: 'topic', scope, topicId: message.topicId, offset: message.offset + 1, sequence, since };
  }
  const positions = cursor.positions.slice();
  positions[message.partition] = message.sequence;
  return { kind: 'many', scope, positions, newest: cursor.newest, since };
}

/** False, too, for the cursors of an unfinished `lastPerTopic` read, unless they are of the same read. */
export function isSameCursor(one: Cursor, other: Cursor): boolean {
  if (one.scope !== other.scope || one.since !== other.since) return false;
  if (one.kind === 'topic') {
    const { topicId, offset, sequence } = one;
    return (
      other.kind === 'topic' && other.topicId === topicId && other.offset === offset && other.sequence === sequence
    );
  }
  if (other.kind !== 'many' || other.newest !== one.newest) return false;
  return one.positions.every((position, index) => position === other.positions[index]);
}

export function formatCursor(cursor: Cursor): string {
  const numbers = numbersOf(cursor);
  if (cursor.since) numbers.splice(0, 1, numbers[0] + HAS_SINCE, cursor.since);
  let length = 0;
  for (const value of numbers) length = putVarint(scratch, length, value);
  const sum = checksum(scratch, length);
  for (let shift = 0; shift < 32; shift += 8) scratch[length++] = sum >>> shift;
  scratch[length] = 0;

  const codes = new Array<number>(Math.ceil((length * 8) / 6));
  for (let index = 0, bit = 0; index < codes.length; index++, bit += 6) {
    const pair = (scratch[bit >> 3] << 8) | scratch[(bit >> 3) + 1];
    codes[index] = ALPHABET.charCodeAt((pair >> (10 - (bit & 7))) & 63);
  }
  return String.fromCharCode(...codes);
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
  if (kind > HAS_SINCE) {
    const cursor = kind < 2 * HAS_SINCE ? cursorOf([kind - HAS_SINCE, ...rest]) : undefined;
    return cursor && { ...cursor, since: numbers[1] };
  }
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

function checksum(bytes: Uint8Array, length: number): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < length; at++) hash = Math.imul(hash ^ bytes[at], 0x01000193);
  return hash >>> 0;
}
