/**
 * Gives a group its dead letters again, in the partition that has its dead-letter topic. Nothing is published, so no
 * other group or reader gets anything: the letters only join this group's unfinished work, as `redriven.ts` says.
 *
 * Invariant: a letter is redriven at most once in an epoch. The commit that queues it also notes that: by raising the
 * topic's floor, below which no letter is left to redrive, or else by a fact for that letter.
 */
import { atOrigin, isLetterOf } from '../../api/dead-letters.js';
import type { Redrive, Redrove } from '../../api/groups.js';
import type { StoredMessage } from '../../api/message.js';
import { PatternTrie } from '../../api/pattern-trie.js';
import { READ_SLICE_MS } from '../../api/scheduler.js';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import { BEHIND } from '../../erasure/deletion/lifetimes.js';
import { Column } from '../../index/entry.js';
import { LoggedMessage } from '../../log/logged-message.js';
import { sortable } from '../../platform/numbers.js';
import { RecordFetcher } from '../read/record-fetcher.js';
import type { BacklogParts } from './backlog.js';
import { redrivenKey } from './keys.js';
import type { LoadedGroup } from './loaded-group.js';
import { Redriven, redrivenId } from './redriven.js';
import type { ScanParts } from './tenant-scan.js';

type Parts = BacklogParts & Pick<ScanParts, 'room'> & Uses<'journal' | 'clock' | 'keyedHash'>;

/** A letter of this group that has not been redriven. `id` is that of its queue, if the request selects it. */
interface Candidate {
  offset: number;
  sequence: number;
  id: number | undefined;
}

const LETTERS_PER_SLICE = 512;

/** One slice of a redrive. It stages its changes, and the caller flushes. */
export class RedriveSlice {
  readonly #parts: Parts;
  readonly #group: LoadedGroup;
  readonly #request: Redrive;

  constructor(parts: Parts, group: LoadedGroup, request: Redrive) {
    this.#parts = parts;
    this.#group = group;
    this.#request = request;
  }

  run(): Redrove | typeof BEHIND {
    const { state, view, journal } = this.#parts;
    const { spec, closed } = this.#group;
    const { tenant, resume } = this.#request;
    const topic = closed ? undefined : spec.deadLetter;
    const head = topic === undefined ? undefined : view.visible(state.catalog.named(tenant, topic));
    if (head === BEHIND) return BEHIND;
    if (!head || (resume && resume.topicId !== head.topicId)) return { redriven: 0 };
    const scope = redrivenKey(spec, tenant, head.topicId);
    const floor = Math.max(state.facts.get<number>(scope) ?? 0, head.firstOffset);
    const start = Math.max(floor, resume?.offset ?? 0);
    // What fails again during the redrive lies beyond this end, so the redrive cannot go on for ever.
    const end = resume?.end ?? view.stateOf(head).nextOffset;
    const { candidates, reached } = this.#read(head, scope, start, end);
    return journal.atomically(() => {
      const queued = this.#enqueue(candidates);
      const left = candidates.find((candidate) => !queued.has(candidate));
      const raised = start === floor ? (left?.offset ?? reached) : floor;
      for (const { offset } of queued) if (offset >= raised) journal.putFact(`${scope}/${sortable(offset)}`, true);
      if (raised > floor) journal.putFact(scope, raised);
      const passed = state.facts.list(`${scope}/`, { before: sortable(raised), limit: 2 * LETTERS_PER_SLICE });
      for (const { key } of passed) journal.deleteFact(`${scope}/${key}`);
      this.#group.progress.save();
      const full = candidates.some((candidate) => candidate.id !== undefined && !queued.has(candidate));
      const next = full || reached >= end ? undefined : { topicId: head.topicId, offset: reached, end };
      return { redriven: queued.size, full, resume: next };
    });
  }

  /** It changes nothing, so a damaged record fails the slice cleanly. */
  #read(head: Head, scope: string, start: number, end: number): { candidates: Candidate[]; reached: number } {
    const { state, view, log, clock } = this.#parts;
    const { tenant, name } = this.#request;
    const selects = this.#selector();
    const fetcher = new RecordFetcher(log);
    const endMs = clock.monotonic() + READ_SLICE_MS;
    const candidates: Candidate[] = [];
    let reached = end;
    let visits = 0;
    state.index.walk({ topic: head, column: Column.Offset, from: start }, (entry) => {
      const { offset, sequence } = entry;
      if (offset >= end) return false;
      if (visits++ === LETTERS_PER_SLICE || (visits > 1 && clock.monotonic() > endMs)) {
        reached = offset;
        return false;
      }
      const record = state.holds(head, entry) ? fetcher.fetch(sequence, entry.bytes) : undefined;
      const letter = record && view.shows(head, record) && new LoggedMessage(log.place.partition, record);
      if (!letter || !isLetterOf(letter, { tenant: this.#group.spec.tenant, name })) return true;
      if (state.facts.find(`${scope}/${sortable(offset)}`)) return true;
      const original = atOrigin(letter);
      const id = selects(original) ? redrivenId(this.#parts, tenant, original.topic) : undefined;
      candidates.push({ offset, sequence, id });
      return true;
    });
    return { candidates, reached };
  }

  #selector(): (message: StoredMessage) => boolean {
    const { topics, filter } = this.#request;
    const patterns = topics && PatternTrie.of(topics);
    const matches = filter === undefined ? undefined : this.#parts.state.config.rules.compileFilter?.(filter);
    return (message) =>
      this.#group.patterns.matches(message.topic) &&
      (!patterns || patterns.matches(message.topic)) &&
      (filter === undefined || matches?.(message) === true);
  }

  /** Queues the selected letters in order, until the group has no room for another topic. */
  #enqueue(candidates: Candidate[]): Set<Candidate> {
    const group = this.#group;
    const { progress } = group;
    const { tenant } = this.#request;
    const queued = new Set<Candidate>();
    for (const candidate of candidates) {
      const { id, sequence } = candidate;
      if (id === undefined) continue;
      let queue = progress.ledger.topics.get(id) as Redriven | undefined;
      if (!queue) {
        if (!group.mayOpen(tenant, this.#parts.room(group))) break;
        queue = new Redriven(this.#parts, group.spec, tenant, id, sequence);
        progress.ledger.add(queue);
      }
      queue.enqueue(sequence);
      progress.ledger.changed(queue);
      progress.schedule(queue);
      queued.add(candidate);
    }
    return queued;
  }
}
