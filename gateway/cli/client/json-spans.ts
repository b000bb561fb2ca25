/** Takes JSON apart without parsing its values, so that numbers stay as they were written. */
import { Byte, scanColon, scanName, scanValue, skipSpace } from '../../codec/json-scan.js';

/** The gateway enforces its own limit on nesting. */
export const ANY_DEPTH = Number.POSITIVE_INFINITY;

/** Calls `take` at the start of each entry of a valid list or object. It returns the position after that entry. */
function walk(json: Buffer, take: (start: number) => number): void {
  let at = skipSpace(json, skipSpace(json, 0, json.length) + 1, json.length);
  while (json[at] !== Byte.CloseList && json[at] !== Byte.CloseObject) {
    at = skipSpace(json, take(at), json.length);
    if (json[at] === Byte.Comma) at = skipSpace(json, at + 1, json.length);
  }
}

/** Valid JSON without the white space outside its strings. */
export function withoutLayout(json: Buffer): Buffer {
  const kept = Buffer.allocUnsafe(json.length);
  let length = 0;
  for (let at = 0; at < json.length; at = skipSpace(json, at, json.length)) {
    if (json[at] !== Byte.Quote) kept[length++] = json[at++];
    else {
      const end = scanValue(json, at, json.length, ANY_DEPTH);
      length += json.copy(kept, length, at, end);
      at = end;
    }
  }
  return kept.subarray(0, length);
}

export function itemsOf(list: Buffer): Buffer[] {
  const items: Buffer[] = [];
  walk(list, (start) => {
    const end = scanValue(list, start, list.length, ANY_DEPTH);
    items.push(list.subarray(start, end));
    return end;
  });
  return items;
}

export function memberOf(object: Buffer, name: string): Buffer | undefined {
  let found: Buffer | undefined;
  walk(object, (start) => {
    const nameEnd = scanName(object, start, object.length);
    const valueStart = skipSpace(object, scanColon(object, nameEnd, object.length), object.length);
    const end = scanValue(object, valueStart, object.length, ANY_DEPTH);
    if (JSON.parse(object.toString('utf8', start, nameEnd)) === name) found = object.subarray(valueStart, end);
    return end;
  });
  return found;
}
