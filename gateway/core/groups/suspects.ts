/**
 * What this node knows of a group's suspects, the messages that a worker held when it timed out or disconnected.
 * `storage/api/groups.ts` says how they are kept apart.
 *
 * Invariant: while there is other work, suspects are at most half of the messages delivered, and one that has already
 * been blamed is followed by an ordinary pull. So no number of them can starve the rest.
 */
import { Isolation, type SuspectNotice } from '../../../storage/api/groups.js';

export class Suspects {
  /** Whether a pull with no connection is taking a suspect that needs a worker of its own. */
  reserving = false;
  /** For each isolation, the partitions whose last answer said that such a suspect was due. */
  readonly #due = new Map<Isolation, Set<number>>([
    [Isolation.OwnPull, new Set()],
    [Isolation.OwnWorker, new Set()],
  ]);
  /** How many suspects may be delivered before the next ordinary pull. */
  #credit = 1;

  get anyDue(): boolean {
    return [...this.#due.values()].some(({ size }) => size > 0);
  }

  note(partition: number, { suspectsDue }: SuspectNotice): void {
    for (const [isolation, partitions] of this.#due) {
      if (suspectsDue.includes(isolation)) partitions.add(partition);
      else partitions.delete(partition);
    }
  }

  /** Whether the next pull should ask for a suspect with this isolation. */
  isNext(isolation: Isolation): boolean {
    return this.#credit > 0 && (this.#due.get(isolation)?.size ?? 0) > 0;
  }

  /** The partition to ask. If its answer says that it has more, it goes behind the others. */
  takePartition(isolation: Isolation): number | undefined {
    const [partition] = this.#due.get(isolation) ?? [];
    this.#due.get(isolation)?.delete(partition);
    return partition;
  }

  deliveredSuspect(attempt: number): void {
    this.#credit = attempt > 1 ? 0 : this.#credit - 1;
  }

  deliveredOrdinary(messages: number): void {
    this.#credit = Math.max(this.#credit, messages, 1);
  }
}
