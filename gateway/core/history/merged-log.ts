/** Reads a tenant's messages from all partitions up to fixed ends, in the order in which they were stored. */
import type { StoredMessage } from '../../../storage/api/message.js';
import type { ManyRead, Partition } from '../../../storage/api/partition.js';

const SLICE = { limit: 1000, maxBytes: 256 * 1024 };

/** Yields the slices of one partition's messages after `after`, up to and including the sequence `through`. */
export async function* slicesOf(
  partition: Partition,
  { through, ...read }: Pick<ManyRead, 'tenant' | 'topics' | 'after'> & { through: number },
): AsyncGenerator<StoredMessage[]> {
  for (let { after } = read; after < through; ) {
    const slice = await partition.readMany({ ...read, ...SLICE, after });
    yield slice.messages.filter(({ sequence }) => sequence <= through);
    after = slice.atEnd ? through : slice.position;
  }
}

interface Source {
  slices: AsyncGenerator<StoredMessage[]>;
  /** Newest first. */
  waiting: StoredMessage[];
}

/**
 * Each step comes with how far every partition has been given out by then. There is at least one.
 *
 * No message is kept from one step to the next, since it might be deleted while the client takes its time. So that
 * little is read twice, a step goes on until it gives out more than it drops.
 */
export async function* mergedLog(
  partitions: readonly Partition[],
  read: Pick<ManyRead, 'tenant' | 'topics'>,
  ends: number[],
): AsyncGenerator<{ messages: StoredMessage[]; passed: number[] }> {
  const nextOf = ({ waiting }: Source): StoredMessage => waiting[waiting.length - 1];
  const timeOf = (source: Source): number => nextOf(source).loggedAt ?? nextOf(source).timestamp;
  const passed = ends.map(() => 0);
  do {
    const sources = partitions.map((partition, index): Source => {
      return { slices: slicesOf(partition, { ...read, after: passed[index], through: ends[index] }), waiting: [] };
    });
    const messages: StoredMessage[] = [];
    do {
      await Promise.all(sources.map(refill));
      for (const [index, source] of sources.entries()) {
        passed[index] = nextOf(source) ? nextOf(source).sequence - 1 : ends[index];
      }
      const open = sources.filter(nextOf);
      for (let [oldest] = open; oldest?.waiting.length > 0; ) {
        for (const source of open) if (timeOf(source) < timeOf(oldest)) oldest = source;
        const message = oldest.waiting.pop() as StoredMessage;
        messages.push(message);
        passed[message.partition] = message.sequence;
      }
    } while (bytesOf(messages) < sources.reduce((sum, { waiting }) => sum + bytesOf(waiting), 0));
    yield { messages, passed: [...passed] };
  } while (passed.some((sequence, index) => sequence < ends[index]));
}

function bytesOf(messages: StoredMessage[]): number {
  return messages.reduce((sum, { recordBytes }) => sum + recordBytes, 0);
}

async function refill(source: Source): Promise<void> {
  while (source.waiting.length === 0) {
    const { done, value } = await source.slices.next();
    if (done) return;
    source.waiting = value.reverse();
  }
}
