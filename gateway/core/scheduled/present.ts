/** A scheduled message as the API shows it. */
import { isUtf8 } from 'node:buffer';
import type * as api from '../../../sdk/protocol/scheduled.js';
import { Format, type StoredMessage } from '../../../storage/api/message.js';
import type { ScheduledMessage } from '../../../storage/api/scheduled.js';
import { contentTypeOf } from '../messaging/publish/content-type.js';

const FAILURES = {
  sealed: { code: 'topic_sealed', message: 'The topic was sealed before the message was due.' },
  damaged: { code: 'data_corrupt', message: 'The stored message is damaged. Cancel it, or schedule it again.' },
} as const;

export function presentScheduled(scheduled: ScheduledMessage, withContent: boolean): api.ScheduledMessage {
  const { topic, id, deliverAt, publisher, failure, message } = scheduled;
  return {
    topic,
    id,
    deliverAt,
    publisher,
    state: failure ? 'failed' : 'waiting',
    error: failure && FAILURES[failure],
    scheduledAt: message?.timestamp,
    ...(withContent && message && contentOf(message)),
  };
}

function contentOf(message: StoredMessage): Partial<api.ScheduledMessage> {
  const { key, headers = {} } = message.fields ?? {};
  const data = dataOf(message);
  const payload = data === undefined ? { dataBase64: message.payload.toString('base64') } : { data };
  return { key, headers, contentType: contentTypeOf(message), ...payload };
}

/** Undefined for a payload that only base64 can carry. */
function dataOf({ format, payload }: StoredMessage): unknown {
  if (format === Format.Bytes || !isUtf8(payload)) return undefined;
  if (format === Format.Text) return payload.toString();
  let isExact = true;
  const data: unknown = JSON.parse(payload.toString(), (_name, value) => {
    if (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER) isExact = false;
    return value;
  });
  return isExact ? data : undefined;
}
