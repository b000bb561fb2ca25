/**
 * Finds a row in a run, reading as few blocks as it can.
 *
 * Every search starts with the same halvings, so their blocks are cached. Within what is left, topic ids are usually
 * spread evenly enough to guess the block, where halving on would read one at every step. The first and last id of each
 * block that it has tried are remembered, so a search of a busy run reads only the block that has the answer.
 */
import { bisect } from '../platform/numbers.js';
import type { TableReader } from '../platform/table.js';
import { Column, type SeekColumn } from './entry.js';

const SHARED_HALVINGS = 4;
/** Guesses close in slowly where ids are unevenly spread. After this many, the search goes back to halving. */
const MAX_GUESSES = 4;
const MAX_REMEMBERED_BLOCKS = 2 ** 14;

type Blocks = Pick<TableReader, 'length' | 'rowsPerBlock' | 'get'>;

/** Per run, slots of three: a block's number plus one, its first id and its last. A long run's blocks share slots. */
const remembered = new WeakMap<Blocks, Float64Array>();

/** The first row of the topic whose `column` is at least `from`, or else the first of a later topic, or the length. */
export function seek(run: Blocks, topicId: number, column: SeekColumn, from: number): number {
  const reached = (row: number, id: number): boolean =>
    id > topicId || (id === topicId && run.get(row, column) >= from);
  const { length, rowsPerBlock } = run;
  // The answer is in a block from `low` up to `high`, or is the first row of `high`. The ids are those just outside.
  let low = 0;
  let high = Math.ceil(length / rowsPerBlock);
  let lowId = Number.NaN;
  let highId = Number.NaN;
  let slots = remembered.get(run);
  if (!slots) {
    slots = new Float64Array(3 * Math.min(high, MAX_REMEMBERED_BLOCKS));
    remembered.set(run, slots);
  }
  for (let probes = 0; low < high; probes++) {
    const guessing = probes >= SHARED_HALVINGS && probes < SHARED_HALVINGS + MAX_GUESSES;
    const share = guessing && lowId < topicId && topicId < highId ? (topicId - lowId) / (highId - lowId) : 1 / 2;
    const block = low + Math.floor((high - low) * share);
    const first = block * rowsPerBlock;
    const last = Math.min(first + rowsPerBlock, length) - 1;
    const slot = 3 * (block % MAX_REMEMBERED_BLOCKS);
    if (slots[slot] !== block + 1) {
      slots.set([block + 1, run.get(first, Column.TopicId), run.get(last, Column.TopicId)], slot);
    }
    if (reached(first, slots[slot + 1])) {
      high = block;
      highId = slots[slot + 1];
    } else if (reached(last, slots[slot + 2])) {
      return first + bisect(last - first, (step) => reached(first + step, run.get(first + step, Column.TopicId)));
    } else {
      low = block + 1;
      lowId = slots[slot + 2];
    }
  }
  return Math.min(high * rowsPerBlock, length);
}
