/**
 * The deletions that are logged but not yet swept. Each is one fact, however much it covers, and it hides all of that
 * from the moment it is staged. It covers only what came before it in the log.
 */
import { formatGeneration } from '../../sdk/protocol/names.js';
import { type Head, HeadFlag } from '../catalog/head.js';
import type { Engine } from '../engine/engine.js';
import type { Origin, StoredMessage } from '../message.js';
import { sortable } from '../numbers.js';
import type { Intent } from '../partition.js';
import { PatternTrie } from '../pattern-trie.js';
import { factKey } from '../state/fact-keys.js';

export interface Tombstone extends Intent {
  /** The last sequence that it covers. */
  through: number;
}

export const TOMBSTONE_SCOPE = factKey('tombstone', 0);

/** One tenant's tombstones, arranged by what they look at. */
class TenantTombstones {
  readonly all: Tombstone[] = [];
  readonly byPattern = new PatternTrie<Tombstone[]>();
  readonly byGeneration = new Map<string, Tombstone[]>();
  /** Under `key <hash>` and `publisher <hash>`. */
  readonly byHash = new Map<string, { tombstone: Tombstone; topics: PatternTrie<true> }[]>();
  /** The topics that any of those name. */
  readonly hashed = new PatternTrie<true>();
  whole: Tombstone | undefined;
  reviewing = false;

  /** `sinceMs` is when the tenant last had none. */
  constructor(readonly sinceMs: number) {}

  add(tombstone: Tombstone): void {
    const { target } = tombstone;
    this.all.push(tombstone);
    if (target.kind === 'tenant') {
      this.whole = tombstone;
    } else if (target.kind === 'review') {
      this.reviewing = true;
    } else if (target.kind === 'pattern') {
      this.byPattern.set(target.pattern, [...(this.byPattern.get(target.pattern) ?? []), tombstone]);
    } else if ('hash' in target) {
      const key = `${target.kind} ${target.hash}`;
      this.byHash.set(key, [...(this.byHash.get(key) ?? []), { tombstone, topics: PatternTrie.of(target.topics) }]);
      for (const pattern of target.topics) this.hashed.set(pattern, true);
    } else if ('generation' in target) {
      this.byGeneration.set(target.generation, [...(this.byGeneration.get(target.generation) ?? []), tombstone]);
    }
  }

  /** The pattern deletion that came after `sequence` and matches the name. */
  matching(topic: string, sequence: number): Tombstone | undefined {
    for (const tombstones of this.byPattern.match(topic)) {
      const found = tombstones.find(({ through }) => sequence <= through);
      if (found) return found;
    }
    return undefined;
  }

  /** The deletion of that one topic, or of some of its offsets, that covers the message. */
  naming({ generation, offset }: Origin): Tombstone | undefined {
    const covers = ({ target }: Tombstone): boolean =>
      !('end' in target) || (offset >= target.start && offset < target.end);
    return this.byGeneration.get(generation)?.find(covers);
  }
}

export class Tombstones {
  readonly #engine: Engine;
  readonly #tenants = new Map<number, TenantTombstones>();

  constructor(engine: Engine) {
    this.#engine = engine;
    for (const { value } of engine.state.facts.listAll<Tombstone>(TOMBSTONE_SCOPE)) this.#index(value);
    if (engine.upstream && engine.committer.leading) this.#reviewAll();
  }

  get tenants(): number[] {
    return [...this.#tenants.keys()];
  }

  of(tenant: number): readonly Tombstone[] {
    return this.#tenants.get(tenant)?.all ?? [];
  }

  /** Whether a policy has changed that some of the tenant's due times do not yet reflect. */
  isReviewing(tenant: number): boolean {
    return this.#tenants.get(tenant)?.reviewing === true;
  }

  add({ id, tenant, target }: Intent): void {
    const tombstone = { id, tenant, target, through: this.#engine.state.sequence };
    this.#engine.journal.putFact(TOMBSTONE_SCOPE + sortable(id), tombstone);
    this.#index(tombstone);
  }

  /** Call it once all that these covered has tombstones of its own. */
  finish(tenant: number, swept: readonly Tombstone[]): void {
    const done = new Set(swept);
    const left = this.of(tenant).filter((tombstone) => !done.has(tombstone));
    for (const { id } of swept) this.#engine.journal.deleteFact(TOMBSTONE_SCOPE + sortable(id));
    const sinceMs = this.#tenants.get(tenant)?.sinceMs;
    this.#tenants.delete(tenant);
    for (const tombstone of left) this.#index(tombstone, sinceMs);
  }

  coveringTopic(head: Head): Tombstone | undefined {
    const tombstones = this.#tenants.size > 0 ? this.#tenants.get(head.tenant) : undefined;
    if (!tombstones) return undefined;
    return tombstones.whole ?? (tombstones.byPattern.empty ? undefined : tombstones.matching(head.name, head.topicId));
  }

  /** The topic's first offset, once the deletions of its oldest messages have been swept. */
  floorOf(head: Head): number {
    let floor = head.firstOffset;
    const byGeneration = this.#tenants.size > 0 ? this.#tenants.get(head.tenant)?.byGeneration : undefined;
    for (const { target } of byGeneration?.get(formatGeneration(this.#engine.log.place.partition, head.topicId)) ??
      []) {
      if (target.kind === 'oldest') floor = Math.max(floor, target.end);
    }
    return floor;
  }

  /** Whether `coveringMessage` can find anything in this topic. */
  coversByContent(head: Head): boolean {
    const tombstones = this.#tenants.size > 0 ? this.#tenants.get(head.tenant) : undefined;
    return tombstones !== undefined && (tombstones.byHash.size > 0 || (head.flags & HeadFlag.DeadLetters) !== 0);
  }

  /** If the head may count messages that `coveringMessage` hides: since when its tenant has awaited a sweep. */
  overcountedSince(head: Head): number | undefined {
    const tombstones = this.#tenants.get(head.tenant);
    return head.flags & HeadFlag.DeadLetters || tombstones?.hashed.matches(head.name) ? tombstones?.sinceMs : undefined;
  }

  /** The deletion that covers a message of a live topic, or what that message is a copy of. */
  coveringMessage(message: StoredMessage): Tombstone | undefined {
    const tombstones = this.#tenants.size > 0 ? this.#tenants.get(message.tenant) : undefined;
    const fields = tombstones && message.fields;
    if (!tombstones || !fields) return undefined;
    const origins = fields.origins ?? [];
    for (const kind of tombstones.byHash.size > 0 ? (['key', 'publisher'] as const) : []) {
      const text = fields[kind];
      if (text === undefined) continue;
      const candidates = tombstones.byHash.get(`${kind} ${this.#engine.context.keyedHash(message.tenant, text)}`);
      for (const { tombstone, topics } of candidates ?? []) {
        const matches = topics.matches(message.topic) || origins.some(({ topic }) => topics.matches(topic));
        if (matches && message.sequence <= tombstone.through) return tombstone;
      }
    }
    for (const origin of origins) {
      const found = tombstones.naming(origin) ?? tombstones.matching(origin.topic, message.sequence);
      if (found) return found;
    }
    return undefined;
  }

  /** Due times are not in the log, so a node that stood by has missed what changes of policy did to them. */
  #reviewAll(): void {
    const { config, sequence: through, tallies } = this.#engine.state;
    for (const tenant of tallies.tenants()) {
      if (config.rules.tenant(tenant)?.policy)
        this.#index({ id: 0, tenant, target: { kind: 'review', pattern: '**' }, through });
    }
  }

  #index(tombstone: Tombstone, sinceMs = this.#engine.context.clock.now()): void {
    const tombstones = this.#tenants.get(tombstone.tenant) ?? new TenantTombstones(sinceMs);
    this.#tenants.set(tombstone.tenant, tombstones);
    tombstones.add(tombstone);
  }
}
