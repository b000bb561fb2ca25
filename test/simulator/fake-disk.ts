/**
 * A `Disk` in memory that keeps only the promises of a real one. Each object is one process's view: after `crash` it
 * refuses everything, and `restart` gives the next process its own. Call `dispose` on any of them at the end.
 */
import { basename, dirname } from 'node:path';
import { nextTurn } from '../../storage/api/clock.js';
import type { Disk, DiskFile } from '../../storage/platform/disk.js';
import type { Span } from '../../storage/platform/page-cache.js';
import { FileNode, FolderNode, type Node } from './fake-inodes.js';
import { type NativeFiles, NativeFolder } from './native-folder.js';
import { Random } from './random.js';

export interface DiskOperation {
  kind: 'open' | 'create' | 'read' | 'write' | 'truncate' | 'sync' | 'list' | 'rename' | 'remove' | 'syncFolder';
  /** For a rename, the new name. */
  path: string;
}

/** `short` halves a write. `skip` reports success for a sync that it does not do. `crash` comes before the operation. */
export type Fault = 'EIO' | 'ENOSPC' | 'short' | 'skip' | 'crash';

export interface FakeDiskOptions {
  seed?: number;
  sectorBytes?: number;
  capacityBytes?: number;
  /** An asynchronous operation takes up to this many turns of the event loop. */
  maxDelayTurns?: number;
}

export interface Restart {
  /** The chance that each unsynced sector and directory entry survives. At 1, only the process died. */
  keep?: number;
  /** SQLite's files: as they were at the crash, none, or an earlier `snapshotNative()`. */
  checkpoint?: 'keep' | 'discard' | NativeFiles;
}

/** What outlasts a process. */
interface Machine extends Required<Omit<FakeDiskOptions, 'seed'>> {
  root: FolderNode;
  random: Random;
  natives: NativeFolder[];
}

function systemError(code: string, path: string) {
  return Object.assign(new Error(`${code}: ${path}`), { code });
}

export class FakeDisk implements Disk {
  /** Asked before each operation. */
  fault: ((operation: DiskOperation) => Fault | undefined) | undefined;
  readonly counters = { operations: 0, bytesRead: 0, bytesWritten: 0 };
  /** Asynchronous operations under way. */
  pending = 0;
  readonly #machine: Machine;
  readonly #native: NativeFolder;
  readonly #openFiles = new Map<DiskFile, { node: FileNode; path: string }>();
  #nativeAtCrash: NativeFiles | undefined;
  #locked = false;
  #readers = 0;

  constructor(options: FakeDiskOptions = {}, earlier?: { machine: Machine; native: NativeFiles }) {
    const { seed = 1, sectorBytes = 512, capacityBytes = 2 ** 30, maxDelayTurns = 0 } = options;
    const fresh = { sectorBytes, capacityBytes, maxDelayTurns, root: new FolderNode(), random: new Random(seed) };
    this.#machine = earlier?.machine ?? { ...fresh, natives: [] };
    this.#native = new NativeFolder(earlier?.native);
    this.#machine.natives.push(this.#native);
  }

  get crashed() {
    return this.#nativeAtCrash !== undefined;
  }

  get openFiles() {
    return this.#openFiles.size;
  }

  /** A removed file takes room for as long as it is open. */
  get usedBytes() {
    const nodes = new Set([...this.#files(), ...this.#openFiles.values()].map(({ node }) => node));
    return [...nodes].reduce((sum, node) => sum + node.visible.size, 0);
  }

  set capacityBytes(bytes: number) {
    this.#machine.capacityBytes = bytes;
  }

  crash() {
    this.#nativeAtCrash ??= this.#native.snapshot();
  }

  /** Crashes, if that has not happened yet. The store on this disk should still be closed, to free SQLite. */
  restart({ keep = 0, checkpoint = 'keep' }: Restart = {}) {
    this.crash();
    const machine = this.#machine;
    if (keep < 1) machine.root.losePower(() => machine.random.chance(keep), machine.random);
    const named = { keep: this.#nativeAtCrash as NativeFiles, discard: new Map() };
    return new FakeDisk({}, { machine, native: typeof checkpoint === 'string' ? named[checkpoint] : checkpoint });
  }

  snapshotNative() {
    return this.#native.snapshot();
  }

  dispose() {
    for (const native of this.#machine.natives.splice(0)) native.remove();
  }

  /** The paths of all files, SQLite's left out. */
  paths() {
    return Array.from(this.#files(), ({ path }) => path).sort();
  }

  /** For a test to read or damage a file behind the store's back. */
  node(path: string) {
    const node = this.#find(path);
    if (!(node instanceof FileNode)) throw systemError('ENOENT', path);
    return node;
  }

  /** Paths with their contents: SQLite's files too, and whatever a power loss could bring back. */
  possibleContents(): [string, Buffer][] {
    const files = [...this.#files((folder) => folder.possibleEntries()), ...this.#openFiles.values()];
    const versions = files.flatMap(({ path, node }) => node.possibleContents().map((bytes) => [path, bytes]));
    return [...(versions as [string, Buffer][]), ...this.snapshotNative()];
  }

  filesContaining(text: string) {
    return [...new Set(this.possibleContents().flatMap(([path, bytes]) => (bytes.includes(text) ? path : [])))];
  }

  misses() {
    return 0;
  }

  async prefetch(_path: string, _spans: readonly Span[]) {}

  open(path: string, mode: 'read' | 'write' | 'create') {
    this.#begin(mode === 'create' ? 'create' : 'open', path);
    if (mode === 'create' && !this.#find(path)) {
      this.#folder(dirname(path)).change({ node: new FileNode(this.#machine.sectorBytes), to: basename(path) });
    }
    const node = this.node(path);
    if (mode === 'create') node.truncate(0);
    const check = (writes: boolean) => {
      if (!this.#openFiles.has(file) || (writes && mode === 'read')) throw systemError('EBADF', path);
    };
    const file: DiskFile = {
      size: () => node.visible.size,
      links: () => 1,
      read: (into, position) => {
        check(false);
        this.#begin('read', path);
        const count = position < node.visible.size ? node.visible.bytes.copy(into, 0, position) : 0;
        this.counters.bytesRead += count;
        return count;
      },
      write: (bytes, position) =>
        this.#later(() => {
          check(true);
          return this.#write(node, path, bytes, position);
        }),
      truncate: (size) =>
        this.#later(() => {
          check(true);
          this.#begin('truncate', path);
          node.truncate(size);
        }),
      sync: () => {
        const finish = node.beginSync();
        return this.#later(() => {
          check(false);
          // As on Linux, the pages that a failed sync lost stay readable, and no later sync writes them.
          const lose = () => finish(() => this.#machine.random.chance(0.5));
          if (this.#begin('sync', path, lose) !== 'skip') finish();
        });
      },
      close: async () => void this.#openFiles.delete(file),
    };
    this.#openFiles.set(file, { node, path });
    return file;
  }

  list(folder: string) {
    this.#begin('list', folder);
    const node = this.#find(folder);
    return node instanceof FolderNode ? [...node.visible.keys()] : [];
  }

  makeFolder(path: string) {
    if (this.crashed) throw systemError('ECRASHED', path);
    if (this.#find(path)) return;
    this.makeFolder(dirname(path));
    this.#folder(dirname(path)).change({ node: new FolderNode(), to: basename(path) });
  }

  rename(from: string, to: string) {
    this.#begin('rename', to);
    const node = this.node(from);
    if (dirname(from) === dirname(to)) {
      this.#folder(dirname(to)).change({ node, from: basename(from), to: basename(to) });
    } else {
      this.#folder(dirname(to)).change({ node, to: basename(to) });
      this.#folder(dirname(from)).change({ node, from: basename(from) });
    }
  }

  remove(path: string) {
    return this.#later(() => {
      this.#begin('remove', path);
      const node = this.#find(path);
      if (node) this.#folder(dirname(path)).change({ node, from: basename(path) });
    });
  }

  async syncFolder(path: string) {
    const finish = this.#folder(path).beginSync();
    await this.#later(() => this.#begin('syncFolder', path) === 'skip' || finish());
  }

  space() {
    const totalBytes = this.#machine.capacityBytes;
    return { freeBytes: Math.max(0, totalBytes - this.usedBytes), totalBytes };
  }

  lock(folder: string) {
    if (this.#locked) throw new Error(`The data folder ${folder} is locked`);
    this.#locked = true;
    return () => {
      this.#locked = false;
    };
  }

  lockForReading() {
    this.#readers++;
    let held = true;
    return () => {
      if (held) this.#readers--;
      held = false;
    };
  }

  unlessRead(_path: string, change: () => void) {
    if (this.#readers === 0) change();
    return this.#readers === 0;
  }

  nativePath(path: string) {
    return this.#native.pathOf(path);
  }

  #begin(kind: DiskOperation['kind'], path: string, beforeFailing?: () => void) {
    const fault = this.crashed ? undefined : this.fault?.({ kind, path });
    if (fault === 'crash') this.crash();
    if (this.crashed) throw systemError('ECRASHED', path);
    this.counters.operations++;
    if (fault !== 'EIO' && fault !== 'ENOSPC') return fault;
    beforeFailing?.();
    throw systemError(fault, path);
  }

  #write(node: FileNode, path: string, bytes: Uint8Array, position: number) {
    let count = this.#begin('write', path) === 'short' ? Math.ceil(bytes.length / 2) : bytes.length;
    if (position + count > node.visible.size) {
      count = Math.min(count, node.visible.size + this.space().freeBytes - position);
    }
    if (count <= 0 && bytes.length > 0) throw systemError('ENOSPC', path);
    node.write(bytes.subarray(0, count), position);
    this.counters.bytesWritten += count;
    return count;
  }

  async #later<T>(operation: () => T) {
    const { random, maxDelayTurns } = this.#machine;
    this.pending++;
    try {
      await undefined;
      for (let turns = this.crashed ? 0 : random.between(0, maxDelayTurns); turns > 0; turns--) await nextTurn();
      return operation();
    } finally {
      this.pending--;
    }
  }

  #find(path: string) {
    let node: Node | undefined = this.#machine.root;
    for (const name of path.split('/'))
      if (name) node = node instanceof FolderNode ? node.visible.get(name) : undefined;
    return node;
  }

  #folder(path: string) {
    const node = this.#find(path);
    if (!(node instanceof FolderNode)) throw systemError('ENOENT', path);
    return node;
  }

  #files(entriesOf = (folder: FolderNode): Iterable<[string, Node]> => folder.visible) {
    const files: { path: string; node: FileNode }[] = [];
    const seen = new Set<Node>();
    const visit = (folder: FolderNode, path: string) => {
      for (const [name, node] of entriesOf(folder)) {
        if (seen.has(node)) continue;
        seen.add(node);
        if (node instanceof FolderNode) visit(node, `${path}/${name}`);
        else files.push({ path: `${path}/${name}`, node });
      }
    };
    visit(this.#machine.root, '');
    return files;
  }
}
