import { Format, type MessageFields, type StoredMessage } from '../../storage/api/message.js';

interface Sample extends MessageFields {
  topic?: string;
  format?: Format;
  offset?: number;
  sequence?: number;
}

/** A message as a partition would return it. */
export function sampleMessage(content: string | Buffer, sample: Sample = {}): StoredMessage {
  const { topic = 'orders.7', format = Format.Json, offset = 3, sequence = 9, ...fields } = sample;
  const payload = Buffer.from(content);
  const bytes = Buffer.concat([Buffer.from(topic), payload, Buffer.from('9}]"')]);
  const payloadStart = Buffer.byteLength(topic);
  return {
    ...{ partition: 1, sequence, timestamp: 1_700_000_000_000, tenant: 1, topicId: 5, offset, format, bytes },
    ...{ topicStart: 0, topicEnd: payloadStart, payloadStart, payloadEnd: payloadStart + payload.length },
    ...{ recordBytes: bytes.length, topic, payload, fields },
  };
}
