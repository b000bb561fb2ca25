/** Reads or describes many named topics, with one call to each partition. */
import type { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { TopicBatch, TopicStart } from '../../../storage/api/partition.js';
import type { Store } from '../../../storage/api/store.js';
import { toTopicmuxError } from '../api/errors.js';

export interface PlacedStart extends TopicStart {
  partition: number;
}

/**
 * The partitions share `maxBytes` evenly, and a topic that its partition had no room for gets undefined. With a
 * `limit` of 0, every topic is described. A partition's failure is the result of each of its topics.
 */
export async function readEach(
  { partitions }: Pick<Store, 'partitions'>,
  tenant: number,
  starts: readonly PlacedStart[],
  bounds: { limit: number; maxBytes: number } = { limit: 0, maxBytes: 1 },
): Promise<(TopicBatch | TopicmuxError | undefined)[]> {
  const shares = partitions.map((): PlacedStart[] => []);
  for (const start of starts) shares[start.partition].push(start);
  const maxBytes = Math.ceil(bounds.maxBytes / shares.filter((share) => share.length > 0).length);
  const answers = await Promise.all(
    shares.map((topics, index) =>
      topics.length === 0
        ? []
        : partitions[index].readTopics({ tenant, limit: bounds.limit, maxBytes, topics }).catch(toTopicmuxError),
    ),
  );
  const taken = partitions.map(() => 0);
  return starts.map(({ partition }) => {
    const answer = answers[partition];
    return Array.isArray(answer) ? answer[taken[partition]++] : answer;
  });
}
