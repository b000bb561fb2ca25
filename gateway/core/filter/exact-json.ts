/** Builds CEL's values from JSON that is known to be valid: integers as `bigint`, and objects as `Map`. */
import { Byte, scanValue, skipSpace } from '../../codec/json-scan.js';

export type JsonValue = null | boolean | bigint | number | string | JsonValue[] | Map<string, JsonValue>;

/** Reading a longer integer exactly costs more than its length, so it becomes a double. */
const INTEGER = /^-?\d{1,40}$/;

export function parseExactJson(bytes: Buffer, start: number, end: number): JsonValue {
  let at = start;

  /** Passes an opening bracket or a comma, or else the closing bracket, and says whether a member follows. */
  const more = (): boolean => {
    at = skipSpace(bytes, at, end);
    if (isCloser(bytes[at++])) return false;
    at = skipSpace(bytes, at, end);
    if (!isCloser(bytes[at])) return true;
    at++;
    return false;
  };

  const value = (): JsonValue => {
    at = skipSpace(bytes, at, end);
    if (bytes[at] === Byte.OpenList) {
      const list: JsonValue[] = [];
      while (more()) list.push(value());
      return list;
    }
    if (bytes[at] === Byte.OpenObject) {
      const map = new Map<string, JsonValue>();
      while (more()) {
        const name = value() as string;
        at = skipSpace(bytes, at, end) + 1;
        map.set(name, value());
      }
      return map;
    }
    const from = at;
    at = scanValue(bytes, at, end, 0);
    const text = bytes.toString('utf8', from, at);
    if (bytes[from] === Byte.Quote) return text.includes('\\') ? JSON.parse(text) : text.slice(1, -1);
    return INTEGER.test(text) ? BigInt(text) : JSON.parse(text);
  };

  return value();
}

function isCloser(byte: number): boolean {
  return byte === Byte.CloseList || byte === Byte.CloseObject;
}
