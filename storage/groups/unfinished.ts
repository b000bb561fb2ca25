/** What a group remembers of a topic that has unfinished messages behind the scan. It holds no name. */
import type { Cause } from './api.js';

/** A message with a history: it has failed, or was finished before an earlier one. */
export interface Mark {
  sequence: number;
  attempts: number;
  cause: Cause | 'done';
  retryAt: number;
  /** Its number as a dead letter that is yet to be copied, or 0. */
  letter: number;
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
  /** By slot. An entry is cleared when its delivery ends. */
  readonly deliveries: (Delivery | undefined)[];
  open: number;
  /** None of its topics times out before this. */
  checkAt: number;
}

/** A topic's place among the retries. It counts only while the topic still points at it. */
export interface Retry {
  readonly topic: Unfinished;
  readonly at: number;
}

const NONE: readonly never[] = [];

export class Unfinished {
  /** In order, and all of one lease. */
  held: readonly Delivery[] = NONE;
  /** When those time out. */
  deadline = 0;
  /** In order, and none below `from`. */
  marks: readonly Mark[] = NONE;
  retry: Retry | undefined = undefined;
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
  ) {}

  markAt(sequence: number): Mark | undefined {
    return this.marks.length === 0 ? undefined : this.marks.find((mark) => mark.sequence === sequence);
  }

  setMark(mark: Mark): void {
    const others = this.marks.filter(({ sequence }) => sequence !== mark.sequence);
    this.marks = [...others, mark].sort((one, other) => one.sequence - other.sequence);
  }

  get hasFailed(): boolean {
    return this.marks.some(({ cause }) => cause !== 'done');
  }
}
