/**
 * Brings records into the page cache without holding the thread, after a slice has run out of time waiting for the
 * disk. It returns nothing that it has read: the slice is then made again, and sees what is true by then.
 */
import type { Uses } from '../../engine/parts.js';
import { RUN_SHAPE } from '../../index/entry.js';
import type { Segment } from '../../log/segment.js';
import { spansOfRows } from '../../platform/table.js';

type Parts = Uses<'log' | 'flow'>;

/** The most that is fetched ahead at a time. */
export const PREFETCH_RECORDS = 1024;
export const PREFETCH_BYTES = 4 * 2 ** 20;
/** Fetching this many rows of a run in one piece costs less than one look-up that waits for the disk. */
const ROWS_PER_LOOK_UP = 512;

/** Fetches scattered records together: first their positions, and then as many of them as fit in `maxBytes`. */
export async function prefetchRecords(
  { log, flow }: Parts,
  { tenant, maxBytes }: { tenant: number; maxBytes: number },
  sequences: Iterable<number>,
): Promise<void> {
  const bySegment = new Map<Segment, number[]>();
  for (const sequence of sequences) {
    const segment = log.segmentOf(sequence);
    if (!bySegment.get(segment)?.push(sequence)) bySegment.set(segment, [sequence]);
  }
  let bytesLeft = Math.min(maxBytes, PREFETCH_BYTES);
  for (const [segment, own] of bySegment) {
    await segment.prefetchMap(own);
    const spans = await flow.read(tenant, () => {
      // Compaction may have replaced the segment meanwhile.
      if (log.segmentOf(own[0]) !== segment) return [];
      return own.flatMap((sequence) => {
        if (bytesLeft <= 0) return [];
        const span = segment.spanOf(sequence);
        bytesLeft -= span.length;
        return span;
      });
    });
    await log.place.disk.prefetch(segment.path, spans);
    if (bytesLeft <= 0) return;
  }
}

/** Fetches the log that follows a sequence, as far as its segment goes. Resolves with a sequence that it reached. */
export async function prefetchAfter({ log, flow }: Parts, tenant: number, after: number): Promise<number> {
  const { path, position, through } = await flow.read(tenant, () => {
    const segment = log.segmentOf(after + 1);
    const start = segment.positionFrom(after + 1);
    const records = Math.min(segment.end, log.sequence) - after;
    const share = Math.min(1, PREFETCH_BYTES / Math.max(1, segment.bytes - start));
    return { path: segment.path, position: start, through: after + Math.floor(share * records) };
  });
  await log.place.disk.prefetch(path, [{ position, length: PREFETCH_BYTES }]);
  return through;
}

/** Fetches each run of the index after a sequence whole, if that costs less than so many look-ups in it would. */
export async function prefetchRuns(
  { log, state }: Uses<'log' | 'state'>,
  after: number,
  lookUps: number,
): Promise<void> {
  const runs = state.index.runs.filter(({ last, rows }) => last > after && rows <= lookUps * ROWS_PER_LOOK_UP);
  for (const { table, rows } of runs) {
    const [, end] = spansOfRows(RUN_SHAPE, [rows]);
    await log.place.disk.prefetch(table.path, [{ position: 0, length: end.position + end.length }]);
  }
}
