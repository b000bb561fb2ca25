/**
 * A group's progress as facts: one for the scan position, and the unfinished topics behind it in chunks.
 *
 * Invariant: `save` stages the position and every change to the topics in one commit, so the log never has a position
 * without the topics that were unfinished at it. Topics that came together share a chunk, and mostly finish together.
 */

import { ALL_TENANTS, type GroupSpec, Isolation } from '../../api/groups.js';
import type { Uses } from '../../engine/parts.js';
import { Column } from '../../index/entry.js';
import { epochScope, PROGRESS } from './keys.js';
import { FIRST_REDRIVEN_ID, Redriven } from './redriven.js';
import { type Status, Unfinished } from './unfinished.js';

export type LedgerParts = Uses<'log' | 'state' | 'journal' | 'clock'>;

export interface Scan {
  /** The last sequence that the scan has passed. */
  position: number;
  /** The last number given to a dead letter. */
  lastLetter: number;
  /** Whether any dead letter is yet to be copied. */
  hasLetters: boolean;
  /** Absent for a group that has never had a filter. */
  filter?: FilterTally;
}

/** Counts the messages that one revision of the filter could not evaluate. */
export interface FilterTally {
  revision: number;
  /** Where the scan was when this filter came. What was unfinished then meets the filter behind the scan. */
  since: number;
  failures: number;
}

/** Format 1 has only the first five, and its `time` is when the retry is due rather than when the message failed. */
type StoredStatus = [
  sequence: number,
  attempts: number,
  cause: Status['cause'],
  time: number,
  letter: number,
  isolation?: Isolation,
  delayMs?: number,
];
type Row = [topicId: number, from: number, ...statuses: StoredStatus[]];
/** The row of a group over all tenants. */
type TenantRow = [tenant: number, ...Row];

/** Topics and statuses, counted together. */
const CHUNK_ENTRIES = 64;

export function readScan({ state }: Uses<'state'>, group: GroupSpec): Scan | undefined {
  return state.facts.get<Scan>(`${epochScope(PROGRESS, group)}scan`);
}

export class Ledger {
  readonly topics = new Map<number, Unfinished>();
  /** The positions of the tenants that the scan has left behind, in the order of their turns. See `tenant-scan.ts`. */
  readonly behind = new Map<number, number>();
  saved: Scan;
  readonly #tenant: number;
  /** How many of the topics each tenant has. */
  readonly #counts = new Map<number, number>();
  readonly #movedTenants = new Set<number>();
  readonly #parts: LedgerParts;
  readonly #scope: string;
  readonly #chunks = new Map<number, Unfinished[]>();
  readonly #changedChunks = new Set<number>();
  readonly #freeChunks: number[] = [];
  #nextChunk = 0;
  /** Added or changed since the last save, in that order. */
  readonly #changedTopics = new Set<Unfinished>();

  constructor(parts: LedgerParts, group: GroupSpec) {
    this.#parts = parts;
    this.#scope = epochScope(PROGRESS, group);
    this.#tenant = group.tenant;
    const position = group.start[parts.log.place.partition];
    this.saved = readScan(parts, group) ?? { position, lastLetter: 0, hasLetters: false };
    this.#load(group);
  }

  add(topic: Unfinished): void {
    this.#index(topic);
    this.#changedTopics.add(topic);
  }

  changed(topic: Unfinished): void {
    if (topic.chunk >= 0) this.#changedChunks.add(topic.chunk);
    if (this.has(topic)) this.#changedTopics.add(topic);
  }

  remove(topic: Unfinished): void {
    if (!this.has(topic)) return;
    this.changed(topic);
    this.topics.delete(topic.topicId);
    this.#changedTopics.delete(topic);
    const left = this.countOf(topic.tenant) - 1;
    if (left > 0) this.#counts.set(topic.tenant, left);
    else this.#counts.delete(topic.tenant);
  }

  countOf(tenant: number): number {
    return this.#counts.get(tenant) ?? 0;
  }

  /** Moves a tenant to the last turn. With no position, the tenant rejoins the scan. */
  setBehind(tenant: number, position: number | undefined): void {
    this.behind.delete(tenant);
    if (position !== undefined) this.behind.set(tenant, position);
    this.#movedTenants.add(tenant);
  }

  has(topic: Unfinished): boolean {
    return this.topics.get(topic.topicId) === topic;
  }

  /** The caller flushes, if anyone is to hear that it is durable. */
  save(scan: Scan): void {
    const { journal } = this.#parts;
    journal.atomically(() => {
      this.#saveChunks();
      this.#saveBehind();
      if (JSON.stringify(scan) !== JSON.stringify(this.saved)) journal.putFact(`${this.#scope}scan`, scan);
      this.saved = scan;
    });
  }

  #index(topic: Unfinished): void {
    this.topics.set(topic.topicId, topic);
    this.#counts.set(topic.tenant, this.countOf(topic.tenant) + 1);
  }

  #saveBehind(): void {
    const { journal } = this.#parts;
    for (const tenant of this.#movedTenants) {
      const key = `${this.#scope}behind/${tenant}`;
      if (this.behind.has(tenant)) journal.putFact(key, this.behind.get(tenant));
      else journal.deleteFact(key);
    }
    this.#movedTenants.clear();
  }

  /**
   * Pools what is left of the changed chunks with the new topics, so that chunks do not thin out. Topics that changed
   * together are put together, since their next turns come together too.
   */
  #saveChunks(): void {
    const { journal } = this.#parts;
    const spare = [...this.#changedChunks];
    const pooled = spare.flatMap((chunk) => this.#chunks.get(chunk) ?? []);
    const unchanged = pooled.filter((topic) => !this.#changedTopics.has(topic) && this.has(topic));
    const topics = [...unchanged, ...this.#changedTopics];
    this.#changedChunks.clear();
    this.#changedTopics.clear();
    for (let first = 0, end = 0; first < topics.length; first = end) {
      const chunk = spare.pop() ?? this.#freeChunks.pop() ?? this.#nextChunk++;
      for (let entries = 0; end < topics.length && entries < CHUNK_ENTRIES; end++) {
        topics[end].chunk = chunk;
        entries += 1 + topics[end].statuses.length;
      }
      const members = topics.slice(first, end);
      this.#chunks.set(chunk, members);
      journal.putFact(
        `${this.#scope}topics/${chunk}`,
        members.map<Row | TenantRow>(this.#tenant === ALL_TENANTS ? tenantRowOf : rowOf),
      );
    }
    for (const chunk of spare) {
      this.#chunks.delete(chunk);
      this.#freeChunks.push(chunk);
      journal.deleteFact(`${this.#scope}topics/${chunk}`);
    }
  }

  #load(group: GroupSpec): void {
    const { facts, index } = this.#parts.state;
    const { memtable } = index;
    const { position } = this.saved;
    const now = this.#parts.clock.now();
    const lastInRuns = memtable.length > 0 ? memtable.get(0, Column.Sequence) - 1 : position;
    for (const { key, value } of facts.listAll<number>(`${this.#scope}behind/`)) this.behind.set(Number(key), value);
    const positionOf = (tenant: number): number => this.behind.get(tenant) ?? position;
    for (const { key, value } of facts.listAll<(Row | TenantRow)[]>(`${this.#scope}topics/`)) {
      const chunk = Number(key);
      const members = value.map((stored) => {
        const [tenant, topicId, from, ...statuses] = (
          this.#tenant === ALL_TENANTS ? stored : [this.#tenant, ...stored]
        ) as TenantRow;
        const topic =
          topicId >= FIRST_REDRIVEN_ID
            ? new Redriven(this.#parts, group, tenant, topicId, from)
            : new Unfinished(topicId, from, Math.min(positionOf(tenant), lastInRuns), tenant);
        if (statuses.length > 0) topic.statuses = statuses.map((status) => statusOf(status, now));
        topic.chunk = chunk;
        this.#index(topic);
        return topic;
      });
      this.#chunks.set(chunk, members);
      this.#nextChunk = Math.max(this.#nextChunk, chunk + 1);
    }
    if (this.topics.size === 0) return;
    for (let row = 0; row < memtable.length && memtable.get(row, Column.Sequence) <= position; row++) {
      const topic = this.topics.get(memtable.get(row, Column.TopicId));
      const sequence = memtable.get(row, Column.Sequence);
      if (topic && sequence <= positionOf(topic.tenant)) topic.last = sequence;
    }
  }
}

function rowOf({ topicId, from, statuses }: Unfinished): Row {
  return statuses.length === 0 ? [topicId, from] : [topicId, from, ...statuses.map(storedStatusOf)];
}

function tenantRowOf(topic: Unfinished): TenantRow {
  return [topic.tenant, ...rowOf(topic)];
}

function storedStatusOf({ sequence, attempts, cause, failedAt, letter, isolation, delayMs }: Status): StoredStatus {
  const stored: StoredStatus = [sequence, attempts, cause, failedAt, letter, isolation];
  if (delayMs !== undefined) stored.push(delayMs);
  return stored;
}

function statusOf([sequence, attempts, cause, time, letter, isolation, delayMs]: StoredStatus, now: number): Status {
  // A failure that was noted while the clock was ahead must not put its retry off.
  const failedAt = Math.min(time, now);
  return isolation === undefined
    ? { sequence, attempts, cause, failedAt, delayMs: time - failedAt, isolation: Isolation.None, letter }
    : { sequence, attempts, cause, failedAt, delayMs, isolation, letter };
}
