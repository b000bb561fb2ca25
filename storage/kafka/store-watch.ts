/**
 * Sees that the Kafka topic still holds this node's store. A topic is known only by its name, so one that was deleted
 * and made again would take this node's writes, and give it another store's records.
 *
 * Invariant: a request goes to the topic only just after this has confirmed it, and never once `fault` is set.
 *
 * The store's note is the proof. Reading it counts against a quota of bytes, so it is read only when the time of the
 * control partition's first record has changed, which Kafka tells without a fetch.
 */
import { quote } from '../../sdk/protocol/errors.js';
import type { Report } from '../api/failures.js';
import { brokerCodeOf, FatalKafkaError, KEEP_FOLDERS } from '../api/kafka-errors.js';
import type { KafkaSettings } from '../api/kafka-settings.js';
import { readStore } from './identity.js';
import { type Gate, PhysicalTopic } from './topic.js';

export class StoreWatch implements Gate {
  /** Why this node has stopped using the topic, until it is restarted. */
  fault: FatalKafkaError | undefined;
  /** A way to the topic that needs no confirmation, for the requests that do the confirming. */
  readonly #topic: PhysicalTopic;
  readonly #report: Report;
  readonly #halted: ((fault: FatalKafkaError) => void) | undefined;
  #store: { id: string; control: number } | undefined;
  #firstTimeMs: number | undefined;
  #confirmedAtMs = -Infinity;
  #asking: Promise<void> | undefined;
  /** Set while the brokers say that there is no such topic. */
  #missing: string | undefined;

  constructor(settings: KafkaSettings, report: Report, halted?: (fault: FatalKafkaError) => void) {
    this.#topic = new PhysicalTopic(settings);
    this.#report = report;
    this.#halted = halted;
  }

  get problem(): string | undefined {
    return this.fault?.message ?? this.#missing;
  }

  /** Until this is called, requests need no confirmation. */
  watch(id: string, control: number): void {
    this.#store = { id, control };
  }

  async confirm(withinMs: number): Promise<void> {
    const since = performance.now() - withinMs;
    while (this.#store && !this.fault && this.#confirmedAtMs < since) {
      this.#asking ??= this.#ask(this.#store).finally(() => {
        this.#asking = undefined;
      });
      await this.#asking;
    }
    if (this.fault) throw this.fault;
  }

  invalidate(): void {
    this.#confirmedAtMs = -Infinity;
  }

  /** Stops all use of the topic. Returns the first reason that was given. */
  halt(fault: FatalKafkaError): FatalKafkaError {
    if (this.fault) return this.fault;
    this.fault = fault;
    this.#report('error', 'Stopped using the Kafka topic', { reason: fault.message });
    this.#halted?.(fault);
    return fault;
  }

  close(): void {
    this.#topic.close();
  }

  async #ask({ id, control }: { id: string; control: number }): Promise<void> {
    const topic = this.#topic;
    const name = `The Kafka topic ${quote(topic.name)}`;
    const replaced = `${name} no longer holds this node's store: it was deleted and made again. ${KEEP_FOLDERS}`;
    const askedAtMs = performance.now();
    try {
      const firstTimeMs = await topic.firstTimeMs(control);
      if (firstTimeMs !== this.#firstTimeMs && (await readStore(topic, control))?.id !== id) {
        this.halt(new FatalKafkaError(replaced));
      }
      [this.#firstTimeMs, this.#confirmedAtMs, this.#missing] = [firstTimeMs, askedAtMs, undefined];
    } catch (error) {
      // One broker may not know the topic for a moment, so this does not halt the node.
      if (brokerCodeOf(error) === 'UNKNOWN_TOPIC_OR_PARTITION' && !this.#missing) {
        this.#missing = `${name} has been deleted, or has lost partition ${control}. ${KEEP_FOLDERS}`;
        this.#report('error', 'Cannot find the Kafka topic', { reason: this.#missing });
      }
      throw error;
    }
  }
}
