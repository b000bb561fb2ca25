/** The physical topic: finds each partition's leader and sends it one request. A failure forgets the leaders. */
import type { Connection } from '@platformatic/kafka';
import { type Clock, systemClock } from '../api/clock.js';
import { brokerCodeOf, RecordsLost } from '../api/kafka-errors.js';
import type { BrokerAddress, KafkaSettings } from '../api/kafka-settings.js';
import { Connections, type Lane } from './connections.js';
import { confirmLeader } from './leadership.js';
import { encodeNotes, type Note } from './mapping.js';
import {
  describeTopic,
  EARLIEST,
  type Fetched,
  fetchBatches,
  LATEST,
  type ListedOffset,
  listOffset,
  type Metadata,
  partitionIn,
  produce,
} from './requests.js';

const REPLICATION_TIMEOUT_MS = 5000;
/** How long a confirmation of the topic is good for. Recreating a topic takes longer, or fails a request meanwhile. */
const CONFIRMED_WITHIN_MS = 50;
/** Asking for an offset writes nothing and copies nothing, so an older confirmation will do. */
const QUESTION_CONFIRMED_WITHIN_MS = 1000;
const QUESTIONS: Lane = { name: 'questions', timeoutMs: 4000 };

export interface FetchOptions {
  lane: string;
  maxBytes: number;
  waitMs?: number;
  /** A replica's broker id. Without it the leader is asked. */
  replica?: number;
}

/** Decides whether requests may go to the topic. */
export interface Gate {
  /** Rejects unless the topic has been seen to be the right one within that time. */
  confirm(withinMs: number): Promise<void>;
  /** A request has failed, so earlier confirmations no longer count. */
  invalidate(): void;
}

export class PhysicalTopic {
  readonly name: string;
  readonly connections: Connections;
  /** Stamps what is written, and says how old a copy is. */
  readonly clock: Clock;
  readonly #gate: Gate | undefined;
  readonly #seeds: BrokerAddress[];
  /** Brokers to ask for metadata. One that fails goes to the back. */
  #known: BrokerAddress[];
  #metadata: Promise<Metadata> | undefined;

  constructor(settings: KafkaSettings, gate?: Gate, clock = systemClock) {
    this.clock = clock;
    this.#gate = gate;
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

  /** Asks a broker again. The topic's own error, and those of its partitions, are in the answer. */
  async describe(): Promise<Metadata> {
    const metadata = await this.askAny((connection) => describeTopic(connection, this.name));
    const current = [...this.#seeds, ...metadata.brokers];
    const same = (a: BrokerAddress) => (b: BrokerAddress) => a.host === b.host && a.port === b.port;
    this.#known = [...this.#known.filter((broker) => current.some(same(broker))), ...current].filter(
      (broker, index, all) => all.findIndex(same(broker)) === index,
    );
    return metadata;
  }

  /** Resolves with the batch's first offset once every replica in sync has it. After a failure it may yet be stored. */
  produce(partition: number, batch: Buffer): Promise<number> {
    return this.#send(partition, { name: `produce-${partition}` }, async (connection) => {
      const { offset, throttleMs } = await produce(connection, this.name, partition, batch, REPLICATION_TIMEOUT_MS);
      this.connections.pause(connection, throttleMs);
      return offset;
    });
  }

  /** Writes notes outside any term of ownership. Resolves with the offset of the first. */
  note(partition: number, notes: Note[]): Promise<number> {
    return this.produce(partition, encodeNotes(notes, this.clock.now()));
  }

  fetch(partition: number, offset: number, { lane, maxBytes, waitMs = 0, replica }: FetchOptions): Promise<Fetched> {
    const request = async (connection: Connection, leaderEpoch?: number): Promise<Fetched> => {
      const fetched = await fetchBatches(connection, this.name, partition, { offset, maxBytes, waitMs, leaderEpoch });
      this.connections.pause(connection, fetched.throttleMs);
      return fetched;
    };
    return this.#send(partition, { name: lane }, request, replica);
  }

  /** The offset after every record that was acknowledged before the call. */
  endOffset(partition: number): Promise<number> {
    return this.#send(partition, QUESTIONS, async (leader, _epoch, metadata) => {
      const known = partitionIn(metadata, partition);
      const connect = (id: number): Promise<Connection> => this.connections.get(brokerIn(metadata, id), QUESTIONS);
      const [{ offset }] = await Promise.all([
        listOffset(leader, this.name, partition, LATEST),
        confirmLeader({ topic: this.name, known, leader, connect }).catch((error) => {
          // The broker that gives us metadata may be the one that is cut off.
          this.#known.push(...this.#known.splice(0, 1));
          throw error;
        }),
      ]);
      return Number(offset);
    });
  }

  /** It stays 0 for as long as the topic is only compacted. */
  async startOffset(partition: number): Promise<number> {
    return Number((await this.#listOffset(partition, EARLIEST)).offset);
  }

  /** The timestamp of the partition's first record, or -1 if it has none. */
  async firstTimeMs(partition: number): Promise<number> {
    return Number((await this.#listOffset(partition, 0n)).timestamp);
  }

  async replicas(partition: number): Promise<{ inSync: number[]; all: number[] }> {
    const { isrNodes: inSync, replicaNodes: all } = partitionIn(await this.describe(), partition);
    if (inSync.length === 0) throw new Error(`Kafka partition ${partition} has no replica in sync`);
    return { inSync, all };
  }

  /** Rejects unless the topic is, after the call, seen to be the right one. */
  async confirm(): Promise<void> {
    await this.#gate?.confirm(0);
  }

  /** Call it when a partition lacks what it had. It rejects with the cause, which may be that this is another topic. */
  async lost(partition: number): Promise<never> {
    await this.confirm();
    throw new RecordsLost(partition);
  }

  close(): void {
    this.connections.close();
  }

  #listOffset(partition: number, timestamp: bigint): Promise<ListedOffset> {
    return this.#send(partition, QUESTIONS, (connection) => listOffset(connection, this.name, partition, timestamp));
  }

  async #send<T>(
    partition: number,
    lane: Lane,
    request: (connection: Connection, leaderEpoch: number | undefined, metadata: Metadata) => Promise<T>,
    replica?: number,
  ): Promise<T> {
    this.#metadata ??= this.describe();
    const used = this.#metadata;
    try {
      const metadata = await used;
      const known = partitionIn(metadata, partition);
      const led = replica === undefined ? known : undefined;
      if (led && led.leaderId < 0) throw new Error(`Kafka partition ${partition} has no leader`);
      const connection = await this.connections.get(brokerIn(metadata, replica ?? known.leaderId), lane);
      await this.#gate?.confirm(lane === QUESTIONS ? QUESTION_CONFIRMED_WITHIN_MS : CONFIRMED_WITHIN_MS);
      return await request(connection, led?.leaderEpoch, metadata);
    } catch (error) {
      this.#gate?.invalidate();
      if (this.#metadata === used) this.#metadata = undefined;
      // If the topic has gone, the gate throws an error that says why.
      if (brokerCodeOf(error) === 'UNKNOWN_TOPIC_OR_PARTITION') await this.confirm();
      throw error;
    }
  }
}

function brokerIn({ brokers }: Metadata, id: number): BrokerAddress {
  const broker = brokers.find(({ nodeId }) => nodeId === id);
  if (!broker) throw new Error(`Kafka broker ${id} is down`);
  return broker;
}
