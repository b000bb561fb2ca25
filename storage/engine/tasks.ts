import { BackgroundTask } from '../api/background-task.js';
import type { Clock } from '../api/clock.js';
import { standingBy } from '../api/failures.js';
import type { Committer } from './committer.js';

/** Resolves with the time of day at which it next has something to do. */
type Work = () => Promise<number>;

interface Parts {
  clock: Clock;
  committer: Committer;
  signal: AbortSignal;
  failed(name: string, error: unknown): void;
}

/** Starts an engine's background tasks, which all end when `signal` aborts. */
export class Tasks {
  readonly #started: BackgroundTask[] = [];
  readonly #parts: Parts;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** A task that writes records. It never runs if the log only copies its upstream at this moment. */
  leaderTask(name: string, work: Work): BackgroundTask {
    const { committer, signal } = this.#parts;
    return this.#start(name, work, committer.leading || signal.aborted ? signal : AbortSignal.abort(standingBy()));
  }

  /** A task that works on the engine's own files, and so runs on every copy of the log. */
  replicaTask(name: string, work: Work): BackgroundTask {
    return this.#start(name, work, this.#parts.signal);
  }

  /** After the signal has aborted: resolves when no task is running. */
  async stopped(): Promise<void> {
    await Promise.all(this.#started.map((task) => task.stopped()));
  }

  #start(name: string, work: Work, signal: AbortSignal): BackgroundTask {
    const task = new BackgroundTask(this.#parts.clock, signal, work, (error) => this.#parts.failed(name, error));
    this.#started.push(task);
    return task;
  }
}
