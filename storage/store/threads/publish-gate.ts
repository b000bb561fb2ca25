/**
 * Keeps a partition's batches in order after one fails. Its sender has later batches on their way by then. If one of
 * those were stored, the partition would take the failed batch's retry for a duplicate, and it would be lost.
 *
 * So each thread has a gate. A failure shuts the partition's gate, and the news of it shuts the main thread's. They
 * open again in that order, so the second opens only when every batch that the first refused has been answered.
 */
import { toStorageError } from '../../api/failures.js';
import type { Partition, PublishBatch, PublishResults } from '../../api/partition.js';

type Publish = Partition['publish'];

export class PublishGate {
  readonly #publish: Publish;
  #refusal: { error: unknown } | undefined;

  constructor(publish: Publish) {
    this.#publish = publish;
  }

  /** The partition's gate. It shuts, and calls `failed`, on a failure that the sender may retry. */
  static before(publish: Publish, failed: (error: unknown) => void): PublishGate {
    const shut = (error: unknown): never => {
      if (!gate.#refusal && toStorageError(error).retryable) {
        gate.#refusal = { error };
        failed(toStorageError(error));
      }
      throw error;
    };
    const gate: PublishGate = new PublishGate((batch) => publish(batch).catch(shut));
    return gate;
  }

  /** The gateway's own batches have no order to keep, and may use the room that is kept on a full disk. */
  readonly publish = (batch: PublishBatch): Promise<PublishResults> =>
    this.#refusal && !batch.internal ? Promise.reject(this.#refusal.error) : this.#publish(batch);

  shutUntil(error: unknown, otherOpened: Promise<void>): void {
    const refusal = { error };
    this.#refusal = refusal;
    const open = (): void => {
      if (this.#refusal === refusal) this.open();
    };
    otherOpened.then(open, open);
  }

  open(): void {
    this.#refusal = undefined;
  }
}
