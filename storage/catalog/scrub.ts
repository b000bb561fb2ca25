/**
 * Clears what deleted facts have left in SQLite's file, one page at a time.
 *
 * `secure_delete` zeroes a row where it is, and every page that is freed. But when SQLite moves rows between pages, it
 * leaves copies of them in the unallocated space between a page's cell pointers and its cells. `VACUUM` would rewrite
 * all the facts to be rid of those. Zeroing that space changes no byte that SQLite reads, so a crash can tear it
 * safely. The layouts are those of https://www.sqlite.org/fileformat.html.
 */
import { closeSync, fdatasyncSync, fstatSync, openSync, readSync, writeSync } from 'node:fs';
import { PAGE_BYTES } from './schema.js';

export interface Scrub {
  /** The database, open for writing. Whoever closes a descriptor of it ends all of this process's locks on it. */
  descriptor: number;
  /** The pages that have been written since the last scrub. Undefined if that is not known. */
  pages: Iterable<number> | undefined;
}

const LOG_HEADER_BYTES = 32;
const FRAME_HEADER_BYTES = 24;
const FILE_HEADER_BYTES = 100;
/** The size of a B-tree page's header, by its first byte. Any other page but a pointer map starts with 0 or 1. */
const TREE_HEADER_BYTES: Record<number, number | undefined> = { 2: 12, 5: 12, 10: 8, 13: 8 };
/** The second page is a pointer map, and so is every page this far on. */
const POINTER_MAP_SPACING = Math.floor(PAGE_BYTES / 5) + 1;
const ZEROS = Buffer.alloc(PAGE_BYTES);

/** The pages in the write-ahead log. Right after a transaction, those include all that it wrote. */
export function loggedPages(databasePath: string): number[] {
  const log = openSync(`${databasePath}-wal`, 'r');
  try {
    const pages = new Set<number>();
    const number = Buffer.alloc(4);
    for (let at = LOG_HEADER_BYTES; readSync(log, number, 0, 4, at) === 4; at += FRAME_HEADER_BYTES + PAGE_BYTES) {
      pages.add(number.readUInt32BE(0));
    }
    return [...pages];
  } finally {
    closeSync(log);
  }
}

/** The write-ahead log must be empty, and no connection that has the pages in its cache may write again. */
export function scrubPages({ descriptor, pages }: Scrub): void {
  const count = fstatSync(descriptor).size / PAGE_BYTES;
  const page = Buffer.alloc(PAGE_BYTES);
  for (const number of pages ?? Array.from({ length: count }, (_, index) => index + 1)) {
    if (number < 1 || number > count || number % POINTER_MAP_SPACING === 2) continue;
    const position = (number - 1) * PAGE_BYTES;
    readSync(descriptor, page, 0, PAGE_BYTES, position);
    const header = number === 1 ? FILE_HEADER_BYTES : 0;
    const headerBytes = TREE_HEADER_BYTES[page[header]];
    if (headerBytes === undefined) continue;
    const start = header + headerBytes + 2 * page.readUInt16BE(header + 3);
    const unallocated = page.subarray(start, page.readUInt16BE(header + 5));
    if (unallocated.equals(ZEROS.subarray(0, unallocated.length))) continue;
    for (let done = 0; done < unallocated.length; ) {
      done += writeSync(descriptor, ZEROS, 0, unallocated.length - done, position + start + done);
    }
  }
  fdatasyncSync(descriptor);
}
