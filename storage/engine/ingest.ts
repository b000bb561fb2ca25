/** How an engine that stands by takes records from its upstream: staged and applied together, like a writer's. */
import { encodeFactKey } from '../log/extensions.js';
import { RecordType, RecordView } from '../log/record.js';
import { RecordBuffer } from '../log/record-buffer.js';
import type { Engine } from './engine.js';

/** Compaction upstream leaves gaps, and one commit's sequences must fit in one segment. */
const MAX_COMMIT_SPAN = 2 ** 24;

/** Passes over the records that the log already has. Resolves when the rest are durable. */
export async function ingest(engine: Engine, records: Buffer): Promise<void> {
  const { state, committer, journal } = engine;
  const record = new RecordView(records);
  while (record.start < records.length) {
    await engine.relieve();
    engine.signal.throwIfAborted();
    state.catalog.trim();
    const end = record.sequence + MAX_COMMIT_SPAN;
    const applyAll = (): void => {
      for (; record.start < records.length && record.sequence < end; record.start = record.end) {
        if (record.sequence > state.sequence) state.apply(committer.stageCopy(record), true);
      }
    };
    journal.atomically(() => state.catalog.together(applyAll));
    await committer.flush();
  }
}

/**
 * Moves the log on to a sequence whose record the upstream has dropped, so that it is never used again. A deletion
 * of no fact stands in for it.
 */
export function skipTo(engine: Engine, sequence: number): Promise<void> {
  const buffer = new RecordBuffer();
  const nowhere = { flags: 0, format: 0, tenant: 0, topicId: 0, offset: 0 };
  buffer.add({ ...nowhere, type: RecordType.Delete, sequence, time: engine.state.time }, undefined, encodeFactKey(''));
  return ingest(engine, buffer.bytes);
}
