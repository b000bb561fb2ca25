/**
 * Bounds the publishes that a thread has been sent and has not started. A thread takes calls in the order of their
 * arrival, so a flood would otherwise stand ahead of everybody else. Instead its sender waits in the main thread's
 * scheduler, where parties take turns.
 */
import type { PublishBatch } from '../../api/partition.js';
import type { StorageScheduler } from '../../api/scheduler.js';

/** About a millisecond of a thread's work. A draft counts for this many bytes beside its payload. */
const STEP_BYTES = 512 * 1024;
const DRAFT_BYTES = 512;
/** With fewer, the thread would stand idle while the next batch is being read. */
const MAX_STEPS = 2;

export class PublishBacklog {
  readonly #scheduler: Pick<StorageScheduler, 'holdBack'>;
  readonly #ping: () => Promise<void>;
  /** Each resolves when the thread has got through one more step. */
  readonly #steps: Promise<void>[] = [];
  #bytes = 0;

  constructor(scheduler: Pick<StorageScheduler, 'holdBack'>, ping: () => Promise<void>) {
    this.#scheduler = scheduler;
    this.#ping = ping;
  }

  sent({ drafts }: PublishBatch): void {
    let bytes = 0;
    for (const draft of drafts) bytes += DRAFT_BYTES + draft.payloadEnd - draft.payloadStart;
    this.#bytes += bytes;
    if (this.#bytes >= STEP_BYTES) {
      this.#bytes = 0;
      const done = (): void => void this.#steps.shift();
      this.#steps.push(this.#ping().then(done, done));
    }
    if (this.#steps.length > MAX_STEPS) this.#scheduler.holdBack(this.#steps[this.#steps.length - MAX_STEPS - 1]);
  }
}
