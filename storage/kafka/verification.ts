/**
 * Sees that Kafka has really removed what topicmux wrote nulls for.
 *
 * Invariant: `verify` resolves only after reading the partition from its start, on every replica in sync, and finding
 * no value of a dead or rejected record. That read is costly, so it is made only after the cleaner has run.
 */
import { sleep, systemClock } from '../api/clock.js';
import type { Report } from '../api/failures.js';
import { explain } from '../api/kafka-errors.js';
import { BatchReader } from './batch.js';
import type { Cleaner } from './cleaner.js';
import { RecordKey } from './mapping.js';
import { epochOf, type Position } from './replay.js';
import type { PhysicalTopic } from './topic.js';
import type { PartitionWriter } from './writer.js';

const SCAN_BYTES = 2 ** 20;
const RETRY_MS = 250;
const MAX_KEYS_PER_ROUND = 20_000;

export interface Verification {
  topic: PhysicalTopic;
  cleaner: Cleaner;
  partition: number;
  writer: PartitionWriter;
  /** Whether a record that once counted has been dropped from the local log. */
  isDropped(sequence: number): boolean;
  /** Hears 0 when the cleaner has run, and then how much of the reading is done, up to 1. */
  scanned(share: number): void;
  report: Report;
  signal: AbortSignal;
}

/** Resolves with whether it read every replica that the partition has, and not only those in sync. */
export async function verify(task: Verification): Promise<boolean> {
  const { cleaner, partition, writer, signal } = task;
  for (;;) {
    await cleaner.clean(partition, writer, signal);
    task.scanned(0);
    const { left, everyReplica } = await scan(task, writer.position);
    if (left.length === 0) return everyReplica;
    await writer.dropKeys(left, writer.position.owedSinceMs ?? 0);
  }
}

/** Finds the keys of values that should not be there. A failure costs only the fetch that it hit. */
async function scan(task: Verification, position: Position): Promise<{ left: string[]; everyReplica: boolean }> {
  const { topic, partition, isDropped, signal } = task;
  const key = new RecordKey();
  const left: string[] = [];
  const reached = new Map<number, number>();
  const offsetOf = (replica: number): number => Math.min(reached.get(replica) ?? 0, position.offset);
  let replicas: { inSync: number[]; all: number[] } | undefined;
  for (let reported = false; ; ) {
    signal.throwIfAborted();
    try {
      replicas ??= await topic.replicas(partition);
      const { inSync, all } = replicas;
      task.scanned(inSync.reduce((sum, each) => sum + offsetOf(each), 0) / (inSync.length * position.offset));
      const isRead = (replica: number): boolean => offsetOf(replica) === position.offset;
      const replica = inSync.find((each) => !isRead(each));
      if (replica === undefined || left.length >= MAX_KEYS_PER_ROUND) return { left, everyReplica: all.every(isRead) };
      const offset = offsetOf(replica);
      const options = { lane: `erasure-${partition}`, maxBytes: SCAN_BYTES, waitMs: RETRY_MS, replica };
      const reader = new BatchReader((await topic.fetch(partition, offset, options)).batches, offset);
      while (reader.next() && reader.offset < position.offset) {
        if (!reader.hasValue || !key.read(reader)) continue;
        const counted = key.epoch === epochOf(position, key.sequence) && key.sequence <= position.sequence;
        if (!counted || isDropped(key.sequence)) left.push(reader.key);
      }
      reached.set(replica, reader.nextOffset);
      // A replica that has nothing more to give may have fallen out of sync.
      if (reader.nextOffset === offset) replicas = undefined;
    } catch (error) {
      const fields = { partition, reason: explain(error) };
      if (!reported && !signal.aborted)
        task.report('warn', 'Cannot read Kafka to check an erasure; trying again', fields);
      reported = true;
      replicas = undefined;
      await sleep(systemClock, RETRY_MS, signal);
    }
  }
}
