/** A consumer of all of a view's partitions, which keeps its offsets as Kafka's clients do. */
import { FETCH } from '../../gateway/transports/kafka/wire/data-apis.js';
import type { KafkaClient } from './kafka-client.js';
import { named } from './kafka-groups.js';
import { decodeBatch } from './kafka-records.js';

export class ViewConsumer {
  readonly offsets: number[];
  #atEnd = false;

  constructor(
    public client: KafkaClient,
    readonly view: string,
    partitions: number,
  ) {
    this.offsets = Array(partitions).fill(0);
  }

  topic() {
    const partitions = this.offsets.map((fetchOffset, index) => ({ index, fetchOffset, maxBytes: 2 ** 20 }));
    return { name: this.view, partitions };
  }

  /** In the form that a `Consumer` commits. */
  commits() {
    return Object.fromEntries(this.offsets.map((offset, at) => [at === 0 ? this.view : `${this.view}/${at}`, offset]));
  }

  /** One fetch. A record's `place` is its topic and its offset there. It rejects with the name of any error. */
  async poll(options = {}) {
    const { topics } = await this.client.send(FETCH, 12, { minBytes: 1, topics: [this.topic()], ...options });
    const { partitions } = topics[0];
    const failed = partitions.find(({ errorCode }) => errorCode !== 0);
    if (failed) throw new Error(named(failed));
    const found = [];
    for (const { index, records: bytes } of partitions) {
      for (let at = 0; at < (bytes?.length ?? 0); ) {
        const end = at + 12 + bytes.readInt32BE(at + 8);
        const { records, next } = decodeBatch(bytes.subarray(at, end));
        if ((records[0]?.offset ?? next - 1) < this.offsets[index]) throw new Error('A batch goes back');
        for (const record of records) {
          const place = record.headers.slice(-2).map(([, value]) => value);
          found.push({ ...record, partition: index, place: place.join(' ') });
        }
        this.offsets[index] = next;
        at = end;
      }
    }
    this.#atEnd = partitions.every(({ index, highWatermark }) => this.offsets[index] === highWatermark);
    return found;
  }

  /** Fetches until every partition is at its high watermark. */
  async drain(options = {}) {
    const found = [];
    do found.push(...(await this.poll(options)));
    while (!this.#atEnd);
    return found;
  }
}
