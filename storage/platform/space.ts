/**
 * Keeps a full disk workable. Publishes are refused while there is still room to compact a segment, so that deleting
 * can free space. If something else takes that room too, a small file of our own is given up to hold the tombstones.
 */
import { join } from 'node:path';
import type { Clock } from '../api/clock.js';
import { type Report, reasonOf } from '../api/failures.js';
import type { Disk } from './disk.js';
import { writeFully } from './files.js';

export const RESERVE_FILE = 'reserve';
const MAX_RESERVE_BYTES = 2 ** 20;
/** Beside two segments, room for a checkpoint and for the commits already under way. */
const SPARE_BYTES = 32 * 2 ** 20;
const PROBE_MS = 500;

export interface SpaceOptions {
  folder: string;
  disk: Disk;
  clock: Clock;
  report: Report;
  segmentBytes: number;
}

/** What a log needs of it. */
export type DiskRoom = Pick<Space, 'full' | 'listeners' | 'wrote' | 'exhausted'>;

export class Space {
  full = false;
  /** Called when the disk becomes full. */
  readonly listeners = new Set<() => void>();
  readonly #options: SpaceOptions;
  readonly #keptFreeBytes: number;
  #uncheckedBytes = 0;
  #cancelProbe: (() => void) | undefined;
  #work: Promise<void> = Promise.resolve();
  #closed = false;

  private constructor(options: SpaceOptions) {
    this.#options = options;
    const { totalBytes } = options.disk.space(options.folder);
    this.#keptFreeBytes = Math.min(2 * options.segmentBytes + SPARE_BYTES, totalBytes / 8);
  }

  static async open(options: SpaceOptions): Promise<Space> {
    const space = new Space(options);
    await space.#probe();
    return space;
  }

  wrote(bytes: number): void {
    this.#uncheckedBytes += bytes;
    if (this.full || this.#uncheckedBytes < this.#keptFreeBytes / 32) return;
    this.#uncheckedBytes = 0;
    if (this.#freeBytes() < this.#keptFreeBytes) this.#becomeFull();
  }

  /** A write has failed for want of space. Resolves when the reserve has been given up, and never rejects. */
  exhausted(): Promise<void> {
    this.#becomeFull();
    this.#work = this.#work.then(() => this.#release());
    return this.#work;
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#cancelProbe?.();
    await this.#work;
  }

  get #reservePath(): string {
    return join(this.#options.folder, RESERVE_FILE);
  }

  get #reserveBytes(): number {
    return Math.floor(Math.min(MAX_RESERVE_BYTES, this.#keptFreeBytes / 4));
  }

  #freeBytes(): number {
    return this.#options.disk.space(this.#options.folder).freeBytes;
  }

  #becomeFull(): void {
    const { clock, report, folder } = this.#options;
    if (this.#closed) return;
    this.#cancelProbe ??= clock.after(PROBE_MS, () => {
      this.#cancelProbe = undefined;
      this.#work = this.#work.then(() => this.#probe());
    });
    if (this.full) return;
    this.full = true;
    report('error', 'The disk is full: publishes are refused until there is room', { folder });
    for (const listener of this.listeners) listener();
  }

  async #probe(): Promise<void> {
    try {
      const freeBytes = this.#freeBytes();
      if (freeBytes < this.#reserveBytes) await this.#release();
      if (freeBytes < this.#keptFreeBytes * (this.full ? 1.25 : 1)) return this.#becomeFull();
      await this.#reserve();
    } catch {
      await this.#release();
      return this.#becomeFull();
    }
    if (this.full) this.#options.report('info', 'The disk has room again: publishes resume');
    this.full = false;
  }

  async #reserve(): Promise<void> {
    const { disk, folder } = this.#options;
    const file = disk.open(this.#reservePath, disk.list(folder).includes(RESERVE_FILE) ? 'write' : 'create');
    try {
      if (file.size() < this.#reserveBytes) await writeFully(file, Buffer.alloc(this.#reserveBytes, 1), 0);
    } finally {
      await file.close();
    }
  }

  async #release(): Promise<void> {
    const { disk, report } = this.#options;
    await disk.remove(this.#reservePath).catch((error) => {
      report('error', 'The reserve could not be released', { reason: reasonOf(error) });
    });
  }
}
