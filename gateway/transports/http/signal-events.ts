/** Signals as server-sent events. They have no id, so they leave the client's cursor where it is. */
import { isUtf8 } from 'node:buffer';
import { FORMAT_CONTENT_TYPES, Format } from '../../../storage/api/message.js';
import type { SentSignal, Signal } from '../../core/api/signal.js';
import type { PayloadEncoding } from '../../core/messaging/read/message-json.js';

export function signalEvent(signal: Signal, encoding: PayloadEncoding): string {
  const data = signal.type === 'signal' ? signalJson(signal, encoding) : JSON.stringify(signal);
  return `event: ${signal.type}\ndata: ${data}\n\n`;
}

function signalJson(signal: SentSignal, encoding: PayloadEncoding): string {
  const { type, topic, publisher, format, payload, contentType = FORMAT_CONTENT_TYPES[format] } = signal;
  const start = JSON.stringify({ type, topic, publisher, contentType }).slice(0, -1);
  if (encoding || format === Format.Bytes || !isUtf8(payload)) {
    return `${start},"dataBase64":"${payload.toString('base64')}"}`;
  }
  const text = payload.toString();
  // A line break can only be white space in JSON, and would end the event's line.
  return `${start},"data":${format === Format.Json ? text.replace(/[\r\n]/g, ' ') : JSON.stringify(text)}}`;
}
