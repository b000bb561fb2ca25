/** Decides whether a rewrite keeps a record, drops it, or drops it only after the records that it covers. */
import type { Uses } from '../../engine/parts.js';
import { factKeyOf, fieldsOf } from '../../log/extensions.js';
import { RecordType, type RecordView } from '../../log/record.js';
import { factKeyOfScheduled } from '../../state/schedule.js';
import { logPublished } from '../deletion/traffic.js';

type Parts = Uses<'state' | 'journal' | 'committer'>;

export const Fate = {
  Live: 0,
  /** A later record supersedes or deletes this one, and stays in the log at least as long. */
  Dead: 1,
  /** It says nothing but that earlier records are dead, so it goes once they have all gone. */
  Tombstone: 2,
} as const;
export type Fate = (typeof Fate)[keyof typeof Fate];

/**
 * A dead message may be the only evidence that its id was used, and that it was published. So this first logs that id
 * and its tenant's total, as facts.
 */
export function fateOf(parts: Parts, record: RecordView): Fate {
  const { state } = parts;
  switch (record.type) {
    case RecordType.Message: {
      const head = state.topics.find(record);
      if (head && state.holds(head, record)) return Fate.Live;
      if (head && parts.committer.leading) keepId(parts, record);
      if (parts.committer.leading && state.tallies.needs(record)) logPublished(parts, record.tenant);
      return Fate.Dead;
    }
    case RecordType.Topic:
      return state.topics.find(record)?.snapshotSequence === record.identity ? Fate.Live : Fate.Dead;
    case RecordType.Put: {
      const fact = state.facts.find(factKeyOf(record));
      if (fact?.sequence === record.identity) return Fate.Live;
      // An expired fact acts as a tombstone: without it, a replay would bring back the key's earlier values.
      return !fact && record.offset > 0 ? Fate.Tombstone : Fate.Dead;
    }
    case RecordType.Scheduled:
      return state.facts.find(factKeyOfScheduled(record)) ? Fate.Live : Fate.Dead;
    case RecordType.Session:
      return state.sessions.needs(record) ? Fate.Live : Fate.Dead;
    case RecordType.Producers:
      return state.producers.needs(record) ? Fate.Live : Fate.Dead;
    case RecordType.Drop:
    case RecordType.Remove:
    case RecordType.Delete:
      return Fate.Tombstone;
    case RecordType.Mark:
    case RecordType.Blank:
      return Fate.Dead;
    default:
      return Fate.Live;
  }
}

/** A retry of a removed message must still be a duplicate after a rebuild. */
function keepId({ state, journal }: Parts, record: RecordView): void {
  const fields = fieldsOf(record);
  if (fields?.id === undefined) return;
  const key = state.ids.keyOf(record.topicId, fields);
  const fact = state.facts.find(key);
  if (fact?.sequence === 0 && state.facts.get(key) === record.offset) {
    journal.putFact(key, record.offset, { expiresAt: fact.expiresAt, once: true });
  }
}
