/** What a thread's partitions share with the rest of the store, as messages to and from the main thread. */
import type { Clock } from '../../api/clock.js';
import type { StorageScheduler } from '../../api/scheduler.js';
import { createContext, type StoreContext } from '../../engine/context.js';
import { keyedHashOf } from '../../log/manifest.js';
import { nodeDisk } from '../../platform/disk.js';
import type { DiskRoom } from '../../platform/space.js';
import type { Channel } from './channel.js';
import type { Conditions, MainCalls, ThreadSetup } from './protocol.js';
import { followingClock } from './thread-clock.js';

/** The main thread is told of writes in steps of this size, far below the room that it keeps free. */
const WRITE_STEP_BYTES = 16 * 1024;

class RemoteSpace implements DiskRoom {
  full = false;
  readonly listeners = new Set<() => void>();
  readonly #main: Channel<MainCalls>;
  #untoldBytes = 0;

  constructor(main: Channel<MainCalls>) {
    this.#main = main;
  }

  setFull(full: boolean): void {
    const fills = full && !this.full;
    this.full = full;
    if (fills) for (const listener of this.listeners) listener();
  }

  wrote(bytes: number): void {
    this.#untoldBytes += bytes;
    if (this.#untoldBytes < WRITE_STEP_BYTES) return;
    this.#main.notify('wrote', this.#untoldBytes);
    this.#untoldBytes = 0;
  }

  exhausted(): Promise<void> {
    return this.#main.call('exhausted');
  }
}

export class ThreadSurroundings {
  readonly started: Promise<void>;
  readonly #setup: ThreadSetup;
  readonly #main: Channel<MainCalls>;
  readonly #space: RemoteSpace;
  #clockOffsetMs = 0;
  #start!: () => void;

  constructor(setup: ThreadSetup, main: Channel<MainCalls>) {
    this.#setup = setup;
    this.#main = main;
    this.#space = new RemoteSpace(main);
    this.started = new Promise((resolve) => {
      this.#start = resolve;
    });
    this.setConditions(setup.conditions);
  }

  createContext(createScheduler: (clock: Clock) => StorageScheduler): StoreContext {
    const { folder, settings, manifest } = this.#setup;
    const main = this.#main;
    const clock = followingClock(() => this.#clockOffsetMs);
    const context = createContext({
      ...{ folder, settings, clock, disk: nodeDisk, space: this.#space, jobs: 'worker' },
      storeId: manifest.id,
      partitions: manifest.partitions,
      keyedHash: keyedHashOf(manifest),
      scheduler: createScheduler(clock),
      report: (...args) => main.notify('report', ...args),
    });
    return {
      ...context,
      pacer: { spend: (...args) => main.call('pace', ...args) },
      checkLogTime: (timeMs) => main.notify('checkLogTime', timeMs),
    };
  }

  setConditions({ diskFull, clockOffsetMs, started }: Conditions): void {
    this.#clockOffsetMs = clockOffsetMs;
    this.#space.setFull(diskFull);
    if (started) this.#start();
  }
}
