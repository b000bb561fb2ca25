/** Signals as a subscription gets them. */
import type { Reader } from '../protocol/bytes.js';
import { CONTENT_TYPES, readFields } from '../protocol/fields.js';
import { SIGNAL_TYPES } from '../protocol/frames.js';
import { type Message, MessageContent } from './message.js';

export interface Signal extends Pick<Message, 'topic' | 'publisher' | 'contentType' | 'data' | 'text' | 'json'> {
  /** `joined` and `left` tell a reader of `$mine` that it has gained or lost the topic. They have no payload. */
  readonly type: 'signal' | 'joined' | 'left';
}

export function readSignal(reader: Reader): Signal {
  const { text, json } = MessageContent.prototype;
  return Object.assign(Object.create({ text, json }), {
    type: SIGNAL_TYPES[reader.byte()],
    topic: reader.text(),
    contentType: CONTENT_TYPES[reader.byte()],
    ...readFields(reader),
    data: reader.bytes(),
  });
}
