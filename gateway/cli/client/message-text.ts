/** Prints the messages of an answer. A JSON payload is cut out of the answer's text, never parsed and written again. */
import { Format } from '../../../storage/api/message.js';
import { counted, oneLine } from '../../codec/readable.js';
import { formatOf } from '../../core/messaging/publish/content-type.js';
import { itemsOf, memberOf } from './json-spans.js';
import { printJson, printLines, printStored } from './output.js';

export type MessageStyle = 'json' | 'raw' | 'line';

interface MessageFields {
  topic: string;
  offset: number;
  timestamp: number;
  contentType: string;
  headers: Record<string, string>;
  key?: string;
  keyBase64?: string;
  publisher?: string;
  final?: boolean;
  replaces?: number;
  original?: number;
  data?: unknown;
  dataBase64?: string;
  /** From a group. */
  tenant?: string;
  delivery?: string;
  attempt?: number;
}

const NEWLINE = Buffer.from('\n');

/** Each message's own JSON text. */
export function messagesOf(answer: Buffer): Buffer[] {
  const list = memberOf(answer, 'messages');
  return list ? itemsOf(list) : [];
}

/** For the `raw` style, the messages must have been read with `encoding=base64`. */
export function printMessages(messages: Buffer[], style: MessageStyle): Promise<void> {
  if (style === 'json') return printJson(messages.map(String));
  if (style === 'line') return printLines(messages.map(lineOf));
  return printStored(Buffer.concat(messages.flatMap(rawOf)));
}

/** Text ends in a line break, so that messages stay apart. Other bytes get nothing added. */
function rawOf(json: Buffer): Buffer[] {
  const { contentType, dataBase64 = '' }: MessageFields = JSON.parse(json.toString());
  const payload = Buffer.from(dataBase64, 'base64');
  return formatOf(contentType) === Format.Bytes || payload.at(-1) === NEWLINE[0] ? [payload] : [payload, NEWLINE];
}

function lineOf(json: Buffer): string {
  const message: MessageFields = JSON.parse(json.toString());
  const { tenant, key, keyBase64, publisher, final, replaces, original, delivery, attempt } = message;
  const notes = [
    ...Object.entries({ tenant, key, keyBase64, publisher, final, replaces, original, attempt, delivery }),
    ...Object.entries(message.headers),
  ]
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => `${name}=${value}`);
  const place = [new Date(message.timestamp).toISOString(), `${message.topic} #${message.offset}`];
  return [...place, ...(notes.length > 0 ? [`[${notes.join(' ')}]`] : []), payloadOf(message, json)].join('  ');
}

function payloadOf({ contentType, data, dataBase64 }: MessageFields, json: Buffer): string {
  if (dataBase64 !== undefined)
    return `(${counted(Buffer.byteLength(dataBase64, 'base64'), 'byte')} of ${contentType})`;
  return formatOf(contentType) === Format.Json ? oneLine(String(memberOf(json, 'data'))) : String(data);
}
