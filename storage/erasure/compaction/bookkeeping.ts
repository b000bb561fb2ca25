/**
 * Tells the gateway's own dead records from those of something that was deleted or has expired. An upstream has to
 * remove only the latter by a deadline. When it does, it removes all that was dropped before them too.
 */

import type { Intent } from '../../api/partition.js';
import type { Uses } from '../../engine/parts.js';
import { factKeyOf } from '../../log/extensions.js';
import { CONTROL_PARTITION } from '../../log/layout.js';
import { RecordType, type RecordView } from '../../log/record.js';
import { parseFactKey } from '../../state/fact-keys.js';

type Parts = Uses<'log' | 'state'>;

/** In a data partition: groups' progress, and notes on their way to the control partition. */
const PASSING_SPACES = ['group', 'stalegroup', 'configured', 'corrected'];
/** These carry an intent under its number, in the control partition and in a data partition. */
const INTENT_SPACES = ['intent', 'tombstone'];
const DELETES_NOTHING: Intent['target']['kind'][] = ['review', 'group'];

export function isBookkeeping({ state, log }: Parts, record: RecordView): boolean {
  const { type } = record;
  if (type === RecordType.Topic) return state.topics.find(record) !== undefined;
  if (type === RecordType.Session || type === RecordType.Producers) return true;
  if (type !== RecordType.Put && type !== RecordType.Delete) return false;
  const key = factKeyOf(record);
  // A newer value has replaced it.
  if (type === RecordType.Put && state.facts.find(key)) return true;
  const { space } = parseFactKey(key);
  if (INTENT_SPACES.includes(space)) {
    return type === RecordType.Delete || DELETES_NOTHING.includes(JSON.parse(record.payload.toString()).target.kind);
  }
  return log.place.partition !== CONTROL_PARTITION && PASSING_SPACES.includes(space);
}
