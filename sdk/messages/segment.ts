/**
 * Any string as one segment of a topic name, and back.
 *
 * Invariant: different strings give different segments, even after the gateway has normalised the name. That holds
 * because a segment is ASCII alone, which NFC leaves as it is and which cannot combine with a neighbouring dot.
 * Topics are stored under these names, so the mapping can never change.
 */
import { checkNoMoreArguments } from '../connection/options.js';
import { quote, TopicmuxError } from '../protocol/errors.js';

/** Not `%`, which a URL's path would decode a second time. */
const ESCAPE = '~';

function hex(code: number, digits: number): string {
  return code.toString(16).toUpperCase().padStart(digits, '0');
}

/** `ids.map(segment)` passes an index and the array too. Any other surplus is an id that would be left out. */
function checkOneId(extra: readonly unknown[]): void {
  if (typeof extra[0] !== 'number' || !Array.isArray(extra[1])) checkNoMoreArguments(extra);
}

/**
 * Escapes an id so that it is exactly one segment, and never a wildcard or a reserved name. Letters and digits of
 * ASCII, `_` and `-` stay. Any other UTF-16 code unit becomes `~XX` or `~uXXXX`, and the empty string `~`.
 */
export function segment(id: string | number | bigint, ...extra: []): string {
  checkOneId(extra);
  if (typeof id !== 'string' && typeof id !== 'bigint' && !Number.isFinite(id)) {
    throw new TopicmuxError('invalid_topic', `segment() takes a string or a number, not ${quote(String(id))}.`);
  }
  const escaped = String(id).replace(/[^\w-]/g, (unit) => {
    const code = unit.charCodeAt(0);
    return ESCAPE + (code < 256 ? hex(code, 2) : `u${hex(code, 4)}`);
  });
  return escaped || ESCAPE;
}

/** The id that `segment` was given, as a string. Throws `invalid_topic` for text that it cannot have made. */
export function unsegment(text: string, ...extra: []): string {
  checkOneId(extra);
  const restore = (_: string, short?: string, long = ''): string =>
    String.fromCharCode(Number.parseInt(short ?? long, 16));
  const id = text === ESCAPE ? '' : String(text).replace(/~(?:([\dA-F]{2})|u([\dA-F]{4}))/g, restore);
  if (segment(id) === text) return id;
  throw new TopicmuxError('invalid_topic', `${quote(String(text))} is not a segment that segment() made.`);
}
