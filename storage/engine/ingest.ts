/** How an engine that stands by takes records from its upstream: staged and applied together, like a writer's. */
import { encodeFactKey } from '../log/extensions.js';
import { RecordType, RecordView } from '../log/record.js';
import { RecordBuffer } from '../log/record-buffer.js';
import type { Uses } from './parts.js';

type Parts = Uses<'state' | 'journal' | 'committer' | 'flow' | 'signal'>;

/** Compaction upstream leaves gaps, and one commit's sequences must fit in one segment. */
const MAX_COMMIT_SPAN = 2 ** 24;

/** Passes over the records that the log already has. Resolves when the rest are durable. */
export async function ingest(parts: Parts, records: Buffer): Promise<void> {
  const { state, committer, journal } = parts;
  const record = new RecordView(records);
  while (record.start < records.length) {
    await parts.flow.waitForCapacity();
    parts.signal.throwIfAborted();
    state.catalog.trim();
    const end = record.sequence + MAX_COMMIT_SPAN;
    const applyAll = (): void => {
      for (; record.start < records.length && record.sequence < end; record.start = record.end) {
        if (record.sequence > state.sequence) state.apply(committer.stageCopy(record), true);
      }
    };
    journal.atomically(applyAll);
    await committer.flush();
  }
}

/**
 * Moves the log on to a sequence whose record the upstream has dropped, so that it is never used again. A deletion
 * of no fact stands in for it.
 */
export function skipTo(parts: Parts, sequence: number): Promise<void> {
  const buffer = new RecordBuffer();
  const nowhere = { flags: 0, format: 0, tenant: 0, topicId: 0, offset: 0 };
  buffer.add({ ...nowhere, type: RecordType.Delete, sequence, time: parts.state.time }, undefined, encodeFactKey(''));
  return ingest(parts, buffer.bytes);
}
