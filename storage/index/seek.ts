/**
 * Finds a row in a run, reading as few blocks as it can.
 *
 * Every search starts with the same halvings, so their blocks are cached. Within what is left, topic ids are usually
 * spread evenly enough to guess the block, where halving on would read one at every step.
 */
import { bisect } from '../platform/numbers.js';
import type { TableReader } from '../platform/table.js';
import { Column, type SeekColumn } from './entry.js';

const SHARED_HALVINGS = 4;
/** Guesses close in slowly where ids are unevenly spread. After this many, the search goes back to halving. */
const MAX_GUESSES = 4;

type Blocks = Pick<TableReader, 'length' | 'rowsPerBlock' | 'get'>;

/** The first row of the topic whose `column` is at least `from`, or else the first of a later topic, or the length. */
export function seek(run: Blocks, topicId: number, column: SeekColumn, from: number): number {
  const reached = (row: number): boolean => {
    const found = run.get(row, Column.TopicId);
    return found > topicId || (found === topicId && run.get(row, column) >= from);
  };
  const { length, rowsPerBlock } = run;
  // The answer is in a block from `low` up to `high`, or is the first row of `high`. The ids are those just outside.
  let low = 0;
  let high = Math.ceil(length / rowsPerBlock);
  let lowId = Number.NaN;
  let highId = Number.NaN;
  for (let probes = 0; low < high; probes++) {
    const guessing = probes >= SHARED_HALVINGS && probes < SHARED_HALVINGS + MAX_GUESSES;
    const share = guessing && lowId < topicId && topicId < highId ? (topicId - lowId) / (highId - lowId) : 1 / 2;
    const block = low + Math.floor((high - low) * share);
    const first = block * rowsPerBlock;
    const last = Math.min(first + rowsPerBlock, length) - 1;
    if (reached(first)) {
      high = block;
      highId = run.get(first, Column.TopicId);
    } else if (reached(last)) {
      return first + bisect(last - first, (step) => reached(first + step));
    } else {
      low = block + 1;
      lowId = run.get(last, Column.TopicId);
    }
  }
  return Math.min(high * rowsPerBlock, length);
}
