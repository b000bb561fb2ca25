/** The rules for topic names and patterns. Both are compared in NFC, so every entry point normalises through here. */
import { quote, TopicmuxError } from './errors.js';

export const MAX_TOPIC_BYTES = 255;
/** In a read of many topics, it stands for all that the token's subject is a member of. */
export const MINE = '$mine';

const FORBIDDEN = /[\s\p{Cc}\p{Cs}*,/]/u;
const PLAIN_NAME = /^[\w-]+(?:\.[\w-]+)*$/;
const encoder = new TextEncoder();

function refuse(kind: string, text: string, reason: string): never {
  throw new TopicmuxError('invalid_topic', `${quote(text)} is not a valid ${kind}: ${reason}.`);
}

function normalize(text: string, kind: 'topic name' | 'pattern'): string {
  if (typeof text !== 'string') throw new TopicmuxError('invalid_topic', `A ${kind} must be a string.`);
  if (text.length <= MAX_TOPIC_BYTES && PLAIN_NAME.test(text)) return text;
  if (text === '') refuse(kind, text, 'it is empty');
  // Composition shortens a text at most fourfold, so anything longer needs no normalising to be refused.
  const name = text.length > 4 * MAX_TOPIC_BYTES ? text : text.normalize('NFC');
  // A pattern has room for the longest name and a final `.**`.
  const counted = kind === 'pattern' && name.endsWith('.**') ? name.slice(0, -3) : name;
  if (counted.length > MAX_TOPIC_BYTES || encoder.encode(counted).length > MAX_TOPIC_BYTES) {
    refuse(kind, text, `it is longer than ${MAX_TOPIC_BYTES} bytes of UTF-8`);
  }
  const segments = name.split('.');
  for (const [index, part] of segments.entries()) {
    if (part === '') refuse(kind, text, 'it has an empty segment; join non-empty segments with single dots');
    if (kind === 'pattern' && part.includes('*')) {
      if (part === '*' || (part === '**' && index === segments.length - 1)) continue;
      refuse(kind, text, '"*" must be a whole segment, and "**" the whole last segment');
    }
    const found = FORBIDDEN.exec(part);
    if (found) refuse(kind, text, `it contains ${quote(found[0])}; escape such ids with the SDK's segment()`);
  }
  return name;
}

/** Returns the name in NFC, or throws `invalid_topic`. A reserved name passes: it can be read. */
export function normalizeTopic(text: string): string {
  return normalize(text, 'topic name');
}

/** Returns a name or a pattern in NFC, or throws `invalid_topic`. */
export function normalizePattern(text: string): string {
  return normalize(text, typeof text === 'string' && text.includes('*') ? 'pattern' : 'topic name');
}

/** Whether a valid name or pattern has a wildcard. */
export function hasWildcard(pattern: string): boolean {
  return pattern.includes('*');
}

/** Whether a read of this alone is a read of many topics. */
export function standsForMany(text: string): boolean {
  return hasWildcard(text) || text === MINE;
}

/** Whether only the gateway may write to this topic. */
export function isReserved(topic: string): boolean {
  return topic.startsWith('$');
}

/** Whether every topic that `inner` matches is also matched by `outer`. With a name as `inner`, this is matching. */
export function covers(outer: string, inner: string): boolean {
  if (outer === inner) return true;
  if (!hasWildcard(outer) || isReserved(inner)) return false;
  const wide = outer.split('.');
  // No name has zero segments, so a lone `**` means the same as `*.**`.
  const narrow = inner === '**' ? ['*', '**'] : inner.split('.');
  for (const [index, part] of wide.entries()) {
    if (part === '**') return true;
    const other = narrow[index];
    if (other === undefined || other === '**' || (part !== '*' && part !== other)) return false;
  }
  return wide.length === narrow.length;
}

/** Whether some topic matches both patterns. */
export function overlap(one: string, other: string): boolean {
  const [left, right] = [one.split('.'), other.split('.')];
  for (let index = 0; index < Math.max(left.length, right.length); index++) {
    const pair = [left[index], right[index]];
    if (pair.includes('**')) return true;
    if (pair.some((part) => part === undefined) || (pair[0] !== pair[1] && !pair.includes('*'))) return false;
  }
  return true;
}

/** The segments before a pattern's first wildcard, joined: every match starts with this text. */
export function literalPrefix(pattern: string): string {
  const wildcard = pattern.indexOf('*');
  return wildcard < 0 ? pattern : pattern.slice(0, Math.max(0, wildcard - 1));
}

/** A generation tells apart topics that had the same name: it is the partition and the creating record's sequence. */
export function formatGeneration(partition: number, topicId: number): string {
  return `g${partition.toString(36)}-${topicId.toString(36)}`;
}

/** For a text that `formatGeneration` made. */
export function parseGeneration(generation: string): { partition: number; topicId: number } {
  const [partition, topicId] = generation
    .slice(1)
    .split('-')
    .map((digits) => Number.parseInt(digits, 36));
  return { partition, topicId };
}

/** Only the gateway may set these headers, such as on a dead letter. */
export function isReservedHeader(name: string): boolean {
  return /^topicmux-/i.test(name);
}
