/** The physical topic: finds each partition's leader and sends it one request. A failure forgets the leaders. */
import { type Connection, listOffsetsV5, metadataV8 } from '@platformatic/kafka';
import { Connections, type Lane } from './connections.js';
import { brokerCodeOf } from './errors.js';
import { type Fetched, fetchBatches, produce } from './requests.js';
import type { BrokerAddress, KafkaSettings } from './settings.js';

const REPLICATION_TIMEOUT_MS = 5000;
const LATEST = -1n;
const QUESTIONS: Lane = { name: 'questions', timeoutMs: 4000 };

type Metadata = metadataV8.MetadataResponse;

export interface FetchOptions {
  lane: string;
  maxBytes: number;
  waitMs?: number;
  /** A replica's broker id. Without it the leader is asked. */
  replica?: number;
}

export class PhysicalTopic {
  readonly name: string;
  readonly connections: Connections;
  readonly #seeds: BrokerAddress[];
  /** Brokers to ask for metadata. One that fails goes to the back. */
  #known: BrokerAddress[];
  #metadata: Promise<Metadata> | undefined;

  constructor(settings: KafkaSettings) {
    this.name = settings.topic;
    this.connections = new Connections(settings);
    this.#seeds = settings.brokers;
    this.#known = [...settings.brokers];
  }

  /** Sends a request that any broker can answer, trying each in turn until one does. */
  async askAny<T>(request: (connection: Connection) => Promise<T>, lane = QUESTIONS): Promise<T> {
    let failure: unknown;
    for (const broker of this.#known) {
      try {
        return await request(await this.connections.get(broker, lane));
      } catch (error) {
        if (brokerCodeOf(error)) throw error;
        failure = error;
        this.#known = [...this.#known.filter((other) => other !== broker), broker];
      }
    }
    throw failure;
  }

  /** Asks anew. The topic's own error, and those of its partitions, are in the answer. */
  async describe(): Promise<Metadata> {
    const metadata = await this.askAny((connection) =>
      metadataV8.api.async(connection, [this.name], false).catch((error: { response?: Metadata }) => {
        if (error.response) return error.response;
        throw error;
      }),
    );
    const current = [...this.#seeds, ...metadata.brokers];
    const same = (a: BrokerAddress) => (b: BrokerAddress) => a.host === b.host && a.port === b.port;
    this.#known = [...this.#known.filter((broker) => current.some(same(broker))), ...current].filter(
      (broker, index, all) => all.findIndex(same(broker)) === index,
    );
    return metadata;
  }

  /** Resolves with the batch's first offset once every replica in sync has it. After a failure it may yet be stored. */
  produce(partition: number, batch: Buffer): Promise<number> {
    return this.#send(partition, { name: `produce-${partition}` }, (connection) =>
      produce(connection, this.name, partition, batch, REPLICATION_TIMEOUT_MS),
    );
  }

  fetch(partition: number, offset: number, { lane, maxBytes, waitMs = 0, replica }: FetchOptions): Promise<Fetched> {
    const request = (connection: Connection, leaderEpoch?: number): Promise<Fetched> =>
      fetchBatches(connection, this.name, partition, { offset, maxBytes, waitMs, leaderEpoch });
    return this.#send(partition, { name: lane }, request, replica);
  }

  /** The offset after every record that was acknowledged before the call. */
  async endOffset(partition: number): Promise<number> {
    const partitions = [{ partitionIndex: partition, currentLeaderEpoch: -1, timestamp: LATEST }];
    const { topics } = await this.#send(partition, QUESTIONS, (connection) =>
      listOffsetsV5.api.async(connection, -1, 0, [{ name: this.name, partitions }]),
    );
    return Number(topics[0].partitions[0].offset);
  }

  async replicasInSync(partition: number): Promise<number[]> {
    const replicas = partitionIn(await this.describe(), partition)?.isrNodes ?? [];
    if (replicas.length === 0) throw new Error(`Kafka partition ${partition} has no replica in sync`);
    return replicas;
  }

  close(): void {
    this.connections.close();
  }

  async #send<T>(
    partition: number,
    lane: Lane,
    request: (connection: Connection, leaderEpoch?: number) => Promise<T>,
    replica?: number,
  ): Promise<T> {
    this.#metadata ??= this.describe();
    const used = this.#metadata;
    try {
      const metadata = await used;
      const led = replica === undefined ? partitionIn(metadata, partition) : undefined;
      const id = replica ?? led?.leaderId;
      const broker = metadata.brokers.find(({ nodeId }) => nodeId === id);
      if (!broker) throw new Error(`Kafka partition ${partition} has no leader`);
      return await request(await this.connections.get(broker, lane), led?.leaderEpoch);
    } catch (error) {
      if (this.#metadata === used) this.#metadata = undefined;
      throw error;
    }
  }
}

function partitionIn(metadata: Metadata, partition: number): metadataV8.MetadataResponsePartition | undefined {
  return metadata.topics[0]?.partitions.find(({ partitionIndex }) => partitionIndex === partition);
}
