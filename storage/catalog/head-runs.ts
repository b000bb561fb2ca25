/** The saved heads of one partition. Each checkpoint adds a run, and a newer run's head hides an older one's. */
import { randomInt } from 'node:crypto';
import { join } from 'node:path';
import type { LogPlace } from '../log/segment.js';
import { ABSENT, HEAD_RUN_SUFFIX, HeadRun, type HeadRunSummary } from './head-run.js';
import type { HeadRunTarget } from './head-run-jobs.js';

const RUNS_TO_MERGE = 5;
/** Runs below this size are merged as if they were equal. */
const SMALL_RUN_HEADS = 1024;

export class HeadRuns {
  /** Oldest first. */
  readonly all: HeadRun[];
  /** Rises when the runs change between checkpoints, so that the next can tell that it has something to save. */
  version = 0;
  readonly #place: LogPlace;

  constructor(place: LogPlace, runs: HeadRunSummary[]) {
    this.#place = place;
    this.all = runs.map((run) => this.open(run));
  }

  get memoryBytes(): number {
    return this.all.reduce((sum, run) => sum + run.memoryBytes, 0);
  }

  /** The same as `HeadRun.find`, in the newest run that has the key. */
  find(key: Int32Array): number {
    for (let index = this.all.length - 1; index >= 0; index--) {
      const start = this.all[index].find(key);
      if (start !== ABSENT) return start;
    }
    return ABSENT;
  }

  /** Names a run that is yet to be written. */
  plan(sequence: number, oldest: boolean): HeadRunTarget {
    const name = `${sequence}-${randomInt(2 ** 47).toString(16)}${HEAD_RUN_SUFFIX}`;
    return { path: join(this.#place.folder, name), oldest };
  }

  open(run: HeadRunSummary): HeadRun {
    return new HeadRun(this.#place, run);
  }

  replace(sources: HeadRun[], merged: HeadRunSummary | undefined): void {
    this.all.splice(this.all.indexOf(sources[0]), sources.length, ...(merged ? [this.open(merged)] : []));
    this.version++;
  }

  /** Files of runs in the folder that are not among these. */
  strayFiles(): string[] {
    const { disk, folder } = this.#place;
    const used = new Set(this.all.map((run) => run.summary.name));
    const names = disk.list(folder).filter((name) => name.endsWith(HEAD_RUN_SUFFIX) && !used.has(name));
    return names.map((name) => join(folder, name));
  }

  /**
   * The neighbours worth merging now, if any. A run joins the newer ones once they have grown as large as it is, so
   * there are logarithmically many, and each head is rewritten that often. All are merged once most heads are outdated.
   */
  pickMerge(topics: number): HeadRun[] | undefined {
    const { all } = this;
    let start = all.length;
    for (let heads = 0; start > 0; start--) {
      const older = all[start - 1].summary.heads;
      if (heads > 0 && older > Math.max(1.25 * heads, SMALL_RUN_HEADS)) break;
      heads += older;
    }
    if (all.length - start >= RUNS_TO_MERGE) return all.slice(start);
    const heads = all.reduce((sum, run) => sum + run.summary.heads, 0);
    // Topics that were dropped since the last checkpoint look outdated too, but no merge can remove their heads yet.
    const shrinks = all.length > 1 || all.some((run) => run.summary.blank > 0);
    return shrinks && heads > 2 * topics + SMALL_RUN_HEADS ? [...all] : undefined;
  }
}
