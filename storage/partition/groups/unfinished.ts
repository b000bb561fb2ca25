/** What a group remembers of a topic that has unfinished messages behind the scan. It holds no name. */

import type { Alone, Cause, Isolation } from '../../api/groups.js';
import { bisect } from '../../platform/numbers.js';

/** A message with a history: it has failed, or was finished before an earlier one. */
export interface Status {
  sequence: number;
  attempts: number;
  cause: Cause | 'done';
  /** When it last failed, by `Progress.now`. */
  failedAt: number;
  /** The pause after that, or undefined to follow the group's backoff, whatever that is changed to. */
  delayMs: number | undefined;
  isolation: Isolation;
  /** Its number as a dead letter that is yet to be copied, or 0. */
  letter: number;
  /** The revision of the group that `review.ts` last found to want the message. It is not stored. */
  wantedBy?: number;
}

export interface Delivery {
  readonly topic: Unfinished;
  readonly sequence: number;
  readonly slot: number;
  /** Undefined once it is settled or superseded. */
  lease: Lease | undefined;
}

/** What one pull took. */
export interface Lease {
  readonly id: number;
  readonly holder: string | undefined;
  readonly isolation: Isolation;
  /** Whether its one open delivery gains an attempt if it times out. */
  alone: Alone;
  /** By slot. An entry is cleared when its delivery ends. */
  readonly deliveries: (Delivery | undefined)[];
  open: number;
  /** None of its topics times out before this. */
  checkAt: number;
}

const NONE: readonly never[] = [];

export class Unfinished {
  /** In order, and all of one lease. */
  held: readonly Delivery[] = NONE;
  /** When those time out or, while the topic waits for a retry, when that is due. */
  dueAt = 0;
  /** In order, and none below `from`. */
  statuses: readonly Status[] = NONE;
  /** Its place in a queue of retries, or -1. */
  retryIndex = -1;
  /** The fact that holds it, or -1 while none does. */
  chunk = -1;

  /**
   * The unfinished messages lie between the sequences `from` and `last`, both included. While the memtable holds a
   * message of the topic that the scan has passed, `last` is such a message, so an index walk can start from it.
   */
  constructor(
    readonly topicId: number,
    public from: number,
    public last: number,
    readonly tenant: number,
  ) {}

  statusAt(sequence: number): Status | undefined {
    return this.statuses.length === 0 ? undefined : this.statuses.find((status) => status.sequence === sequence);
  }

  setStatus(status: Status): void {
    const { statuses } = this;
    const index = bisect(statuses.length, (at) => statuses[at].sequence >= status.sequence);
    // Unlike an array that has grown, this has no spare room. There may be one for each of very many topics.
    this.statuses = statuses.toSpliced(index, statuses[index]?.sequence === status.sequence ? 1 : 0, status);
  }

  /** Forgets the deliveries that have ended. */
  dropEnded(): void {
    this.held = this.held.some(({ lease }) => lease) ? this.held.filter(({ lease }) => lease) : NONE;
  }

  get hasFailed(): boolean {
    return this.statuses.some(({ cause }) => cause !== 'done');
  }
}
