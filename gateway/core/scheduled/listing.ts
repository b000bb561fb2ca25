/** One page of all of a tenant's scheduled messages, merged from every partition: by topic, and then soonest first. */
import type { Partition } from '../../../storage/api/partition.js';
import type { ScheduledPage, ScheduledRead } from '../../../storage/api/scheduled.js';
import { compareBytes } from '../topics/listing.js';

export async function listAllScheduled(
  partitions: readonly Partition[],
  read: Omit<ScheduledRead, 'topic'>,
): Promise<ScheduledPage> {
  const maxBytes = Math.ceil(read.maxBytes / partitions.length);
  const pages = await Promise.all(partitions.map((partition) => partition.listScheduled({ ...read, maxBytes })));
  // Past the place where one partition's page stopped, its messages would be missing from the merge.
  const [stoppedAt] = pages.flatMap(({ next }) => next ?? []).sort(compareBytes);
  const found = pages
    .flatMap(({ scheduled }) => scheduled)
    .filter(({ after }) => stoppedAt === undefined || compareBytes(after, stoppedAt) <= 0)
    .sort((one, other) => compareBytes(one.after, other.after));
  return {
    scheduled: found.slice(0, read.limit),
    next: found.length > read.limit ? found[read.limit - 1].after : stoppedAt,
  };
}
