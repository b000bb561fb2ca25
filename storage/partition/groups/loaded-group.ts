/** One epoch of a group while it is in use: its progress, its leases, and whoever waits for it to have work. */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { ALL_TENANTS, type GroupSpec } from '../../api/groups.js';
import type { StoredMessage } from '../../api/message.js';
import { PatternTrie } from '../../api/pattern-trie.js';
import { fieldsOf } from '../../log/extensions.js';
import { LoggedMessage } from '../../log/logged-message.js';
import type { RecordView } from '../../log/record.js';
import { Leases } from './leases.js';
import type { LedgerParts } from './ledger.js';
import { Progress } from './progress.js';
import { Redriven } from './redriven.js';
import type { Unfinished } from './unfinished.js';

export class LoadedGroup {
  readonly progress: Progress;
  readonly leases: Leases;
  patterns!: PatternTrie<true>;
  filter: ((message: StoredMessage, onFailure?: () => void) => boolean) | undefined;
  /** Time spent in the filter during the present pull. */
  filterMs = 0;
  /** Nothing that matches lies beyond the scan. `Arrivals` keeps this true. */
  caughtUp = false;
  /** How many messages the scan reads at once. It grows while most of them belong to topics that are busy. */
  stride = 0;
  /** Retries get half of a pull. This alternates, and says whether that half is rounded up. */
  retriesFirst = false;
  /** The waiting topics that are yet to be checked by `review.ts`, and when its next round is due. */
  unreviewed: Unfinished[] = [];
  reviewAt = 0;
  /** Whether the waiting topics have yet to meet the patterns and the filter as they are defined now. */
  redefined = false;
  usedAt = 0;
  /** The last change to the group that the partition has heard of. The definition itself comes with a later call. */
  announcedRevision = 0;
  /** Its share of the roster's count of unfinished topics. */
  counted = 0;
  /** Set when its epoch has ended or it has left memory. Nothing may be saved for it afterwards. */
  closed = false;
  readonly #parts: LedgerParts;
  readonly #waiters = new Set<() => void>();
  #lastPull: Promise<unknown> = Promise.resolve();

  constructor(parts: LedgerParts, spec: GroupSpec) {
    this.#parts = parts;
    this.progress = new Progress(parts, spec);
    this.leases = new Leases(this.progress);
    this.define(spec);
  }

  get spec(): GroupSpec {
    return this.progress.spec;
  }

  /** Whether a newer definition is on its way. Pulls wait for it: the old filter could skip what the new one wants. */
  get outdated(): boolean {
    return this.spec.revision < this.announcedRevision;
  }

  get acrossTenants(): boolean {
    return this.spec.tenant === ALL_TENANTS;
  }

  /** Whether what was read under that definition may still move the scan. */
  follows(spec: GroupSpec): boolean {
    return !this.closed && !this.outdated && this.spec === spec;
  }

  /**
   * Over all tenants, none may have more unfinished topics than there is room left, so stuck ones leave room for
   * others.
   */
  mayOpen(tenant: number, room: number): boolean {
    return (this.acrossTenants ? this.progress.ledger.countOf(tenant) : 0) < room;
  }

  /** Forgets a deleted tenant's topics, and ends the leases on them. */
  dropTenant(tenant: number): void {
    const { progress, leases } = this;
    const { ledger } = progress;
    if (ledger.behind.has(tenant)) ledger.setBehind(tenant, undefined);
    for (const topic of ledger.topics.values()) {
      if (ledger.countOf(tenant) === 0) break;
      if (topic.tenant !== tenant) continue;
      if (topic.held.length > 0) leases.giveBack(topic.held[0]);
      progress.advance(topic, Infinity);
      progress.schedule(topic);
    }
    progress.save();
  }

  get lettersInMs(): number {
    if (this.progress.letters.size > 0) return 0;
    if (this.spec.deadLetter === undefined) return Infinity;
    return Math.max(1, this.leases.checkAt - this.progress.now());
  }

  define(spec: GroupSpec): void {
    const { rules } = this.#parts.state.config;
    if (spec.filter !== undefined && !rules.compileFilter) {
      throw new TopicmuxError('invalid_filter', 'The store was opened with rules that cannot compile a filter.');
    }
    const filter = spec.filter === undefined ? undefined : rules.compileFilter?.(spec.filter);
    const { clock } = this.#parts;
    this.filter =
      filter &&
      ((message, onFailure) => {
        const startMs = clock.monotonic();
        const matches = filter(message, onFailure);
        this.filterMs += clock.monotonic() - startMs;
        return matches;
      });
    this.patterns = PatternTrie.of(spec.topics);
    this.progress.define(spec);
    this.redefined = true;
    this.unreviewed = [];
    this.reviewAt = 0;
  }

  /**
   * Whether a message behind the scan is still for this group. It is `uncounted` if the filter cannot evaluate it and
   * the scan, which passed it under an earlier filter, has not counted that.
   */
  judge(record: RecordView, topic: Unfinished): 'wanted' | 'unwanted' | 'uncounted' {
    if (!this.matches(record, topic)) return 'unwanted';
    if (topic instanceof Redriven) return 'wanted';
    let failed = false;
    const message = this.filter && new LoggedMessage(this.#parts.log.place.partition, record);
    const onFailure = (): void => {
      failed = true;
    };
    if (!message || this.filter?.(message, onFailure)) return 'wanted';
    return failed && record.sequence <= (this.progress.filterTally?.since ?? 0) ? 'uncounted' : 'unwanted';
  }

  /** Whether the group's patterns still match a message behind the scan. */
  matches(record: RecordView, topic: Unfinished): boolean {
    const name = topic instanceof Redriven ? fieldsOf(record)?.origins?.[0].topic : record.name;
    return this.patterns.matches(name as string);
  }

  /** Runs pulls one at a time, since each moves the scan across several turns. */
  inTurn<T>(pull: () => Promise<T>): Promise<T> {
    const result = this.#lastPull.then(pull);
    this.#lastPull = result.then(ignore, ignore);
    return result;
  }

  /** Resolves at the next `wake`, after `delayMs`, or when `signal` aborts. */
  changed(delayMs: number, signal: AbortSignal | undefined): Promise<void> {
    return new Promise((resolve) => {
      const done = (): void => {
        cancel();
        signal?.removeEventListener('abort', done);
        this.#waiters.delete(done);
        resolve();
      };
      const cancel = this.#parts.clock.after(delayMs, done);
      signal?.addEventListener('abort', done);
      this.#waiters.add(done);
    });
  }

  wake(): void {
    for (const waiter of this.#waiters) waiter();
  }
}

function ignore(): void {}
