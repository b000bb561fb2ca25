/**
 * Notices reads that had to wait for the device, and fills the system's page cache from the thread pool. Node cannot
 * ask whether a read would wait, so a miss is known only afterwards.
 */
import { open } from 'node:fs/promises';

export interface Span {
  position: number;
  length: number;
}

/** No device answers sooner than this. */
const MISS_MS = 0.05;
/** Spans this near each other are read as one, because a disk gives this much in about the time of one more request. */
const JOINED_GAP_BYTES = 64 * 1024;
const MAX_READ_BYTES = 2 ** 20;

// This state is kept per thread, because what it tracks belongs to no file or store: the thread's waits, the system's
// count of blocks read, and a share of the thread pool.
let misses = 0;
let blocksRead = 0;
/** The last read in each lane. Two lanes leave half of the thread pool to writes and syncs. */
const lanes: Promise<unknown>[] = [Promise.resolve(), Promise.resolve()];
/** What is read into this is never looked at. */
const discarded = Buffer.allocUnsafeSlow(MAX_READ_BYTES);

export function countMisses(): number {
  return misses;
}

/** A read is also slow when the system runs another thread meanwhile, so the device's counter must have risen too. */
export function noteRead(tookMs: number): void {
  if (tookMs < MISS_MS) return;
  const { fsRead } = process.resourceUsage();
  if (fsRead !== blocksRead) misses++;
  blocksRead = fsRead;
}

export async function prefetch(path: string, spans: readonly Span[]): Promise<void> {
  const reads = readsFor(spans);
  const file = await open(path, 'r').catch(() => undefined);
  if (!file) return;
  const follow = async (_: unknown, lane: number): Promise<void> => {
    // Each read joins its lane only after the one before has ended, so files take turns.
    for (const { position, length } of reads) {
      lanes[lane] = lanes[lane].then(() => file.read(discarded, 0, length, position)).catch(() => {});
      await lanes[lane];
    }
  };
  await Promise.all(lanes.map(follow));
  await file.close().catch(() => {});
}

function* readsFor(spans: readonly Span[]): Generator<Span> {
  const sorted = spans.toSorted((one, other) => one.position - other.position);
  for (let index = 0; index < sorted.length; ) {
    const { position: start } = sorted[index];
    let end = start;
    for (; index < sorted.length && sorted[index].position <= end + JOINED_GAP_BYTES; index++) {
      end = Math.max(end, sorted[index].position + sorted[index].length);
    }
    for (let position = start; position < end; position += MAX_READ_BYTES) {
      yield { position, length: Math.min(MAX_READ_BYTES, end - position) };
    }
  }
}
