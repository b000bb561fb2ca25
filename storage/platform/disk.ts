/**
 * The file system, passed in so that tests can break it. Nothing written is durable before its file's `sync`, and no
 * new, renamed or removed name before its folder's.
 *
 * Reads are synchronous: a reader then sees the index, the catalog and the segments at one instant, and a read from
 * the page cache costs a tenth of a trip to the thread pool. Callers keep each turn's reading short, and
 * `prefetch` what they find to be missing from the page cache.
 */
import fs from 'node:fs';
import { promisify } from 'node:util';
import { lockFolder } from './folder-lock.js';
import { countMisses, noteRead, prefetch, type Span } from './page-cache.js';
import { QuickSyncs } from './quick-syncs.js';
import { lockForReading, unlessRead } from './readers-lock.js';

export interface DiskFile {
  size(): number;
  /** How many names the file has. More than one means that someone has made a hard link to it. */
  links(): number;
  /** Fills `into` unless the file ends first, and returns the bytes read. */
  read(into: Uint8Array, position: number): number;
  /** Resolves with the bytes written, which may be fewer than asked. */
  write(bytes: Uint8Array, position: number): Promise<number>;
  truncate(size: number): Promise<void>;
  /** `alone` says that the thread has nothing else to do. On a fast disk it then waits, and spares two hand-overs. */
  sync(alone?: boolean): Promise<void>;
  /** Never fails: whatever mattered has been synced. */
  close(): Promise<void>;
}

export interface Disk {
  /** `create` makes the file, or empties it. */
  open(path: string, mode: 'read' | 'write' | 'create'): DiskFile;
  /** How many of this thread's reads have had to wait for the device. */
  misses(): number;
  /** Brings parts of a file into the page cache, without holding the thread. It never fails: a later read would. */
  prefetch(path: string, spans: readonly Span[]): Promise<void>;
  /** The names in a folder; none if it does not exist. */
  list(folder: string): string[];
  makeFolder(folder: string): void;
  rename(from: string, to: string): void;
  /** A missing file is no error. */
  remove(path: string): Promise<void>;
  syncFolder(folder: string): Promise<void>;
  space(folder: string): { freeBytes: number; totalBytes: number };
  /** Throws if anyone else holds the folder. Returns the release. */
  lock(folder: string): () => void;
  /** Takes a lock that any number may share, and returns the release. Undefined if there is no such file. */
  lockForReading(path: string): (() => void) | undefined;
  /** Runs `change` at an instant when nobody holds that lock, or returns false. It makes the file if need be. */
  unlessRead(path: string, change: () => void): boolean;
  /** Where SQLite, which cannot go through this interface, keeps the file of that name. */
  nativePath(path: string): string;
}

/** Copying this much to the page cache is quicker than handing it to another thread. */
const DIRECT_WRITE_BYTES = 64 * 1024;
const OPEN_FLAGS = { read: 'r', write: 'r+', create: 'w+' } as const;

const write = promisify(fs.write);
const close = promisify(fs.close);
const ftruncate = promisify(fs.ftruncate);
const fdatasync = promisify(fs.fdatasync);

// These two are kept per thread, like `nodeDisk` itself: a sync that holds the thread stops the work on all its files.
const quickSyncs = new QuickSyncs();
/** This thread's writes and syncs that are in the thread pool. Another sync may have to wait for them. */
let pooled = 0;

async function inPool<T>(call: Promise<T>): Promise<T> {
  pooled++;
  try {
    return await call;
  } finally {
    pooled--;
  }
}

class NodeFile implements DiskFile {
  readonly #readOnly: boolean;
  #descriptor: number;

  constructor(path: string, mode: keyof typeof OPEN_FLAGS) {
    this.#readOnly = mode === 'read';
    this.#descriptor = fs.openSync(path, OPEN_FLAGS[mode], 0o600);
  }

  size(): number {
    return fs.fstatSync(this.#descriptor).size;
  }

  links(): number {
    return fs.fstatSync(this.#descriptor).nlink;
  }

  read(into: Uint8Array, position: number): number {
    const startMs = performance.now();
    let filled = 0;
    while (filled < into.length) {
      const count = fs.readSync(this.#descriptor, into, filled, into.length - filled, position + filled);
      if (count === 0) break;
      filled += count;
    }
    noteRead(performance.now() - startMs);
    return filled;
  }

  async write(bytes: Uint8Array, position: number): Promise<number> {
    if (bytes.length <= DIRECT_WRITE_BYTES) return fs.writeSync(this.#descriptor, bytes, 0, bytes.length, position);
    return (await inPool(write(this.#descriptor, bytes, 0, bytes.length, position))).bytesWritten;
  }

  truncate(size: number): Promise<void> {
    return ftruncate(this.#descriptor, size);
  }

  async sync(alone = false): Promise<void> {
    const startMs = performance.now();
    const held = alone && pooled === 0 && quickSyncs.allowed(startMs);
    if (held) fs.fdatasyncSync(this.#descriptor);
    else await inPool(fdatasync(this.#descriptor));
    quickSyncs.note(startMs, performance.now(), held);
  }

  async close(): Promise<void> {
    const descriptor = this.#descriptor;
    this.#descriptor = -1;
    if (descriptor < 0) return;
    try {
      // Closing may flush a written file, or free a removed one. Otherwise it is quicker than waking another thread.
      if (this.#readOnly && fs.fstatSync(descriptor).nlink > 0) fs.closeSync(descriptor);
      else await close(descriptor);
    } catch {
      // What had to be durable has been synced, and the descriptor is released even so.
    }
  }
}

export const nodeDisk: Disk = {
  open: (path, mode) => new NodeFile(path, mode),
  misses: countMisses,
  prefetch,
  list: (folder) => (fs.existsSync(folder) ? fs.readdirSync(folder) : []),
  makeFolder: (folder) => void fs.mkdirSync(folder, { recursive: true, mode: 0o700 }),
  rename: (from, to) => fs.renameSync(from, to),
  remove: (path) => fs.promises.rm(path, { force: true }),
  async syncFolder(folder) {
    const handle = await fs.promises.open(folder, 'r');
    try {
      await handle.sync();
    } finally {
      await handle.close();
    }
  },
  space(folder) {
    const { bavail, blocks, bsize } = fs.statfsSync(folder);
    return { freeBytes: bavail * bsize, totalBytes: blocks * bsize };
  },
  lock: lockFolder,
  lockForReading,
  unlessRead,
  nativePath: (path) => path,
};
