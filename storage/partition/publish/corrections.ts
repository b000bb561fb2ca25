/**
 * The deleting half of a correction, which is a message that replaces an earlier one of its topic.
 *
 * Invariant: one commit holds the correction, the removal of what it replaces, and a note of that removal. The note is
 * kept until the control partition has recorded it, which is how the removal reaches dead letters in other partitions,
 * and a store that is restored from an older backup. A note holds no name, so erasure need not look here.
 */

import { formatGeneration } from '../../../sdk/protocol/names.js';
import type { CorrectionNote, ReplacedOffsets } from '../../api/corrections.js';
import { unlessDamaged } from '../../api/failures.js';
import type { Draft } from '../../api/message.js';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import type { Lifetimes } from '../../erasure/deletion/lifetimes.js';
import { Column, type Entry } from '../../index/entry.js';
import { encodeFields, fieldsOf } from '../../log/extensions.js';
import { fromSortable, sortable } from '../../platform/numbers.js';
import { factKey } from '../../state/fact-keys.js';
import { countedBytes } from '../../state/topics.js';
import type { TopicView } from '../read/topic-view.js';

export interface CorrectionParts extends Uses<'log' | 'state' | 'journal' | 'committer'> {
  lifetimes: Lifetimes;
  view: Pick<TopicView, 'shows'>;
}

/** What decides whether a message can be replaced, and by what. */
export interface Version {
  publisher: string | undefined;
  /** The offset of its first version, which may be its own. */
  original: number;
  /** What it counts for in the tenant's quota. */
  bytes: number;
}

export interface StoredVersion extends Version {
  entry: Entry;
}

const SCOPE = factKey('corrected', 0);
/** A refused correction costs its sender a few bytes, so it must not make the partition read a large payload. */
const MAX_PAYLOAD_READ_BYTES = 4096;
const NOTES_PER_CALL = 256;
/** Bounds the record, and the intent, that the control partition makes of one call's notes. */
const OFFSETS_PER_CALL = 4096;

/** A draft's extensions. If it is a correction, `replaced` is the message that it names. */
export function extensionsOf({ options }: Draft, replaced: Version | undefined): Buffer {
  return encodeFields(replaced ? { ...options, original: replaced.original } : options);
}

export class Corrections {
  readonly #parts: CorrectionParts;
  /** What the batch that is being staged has replaced so far, by topic id and offset. A batch has one author. */
  #removed = new Map<number, { name: string; entries: Map<number, Entry> }>();
  #author: CorrectionNote['author'];

  constructor(parts: CorrectionParts) {
    this.#parts = parts;
  }

  /**
   * Logs what has expired in the topics that a batch corrects, since that cannot be replaced. Call it before any of the
   * batch is tried or staged: a later expiry could refuse a correction that the batch's trial had accepted.
   * Returns the hashes of those topics, if there are any.
   */
  expireFirst(tenant: number, drafts: readonly Draft[]): Set<number> | undefined {
    const { state, lifetimes } = this.#parts;
    let hashes: Set<number> | undefined;
    for (const draft of drafts) {
      if (draft.refused || draft.options?.replaces === undefined) continue;
      lifetimes.forReading(state.catalog.find(tenant, draft.topicBytes, draft.topicStart, draft.topicEnd));
      hashes = (hashes ?? new Set<number>()).add(draft.hash);
    }
    return hashes;
  }

  /** The message at an offset, durable or not. Undefined if it is deleted, expired, replaced or damaged. */
  find(head: Head | undefined, offset: number): StoredVersion | undefined {
    const { state, log, committer, view } = this.#parts;
    if (!head || this.#removed.get(head.topicId)?.entries.has(offset)) return undefined;
    let entry: Entry | undefined;
    state.index.walk({ topic: head, column: Column.Offset, from: offset }, (found) => {
      if (found.offset === offset && state.holdsEntry(head, found)) entry = found;
      return false;
    });
    if (!entry) return undefined;
    const { sequence } = entry;
    const record =
      sequence > log.sequence
        ? committer.findStaged(sequence)
        : unlessDamaged(() => log.segmentOf(sequence).readRecord(sequence, MAX_PAYLOAD_READ_BYTES), undefined);
    const fields = record && unlessDamaged(() => view.shows(head, record) && (fieldsOf(record) ?? {}), false);
    if (!fields) return undefined;
    const { publisher, original = offset } = fields;
    return { entry, publisher, original, bytes: countedBytes(head, entry) };
  }

  /** Call it when a correction has been staged, and `stage` before the turn ends. */
  remove(head: Head, { entry }: StoredVersion, correction: Draft): void {
    const topic = this.#removed.get(head.topicId) ?? { name: head.name, entries: new Map() };
    this.#removed.set(head.topicId, topic);
    topic.entries.set(entry.offset, entry);
    this.#author = correction.options?.corrector?.author;
  }

  /** Stages the removal of all that a batch has replaced, with a few records for each topic, and one note. */
  stage(tenant: number): void {
    if (this.#removed.size === 0) return;
    const { state, journal, committer, log } = this.#parts;
    const offsets: ReplacedOffsets = {};
    const removed = this.#removed;
    this.#removed = new Map();
    for (const [topicId, { name, entries }] of removed) {
      offsets[formatGeneration(log.place.partition, topicId)] = [...entries.keys()];
      const head = state.catalog.named(tenant, name);
      if (head?.topicId !== topicId) continue;
      for (const { sequence } of entries.values())
        committer.afterCommit(state.holes.showUntil(sequence, state.sequence));
      journal.removeMessages(head, [...entries.values()]);
    }
    stageNote(this.#parts, { tenant, author: this.#author, offsets });
  }
}

/** Call it in the commit that removes what the note names. */
export function stageNote(
  { state, journal }: Uses<'state' | 'journal'>,
  note: Omit<CorrectionNote, 'number' | 'at'>,
): void {
  journal.putFact(SCOPE + sortable(state.sequence + 1), { ...note, at: journal.now() });
}

export function listCorrections(
  { state, log }: Uses<'log' | 'state'>,
  after: number,
): { notes: CorrectionNote[]; more: boolean } {
  const range = { after: sortable(after), before: sortable(log.sequence + 1), limit: NOTES_PER_CALL };
  const found = state.facts.list<Omit<CorrectionNote, 'number'>>(SCOPE, range);
  const notes: CorrectionNote[] = [];
  let offsets = 0;
  for (const { key, value } of found) {
    if (offsets >= OFFSETS_PER_CALL) break;
    notes.push({ ...value, number: fromSortable(key) });
    offsets += Object.values(value.offsets).flat().length;
  }
  return { notes, more: notes.length < found.length || found.length === NOTES_PER_CALL };
}

export function forgetCorrections(parts: Uses<'state' | 'journal' | 'committer'>, through: number): Promise<void> {
  const notes = parts.state.facts.list(SCOPE, { before: sortable(through + 1), limit: NOTES_PER_CALL });
  for (const { key } of notes) parts.journal.deleteFact(SCOPE + key);
  return parts.committer.flush();
}

/** The note that a fact holds, if it is one. */
export function correctionIn(key: string, json: Buffer): CorrectionNote | undefined {
  if (!key.startsWith(SCOPE)) return undefined;
  return { ...JSON.parse(json.toString()), number: fromSortable(key.slice(SCOPE.length)) };
}
