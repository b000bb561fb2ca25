/** Whole-file helpers over a `Disk`. */
import { dirname } from 'node:path';
import { crc32 } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import type { Disk, DiskFile } from './disk.js';

export const TEMPORARY_SUFFIX = '.tmp';
const MAX_OPEN_READERS = 64;

export async function writeFully(file: DiskFile, bytes: Uint8Array, position: number): Promise<void> {
  for (let done = 0; done < bytes.length; ) done += await file.write(bytes.subarray(done), position + done);
}

export function readWholeFile(disk: Disk, path: string): Buffer {
  const file = disk.open(path, 'read');
  try {
    const bytes = Buffer.alloc(file.size());
    return bytes.subarray(0, file.read(bytes, 0));
  } finally {
    void file.close();
  }
}

/** Makes a file, lets `fill` write it, and syncs it. Its name is durable once the caller has synced the folder. */
export async function createFile<T>(disk: Disk, path: string, fill: (file: DiskFile) => Promise<T>): Promise<T> {
  const file = disk.open(path, 'create');
  try {
    const result = await fill(file);
    await file.sync();
    return result;
  } finally {
    await file.close();
  }
}

/** After a crash the file has its old contents, or is absent as it was, or has all of the new. */
export async function writeFileAtomically(disk: Disk, path: string, bytes: Uint8Array): Promise<void> {
  await createFile(disk, path + TEMPORARY_SUFFIX, (file) => writeFully(file, bytes, 0));
  disk.rename(path + TEMPORARY_SUFFIX, path);
  await disk.syncFolder(dirname(path));
}

/** Writes an object as JSON, with a checksum of its other fields. */
export function writeCheckedJson(disk: Disk, path: string, fields: object): Promise<void> {
  const text = JSON.stringify({ ...fields, checksum: crc32(JSON.stringify(fields)) }, null, 2);
  return writeFileAtomically(disk, path, Buffer.from(`${text}\n`));
}

export function readCheckedJson<T>(disk: Disk, path: string): { fields: Partial<T>; intact: boolean } {
  const bytes = readWholeFile(disk, path);
  try {
    // The decoder drops a byte order mark that an editor may have added.
    const { checksum, ...fields } = JSON.parse(new TextDecoder().decode(bytes));
    return { fields, intact: checksum === crc32(JSON.stringify(fields)) };
  } catch {
    return { fields: {}, intact: false };
  }
}

/** Keeps a bounded number of files open for reading. Reads are synchronous, so none is closed while in use. */
export class FilePool {
  readonly #disk: Disk;
  readonly #files = new LRUCache<string, DiskFile>({ max: MAX_OPEN_READERS, dispose: (file) => void file.close() });

  constructor(disk: Disk) {
    this.#disk = disk;
  }

  get(path: string): DiskFile {
    let file = this.#files.get(path);
    if (!file) {
      file = this.#disk.open(path, 'read');
      this.#files.set(path, file);
    }
    return file;
  }

  /** Call it when the name is removed, or comes to mean another file. */
  forget(path: string): void {
    this.#files.delete(path);
  }

  close(): void {
    this.#files.clear();
  }
}
