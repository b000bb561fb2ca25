/**
 * Finds a many-topic read's messages through the index instead of by scanning, so that a small tenant or a narrow
 * pattern does not pay for the rest of the log.
 */
import { covers, hasWildcard, literalPrefix } from '../../../sdk/protocol/names.js';
import { corruptRecord } from '../../api/failures.js';
import type { ManyRead } from '../../api/partition.js';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import { Column } from '../../index/entry.js';
import type { TopicView } from './topic-view.js';

interface Parts extends Uses<'log' | 'state' | 'flow'> {
  view: TopicView;
}

/** For the sequences above `after` and up to `through`. */
export interface ReadPlan {
  after: number;
  through: number;
  /** In order, and perhaps with repeats and dead ones. Undefined when scanning is cheaper. */
  sequences: Float64Array | undefined;
}

/** Looking a topic up in the index costs about as much as scanning this many records. */
export const RECORDS_PER_TOPIC = 32;
const TOPICS_PER_SLICE = 128;
/** A plan costs a look-up for each topic, so it holds more sequences the more topics it has, between these bounds. */
const MIN_PLAN_SEQUENCES = 4096;
const MAX_PLAN_SEQUENCES = 2 ** 17;

export class PlanBuilder {
  readonly #parts: Parts;
  readonly #request: ManyRead;
  #through: number;
  #sequences: number[] = [];
  #topics = 0;

  /** With `request.newest`, the plan ends where that does. */
  constructor(parts: Parts, request: ManyRead) {
    const { log, state } = parts;
    const { after, newest } = request;
    this.#parts = parts;
    this.#request = request;
    this.#through = Math.min(log.sequence, newest?.through ?? Infinity);
    const loss = state.losses.find(({ before }) => before > after + 1);
    if (loss && loss.after <= after) throw corruptRecord(loss.file, loss.position);
    if (loss) this.#through = Math.min(this.#through, loss.after);
  }

  /** Unless `forced`, it gives up once it has cost as much as the scan would. */
  async build(forced: boolean): Promise<ReadPlan> {
    const { state, flow } = this.#parts;
    const { catalog } = state;
    const { tenant, topics, after } = this.#request;
    const end = this.#through;
    const names = topics.filter((topic) => !hasWildcard(topic));
    for (let first = 0; first < names.length; first += TOPICS_PER_SLICE) {
      await flow.read(tenant, () => {
        for (const name of names.slice(first, first + TOPICS_PER_SLICE)) this.#add(catalog.named(tenant, name));
      });
    }
    let listed = 0;
    for (const pattern of topics.filter(hasWildcard)) {
      let next: string | undefined;
      do {
        if (!forced && listed * RECORDS_PER_TOPIC > end - after) return { after, through: end, sequences: undefined };
        const range = { prefix: literalPrefix(pattern), after: next, limit: TOPICS_PER_SLICE };
        next = await flow.read(tenant, () => {
          const page = catalog.list(tenant, range);
          for (const head of page.heads) if (covers(pattern, head.name)) this.#add(head);
          listed += page.heads.length;
          return page.next;
        });
      } while (next !== undefined);
    }
    return { after, through: this.#through, sequences: Float64Array.from(this.#sequences).sort() };
  }

  #add(head: Head | undefined): void {
    const { state } = this.#parts;
    const { after, newest } = this.#request;
    if (!head || head.messages === 0 || head.lastSequence <= after || head.topicId > this.#through) return;
    this.#topics++;
    if (!newest) {
      state.index.walk({ topic: head, column: Column.Sequence, from: after + 1 }, ({ sequence }) =>
        this.#keep(sequence),
      );
      return;
    }
    let wanted = newest.count;
    state.index.walk({ topic: head, column: Column.Sequence, from: newest.through + 1, backwards: true }, (entry) => {
      if (entry.sequence <= after || entry.offset < head.firstOffset) return false;
      if (!this.#parts.view.showsEntry(head, entry)) return true;
      this.#keep(entry.sequence);
      return --wanted > 0;
    });
  }

  /** When there are too many, the plan keeps the earlier half and ends there. */
  #keep(sequence: number): boolean {
    if (sequence > this.#through) return false;
    const size = Math.min(MIN_PLAN_SEQUENCES + this.#topics * RECORDS_PER_TOPIC, MAX_PLAN_SEQUENCES);
    if (this.#sequences.push(sequence) < 2 * size) return true;
    this.#sequences = Array.from(Float64Array.from(this.#sequences).sort().subarray(0, size));
    this.#through = this.#sequences[size - 1];
    return true;
  }
}
