/**
 * The main thread's view of the last checkpoint. Only `checkpoint-writer.ts` changes it.
 *
 * A damaged key can send SQLite's search the wrong way, so that it misses rows that exist. Such a search ends next to
 * the damaged row. So "not found" is believed only when the rows on either side pass their checksums.
 */
import { closeSync, openSync } from 'node:fs';
import { crc32 } from 'node:zlib';
import Database from 'better-sqlite3';
import { DamagedCheckpoint, isOutOfSpace } from '../api/failures.js';
import { type FactRow, factChecksum, PAGE_BYTES, SCHEMA, SCHEMA_VERSION } from './schema.js';

type CheckedRow = FactRow & { checksum: number };
type FactQuery = 'fact' | 'ascending' | 'descending' | 'expiring' | 'derivedExpiry' | 'factsAround';
type Query = FactQuery | 'begin' | 'commit' | 'summary';

const PAGE_CACHE_KIB = 4096;
const FACTS_PER_PAGE = 1024;
/** Up to this many facts are checked at every start, so that a lost row is noticed. Each is checked when read. */
const FACTS_CHECKED_AT_START = 20_000;

/** SQLite compiles a statement again whenever a bare `LIMIT ?` is bound, which costs four times the query. */
function prepareStatements(database: Database.Database): Record<Query, Database.Statement> {
  const column = (sql: string): Database.Statement => database.prepare(sql).pluck();
  const range = 'FROM facts WHERE key > ? AND key < ? ORDER BY key';
  return {
    begin: database.prepare('BEGIN'),
    commit: database.prepare('COMMIT'),
    factsAround: database.prepare(`SELECT * FROM (SELECT * FROM facts WHERE key < ? ORDER BY key DESC LIMIT 1)
      UNION ALL SELECT * FROM (SELECT * FROM facts WHERE key >= ? ORDER BY key LIMIT 1)`),
    fact: database.prepare('SELECT * FROM facts WHERE key = ?'),
    ascending: database.prepare(`SELECT * ${range} LIMIT +?`),
    descending: database.prepare(`SELECT * ${range} DESC LIMIT +?`),
    expiring: database.prepare(`SELECT * FROM facts WHERE expiresAt > 0 AND sequence > 0
      AND (expiresAt, key) > (?, ?) ORDER BY expiresAt, key LIMIT +?`),
    derivedExpiry: column('SELECT min(expiresAt) FROM facts WHERE expiresAt > 0 AND sequence = 0'),
    summary: database.prepare('SELECT text, checksum FROM summary'),
  };
}

/** Another release wrote it. Nothing is wrong with the data, but the checkpoint must be rebuilt all the same. */
export class OutdatedCheckpoint extends DamagedCheckpoint {}

interface Connection {
  database: Database.Database;
  statements: Record<Query, Database.Statement>;
}

/** An exclusive connection needs no shared-memory file, and so no room on the disk. */
function connect(path: string, { exclusive = false } = {}): Connection {
  const database = new Database(path);
  try {
    if (exclusive) database.pragma('locking_mode = EXCLUSIVE');
    database.pragma(`page_size = ${PAGE_BYTES}`);
    // The file gives back the space of deleted facts at each commit. Setting this is a write, so only a new file does.
    if (!exclusive && database.pragma('page_count', { simple: true }) === 0) database.pragma('auto_vacuum = FULL');
    if (!exclusive) database.pragma('journal_mode = WAL');
    // An empty checkpoint that a crash tears is made again.
    database.pragma('synchronous = OFF');
    const version = database.pragma('user_version', { simple: true });
    if (version === 0 && exclusive) {
      database.close();
      return connect(':memory:');
    }
    if (version === 0) database.transaction(() => database.exec(SCHEMA))();
    else if (version !== SCHEMA_VERSION) throw new OutdatedCheckpoint(`${path} is of version ${version}`);
    database.pragma('synchronous = FULL');
    database.pragma(`cache_size = -${PAGE_CACHE_KIB}`);
    return { database, statements: prepareStatements(database) };
  } catch (error) {
    database.close();
    throw error;
  }
}

export class CheckpointReader {
  readonly #path: string;
  #database!: Database.Database;
  #statements!: Record<Query, Database.Statement>;
  /** Set while a full disk has left only a connection that shuts the writer out. */
  #noRoom: unknown;
  /** Whether there were more facts than a start checks. */
  #hasUncheckedFacts = false;
  #descriptor: number | undefined;

  /** Creates the file if there is none. It opens on a full disk too. */
  constructor(path: string) {
    this.#path = path;
    this.#connect();
  }

  /** Call it before writing a checkpoint. It throws if the disk is still too full for that. */
  admitWriter(): void {
    if (!this.#noRoom) return;
    this.#database.close();
    try {
      this.#connect();
    } catch (cause) {
      throw new DamagedCheckpoint(`${this.#path} could not be opened again`, { cause });
    }
    if (this.#noRoom) throw this.#noRoom;
  }

  /** What the checkpoint says of itself, or undefined if none has been written. */
  summary<T>(): T | undefined {
    const row = this.#statements.summary.get() as { text: string; checksum: number } | undefined;
    let facts = 0;
    for (const page of this.factPages()) {
      facts = Math.min(facts + page.length, FACTS_CHECKED_AT_START);
      if (facts === FACTS_CHECKED_AT_START) break;
    }
    if (!row && facts === 0) return undefined;
    if (typeof row?.text !== 'string' || crc32(row.text) !== row.checksum) {
      throw new DamagedCheckpoint('The summary of the checkpoint is damaged');
    }
    const stored = JSON.parse(row.text) as { facts: number; summary: T };
    if (facts !== Math.min(stored.facts, FACTS_CHECKED_AT_START)) {
      throw new DamagedCheckpoint('The checkpoint has lost or gained facts');
    }
    this.#hasUncheckedFacts = stored.facts > facts;
    return stored.summary;
  }

  fact(key: string): FactRow | undefined {
    const row = this.#statements.fact.get(key) as CheckedRow | undefined;
    if (!row) this.#checkFactsAround(key);
    return row && checked(row);
  }

  /** Both bounds are exclusive. */
  factsIn(after: string, before: string, descending: boolean, limit: number): FactRow[] {
    const statement = descending ? this.#statements.descending : this.#statements.ascending;
    const rows = (statement.all(after, before, limit) as CheckedRow[]).map(checked);
    this.#checkFactsAround(descending ? before : `${after}\0`);
    const last = rows.at(-1)?.key;
    if (last !== undefined && rows.length < limit) this.#checkFactsAround(descending ? last : `${last}\0`);
    return rows;
  }

  /** Every fact, in order. */
  *factPages(): Generator<FactRow[]> {
    for (let after = ''; ; ) {
      const page = this.factsIn(after, '\uffff', false, FACTS_PER_PAGE);
      if (page.length === 0) return;
      after = page[page.length - 1].key;
      yield page;
    }
  }

  /** Logged facts in order of expiry. */
  expiringFacts(after: FactRow | undefined, limit: number): FactRow[] {
    return (this.#statements.expiring.all(after?.expiresAt ?? 0, after?.key ?? '', limit) as CheckedRow[]).map(checked);
  }

  firstDerivedExpiry(): number {
    return (this.#statements.derivedExpiry.get() as number | null) ?? Infinity;
  }

  inTransaction<T>(work: () => T): T {
    if (this.#database.inTransaction) return work();
    this.#statements.begin.run();
    try {
      return work();
    } finally {
      if (this.#database.inTransaction) this.#statements.commit.run();
    }
  }

  /** For a scrub. It stays open as long as the connection, because closing it would end that one's locks. */
  descriptor(): number {
    this.#descriptor ??= openSync(this.#path, 'r+');
    return this.#descriptor;
  }

  close(): void {
    this.#database.close();
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }

  #checkFactsAround(key: string): void {
    if (this.#hasUncheckedFacts)
      for (const row of this.#statements.factsAround.all(key, key)) checked(row as CheckedRow);
  }

  #connect(): void {
    let connection: Connection;
    try {
      connection = connect(this.#path);
      this.#noRoom = undefined;
    } catch (error) {
      if (!isOutOfSpace(error)) throw error;
      connection = connect(this.#path, { exclusive: true });
      this.#noRoom = error;
    }
    this.#database = connection.database;
    this.#statements = connection.statements;
  }
}

function checked(row: CheckedRow): FactRow {
  if (factChecksum(row) !== row.checksum) throw new DamagedCheckpoint('A fact in the checkpoint is damaged');
  return row;
}
