/** Finds, in records that another node wrote, the deletions that live subscribers must hear of. */

import { factKeyOf } from '../../log/extensions.js';
import { Flag, RecordType, RecordView } from '../../log/record.js';
import type { Tombstone } from './tenant-tombstones.js';
import { TOMBSTONE_SCOPE } from './tombstones.js';

export function findRemovals(
  records: Buffer,
  removed: (tenant: number, topic: string | undefined, ending?: readonly string[]) => void,
): void {
  for (const record = new RecordView(records); record.start < records.length; record.start = record.end) {
    const { type } = record;
    if (type === RecordType.Message || record.flags & Flag.Second) continue;
    // A topic record's offset is the deletion that caused it, or 0.
    if (type === RecordType.Drop || (type === RecordType.Topic && record.offset > 0)) {
      removed(record.tenant, record.name);
    } else if (type === RecordType.Put && factKeyOf(record).startsWith(TOMBSTONE_SCOPE)) {
      const { tenant, target } = JSON.parse(record.payload.toString()) as Tombstone;
      if (target.kind === 'tenant') removed(tenant, undefined);
      else if (target.kind === 'topic') removed(tenant, undefined, [target.topic]);
      else if (target.kind !== 'review') removed(tenant, undefined, target.kind === 'pattern' ? [target.pattern] : []);
    }
  }
}
