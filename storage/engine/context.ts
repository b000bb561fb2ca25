/** What the logs that are open in one thread share. */

import type { Clock } from '../api/clock.js';
import type { Report } from '../api/failures.js';
import type { StorageScheduler } from '../api/scheduler.js';
import type { StoreSettings } from '../api/settings.js';
import { MAX_CORRECTION_MS } from '../api/steady-clock.js';
import type { Disk } from '../platform/disk.js';
import { FilePool } from '../platform/files.js';
import type { DiskRoom } from '../platform/space.js';
import { BlockCache } from '../platform/table.js';
import type { KeyedHash } from '../state/message-ids.js';
import { JobRunner } from './jobs/job-runner.js';
import { Pacer } from './pacer.js';

export interface ContextOptions {
  folder: string;
  storeId: string;
  partitions: number;
  settings: StoreSettings;
  disk: Disk;
  clock: Clock;
  scheduler: StorageScheduler;
  report: Report;
  space: DiskRoom;
  keyedHash: KeyedHash;
  jobs: 'worker' | 'inline';
}

export interface StoreContext extends Omit<ContextOptions, 'jobs'> {
  files: FilePool;
  cache: BlockCache;
  jobs: JobRunner;
  pacer: Pick<Pacer, 'spend'>;
  checkpointQueue: CheckpointQueue;
  /** Hears the time of the last record of each log that opens, and reports one that is ahead of the clock. */
  checkLogTime(timeMs: number): void;
}

/** Lets one partition checkpoint at a time, so that they can all copy their changed heads into one shared buffer. */
export class CheckpointQueue {
  #last: Promise<unknown> = Promise.resolve();
  #buffer = new SharedArrayBuffer(0);
  readonly #expectedBytes: number;

  constructor(expectedBytes: number) {
    this.#expectedBytes = expectedBytes;
  }

  run(checkpoint: (room: (bytes: number) => Uint8Array) => Promise<void>): Promise<void> {
    const done = this.#last.then(() => checkpoint((bytes) => this.#room(bytes)));
    this.#last = done.catch(() => {});
    return done;
  }

  #room(bytes: number): Uint8Array {
    if (bytes > this.#buffer.byteLength) this.#buffer = new SharedArrayBuffer(Math.max(2 * bytes, this.#expectedBytes));
    return new Uint8Array(this.#buffer, 0, bytes);
  }
}

/** The logs of one store are usually ahead together, and are then reported once. */
function logTimeCheck({ clock, report }: ContextOptions): StoreContext['checkLogTime'] {
  let reportedMs = 0;
  return (timeMs) => {
    if (timeMs <= Math.max(clock.now(), reportedMs) + MAX_CORRECTION_MS) return;
    reportedMs = timeMs;
    const message = 'The log is stamped ahead of the clock. New messages get its time until the clock has caught up';
    report('warn', message, { aheadSeconds: Math.round((timeMs - clock.now()) / 1000) });
  };
}

export function createContext(options: ContextOptions): StoreContext {
  const { disk, clock, settings, partitions } = options;
  return {
    ...options,
    files: new FilePool(disk),
    cache: new BlockCache(),
    jobs: new JobRunner(disk, options.jobs),
    pacer: new Pacer(clock, settings.compactionBytesPerSecond),
    checkpointQueue: new CheckpointQueue(Math.ceil(settings.cacheBytes / partitions)),
    checkLogTime: logTimeCheck(options),
  };
}
