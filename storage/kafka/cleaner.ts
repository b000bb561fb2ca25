/**
 * Makes Kafka's cleaner run, and waits until it has. Otherwise the topic's settings keep it from running at all.
 *
 * A probe shows when it has run: a record that is written and nulled after all the others, and that the cleaner
 * therefore removes last.
 */
import { randomUUID } from 'node:crypto';
import { sleep, systemClock } from '../api/clock.js';
import type { Report } from '../api/failures.js';
import { explain, isRefusal } from '../api/kafka-errors.js';
import { BatchReader } from './batch.js';
import { LAG } from './config-rules.js';
import type { PhysicalTopic } from './topic.js';
import { type PhysicalTopicConfig, SHORTEST_LAG_MS } from './topic-config.js';
import type { PartitionWriter } from './writer.js';

const FIRST_POLL_MS = 250;
const MAX_POLL_MS = 10_000;
const PROBE_PREFIX = 'probe:';

export class Cleaner {
  readonly #topic: PhysicalTopic;
  readonly #config: PhysicalTopicConfig;
  readonly #report: Report;
  readonly #probes = new Set<{ writtenAtMs: number }>();
  /** The lag that this node last set. */
  #lagMs: number | undefined;
  #changing: Promise<void> = Promise.resolve();
  #warned = false;

  constructor(topic: PhysicalTopic, config: PhysicalTopicConfig, report: Report) {
    this.#topic = topic;
    this.#config = config;
    this.#report = report;
  }

  /** Resolves when every replica in sync has been cleaned past all that was written before the call. */
  async clean(partition: number, writer: PartitionWriter, signal: AbortSignal): Promise<void> {
    const key = PROBE_PREFIX + randomUUID();
    const offset = await writer.note([[key, {}], [key]]);
    const probe = { writtenAtMs: performance.now() };
    this.#probes.add(probe);
    try {
      for (let polls = 0; ; polls++) {
        await this.#adjustLag();
        await sleep(systemClock, Math.min(MAX_POLL_MS, FIRST_POLL_MS * 1.1 ** polls), signal);
        signal.throwIfAborted();
        // A segment is cleaned only once it is sealed, and is sealed only by an append. This null is that append.
        await writer.note([['nudge']]);
        if (await this.#isGone(partition, offset).catch(() => false)) return;
      }
    } finally {
      this.#probes.delete(probe);
      await this.#adjustLag();
    }
  }

  /** Restores the long compaction lag, which stops the cleaner, if an earlier attempt to do so failed. */
  async rest(): Promise<void> {
    if (this.#probes.size === 0 && this.#lagMs !== undefined) await this.#adjustLag();
  }

  #adjustLag(): Promise<void> {
    if (!this.#config.canHurry) return this.#changing;
    this.#changing = this.#changing
      .then(() => this.#changeLag())
      .catch((error: unknown) => {
        if (this.#warned || !isRefusal(error)) return;
        this.#warned = true;
        this.#report('error', `Cannot change the Kafka topic's ${LAG}, so erasure waits`, { reason: explain(error) });
      });
    return this.#changing;
  }

  /**
   * The compaction lag applies to the whole topic. With a short one, the cleaner rewrites busy partitions over and over
   * before the one that is waited for. So the lag grows with the age of the newest probe, but stays below that age.
   */
  async #changeLag(): Promise<void> {
    let wantedMs: number | undefined;
    if (this.#probes.size > 0) {
      const ageMs = performance.now() - Math.max(...Array.from(this.#probes, ({ writtenAtMs }) => writtenAtMs));
      for (wantedMs = SHORTEST_LAG_MS; 4 * wantedMs <= ageMs; ) wantedMs *= 2;
      const currentMs = await this.#config.readLagMs();
      // Another node may need the shorter lag that it has set.
      if (currentMs === wantedMs || (currentMs < wantedMs && currentMs !== this.#lagMs)) return;
      this.#lagMs = wantedMs;
    }
    await this.#config.setLag(wantedMs);
    this.#lagMs = wantedMs;
  }

  async #isGone(partition: number, offset: number): Promise<boolean> {
    for (const replica of (await this.#topic.replicas(partition)).inSync) {
      const options = { lane: `erasure-${partition}`, maxBytes: 1, replica };
      const reader = new BatchReader((await this.#topic.fetch(partition, offset, options)).batches, offset);
      if (reader.next() ? reader.offset === offset : reader.nextOffset === offset) return false;
    }
    return true;
  }
}
