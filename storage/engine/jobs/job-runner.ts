import { Worker } from 'node:worker_threads';
import type { Disk } from '../../platform/disk.js';
import { type JobInput, type JobName, type JobOutput, type JobReply, runJob } from './jobs.js';

/** Its jobs keep their data in buffers, so a small young generation only makes it free those sooner. */
const WORKER_LIMITS = { maxYoungGenerationSizeMb: 4 };

/** Runs jobs in one thread, started when first needed, or inline on the given disk. */
export class JobRunner {
  readonly #inlineDisk: Disk | undefined;
  readonly #waiting = new Map<number, { resolve(output: unknown): void; reject(error: unknown): void }>();
  #worker: Worker | undefined;
  #nextId = 0;

  constructor(disk: Disk, mode: 'worker' | 'inline') {
    this.#inlineDisk = mode === 'worker' ? undefined : disk;
  }

  /** Whether the thread is at work. */
  get busy(): boolean {
    return this.#waiting.size > 0;
  }

  run<Name extends JobName>(name: Name, input: JobInput<Name>): Promise<JobOutput<Name>> {
    const output = this.#inlineDisk ? runJob(this.#inlineDisk, name, input) : this.#send(name, input);
    return output as Promise<JobOutput<Name>>;
  }

  async close(): Promise<void> {
    await this.#worker?.terminate();
  }

  #send(name: JobName, input: unknown): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const id = this.#nextId++;
      this.#worker ??= this.#start();
      this.#worker.postMessage({ id, name, input });
      this.#waiting.set(id, { resolve, reject });
    });
  }

  #start(): Worker {
    // The parent's own flags, such as --input-type, may make no sense in a thread.
    const worker = new Worker(new URL('./worker.js', import.meta.url), { execArgv: [], resourceLimits: WORKER_LIMITS });
    let cause: unknown;
    worker.on('message', ({ id, output, error }: JobReply) => {
      const handlers = this.#waiting.get(id);
      this.#waiting.delete(id);
      if (error) handlers?.reject(Object.assign(new Error(error.message), { code: error.code }));
      else handlers?.resolve(output);
    });
    worker.on('error', (error) => {
      cause = error;
    });
    worker.on('exit', () => {
      this.#worker = undefined;
      for (const { reject } of this.#waiting.values()) reject(cause ?? new Error('The storage thread has stopped'));
      this.#waiting.clear();
    });
    return worker;
  }
}
