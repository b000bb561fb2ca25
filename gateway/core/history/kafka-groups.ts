/**
 * The offsets of Kafka's groups, on their way out to an exact export and back in.
 *
 * An offset in a topic means the same in any store. One in a view is a place in this store's log, so it travels as a
 * line among the messages, just before the first that the group has not read.
 */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Commit } from '../../../storage/api/commits.js';
import type { StoredMessage } from '../../../storage/api/message.js';
import { PatternTrie } from '../../../storage/api/pattern-trie.js';
import type { Caller } from '../api/caller.js';
import { invalidRequest } from '../api/errors.js';
import type { Services } from '../api/services.js';
import type { ControlPlane } from '../control/control-plane.js';
import { KAFKA_GROUPS, VIEWS, type ViewFact } from '../control/facts.js';
import { compileFilter } from '../filter/filter.js';
import type { Placed } from '../kafka-groups/coordinator.js';
import type { GroupAddress } from '../kafka-groups/protocol.js';
import { NO_MEMBER, refusedChange } from '../kafka-groups/seek.js';
import type { AnyLine, Line } from './lines.js';

type Parts = Pick<Services, 'config' | 'store' | 'scheduler'>;

interface ViewPlace {
  line: AnyLine;
  /** For each partition, the first sequence that the group has not read. */
  offsets: number[];
  shows(message: StoredMessage): boolean;
}

const TOPICS_PER_PAGE = 1000;

export class ExportedCommits {
  readonly #parts: Parts;
  readonly #caller: Caller;
  /** Those whose line is yet to be written. */
  readonly #places = new Set<ViewPlace>();

  constructor(parts: Parts, caller: Caller) {
    this.#parts = parts;
    this.#caller = caller;
  }

  /** Call it before the ends of the partitions are fixed. */
  async findInViews(facts: { key: string; value: ViewFact }[]): Promise<void> {
    const { store, config } = this.#parts;
    const views = facts.map(({ key: topic, value: { id, topics, filter } }) => {
      const wanted = PatternTrie.of(topics);
      const matches = filter === undefined ? () => true : compileFilter(filter, config.limits);
      return { topic, view: id, shows: (message: StoredMessage) => wanted.matches(message.topic) && matches(message) };
    });
    const targets = views.map(({ topic, view }) => ({ topic, view }));
    for (const { group, id } of views.length > 0 ? this.#groups() : []) {
      const found = await Promise.all(
        store.partitions.map((partition) => partition.findCommits(this.#caller.tenant.id, id, targets)),
      );
      for (const [at, { topic: view, shows }] of views.entries()) {
        const offsets = found.map((commits) => commits[at]?.offset ?? -1);
        if (Math.max(...offsets) >= 0) this.#places.add({ line: { type: 'viewCommit', group, view }, offsets, shows });
      }
    }
  }

  /** `lines` are those of the messages, with which the export has got as far as `passed`. */
  async among(lines: AnyLine[], messages: StoredMessage[], passed: number[]): Promise<AnyLine[]> {
    const before = new Map<number, AnyLine[]>();
    for (const place of this.#places) {
      if (place.offsets.every((offset, partition) => offset > passed[partition])) continue;
      const at = await this.#firstUnread(place, messages);
      if (at === undefined) continue;
      this.#places.delete(place);
      if (!before.get(at)?.push(place.line)) before.set(at, [place.line]);
    }
    return before.size === 0 ? lines : lines.flatMap((line, at) => [...(before.get(at) ?? []), line]);
  }

  /** The views that a group has read to the end, and then the offsets in topics, as far as those went at `ends`. */
  async *rest(ends: number[], selects: (topic: string) => boolean): AsyncGenerator<AnyLine[]> {
    yield Array.from(this.#places, ({ line }) => line);
    const tenant = this.#caller.tenant.id;
    for (const { group, id } of this.#groups()) {
      const linesOf = (commits: Commit[]): AnyLine[] =>
        commits
          .filter(({ topic }) => selects(topic))
          .map(({ topic, offset, metadata }) => ({ type: 'commit', group, topic, offset, metadata }));
      for (const partition of this.#parts.store.partitions) {
        const { commits, hasEarly } = await partition.listCommitsAt(tenant, id, ends[partition.index]);
        while (commits.length > 0) yield linesOf(commits.splice(0, TOPICS_PER_PAGE));
        // An early commit holds no name, so it is found only by asking about each topic.
        for (let after = hasEarly ? '' : undefined; after !== undefined; ) {
          const page = await partition.listTopicsAt(tenant, ends[partition.index], { after, limit: TOPICS_PER_PAGE });
          const targets = page.topics.map(({ topic }) => ({ topic }));
          const found = await partition.findCommits(tenant, id, targets);
          yield linesOf(found.flatMap((commit) => (commit?.offset === 0 ? commit : [])));
          after = page.next;
        }
      }
    }
  }

  async #firstUnread({ offsets, shows }: ViewPlace, messages: StoredMessage[]): Promise<number | undefined> {
    const { scheduler } = this.#parts;
    for (const [at, message] of messages.entries()) {
      if (message.sequence < offsets[message.partition]) continue;
      if (scheduler.turnIsOver()) await scheduler.takeTurn(this.#caller);
      if (shows(message)) return at;
    }
    return undefined;
  }

  *#groups(): Generator<{ group: string; id: number }> {
    for (const facts of KAFKA_GROUPS.scan(this.#parts.store.control, this.#caller.tenant.id)) {
      for (const { key: group, value } of facts) if (value.committed) yield { group, id: value.id };
    }
  }
}

export async function restoreCommits(
  { coordinator }: ControlPlane,
  tenant: number,
  group: string,
  commits: Placed<Commit>[],
): Promise<void> {
  const results = await coordinator.commit(addressOf(tenant, group), NO_MEMBER, commits);
  if (typeof results === 'string') throw refusedChange(group, results);
  if (results.some(({ outcome }) => outcome === 'full')) {
    const advice = 'Import into a store with more partitions';
    throw new TopicmuxError('too_large', `The Kafka group ${quote(group)} has no room for its offsets. ${advice}.`);
  }
}

/** The group goes on where the partitions end now. An earlier attempt that got further has fixed that place. */
export async function restoreViewCommit(
  plane: ControlPlane,
  tenant: number,
  { group, view: topic }: Line<'viewCommit'>,
): Promise<void> {
  const view = VIEWS.get(plane.store.control, tenant, topic)?.id;
  if (view === undefined) {
    throw invalidRequest(`The export has offsets in ${quote(topic)}, but no such view. Make it again.`);
  }
  const targets = plane.store.partitions.map(({ index }) => ({ topic, view, partition: index }));
  const found = await plane.coordinator.find(addressOf(tenant, group), targets);
  const commits = found.flatMap((known, at) =>
    known && known.offset < 0 ? { ...targets[at], offset: known.nextOffset, metadata: '' } : [],
  );
  await restoreCommits(plane, tenant, group, commits);
}

function addressOf(id: number, name: string): GroupAddress {
  return { party: { tenant: { id }, subject: undefined }, name };
}
