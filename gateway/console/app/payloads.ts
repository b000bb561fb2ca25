/** A payload as the screen shows it. It is never parsed, so no number is rounded. */
import { visible } from '../../../sdk/protocol/errors.js';

const HEX_DIGITS = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, '0'));

/** The text of the first `limitBytes`, less a character that they cut in two. Undefined if they are not text. */
export function textOf(data: Uint8Array, limitBytes = data.length): string | undefined {
  try {
    const decoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });
    const text = decoder.decode(data.subarray(0, limitBytes), { stream: data.length > limitBytes });
    return text.includes('\0') ? undefined : text;
  } catch {
    return undefined;
  }
}

/** Writes out the characters that cannot be seen, or that would reorder the others. Lines and tabs stay. */
export function visibleLines(text: string): string {
  return text.replaceAll('\r\n', '\n').replace(/[^\n\t]+/g, visible);
}

export function hexOf(data: Uint8Array, separator = ' '): string {
  return Array.from(data, (byte) => HEX_DIGITS[byte]).join(separator);
}

const LINE_BYTES = 16;

/** Each line begins with the position of its first byte, in hex too. */
export function hexLines(data: Uint8Array): string {
  const lines: string[] = [];
  for (let at = 0; at < data.length; at += LINE_BYTES)
    lines.push(`${at.toString(16).padStart(8, '0')}  ${hexOf(data.subarray(at, at + LINE_BYTES))}`);
  return lines.join('\n');
}
