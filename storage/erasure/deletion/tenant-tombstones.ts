/**
 * One tenant's tombstones, arranged by what they look at. Where several cover one thing, the earliest is its deletion.
 */
import { formatGeneration } from '../../../sdk/protocol/names.js';
import { CANCELLED } from '../../api/corrections.js';
import { keyOf } from '../../api/kafka-fields.js';
import type { StoredMessage } from '../../api/message.js';
import type { Intent } from '../../api/partition.js';
import { PatternTrie } from '../../api/pattern-trie.js';
import type { KeyedHash } from '../../state/message-ids.js';
import { cancelledPlace, type ScheduleEntry } from '../../state/schedule.js';

export interface Tombstone extends Intent {
  /** The last sequence that it covers. */
  through: number;
}

type Coverable = Pick<StoredMessage, 'tenant' | 'topic' | 'sequence' | 'fields' | 'topicId'> &
  Partial<Pick<StoredMessage, 'partition' | 'offset'>>;

export function earliest(one: Tombstone | undefined, other: Tombstone | undefined): Tombstone | undefined {
  return one && other ? (one.id <= other.id ? one : other) : (one ?? other);
}

export class TenantTombstones {
  readonly all: Tombstone[] = [];
  /** The topics that any deletion by key or publisher names, and those that may still hold replaced messages. */
  readonly hashed = new PatternTrie<true>();
  reviewing = false;
  readonly #byPattern = new PatternTrie<Tombstone[]>();
  /** The deletions of one topic, or of some of its offsets. */
  readonly #byName = new Map<string, Tombstone[]>();
  /** Under `key <hash>` and `publisher <hash>`. */
  readonly #byHash = new Map<string, { tombstone: Tombstone; topics: PatternTrie<true> }[]>();
  /** Under `<generation> <offset>` of each replaced message. */
  readonly #byPlace = new Map<string, Tombstone>();
  /** By `cancelledPlace`: the sequence of the last message that was cancelled. */
  readonly #cancelled = new Map<string, { tombstone: Tombstone; sequence: number }>();
  #whole: Tombstone | undefined;

  /** `sinceMs` is when the tenant last had none. */
  constructor(readonly sinceMs: number) {}

  /** Call it in rising order of id. */
  add(tombstone: Tombstone): void {
    const { target } = tombstone;
    this.all.push(tombstone);
    if (target.kind === 'tenant') {
      this.#whole = tombstone;
    } else if (target.kind === 'review') {
      this.reviewing = true;
    } else if (target.kind === 'pattern') {
      this.#byPattern.set(target.pattern, [...(this.#byPattern.get(target.pattern) ?? []), tombstone]);
    } else if (target.kind === 'replaced') {
      for (const [place, numbers] of Object.entries(target.offsets)) {
        for (const number of numbers) {
          if (!place.startsWith(CANCELLED)) this.#byPlace.set(`${place} ${number}`, tombstone);
          else if (number > (this.#cancelled.get(place)?.sequence ?? 0)) {
            this.#cancelled.set(place, { tombstone, sequence: number });
          }
        }
      }
      for (const pattern of target.topics) this.hashed.set(pattern, true);
    } else if ('hash' in target) {
      const key = `${target.kind} ${target.hash}`;
      this.#byHash.set(key, [...(this.#byHash.get(key) ?? []), { tombstone, topics: PatternTrie.of(target.topics) }]);
      for (const pattern of target.topics) this.hashed.set(pattern, true);
    } else if ('topic' in target) {
      this.#byName.set(target.topic, [...this.naming(target.topic), tombstone]);
    }
  }

  naming(topic: string): readonly Tombstone[] {
    return this.#byName.get(topic) ?? [];
  }

  /** The deletion that ends this generation of the topic. */
  coveringTopic(topic: string, topicId: number): Tombstone | undefined {
    const named = this.naming(topic).find(({ target }) => target.kind === 'topic' && target.topicId === topicId);
    return earliest(named, this.#matching(topic, topicId)) ?? this.#whole;
  }

  /**
   * The deletion that covers a message for its key or publisher, because it was replaced, or for what it is a copy of.
   */
  coveringMessage(message: Coverable, keyedHash: KeyedHash): Tombstone | undefined {
    const { tenant, topic, sequence, fields } = message;
    const origins = fields?.origins ?? [];
    let found = this.#byPlace.size > 0 ? this.#replacing(message) : undefined;
    for (const kind of this.#byHash.size > 0 ? (['key', 'publisher'] as const) : []) {
      const text = kind === 'key' ? keyOf(fields) : fields?.publisher;
      const candidates = text === undefined ? undefined : this.#byHash.get(`${kind} ${keyedHash(tenant, text)}`);
      const covering = candidates?.find(
        ({ tombstone, topics }) =>
          sequence <= tombstone.through &&
          (topics.matches(topic) || origins.some((origin) => topics.matches(origin.topic))),
      );
      found = earliest(found, covering?.tombstone);
    }
    for (const { topic, generation, offset } of origins) {
      // Deleting a topic covers the copies from its earlier generations too, and those have lower ids.
      const named = this.naming(topic).find(({ target }) =>
        'end' in target
          ? generation === target.generation && offset >= target.start && offset < target.end
          : target.kind === 'topic' && topicIdOf(generation) <= target.topicId,
      );
      found = earliest(found, earliest(named, this.#matching(topic, sequence)));
    }
    return found;
  }

  /**
   * The deletion that covers a scheduled message: one that would cover it in its topic, ends the topic, or cancels it.
   */
  coveringScheduled(entry: ScheduleEntry, keyedHash: KeyedHash): Tombstone | undefined {
    const { name: topic, topicId } = entry;
    const found = earliest(this.coveringTopic(topic, topicId), this.coveringMessage({ ...entry, topic }, keyedHash));
    const cancelled = this.#cancelled.size > 0 ? this.#cancelled.get(cancelledPlace(entry, keyedHash)) : undefined;
    return cancelled && entry.sequence <= cancelled.sequence ? earliest(found, cancelled.tombstone) : found;
  }

  /** After a restore, the offsets that the backup had not given out go to other messages, which are not covered. */
  #replacing({ partition, topicId, offset, sequence, fields }: Coverable): Tombstone | undefined {
    const own = partition === undefined ? [] : [{ generation: formatGeneration(partition, topicId), offset }];
    return [...own, ...(fields?.origins ?? [])]
      .map((place) => this.#byPlace.get(`${place.generation} ${place.offset}`))
      .find((tombstone) => tombstone && sequence <= tombstone.through);
  }

  /** The pattern deletion that came after `sequence` and matches the name. */
  #matching(topic: string, sequence: number): Tombstone | undefined {
    let found: Tombstone | undefined;
    for (const tombstones of this.#byPattern.empty ? [] : this.#byPattern.match(topic)) {
      found = earliest(
        found,
        tombstones.find(({ through }) => sequence <= through),
      );
    }
    return found;
  }
}

/** Reads back the id that `formatGeneration` wrote. */
function topicIdOf(generation: string): number {
  return Number.parseInt(generation.slice(generation.indexOf('-') + 1), 36);
}
