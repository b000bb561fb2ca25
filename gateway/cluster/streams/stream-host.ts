/** The streams that this node serves as the owner of partitions: one for each partition and node, itself included. */
import { nextTurn } from '../../../storage/api/clock.js';
import type { PastMembershipEvents } from '../../../storage/api/members.js';
import type { Partition } from '../../../storage/api/partition.js';
import type { PartitionCopy } from '../../../storage/api/replication.js';
import type { WantChange } from '../../../storage/api/wants.js';
import { Moved } from '../links/link-protocol.js';
import type { StreamCalls, StreamStep } from './protocol.js';
import { ServedStream } from './served-stream.js';

export class StreamHost implements StreamCalls {
  readonly #copies: readonly PartitionCopy[];
  readonly #partitions: readonly Partition[];
  readonly #streams = new Map<string, ServedStream>();

  constructor(copies: readonly PartitionCopy[], partitions: readonly Partition[]) {
    this.#copies = copies;
    this.#partitions = partitions;
    for (const { index } of partitions) {
      copies[index].events.on('owner', () => {
        for (const stream of this.#streamsOf(index)) stream.endUnlessOwned();
      });
    }
  }

  async open(id: string, index: number, node: string): Promise<void> {
    const copy = this.#copies[index];
    if (!copy.serving) throw new Moved();
    for (const earlier of this.#streamsOf(index)) if (earlier.node === node) earlier.end();
    const term = copy.position.owner?.term;
    const isOwned = (): boolean => copy.leading && copy.position.owner?.term === term;
    const ended = (): void => void this.#streams.delete(id);
    this.#streams.set(id, new ServedStream({ node, partition: this.#partitions[index], isOwned, ended }));
  }

  async change(id: string, changes: WantChange[]): Promise<number> {
    return this.#find(id).change(changes);
  }

  async next(id: string, signal: AbortSignal): Promise<StreamStep> {
    return this.#find(id).next(signal);
  }

  async missed(id: string, after: number, through: number): Promise<PastMembershipEvents> {
    return this.#find(id).missed(after, through);
  }

  async readingMembers(id: string, tenant: number, topic: string): Promise<string[]> {
    return this.#find(id).readingMembers(tenant, topic);
  }

  async readingNodes(index: number, tenant: number, topic: string): Promise<string[]> {
    if (!this.#copies[index].leading) throw new Moved();
    const streams = this.#streamsOf(index);
    const members = await Promise.all(streams.map((stream) => stream.readingMembers(tenant, topic)));
    return streams.filter((_, place) => members[place].length > 0).map(({ node }) => node);
  }

  async delivered(index: number): Promise<void> {
    // By then the streams have collected the events of every call that has been answered.
    await nextTurn();
    await Promise.all(this.#streamsOf(index).map((stream) => stream.delivered()));
  }

  #streamsOf(index: number): ServedStream[] {
    return [...this.#streams.values()].filter((stream) => stream.index === index);
  }

  #find(id: string): ServedStream {
    this.#streams.get(id)?.endUnlessOwned();
    const stream = this.#streams.get(id);
    if (!stream) throw new Moved();
    return stream;
  }
}
