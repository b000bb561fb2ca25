/**
 * A sorted map of everything that is neither a head nor an index entry: the changes since the last checkpoint, laid
 * over SQLite.
 *
 * A logged fact is held by a record of its own. A derived one is worked out from other records, so a replay makes it
 * again. Values are JSON, and whoever gets one must not change it.
 */

import type { Clock } from '../api/clock.js';
import type { FactRange } from '../api/control.js';
import type { CheckpointReader } from '../catalog/checkpoint-reader.js';
import type { FactRow } from '../catalog/schema.js';
import { fromKeyText, toKeyText } from './fact-keys.js';
import { SortedKeys } from './sorted-keys.js';

/** It has its `text` or its `value`; a removal has neither. */
export interface Fact extends Omit<FactRow, 'text'> {
  text?: string;
  value?: unknown;
}

interface Change extends Fact {
  /** SQLite has no row for the key and is not being given one, so a removal need leave no trace. */
  unsaved: boolean;
}

export interface FrozenFacts {
  facts: FactRow[];
  removedFacts: string[];
  /** Call it once they are in SQLite. */
  saved(): void;
}

/** What a change costs in memory beside its text, roughly. */
const CHANGE_BYTES = 256;
const MIN_PAGE = 32;
const FULL_PAGE = 256;
const RECENT_ROWS = 1024;
const MAX_RECENT_TEXT = 1024;
const AFTER_ALL = '\u0100';

export class Facts {
  changedBytes = 0;
  readonly #saved: CheckpointReader;
  readonly #clock: Clock;
  readonly #superseded: (fact: Fact) => void;
  readonly #changes = new Map<string, Change>();
  readonly #order = new SortedKeys();
  /** SQLite's latest answers, since one request often asks for the same few facts many times. */
  readonly #recent = new Map<string, FactRow | undefined>();

  /** `superseded` hears of each logged fact that is replaced or removed, whose record is then garbage. */
  constructor(saved: CheckpointReader, clock: Clock, superseded: (fact: Fact) => void) {
    this.#saved = saved;
    this.#clock = clock;
    this.#superseded = superseded;
  }

  get<T>(key: string): T | undefined {
    const fact = this.find(key);
    return fact && !this.expired(fact) ? (contentOf(fact) as T) : undefined;
  }

  getEvenIfExpired<T>(key: string): T | undefined {
    const fact = this.find(key);
    return fact && (contentOf(fact) as T);
  }

  /** Finds an expired fact too. */
  find(key: string): Fact | undefined {
    const change = this.#changes.get(key);
    if (!change) return this.#savedRow(key);
    return isRemoval(change) ? undefined : change;
  }

  expired(fact: Pick<Fact, 'expiresAt'>): boolean {
    return fact.expiresAt > 0 && fact.expiresAt <= this.#clock.now();
  }

  /** The facts whose keys start with `scope`. The range and the keys returned are what follows it. */
  list<T>(scope: string, range: FactRange): { key: string; value: T }[] {
    const { limit, descending = false } = range;
    const prefix = scope + toKeyText(range.prefix ?? '');
    // No key lies between this and the prefix itself.
    let after = prefix.slice(0, -1) + String.fromCharCode(prefix.charCodeAt(prefix.length - 1) - 1) + AFTER_ALL;
    if (prefix.endsWith('\0')) after = prefix.slice(0, -1);
    let before = prefix + AFTER_ALL;
    if (range.after !== undefined && scope + toKeyText(range.after) > after) after = scope + toKeyText(range.after);
    if (range.before !== undefined && scope + toKeyText(range.before) < before)
      before = scope + toKeyText(range.before);

    const found: { key: string; value: T }[] = [];
    for (let size = limit; found.length < limit; size = Math.max(size, MIN_PAGE)) {
      const page = new Map<string, Fact>();
      for (const row of this.#saved.factsIn(after, before, descending, size)) page.set(row.key, row);
      for (const key of this.#order.between(after, before, descending, size)) {
        page.set(key, this.#changes.get(key) as Fact);
      }
      const sorted = [...page.keys()].sort();
      const keys = (descending ? sorted.reverse() : sorted).slice(0, size);
      for (const key of keys) {
        const fact = page.get(key) as Fact;
        if (found.length === limit || isRemoval(fact) || this.expired(fact)) continue;
        found.push({ key: fromKeyText(key.slice(scope.length)), value: contentOf(fact) as T });
      }
      if (keys.length < size) break;
      if (descending) before = keys[size - 1];
      else after = keys[size - 1];
    }
    return found;
  }

  /** Every fact in a scope, a page at a time. */
  *listAll<T>(scope: string): Generator<{ key: string; value: T }> {
    for (let after: string | undefined; ; ) {
      const page = this.list<T>(scope, { after, limit: FULL_PAGE });
      yield* page;
      if (page.length < FULL_PAGE) return;
      after = page[FULL_PAGE - 1].key;
    }
  }

  /** Sets a fact whose key may hold a logged one. */
  replace(fact: Fact): void {
    const old = this.find(fact.key);
    if (old && old.sequence > 0) this.#superseded(old);
    this.#change({ ...fact, unsaved: !old && !this.#changes.has(fact.key) });
  }

  /** Sets a logged fact under a key that has never held one, which saves the look-up. */
  insert(fact: Fact): void {
    this.#change({ ...fact, unsaved: true });
  }

  /** Removes a fact that may be a logged one. */
  delete(key: string): void {
    const old = this.find(key);
    if (old && old.sequence > 0) this.#superseded(old);
    if (old) this.forget(key);
  }

  /** Sets a derived fact. */
  derive(key: string, value: unknown, expiresAt = 0): void {
    this.#change({ key, value, sequence: 0, bytes: 0, expiresAt, unsaved: false });
  }

  /** Sets a derived fact under a key that holds none. */
  add(key: string, value: unknown): void {
    this.#change({ key, value, sequence: 0, bytes: 0, expiresAt: 0, unsaved: !this.#changes.has(key) });
  }

  /** Removes a derived fact. */
  forget(key: string): void {
    const old = this.#changes.get(key);
    if (old?.unsaved) {
      this.#changes.delete(key);
      this.#order.delete(key);
      this.changedBytes -= weightOf(old);
    } else {
      this.#change({ key, sequence: 0, bytes: 0, expiresAt: 0, unsaved: false });
    }
  }

  /** Whether SQLite's row is still the fact. */
  isCurrent(row: FactRow): boolean {
    return (this.#changes.get(row.key) ?? row).sequence === row.sequence;
  }

  freeze(): FrozenFacts {
    const frozen = [...this.#changes.values()];
    const facts: FactRow[] = [];
    const removedFacts: string[] = [];
    for (const key of this.#order.between('', AFTER_ALL, false, Infinity)) {
      const change = this.#changes.get(key) as Change;
      const { text, value, sequence, bytes, expiresAt } = change;
      change.unsaved = false;
      if (isRemoval(change)) removedFacts.push(key);
      else facts.push({ key, text: text ?? JSON.stringify(value), sequence, bytes, expiresAt });
    }
    const saved = (): void => {
      for (const change of frozen) {
        if (this.#changes.get(change.key) !== change) continue;
        this.#changes.delete(change.key);
        this.changedBytes -= weightOf(change);
      }
      this.#order.retain((key) => this.#changes.has(key));
      this.#recent.clear();
    };
    return { facts, removedFacts, saved };
  }

  #savedRow(key: string): FactRow | undefined {
    const recent = this.#recent;
    if (recent.has(key)) return recent.get(key);
    const row = this.#saved.fact(key);
    if (recent.size >= RECENT_ROWS) recent.clear();
    if (key.length + (row?.text.length ?? 0) <= MAX_RECENT_TEXT) recent.set(key, row);
    return row;
  }

  #change(change: Change): void {
    const old = this.#changes.get(change.key);
    if (old) change.unsaved = old.unsaved;
    else this.#order.add(change.key);
    this.#changes.set(change.key, change);
    this.changedBytes += weightOf(change) - (old ? weightOf(old) : 0);
  }
}

function isRemoval(fact: Fact): boolean {
  return fact.text === undefined && fact.value === undefined;
}

function contentOf(fact: Fact): unknown {
  return fact.text === undefined ? fact.value : JSON.parse(fact.text);
}

function weightOf(fact: Fact): number {
  return CHANGE_BYTES + fact.key.length + (fact.text?.length ?? 0);
}
