/**
 * The deletions that are logged but not yet swept. Each is one fact, however much it covers, and it hides all of that
 * from the moment it is staged. It covers only what came before it in the log.
 */
import { unlessDamaged } from '../../api/failures.js';
import type { StoredMessage } from '../../api/message.js';
import type { Intent } from '../../api/partition.js';
import { type Head, HeadFlag } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import type { Entry } from '../../index/entry.js';
import { LoggedMessage } from '../../log/logged-message.js';
import { sortable } from '../../platform/numbers.js';
import { factKey } from '../../state/fact-keys.js';
import type { ScheduleEntry } from '../../state/schedule.js';
import { earliest, TenantTombstones, type Tombstone } from './tenant-tombstones.js';

type Parts = Uses<'log' | 'state' | 'journal' | 'committer' | 'upstream' | 'clock' | 'keyedHash'>;

const TOMBSTONE_SCOPE = factKey('tombstone', 0);

export class Tombstones {
  readonly #parts: Parts;
  readonly #tenants = new Map<number, TenantTombstones>();

  constructor(parts: Parts) {
    this.#parts = parts;
    for (const { value } of parts.state.facts.listAll<Tombstone>(TOMBSTONE_SCOPE)) this.#index(value);
    if (parts.upstream && parts.committer.leading) this.#reviewAll();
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

  isPending(intentId: number): boolean {
    return this.#parts.state.facts.find(TOMBSTONE_SCOPE + sortable(intentId)) !== undefined;
  }

  add({ id, tenant, target }: Intent): void {
    const tombstone = { id, tenant, target, through: this.#parts.state.sequence };
    this.#parts.journal.putFact(TOMBSTONE_SCOPE + sortable(id), tombstone);
    this.#index(tombstone);
  }

  /** Call it once all that these covered has tombstones of its own. */
  finish(tenant: number, swept: readonly Tombstone[]): void {
    const done = new Set(swept);
    const left = this.of(tenant).filter((tombstone) => !done.has(tombstone));
    for (const { id } of swept) this.#parts.journal.deleteFact(TOMBSTONE_SCOPE + sortable(id));
    const sinceMs = this.#tenants.get(tenant)?.sinceMs;
    this.#tenants.delete(tenant);
    for (const tombstone of left) this.#index(tombstone, sinceMs);
  }

  coveringTopic(head: Head): Tombstone | undefined {
    return this.#of(head.tenant)?.coveringTopic(head.name, head.topicId);
  }

  /** The topic's first offset, once the deletions of its oldest messages have been swept. */
  floorOf(head: Head): number {
    return Math.max(head.firstOffset, this.hiddenBelow(head));
  }

  /** The offset below which those deletions hide all messages, or 0. */
  hiddenBelow(head: Head): number {
    let floor = 0;
    for (const { target } of this.#of(head.tenant)?.naming(head.name) ?? []) {
      if (target.kind === 'oldest' && target.topicId === head.topicId) floor = Math.max(floor, target.end);
    }
    return floor;
  }

  /** Whether `coveringMessage` can find anything in this topic. If so, its head may count messages that are deleted. */
  coversByContent(head: Head): boolean {
    const tombstones = this.#of(head.tenant);
    return (
      tombstones !== undefined && ((head.flags & HeadFlag.DeadLetters) !== 0 || tombstones.hashed.matches(head.name))
    );
  }

  /** For how long the tenant has had some deletion that awaits a sweep. */
  unsweptForMs(tenant: number): number {
    const nowMs = this.#parts.clock.monotonic();
    return nowMs - (this.#of(tenant)?.sinceMs ?? nowMs);
  }

  /** The deletion that covers a message of a live topic, or what that message is a copy of. */
  coveringMessage(message: StoredMessage): Tombstone | undefined {
    return this.#of(message.tenant)?.coveringMessage(message, this.#parts.keyedHash);
  }

  coveringScheduled(entry: ScheduleEntry): Tombstone | undefined {
    return this.#of(entry.tenant)?.coveringScheduled(entry, this.#parts.keyedHash);
  }

  /**
   * As `coveringMessage`, for a durable index entry of a message that the topic holds. It can fail with `data_corrupt`.
   */
  coveringRecord({ sequence }: Entry): Tombstone | undefined {
    const { log } = this.#parts;
    // The caller may be in the middle of a read, so this keeps out of the readers' window.
    const record = log.segmentOf(sequence).readRecord(sequence);
    return record && this.coveringMessage(new LoggedMessage(log.place.partition, record));
  }

  /**
   * The earliest deletion that hides a message that the topic holds. One that cannot be read is judged by its offset.
   */
  coveringEntry(head: Head, entry: Entry, byContent: boolean): Tombstone | undefined {
    const oldest = this.#of(head.tenant)
      ?.naming(head.name)
      .find(({ target }) => target.kind === 'oldest' && target.topicId === head.topicId && entry.offset < target.end);
    if (!byContent || entry.sequence > this.#parts.log.sequence) return oldest;
    return unlessDamaged(() => earliest(oldest, this.coveringRecord(entry)), oldest);
  }

  #of(tenant: number): TenantTombstones | undefined {
    return this.#tenants.size > 0 ? this.#tenants.get(tenant) : undefined;
  }

  /** Due times are not in the log, so a node that stood by has missed what changes of policy did to them. */
  #reviewAll(): void {
    const { config, sequence: through, tallies } = this.#parts.state;
    for (const tenant of tallies.tenants()) {
      if (config.rules.tenant(tenant)?.policy)
        this.#index({ id: 0, tenant, target: { kind: 'review', pattern: '**' }, through });
    }
  }

  #index(tombstone: Tombstone, sinceMs = this.#parts.clock.monotonic()): void {
    const tombstones = this.#tenants.get(tombstone.tenant) ?? new TenantTombstones(sinceMs);
    this.#tenants.set(tombstone.tenant, tombstones);
    tombstones.add(tombstone);
  }
}
