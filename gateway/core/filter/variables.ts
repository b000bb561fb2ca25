/** The variables that a filter can name. */
import type { Expression } from './expression.js';
import { INT, JSON_TYPE, MAP, MILLISECONDS_TYPE, NULL, STRING } from './types.js';

function intOrNull(value: number | undefined): bigint | null {
  return value === undefined ? null : BigInt(value);
}

export const VARIABLES: ReadonlyMap<string, Expression> = new Map<string, Expression>([
  ['topic', { type: { kinds: STRING }, run: ({ message }) => message.topic }],
  ['key', { type: { kinds: STRING | NULL }, run: ({ message }) => message.fields?.key ?? null }],
  ['keyBase64', { type: { kinds: STRING | NULL }, run: ({ message }) => message.fields?.keyBase64 ?? null }],
  ['publisher', { type: { kinds: STRING | NULL }, run: ({ message }) => message.fields?.publisher ?? null }],
  ['headers', { type: { kinds: MAP, keys: STRING, members: { kinds: STRING } }, run: ({ headers }) => headers }],
  ['timestamp', { type: MILLISECONDS_TYPE, run: ({ message }) => BigInt(Math.trunc(message.timestamp)) }],
  ['offset', { type: { kinds: INT }, run: ({ message }) => BigInt(message.offset) }],
  ['replaces', { type: { kinds: INT | NULL }, run: ({ message }) => intOrNull(message.fields?.replaces) }],
  ['original', { type: { kinds: INT | NULL }, run: ({ message }) => intOrNull(message.fields?.original) }],
  ['data', { type: JSON_TYPE, run: ({ data }) => data }],
]);
