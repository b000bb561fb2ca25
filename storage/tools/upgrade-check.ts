/**
 * An upgrade rebuilds each checkpoint from its log. If the log has lost records, the old checkpoint is all that knows
 * their offsets and deletions, and only the release that wrote it can use it to repair the log.
 */
import { basename, join } from 'node:path';
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import { CHECKPOINT_FILE } from '../catalog/schema.js';
import { readManifest } from '../log/manifest.js';
import type { LogPlace } from '../log/segment.js';
import type { Disk } from '../platform/disk.js';
import { logPlaces } from './folder.js';
import { inspectLog, losesRecords } from './inspect-log.js';
import { oldCheckpointSequence } from './old-checkpoint.js';
import { PinnedLog } from './pinned-log.js';

/** The folder must be locked. A cluster node's copy is let through, because Kafka still has its records. */
export function refuseLossyUpgrade(disk: Disk, folder: string): void {
  const manifest = readManifest(disk, folder);
  if (manifest?.format !== 1 || manifest.node) return;
  for (const place of logPlaces(disk, folder, manifest)) {
    const reached = oldCheckpointSequence(disk.nativePath(join(place.folder, CHECKPOINT_FILE)));
    if (reached === 0 || holdsAllThrough(place, reached)) continue;
    const name = basename(place.folder);
    throw new TopicmuxError(
      'data_corrupt',
      `The log ${name} has lost records, and an upgrade would forget their offsets and deletions. ` +
        `Run "topicmux repair" with the earlier release first, or remove ${name}/${CHECKPOINT_FILE} to go on without them.`,
    );
  }
}

/** A rebuild copes with a damaged record that can still be told. */
function holdsAllThrough(place: LogPlace, reached: number): boolean {
  const log = new PinnedLog(place);
  try {
    const { harms, sequence } = inspectLog(log, { scanned() {} });
    return sequence >= reached && !harms.some((harm) => losesRecords(harm) && !harm.single && harm.after < reached);
  } finally {
    log.close();
  }
}
