/**
 * Finds the views that a caller can read, and places in them. A view's offset is a sequence of one of our partitions.
 */
import { LRUCache } from 'lru-cache';
import type { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Caller } from '../api/caller.js';
import type { Services } from '../api/services.js';
import { VIEWS, type ViewFact } from '../control/facts.js';
import { noAccess } from '../topics/directory.js';
import { MAX_VIEWS } from './definition.js';

const MAX_CACHED_NAMES = 100_000;

export class ViewDirectory {
  /** For each partition, the latest end that a client has been told of. It may wait until its fetches get there. */
  readonly listedEnds: number[];
  readonly close: () => void;
  readonly #store: Services['store'];
  /** By tenant. A fetch asks about each of its topics, and nearly none is a view. */
  readonly #names = new LRUCache<number, Set<string>>({
    maxSize: MAX_CACHED_NAMES,
    sizeCalculation: (names) => 1 + names.size,
  });

  constructor(store: Services['store']) {
    this.#store = store;
    this.listedEnds = store.partitions.map(() => 0);
    this.close = store.control.watch({
      changed: (change) => VIEWS.has(change) && this.#names.delete(change.tenant),
      reset: () => this.#names.clear(),
    });
  }

  /** The names of all of the tenant's views, whoever may read them. */
  namesOf({ tenant: { id } }: Caller): ReadonlySet<string> {
    let names = this.#names.get(id);
    if (!names) {
      names = new Set(VIEWS.list(this.#store.control, id, { limit: MAX_VIEWS }).map(({ key }) => key));
      this.#names.set(id, names);
    }
    return names;
  }

  /** Undefined if no view has the name. Reading one takes `subscribe` over all of its patterns. */
  find(caller: Caller, name: string): ViewFact | TopicmuxError | undefined {
    const view = this.namesOf(caller).has(name) ? VIEWS.get(this.#store.control, caller.tenant.id, name) : undefined;
    return !view || view.topics.every((pattern) => caller.allows('subscribe', pattern)) ? view : noAccess();
  }

  async endOffset(partition: number): Promise<number> {
    const end = (await this.#store.partitions[partition].position()) + 1;
    this.listedEnds[partition] = Math.max(this.listedEnds[partition], end);
    return end;
  }

  /** Where the records that were stored at or after the time begin. Undefined if there are none. */
  async offsetAtTime(partition: number, timeMs: number): Promise<number | undefined> {
    const log = this.#store.partitions[partition];
    const position = await log.position(timeMs);
    return position < (await log.position()) ? position + 1 : undefined;
  }
}
