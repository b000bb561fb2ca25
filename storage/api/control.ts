/**
 * The control partition: durable facts that belong to no topic, such as tenants, keys, policies and receipts.
 * It is a sorted map kept in its own log, cached in SQLite, so it may hold millions of facts.
 */

/** A fact's address. `space` is a short lower-case word; `tenant` is an id, or 0 for none. */
export interface FactKey {
  space: string;
  tenant: number;
  key: string;
}

export interface FactChange extends FactKey {
  /** Anything that JSON can hold. `undefined` deletes the fact. */
  value: unknown;
  /** From this time on the fact reads as absent, and compaction erases it. */
  expiresAt?: number;
}

/** Keys sort by their UTF-8 bytes. `after` and `before` are exclusive. */
export interface FactRange {
  prefix?: string;
  after?: string;
  before?: string;
  descending?: boolean;
  limit: number;
}

export interface Control {
  /** Costs a few microseconds. It sees a `write` as soon as that is called, before it is durable. */
  get<T>(space: string, tenant: number, key: string): T | undefined;
  /** Fewer than `limit` means that there are no more. */
  list<T>(space: string, tenant: number, range: FactRange): { key: string; value: T }[];
  /** Every fact of a space, whatever its tenant, as `map` turns it. It reads them all in one turn of the event loop. */
  mapAll<T>(space: string, map: (fact: FactChange) => T): T[];
  /**
   * Makes the changes, all or none across a crash, and resolves when they and all earlier ones are durable. With no
   * changes it only waits for that. Since they show at once, `get` then `write` with no `await` between is atomic.
   */
  write(changes: FactChange[]): Promise<void>;
  /** Reports each change once it is durable, before its `write` resolves. */
  watch(watcher: ControlWatcher): () => void;
  /** Resolves when no value that was replaced or deleted before the call is in any of the partition's files. */
  erase(deadlineMs: number): Promise<void>;
}

export interface ControlWatcher {
  changed(change: FactChange): void;
  /** A write failed and what was not durable has been undone: drop whatever was cached from `get` and `list`. */
  reset(): void;
}
