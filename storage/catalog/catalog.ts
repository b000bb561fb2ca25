/**
 * Every topic's head, by tenant and name: the cache, and behind it the runs of the last checkpoint.
 * A head that is not cached costs one read. A name that no run has usually costs none, because each run has a filter.
 */
import { randomInt } from 'node:crypto';
import { nextTurn } from '../api/clock.js';
import type { LogPlace } from '../log/segment.js';
import { bisect } from '../platform/numbers.js';
import {
  HASH_AT,
  HEAD_NUMBERS,
  type Head,
  HeadFlag,
  isGone,
  MAX_HEAD_BYTES,
  MAX_NAME_BYTES,
  NAME_AT,
  NAME_BYTES_AT,
  numbersAt,
  viewsOf,
} from './head.js';
import { HeadCache } from './head-cache.js';
import { ABSENT, foundBlock, type HeadRun, type HeadRunSummary } from './head-run.js';
import { HeadRuns } from './head-runs.js';
import { HeadScan } from './head-scan.js';
import { compareKeys, type HashSeed, hashKey, setKey } from './keys.js';

const HEADS_PER_PAGE = 4096;
/** Reading this many heads in order costs about as much as looking one up. */
const HEADS_PER_LOOKUP = 5;
const SLOW_LISTING_TOPICS = 16_384;

/** Heads that hold only a key: the one that is being looked for, and the last that a listing may give. */
const wanted = viewsOf(new Uint8Array(MAX_HEAD_BYTES));
const highest = viewsOf(new Uint8Array(MAX_HEAD_BYTES));

export interface NameRange {
  prefix: string;
  after?: string;
  limit: number;
}

export interface CatalogSummary {
  topics: number;
  seed: HashSeed;
  runs: HeadRunSummary[];
}

export class Catalog {
  readonly cache: HeadCache;
  readonly runs: HeadRuns;
  count: number;
  /** Whether a listing has had to look through many names that no run has. */
  listsSlowly = false;
  readonly #seed: HashSeed;

  constructor(place: LogPlace, summary: CatalogSummary | undefined, budgetBytes: number) {
    this.#seed = summary?.seed ?? [randomInt(2 ** 32) | 0, randomInt(2 ** 32) | 0];
    this.count = summary?.topics ?? 0;
    this.runs = new HeadRuns(place, summary?.runs ?? []);
    this.cache = new HeadCache(budgetBytes);
    this.cache.lend(this.runs.memoryBytes);
  }

  summary(): CatalogSummary {
    return { topics: this.count, seed: this.#seed, runs: this.runs.all.map((run) => ({ ...run.summary })) };
  }

  /** The head of each topic in the checkpoint. The cache may be trimmed, and runs merged, between pages. */
  *savedPages(): Generator<Head[]> {
    for (let last: { tenant: number; name: Buffer } | undefined; ; ) {
      if (last) setKey(wanted, last.tenant, last.name, 0, last.name.length);
      const scan = new HeadScan(this.runs.all, last && wanted.words);
      const heads: Head[] = [];
      while (heads.length < HEADS_PER_PAGE && scan.next()) {
        if (last && compareKeys(scan.memory.words, scan.start, wanted.words, 0) === 0) continue;
        const head = this.#admit(scan);
        if (head && !(head.flags & HeadFlag.Gone)) heads.push(head);
      }
      if (heads.length === 0) return;
      const { tenant, nameBytes } = heads[heads.length - 1];
      last = { tenant, name: Buffer.from(nameBytes) };
      yield heads;
    }
  }

  /** Fills the cache in one pass, if that is cheaper than so many look-ups. The runs must not change meanwhile. */
  async preload(lookups: number): Promise<void> {
    if (lookups * HEADS_PER_LOOKUP < this.count) return;
    const scan = new HeadScan(this.runs.all);
    while (this.#preloadPage(scan)) await nextTurn();
  }

  find(tenant: number, name: Uint8Array, start: number, end: number): Head | undefined {
    if (end - start > MAX_NAME_BYTES) return undefined;
    const { cache, runs } = this;
    this.#want(tenant, name, start, end);
    const head = cache.find(wanted.words, 0);
    if (head) return head.flags & HeadFlag.Gone ? undefined : head;
    if (cache.topics === this.count) return undefined;
    const found = runs.find(wanted.words);
    return found === ABSENT || isGone(foundBlock, found) ? undefined : cache.add(foundBlock, found);
  }

  named(tenant: number, topic: string): Head | undefined {
    const name = Buffer.from(topic);
    return this.find(tenant, name, 0, name.length);
  }

  /** Gives a blank head to a name that `find` has just failed to find. */
  create(tenant: number, name: Uint8Array, start: number, end: number): Head {
    const { cache } = this;
    this.#want(tenant, name, start, end);
    let head = cache.find(wanted.words, 0);
    if (head) {
      const first = numbersAt(cache.memory, head.start) >> 3;
      cache.memory.numbers.fill(0, first, first + HEAD_NUMBERS);
      head.flags = 0;
      cache.topics++;
    } else {
      // With widths of 0 after it, the key is a saved head whose numbers are all 0.
      wanted.words[numbersAt(wanted, 0) >> 2] = 0;
      head = cache.add(wanted, 0);
    }
    cache.pinned.addCreated(head.start);
    this.count++;
    return head;
  }

  remove(head: Head): void {
    this.cache.touch(head);
    head.flags = HeadFlag.Gone;
    this.cache.topics--;
    this.count--;
  }

  /** Heads in byte order of their names. A page may be short; `next` is undefined only at the end. */
  list(tenant: number, { prefix, after, limit }: NameRange): { heads: Head[]; next: string | undefined } {
    const lowest = Buffer.from(prefix);
    if (lowest.length > MAX_NAME_BYTES) return { heads: [], next: undefined };
    const skipped = Buffer.from(after ?? '').subarray(0, MAX_NAME_BYTES);
    const resumes = after !== undefined && skipped.compare(lowest) >= 0;
    const from = resumes ? skipped : lowest;
    setKey(wanted, tenant, from, 0, from.length);
    // No UTF-8 has the byte 255, so this sorts after every continuation of the prefix.
    const to = Buffer.concat([lowest, Buffer.from([255])]);
    setKey(highest, tenant, to, 0, Math.min(to.length, MAX_NAME_BYTES));
    const isEarly = (words: Int32Array, start: number): boolean =>
      compareKeys(words, start, wanted.words, 0) < (resumes ? 1 : 0);
    const isLate = (words: Int32Array, start: number): boolean => compareKeys(words, start, highest.words, 0) > 0;

    const heads: Head[] = [];
    // A page ends at a dropped topic too, so that a long stretch of them is not read in one turn.
    const scan = new HeadScan(this.runs.all, wanted.words);
    let next: string | undefined;
    for (let count = 0; next === undefined && scan.next() && !isLate(scan.memory.words, scan.start); ) {
      const { memory, start } = scan;
      if (isEarly(memory.words, start)) continue;
      const head = this.#admit(scan);
      if (head) heads.push(head);
      if (++count < limit) continue;
      setKey(highest, tenant, memory.bytes, start + NAME_AT, start + NAME_AT + memory.bytes[start + NAME_BYTES_AT]);
      next = highest.bytes.toString('utf8', NAME_AT, NAME_AT + highest.bytes[NAME_BYTES_AT]);
    }
    this.#addCreated(heads, limit, (words, start) => !isLate(words, start) && !isEarly(words, start));
    if (heads.length === limit) next = heads[limit - 1].name;
    return { heads: heads.filter((head) => !(head.flags & HeadFlag.Gone)), next };
  }

  /** Brings the cache back within its budget. Every `Head` handed out before is then invalid. */
  trim(): void {
    this.cache.trim();
  }

  freeze(room: (bytes: number) => Uint8Array): Uint8Array {
    return this.cache.freeze(room);
  }

  /** Call it once a checkpoint has the heads that the last `freeze` copied, with the run that it wrote, if any. */
  saved(run: HeadRun | undefined): void {
    if (run) this.runs.all.push(run);
    this.listsSlowly = false;
    this.cache.saved();
    this.cache.lend(this.runs.memoryBytes);
  }

  #want(tenant: number, name: Uint8Array, start: number, end: number): void {
    setKey(wanted, tenant, name, start, end);
    wanted.words[HASH_AT >> 2] = hashKey(this.#seed, wanted.words, 0);
  }

  /** Returns false once the cache is full or the scan has ended. */
  #preloadPage(scan: HeadScan): boolean {
    for (let count = 0; count < HEADS_PER_PAGE; count++) {
      if (this.cache.usedBytes >= this.cache.budgetBytes || !scan.next()) return false;
      this.#admit(scan);
    }
    return true;
  }

  /** The cached head with the key that the scan is at, or else a copy of the scan's, unless its topic was dropped. */
  #admit({ memory, start }: HeadScan): Head | undefined {
    const cached = this.cache.find(memory.words, start);
    return cached ?? (isGone(memory, start) ? undefined : this.cache.add(memory, start));
  }

  /** Puts the unsaved topics that are in range among `heads`, in order, and keeps the first `limit`. */
  #addCreated(heads: Head[], limit: number, inRange: (words: Int32Array, start: number) => boolean): void {
    const { memory, pinned } = this.cache;
    const { words } = memory;
    this.listsSlowly ||= pinned.created > SLOW_LISTING_TOPICS;
    const insert = (start: number): void => {
      const compare = (index: number): number => compareKeys(words, start, words, heads[index].start);
      if (heads.length === limit && compare(limit - 1) >= 0) return;
      const place = bisect(heads.length, (index) => compare(index) <= 0);
      if (place < heads.length && compare(place) === 0) return;
      heads.splice(place, 0, this.cache.find(words, start) as Head);
      if (heads.length > limit) heads.pop();
    };
    pinned.forEachCreated((start) => {
      if (inRange(words, start)) insert(start);
    });
  }
}
