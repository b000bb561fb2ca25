/**
 * Keeps the physical topic's settings right. Other people can change them, so they are read again and again, and
 * whatever would lose data, stall erasure or waste the brokers' work is corrected. If Kafka refuses a correction that
 * topicmux cannot do without, a node does not start, and one that is running logs an error.
 */
import { describeConfigsV2, incrementalAlterConfigsV0 } from '@platformatic/kafka';
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import { sleep, systemClock } from '../api/clock.js';
import type { Report } from '../api/failures.js';
import { explain, isRefusal } from '../api/kafka-errors.js';
import { type Config, type Fault, faultsIn, LAG, NEVER, type Needs, NULLS_KEPT, unfit } from './config-rules.js';
import type { PhysicalTopic } from './topic.js';

const TOPIC_RESOURCE = 2;
const [SET, DELETE] = [0, 1] as const;
const REFRESH_MS = 10_000;
/** The lag with which the cleaner is first made to run. */
export const SHORTEST_LAG_MS = 499;

type NodeNeeds = Pick<Needs, 'eraseWithinMs' | 'maxRecordBytes'>;

export async function readConfig(topic: PhysicalTopic): Promise<Config> {
  const resources = [{ resourceType: TOPIC_RESOURCE, resourceName: topic.name, configurationKeys: null } as const];
  const { results } = await topic.askAny((connection) => describeConfigsV2.api.async(connection, resources));
  return Object.fromEntries(results[0].configs.map(({ name, value }) => [name, value ?? undefined]));
}

export class PhysicalTopicConfig {
  /** Whether this Kafka user may shorten the compaction lag to make the cleaner run. */
  canHurry = false;
  readonly #topic: PhysicalTopic;
  readonly #needs: () => NodeNeeds;
  readonly #report: Report;
  #config: Config = {};
  /** Corrections that Kafka has refused, and that topicmux can do without. */
  readonly #refused = new Set<string>();

  constructor(topic: PhysicalTopic, needs: () => NodeNeeds, report: Report) {
    this.#topic = topic;
    this.#needs = needs;
    this.#report = report;
  }

  /** The largest batch that the topic takes. */
  get batchBytes(): number {
    return Math.min(Number(this.#config['max.message.bytes']), Number(this.#config['segment.bytes'] ?? Infinity));
  }

  get nullsKeptMs(): number {
    return Number(this.#config[NULLS_KEPT]);
  }

  /** How long a broker keeps a file that its cleaner has replaced. */
  get fileDelayMs(): number {
    return Number(this.#config['file.delete.delay.ms'] ?? 0);
  }

  /** Call it only once the topic is known to be topicmux's. It is safe to call again after a failure. */
  async start(): Promise<void> {
    // Kafka refuses a longest lag below the shortest, so the trial request names both.
    const question = { [LAG]: String(SHORTEST_LAG_MS), 'min.compaction.lag.ms': '0' };
    this.canHurry = (await this.#alter(question, true)) === undefined;
    // This also undoes a short lag that a crashed node left. A node that still waits for the cleaner sets it again.
    await this.setLag(undefined);
    await this.#correct();
  }

  async keep(signal: AbortSignal): Promise<void> {
    for (let reported = ''; ; ) {
      await sleep(systemClock, REFRESH_MS, signal);
      if (signal.aborted) return;
      try {
        await this.#correct();
        reported = '';
      } catch (error) {
        // The health check reports it when Kafka is out of reach.
        if (!(error instanceof TopicmuxError) || error.message === reported) continue;
        reported = error.message;
        this.#report('error', "Cannot correct the Kafka topic's settings", { reason: reported });
      }
    }
  }

  async readLagMs(): Promise<number> {
    return Number((await readConfig(this.#topic))[LAG]);
  }

  /** Makes Kafka's log cleaner compact the records that are older than this. Undefined stops it from running. */
  async setLag(lagMs: number | undefined): Promise<void> {
    if (!this.canHurry) return;
    const refusal = await this.#alter({ [LAG]: lagMs === undefined ? NEVER : String(lagMs) });
    if (refusal) throw refusal;
  }

  async #correct(): Promise<void> {
    const topic = this.#topic;
    const [config, { topics }] = await Promise.all([readConfig(topic), topic.describe()]);
    const replicas = topics[0].partitions[0]?.replicaNodes.length;
    if (replicas === undefined) throw new Error(`The topic ${topic.name} has no partitions yet`);
    const found = { ...config };
    let failure: Error | undefined;
    for (const fault of faultsIn(found, { ...this.#needs(), replicas, canHurry: this.canHurry })) {
      if (!fault.harm && this.#refused.has(fault.name)) continue;
      const refusal = await this.#alter({ [fault.name]: fault.wanted });
      if (!refusal) config[fault.name] = await this.#corrected(fault, found);
      else if (fault.harm) failure ??= unfit(topic.name, found, fault, explain(refusal));
      else this.#refused.add(fault.name);
    }
    this.#config = config;
    if (failure) throw failure;
  }

  /** Resolves with the setting's new value. */
  async #corrected({ name, wanted, harm }: Fault, found: Config): Promise<string | undefined> {
    const fields = { setting: name, from: found[name], to: wanted ?? "the broker's default", reason: harm };
    this.#report(harm ? 'warn' : 'info', 'Corrected a setting of the Kafka topic', fields);
    return wanted ?? (await readConfig(this.#topic))[name];
  }

  /** Resolves with Kafka's error if it will not make the change. Undefined as a value gives the broker's default. */
  async #alter(changes: Config, validateOnly = false): Promise<unknown> {
    const topic = this.#topic;
    const configs = Object.entries(changes).map(([name, value = null]) => ({
      ...{ name, value },
      configOperation: value === null ? DELETE : SET,
    }));
    const resources = [{ resourceType: TOPIC_RESOURCE, resourceName: topic.name, configs } as const];
    await topic.confirm();
    try {
      await topic.askAny((connection) => incrementalAlterConfigsV0.api.async(connection, resources, validateOnly));
      return undefined;
    } catch (error) {
      if (isRefusal(error)) return error;
      throw error;
    }
  }
}
