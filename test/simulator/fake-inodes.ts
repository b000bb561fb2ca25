/**
 * Files and folders as a kernel holds them: what a reader sees, what the medium has, and the changes between the two.
 * A power loss keeps any subset of those changes, which is all that POSIX promises.
 */
import type { Random } from './random.js';

/** Says whether one unsynced change reaches the medium. */
export type Luck = () => boolean;

/** The whole sectors that a write touched, as it left them; or without `bytes` a truncation. */
interface FileChange {
  position: number;
  bytes?: Buffer;
  size: number;
}

class Contents {
  size = 0;
  #bytes = Buffer.alloc(0);

  get bytes() {
    return this.#bytes.subarray(0, this.size);
  }

  resize(size: number) {
    if (size > this.#bytes.length) this.#bytes = Buffer.concat([this.bytes], 2 * size);
    if (size < this.size) this.#bytes.fill(0, size, this.size);
    this.size = size;
  }

  put(bytes: Uint8Array, position: number) {
    if (position + bytes.length > this.size) this.resize(position + bytes.length);
    this.#bytes.set(bytes, position);
  }
}

export class FileNode {
  readonly visible = new Contents();
  readonly #durable = new Contents();
  readonly #sectorBytes: number;
  #changes: FileChange[] = [];

  constructor(sectorBytes: number) {
    this.#sectorBytes = sectorBytes;
  }

  write(bytes: Uint8Array, position: number) {
    this.visible.put(bytes, position);
    const step = this.#sectorBytes;
    const start = position - (position % step);
    const sectors = this.visible.bytes.subarray(start, Math.ceil((position + bytes.length) / step) * step);
    this.#changes.push({ position: start, bytes: Buffer.from(sectors), size: this.visible.size });
  }

  truncate(size: number) {
    this.visible.resize(size);
    this.#changes.push({ position: size, size });
  }

  /** Returns what finishes the sync: it covers only the changes made before it began. A failed one loses sectors. */
  beginSync() {
    const last = this.#changes.at(-1);
    return (luck?: Luck) => {
      const covered = this.#changes.splice(0, last ? this.#changes.indexOf(last) + 1 : 0);
      this.#settle(luck ? this.#bySector(covered).filter(({ bytes }) => !bytes || luck()) : covered);
      if (covered.length > 0) this.#durable.resize(covered[covered.length - 1].size);
    };
  }

  losePower(luck: Luck, random: Random) {
    const sizes = this.#changes.map(({ size }) => size);
    this.#settle(this.#bySector(this.#changes).filter(luck));
    this.#changes = [];
    // The size is kept apart from the data, so it can be ahead of it or behind.
    if (sizes.length > 0 && luck() && random.chance(0.5)) this.#durable.resize(random.pick(sizes));
    this.visible.resize(0);
    this.visible.put(this.#durable.bytes, 0);
  }

  /** What is there now, and what could be after a power loss. */
  possibleContents() {
    return [this.visible, this.#durable, ...this.#changes].flatMap(({ bytes }) => bytes ?? []);
  }

  /** Damages the medium and the cache alike. */
  flipBit(bit: number) {
    for (const { bytes } of [this.visible, this.#durable]) bytes[bit >> 3] ^= 1 << (bit & 7);
  }

  #bySector(changes: FileChange[]) {
    const step = this.#sectorBytes;
    return changes.flatMap(({ position, bytes, size }): FileChange[] => {
      if (!bytes) return [{ position, size }];
      const sector = (at: number) => ({ position: position + at, bytes: bytes.subarray(at, at + step), size });
      return Array.from({ length: Math.ceil(bytes.length / step) }, (_, index) => sector(index * step));
    });
  }

  #settle(changes: FileChange[]) {
    for (const { position, bytes } of changes) {
      if (bytes) this.#durable.put(bytes, position);
      else this.#durable.resize(position);
    }
  }
}

export type Node = FileNode | FolderNode;

/** A creation, a removal, or both at once for a rename. */
interface EntryChange {
  node: Node;
  from?: string;
  to?: string;
}

export class FolderNode {
  visible = new Map<string, Node>();
  readonly #durable = new Map<string, Node>();
  #changes: EntryChange[] = [];

  change(change: EntryChange) {
    applyTo(this.visible, change);
    this.#changes.push(change);
  }

  beginSync() {
    const last = this.#changes.at(-1);
    return () => {
      for (const change of this.#changes.splice(0, last ? this.#changes.indexOf(last) + 1 : 0)) {
        applyTo(this.#durable, change);
      }
    };
  }

  losePower(luck: Luck, random: Random) {
    for (const change of this.#changes.filter(luck)) applyTo(this.#durable, change);
    this.#changes = [];
    this.visible = new Map(this.#durable);
    for (const node of new Set(this.visible.values())) node.losePower(luck, random);
  }

  /** Every entry that is there now, or could be after a power loss. */
  possibleEntries(): [string, Node][] {
    const pending = this.#changes.flatMap(({ to, node }): [string, Node][] => (to ? [[to, node]] : []));
    return [...this.visible, ...this.#durable, ...pending];
  }
}

function applyTo(entries: Map<string, Node>, { node, from, to }: EntryChange) {
  // A lost rename may have left the file under an earlier name than `from`. A file never has two.
  if (from !== undefined) for (const [name, other] of entries) if (other === node) entries.delete(name);
  if (to !== undefined) entries.set(to, node);
}
