/** Starts a client's consumers, and routes the connection's frames and events to each of them. */
import type { Channel, Connection } from '../connection/connection.js';
import { errorFrom } from '../connection/link.js';
import { checkOptionNames, invalid } from '../connection/options.js';
import type { Abortable } from '../connection/waiting.js';
import type { Reader } from '../protocol/bytes.js';
import type { TopicmuxError } from '../protocol/errors.js';
import { ServerFrame } from '../protocol/frames.js';
import type { Requests } from '../requests/requests.js';
import { Consumer } from './consumer.js';
import type { Job } from './job.js';
import type { JobHandler, WorkOptions } from './work.js';

export interface ConsumeOptions extends Abortable {
  /** How many jobs to hold ready for the loop, from 0 to 10,000. Without it, that follows the pace of the loop. */
  prefetch?: number;
}

export interface Group {
  /**
   * Calls `handler` for each job. It acks when the handler resolves, nacks with the error's message when it rejects,
   * and extends the lease meanwhile. It resolves once `signal` or `client.close()` has stopped it and its handlers have
   * ended. It carries on across lost connections, and rejects with an error that no retry would cure.
   */
  work(handler: JobHandler, options?: WorkOptions): Promise<void>;
  /**
   * Jobs, for as long as the loop asks for them. Leaving the loop with the job in hand unsettled counts an attempt
   * against it, and hands back the other unsettled jobs. An abort hands back all of them, and counts none.
   * It carries on across lost connections, and ends with an error that no retry would cure.
   */
  consume(options?: ConsumeOptions): AsyncIterableIterator<Job>;
}

const MAX_PREFETCH = 10_000;

export class Consumers implements Channel {
  readonly #connection: Connection;
  readonly #requests: Requests;
  readonly #all = new Set<Consumer>();

  constructor(connection: Connection, requests: Requests) {
    this.#connection = connection;
    this.#requests = requests;
    connection.channels.push(this);
  }

  get size(): number {
    return this.#all.size;
  }

  open(group: string, options: ConsumeOptions = {}): Consumer {
    checkOptionNames(options, ['prefetch', 'signal']);
    const { prefetch, signal } = options;
    if (prefetch !== undefined && !(Number.isInteger(prefetch) && prefetch >= 0 && prefetch <= MAX_PREFETCH)) {
      throw invalid(`prefetch must be a whole number from 0 to ${MAX_PREFETCH}.`);
    }
    const connection = this.#connection;
    const stopped = (): void => void this.#all.delete(consumer);
    const consumer = new Consumer({ connection, requests: this.#requests, group, prefetch, signal, stopped });
    if (connection.failure) consumer.fail(connection.failure);
    else this.#all.add(consumer);
    return consumer;
  }

  /** Ends every loop without an error. */
  async stop(): Promise<void> {
    await Promise.all(Array.from(this.#all, (consumer) => consumer.close()));
  }

  opened(): void {
    for (const consumer of this.#all) consumer.pull();
  }

  frame(type: number, id: number, reader: Reader): void {
    if (type !== ServerFrame.Deliveries && type !== ServerFrame.Failure) return;
    const consumer = [...this.#all].find(({ pullId }) => pullId === id);
    if (type === ServerFrame.Deliveries) consumer?.received(reader);
    else consumer?.refused(errorFrom(reader.json()));
  }

  lost(): void {
    for (const consumer of this.#all) consumer.lost();
  }

  closed(error: TopicmuxError): void {
    for (const consumer of this.#all) {
      if (error.code === 'closed') void consumer.close();
      else consumer.fail(error);
    }
  }
}
