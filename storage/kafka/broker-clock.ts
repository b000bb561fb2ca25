/**
 * Compares a clock with a Kafka broker's. No request tells a broker's time, but it refuses a record that is stamped too
 * far ahead of it, so two records on either side of that limit show where it is. The broker logs each refusal, so this
 * is only for settling a dispute between nodes.
 */

import type { Clock } from '../api/clock.js';
import { brokerCodeOf } from '../api/kafka-errors.js';
import { BatchWriter } from '../batch/batch-writer.js';
import type { PhysicalTopic } from './topic.js';
import { readConfig } from './topic-config.js';

const AHEAD_LIMIT = 'message.timestamp.after.max.ms';

/** A compacted topic takes no record without a key, so the second record sees to it that neither is stored. */
function unstorableBatch(timeMs: number): Buffer {
  const batch = new BatchWriter();
  for (const hasKey of [true, false]) {
    batch.begin(timeMs);
    if (hasKey) batch.text('clock');
    else batch.none();
    batch.none();
    batch.number(0);
    batch.end();
  }
  return batch.finish();
}

/** False also for a topic without that limit, which is the default before Kafka 4. */
export async function matchesBroker(
  topic: PhysicalTopic,
  partition: number,
  clock: Clock,
  toleranceMs: number,
): Promise<boolean> {
  const limitMs = Number((await readConfig(topic))[AHEAD_LIMIT]);
  if (!Number.isSafeInteger(limitMs + clock.now())) return false;
  const isTooFar = async (aheadMs: number): Promise<boolean> => {
    try {
      await topic.produce(partition, unstorableBatch(clock.now() + aheadMs));
    } catch (error) {
      if (brokerCodeOf(error) === 'INVALID_TIMESTAMP') return true;
      if (brokerCodeOf(error) !== 'INVALID_RECORD') throw error;
    }
    return false;
  };
  return !(await isTooFar(limitMs - toleranceMs)) && isTooFar(limitMs + toleranceMs);
}
