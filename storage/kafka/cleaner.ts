/**
 * Sees that Kafka's cleaner has really removed what topicmux wrote nulls for.
 *
 * Invariant: `verify` resolves only after reading the partition from its start, on every replica in sync, and finding
 * no value of a dead or rejected record. That read is costly, so a probe says when to make it: a record that is
 * written and nulled after all the others, and that the cleaner therefore removes last.
 */
import { randomUUID } from 'node:crypto';
import { sleep, systemClock } from '../clock.js';
import type { Report } from '../failures.js';
import { BatchReader } from './batch.js';
import { explain } from './errors.js';
import { RecordKey } from './mapping.js';
import { epochOf } from './replay.js';
import type { PhysicalTopic } from './topic.js';
import { COMPACTION_LAG, readConfig, writeConfig } from './topic-config.js';
import type { PartitionWriter } from './writer.js';

/** Odd, so that any node can tell it from a lag that the operator chose. */
const HURRIED_LAG_MS = 499;
const FIRST_POLL_MS = 250;
const MAX_POLL_MS = 10_000;
const SCAN_BYTES = 4 * 2 ** 20;
const PROBE_PREFIX = 'probe:';
const MAX_KEYS_PER_ROUND = 20_000;

/** A segment is cleaned only once it is sealed, and is sealed only by an append. This null is that append. */
export function nudge(writer: PartitionWriter): Promise<unknown> {
  return writer.note([['nudge']]);
}

export interface Verification {
  partition: number;
  writer: PartitionWriter;
  /** Whether a record that once counted has been dropped from the local log. */
  isDropped(sequence: number): boolean;
  signal: AbortSignal;
}

export class Cleaner {
  restingLagMs: number;
  readonly #topic: PhysicalTopic;
  readonly #report: Report;
  #verifying = 0;
  #warned = false;

  constructor(topic: PhysicalTopic, restingLagMs: number, report: Report) {
    this.#topic = topic;
    this.restingLagMs = restingLagMs;
    this.#report = report;
  }

  async verify(task: Verification): Promise<void> {
    this.#verifying++;
    try {
      do await this.#probe(task);
      while (!(await this.#sweep(task)));
    } finally {
      this.#verifying--;
      await this.rest();
    }
  }

  /** Undoes the hurry, also one that a crashed node left. A node that is still waiting will set it again. */
  async rest(): Promise<void> {
    if (this.#verifying === 0) await this.#changeLag((lagMs) => lagMs === HURRIED_LAG_MS, this.restingLagMs);
  }

  /** Each pass of the cleaner rewrites a whole partition, so the lag is short only while a receipt waits for it. */
  #hurry(): Promise<void> {
    return this.#changeLag((lagMs) => {
      if (lagMs > HURRIED_LAG_MS) this.restingLagMs = Math.min(this.restingLagMs, lagMs);
      return lagMs > HURRIED_LAG_MS;
    }, HURRIED_LAG_MS);
  }

  async #changeLag(when: (lagMs: number) => boolean, lagMs: number): Promise<void> {
    try {
      const current = Number((await readConfig(this.#topic))[COMPACTION_LAG]);
      if (when(current)) await writeConfig(this.#topic, COMPACTION_LAG, lagMs);
    } catch (error) {
      if (this.#warned || this.#verifying === 0) return;
      this.#warned = true;
      const message = `Cannot change the Kafka topic's ${COMPACTION_LAG}, so erasure waits for it to pass`;
      this.#report('warn', message, { reason: explain(error) });
    }
  }

  async #probe({ partition, writer, signal }: Verification): Promise<void> {
    const key = PROBE_PREFIX + randomUUID();
    const offset = await writer.note([[key, {}], [key]]);
    for (let polls = 0; ; polls++) {
      await this.#hurry();
      await sleep(systemClock, Math.min(MAX_POLL_MS, FIRST_POLL_MS * 1.1 ** polls), signal);
      signal.throwIfAborted();
      await nudge(writer);
      if (await this.#isGone(partition, offset).catch(() => false)) return;
    }
  }

  async #isGone(partition: number, offset: number): Promise<boolean> {
    for (const replica of await this.#topic.replicasInSync(partition)) {
      const { batches } = await this.#topic.fetch(partition, offset, { lane: 'erasure', maxBytes: 1, replica });
      const reader = new BatchReader(batches, offset);
      if (reader.next() ? reader.offset === offset : reader.nextOffset === offset) return false;
    }
    return true;
  }

  /** Writes a null for each value that should not be there. Resolves with whether there was none. */
  async #sweep(task: Verification): Promise<boolean> {
    const { partition, writer, isDropped, signal } = task;
    const { position } = writer;
    const key = new RecordKey();
    const left: string[] = [];
    for (const replica of await this.#topic.replicasInSync(partition)) {
      for (let offset = 0; offset < position.offset && left.length < MAX_KEYS_PER_ROUND; ) {
        signal.throwIfAborted();
        const options = { lane: 'erasure', maxBytes: SCAN_BYTES, waitMs: FIRST_POLL_MS, replica };
        const reader = new BatchReader((await this.#topic.fetch(partition, offset, options)).batches, offset);
        while (reader.next() && reader.offset < position.offset) {
          if (!reader.hasValue || !key.read(reader)) continue;
          const counted = key.epoch === epochOf(position, key.sequence) && key.sequence <= position.sequence;
          if (!counted || isDropped(key.sequence)) left.push(reader.key);
        }
        offset = reader.nextOffset;
      }
    }
    await writer.dropKeys(left);
    return left.length === 0;
  }
}
