/**
 * Finds a topic's messages: immutable runs for the log up to the last checkpoint, and the memtable for the rest.
 * It may list records that are dead or gone. Readers check each against the topic's head and the log.
 */
import { randomInt } from 'node:crypto';
import { join } from 'node:path';
import { DamagedCheckpoint } from '../api/failures.js';
import type { LogPlace } from '../log/segment.js';
import { bisect } from '../platform/numbers.js';
import { TableReader } from '../platform/table.js';
import { Column, entryAt, RUN_SHAPE, type Visitor, type Walk } from './entry.js';
import { Memtable } from './memtable.js';
import type { RunFile } from './run-jobs.js';
import { seek } from './seek.js';

/** A run, as a checkpoint lists it. */
export interface RunSummary {
  /** The range of sequences that it indexes. */
  first: number;
  last: number;
  tag: number;
  rows: number;
  /** About how many of the rows are for records that are gone. */
  staleRows: number;
}

export interface Run extends RunSummary {
  table: TableReader;
}

const RUN_SUFFIX = '.run';
const RUNS_TO_MERGE = 6;
/** Runs below this size are merged as if they were equal. */
const SMALL_RUN_ROWS = 2 ** 13;
/** Bounds the time and the memory of one merge. */
const MAX_RUN_ROWS = 2 ** 27;

export class MessageIndex {
  readonly memtable: Memtable;
  /** Oldest first. */
  readonly runs: Run[] = [];
  readonly #place: LogPlace;

  constructor(place: LogPlace, runs: RunSummary[], expectedRows: number) {
    this.#place = place;
    this.memtable = new Memtable(expectedRows);
    for (const run of runs) this.runs.push(this.open(run));
  }

  walk(walk: Walk, visit: Visitor): void {
    const { topic, column, from, backwards } = walk;
    if (backwards && !this.memtable.walk(walk, visit)) return;
    const step = backwards ? -1 : 1;
    for (let index = backwards ? this.runs.length - 1 : 0; index >= 0 && index < this.runs.length; index += step) {
      const { first, last, table } = this.runs[index];
      if (last < topic.topicId || first > topic.lastSequence) continue;
      if (column === Column.Sequence && (backwards ? first >= from : last < from)) continue;
      const { topicId } = topic;
      let row = seek(table, topicId, column, from);
      if (backwards) row--;
      for (; row >= 0 && row < table.length && table.get(row, Column.TopicId) === topicId; row += step) {
        if (!visit(entryAt(table, row))) return;
      }
    }
    if (!backwards) this.memtable.walk(walk, visit);
  }

  /** Names a run that is yet to be written. */
  plan(first: number, last: number): RunSummary {
    return { first, last, tag: randomInt(1, 2 ** 32), rows: 0, staleRows: 0 };
  }

  fileOf({ first, last, tag }: RunSummary): RunFile {
    return { path: join(this.#place.folder, `${first}-${last}-${tag.toString(16)}${RUN_SUFFIX}`), tag };
  }

  open(run: RunSummary): Run {
    const { path, tag } = this.fileOf(run);
    const table = new TableReader(this.#place, path, RUN_SHAPE, tag);
    if (table.length !== run.rows) throw new DamagedCheckpoint(`${path} is not the run that the checkpoint lists`);
    return { ...run, table };
  }

  summaries(): RunSummary[] {
    return this.runs.map(({ first, last, tag, rows, staleRows }) => ({ first, last, tag, rows, staleRows }));
  }

  /** Run files in the folder that this index does not use. */
  strayFiles(): string[] {
    const used = new Set(this.runs.map((run) => run.table.path));
    const paths = this.#place.disk.list(this.#place.folder).map((name) => join(this.#place.folder, name));
    return paths.filter((path) => path.endsWith(RUN_SUFFIX) && !used.has(path));
  }

  /** Notes that compaction has dropped the messages at these sequences, which are in order. */
  noteDropped(sequences: number[]): void {
    const above = (sequence: number): number => bisect(sequences.length, (index) => sequences[index] > sequence);
    for (const run of this.runs) run.staleRows += above(run.last) - above(run.first - 1);
  }

  /**
   * The neighbours worth merging now, if any. A run joins the newer ones once they have grown as large as it is, so
   * there are logarithmically many, and each row is rewritten that often. A run that is half stale is rewritten alone.
   */
  pickMerge(): Run[] | undefined {
    let start = this.runs.length;
    for (let rows = 0; start > 0; start--) {
      const older = this.runs[start - 1].rows;
      if ((rows > 0 && older > Math.max(1.25 * rows, SMALL_RUN_ROWS)) || rows + older > MAX_RUN_ROWS) break;
      rows += older;
    }
    if (this.runs.length - start >= RUNS_TO_MERGE) return this.runs.slice(start);
    const stale = this.runs.find((run) => 2 * run.staleRows > run.rows);
    return stale && [stale];
  }
}
