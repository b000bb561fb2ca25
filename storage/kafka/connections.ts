/**
 * Connections to brokers, with TLS and SASL.
 *
 * A broker serves one connection's requests one at a time, so whatever may wait (a fetch, a produce, a group join) has
 * a connection of its own, called a lane. Nothing here retries, because
 * only the caller knows whether a request is safe to send twice.
 */
import { readFileSync } from 'node:fs';
import { Connection, type ConnectionOptions } from '@platformatic/kafka';
import { quote } from '../../sdk/protocol/errors.js';
import { sleep, systemClock } from '../api/clock.js';
import { reasonOf } from '../api/failures.js';
import { misconfigured } from '../api/kafka-errors.js';
import { type BrokerAddress, formatBroker, type KafkaSettings } from '../api/kafka-settings.js';

const CLIENT_ID = 'topicmux';
const CONNECT_TIMEOUT_MS = 3000;
const REQUEST_TIMEOUT_MS = 7000;

export interface Lane {
  name: string;
  timeoutMs?: number;
}

interface Entry {
  connection: Connection;
  ready: Promise<void>;
  dropped: AbortSignal;
}

function readPem(path: string | undefined): Buffer | undefined {
  try {
    return path === undefined ? undefined : readFileSync(path);
  } catch (cause) {
    throw misconfigured(`Cannot read ${quote(path ?? '')} for Kafka's TLS: ${reasonOf(cause)}. Check the path.`, cause);
  }
}

export class Connections {
  readonly #options: ConnectionOptions;
  readonly #open = new Map<string, Entry>();
  #closed = false;

  constructor({ tls, sasl }: KafkaSettings) {
    this.#options = {
      connectTimeout: CONNECT_TIMEOUT_MS,
      tls: tls && { ca: readPem(tls.caFile), cert: readPem(tls.certFile), key: readPem(tls.keyFile) },
      sasl: sasl && { ...sasl, mechanism: sasl.mechanism.toUpperCase() as Uppercase<typeof sasl.mechanism> },
    };
  }

  async get(broker: BrokerAddress, lane: Lane): Promise<Connection> {
    if (this.#closed) throw new Error('The connections to Kafka are closed');
    const key = `${lane.name} ${formatBroker(broker)}`;
    const entry = this.#open.get(key) ?? this.#connect(key, broker, lane);
    await entry.ready;
    return entry.connection;
  }

  /** A broker that enforces a quota ignores the connection for a while. A request sent meanwhile could time out. */
  pause(connection: Connection, delayMs: number): void {
    if (delayMs <= 0) return;
    for (const entry of this.#open.values()) {
      if (entry.connection === connection) entry.ready = sleep(systemClock, delayMs, entry.dropped);
    }
  }

  /** Fails whatever is waiting on a lane. The next request gets a new connection, even if it is made at once. */
  interrupt(name: string): void {
    for (const [key, { connection }] of this.#open) {
      if (!key.startsWith(`${name} `)) continue;
      this.#open.delete(key);
      connection.socket?.destroy(new Error('Interrupted'));
    }
  }

  close(): void {
    this.#closed = true;
    for (const { connection } of this.#open.values()) connection.socket?.destroy(new Error('Closed'));
  }

  #connect(key: string, broker: BrokerAddress, lane: Lane): Entry {
    const requestTimeout = lane.timeoutMs ?? REQUEST_TIMEOUT_MS;
    const connection = new Connection(CLIENT_ID, { ...this.#options, requestTimeout });
    const dropped = new AbortController();
    const drop = (): void => {
      dropped.abort();
      if (this.#open.get(key)?.connection === connection) this.#open.delete(key);
      connection.socket?.destroy();
    };
    connection.on('error', drop).on('closing', drop).on('close', drop);
    // The callback form, because the client's promises need a newer Node than 20.
    const ready = new Promise<void>((resolve, reject) => {
      connection.connect(broker.host, broker.port, (error) => (error ? reject(error) : resolve()));
    });
    ready.catch(drop);
    const entry = { connection, ready, dropped: dropped.signal };
    this.#open.set(key, entry);
    return entry;
  }
}
