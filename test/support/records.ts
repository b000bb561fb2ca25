/** Kafka's records, given to the core and taken from it without the wire in between. */
import { draftOfRecord } from '../../gateway/core/records/mapping.js';
import { hasNullValue } from '../../storage/api/kafka-fields.js';
import { recordHeaders, recordKey, recordTime } from '../../storage/batch/message-batch.js';
import { startAdapter } from './http-adapter.js';

type Bytes = string | number[] | Buffer | null;
export interface TestRecord {
  key?: Bytes;
  value?: Bytes;
  headers?: [Bytes, Bytes][];
  time?: number;
}

const bytesOf = (given: Bytes = null) => (given === null ? null : Buffer.from(given as string));

/** In the form that `fetch` gives. */
export function asSent({ key, value, headers = [], time = 1 }: TestRecord) {
  return {
    key: bytesOf(key),
    value: bytesOf(value),
    headers: headers.map(([name, text]) => [name, bytesOf(text)]),
    time,
  };
}

export function batchOf(
  topic: string,
  records: TestRecord[],
  producer?: { id: number; epoch: number; sequence: number },
) {
  const drafts = records.map(({ key, value = null, headers, time = 1 }) => {
    const bytes = bytesOf(value ?? '');
    const sent = headers?.map((header) => header.map(bytesOf));
    return draftOfRecord(Buffer.from(topic), bytes, value === null ? -1 : 0, bytes.length, bytesOf(key), sent, time);
  });
  return { drafts, producer };
}

export async function startRecords(options?: Parameters<typeof startAdapter>[0]) {
  const adapter = await startAdapter({ cacheSize: '16MiB', ...options });
  const { core, admin } = adapter;
  return {
    ...adapter,
    /** The batch's offset, or why it was refused. */
    async produce(topic: string, records: TestRecord[], producer?: object, caller = admin) {
      const [{ offset, error, sequenceError }] = await core.records.produce(caller, [
        batchOf(topic, records, producer),
      ]);
      return sequenceError ?? error?.code ?? offset;
    },
    async fetch(topic: string, caller = admin) {
      const request = { topics: topic, limit: 1000 };
      const { messages } = await core.messaging.read(caller, request, new AbortController().signal);
      return messages.map((message) => ({
        key: recordKey(message),
        value: hasNullValue(message) ? null : Buffer.from(message.payload),
        headers: recordHeaders(message),
        time: recordTime(message),
      }));
    },
  };
}
