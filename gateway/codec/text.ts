/**
 * Turns text as editors and shells save it into UTF-8 without a byte order mark. Windows PowerShell writes UTF-16.
 * Bytes that are not UTF-16 pass through unchecked, so that whoever parses them can name the line of a bad one.
 */
import encodings from 'encoding-japanese';
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import { hasByteOrderMark, MARK_BYTES } from './json-scan.js';

/**
 * Converts a text's chunks in order. `head` is the first of them, and must hold any mark whole. `encoding` is for a
 * text that does not show its own. Bytes that are invalid in it, or in UTF-16, throw.
 */
export function utf8Converter(head: Buffer, encoding?: string): (chunk: Buffer, isLast: boolean) => Buffer {
  // The library takes any zero byte for a sign of UTF-16, so it sees only the first character, and not if that is all
  // zeros: a log that was truncated while it was open begins with those.
  const first = head.subarray(0, 2);
  const utf16 = first.some(Boolean) && encodings.detect(first, ['UTF16BE', 'UTF16LE']);
  let markBytes = hasByteOrderMark(head, 0) ? MARK_BYTES : 0;
  const label = utf16 ? utf16.replace('UTF', 'utf-') : markBytes === 0 && encoding;
  const decoder = label && new TextDecoder(label, { fatal: true });
  return (chunk, isLast) => {
    if (decoder) return Buffer.from(decoder.decode(chunk, { stream: !isLast }));
    const text = markBytes > 0 ? chunk.subarray(markBytes) : chunk;
    markBytes = 0;
    return text;
  };
}

export function toUtf8(body: Buffer): Buffer {
  try {
    return utf8Converter(body)(body, true);
  } catch {
    throw new TopicmuxError('invalid_request', 'The body begins like UTF-16 but is not. Save it as UTF-8.');
  }
}
