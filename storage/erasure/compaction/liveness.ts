/** Which records a rewrite keeps. */
import type { Uses } from '../../engine/parts.js';
import { factKeyOf, fieldsOf } from '../../log/extensions.js';
import { RecordType, type RecordView } from '../../log/record.js';

type Parts = Uses<'state' | 'journal' | 'committer'>;

export const Fate = {
  Live: 0,
  /** A later record says why, and stays at least as long as this one does. */
  Dead: 1,
  /** It says nothing but that earlier records are dead, so it goes once they have all gone. */
  Tombstone: 2,
} as const;
export type Fate = (typeof Fate)[keyof typeof Fate];

/** Before it calls a record dead, it logs whatever only that record proves. */
export function fateOf(parts: Parts, record: RecordView): Fate {
  const { state } = parts;
  switch (record.type) {
    case RecordType.Message: {
      const head = state.topics.find(record);
      if (head && state.holds(head, record)) return Fate.Live;
      if (head && parts.committer.leading) keepId(parts, record);
      return Fate.Dead;
    }
    case RecordType.Topic:
      return state.topics.find(record)?.snapshotSequence === record.identity ? Fate.Live : Fate.Dead;
    case RecordType.Put: {
      const fact = state.facts.find(factKeyOf(record));
      if (fact?.sequence === record.identity) return Fate.Live;
      // A fact that has expired was the only thing hiding its key's earlier values.
      return !fact && record.offset > 0 ? Fate.Tombstone : Fate.Dead;
    }
    case RecordType.Session:
      return state.sessions.needs(record) ? Fate.Live : Fate.Dead;
    case RecordType.Drop:
    case RecordType.Remove:
    case RecordType.Delete:
      return Fate.Tombstone;
    case RecordType.Mark:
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
