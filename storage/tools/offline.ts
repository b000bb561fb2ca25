/** Opens a locked store's logs one at a time, with no gateway, and so with none of its settings or policies. */

import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { systemClock } from '../api/clock.js';
import { unsharedScheduler } from '../api/scheduler.js';
import { DEFAULT_STORE_SETTINGS as settings } from '../api/settings.js';
import { CHECKPOINT_FILE, CHECKPOINT_FILE_SUFFIXES } from '../catalog/schema.js';
import { createContext, type StoreContext } from '../engine/context.js';
import { keyedHashOf, type Manifest } from '../log/manifest.js';
import type { LogPlace } from '../log/segment.js';
import type { Disk } from '../platform/disk.js';
import { Space } from '../platform/space.js';

export async function withContext<T>(
  folder: string,
  manifest: Manifest,
  disk: Disk,
  work: (context: StoreContext) => Promise<T>,
): Promise<T> {
  // Whatever goes wrong here also rejects the work.
  const shared = { folder, disk, clock: systemClock, report: () => {} };
  const space = await Space.open({ ...shared, segmentBytes: settings.segmentBytes });
  const { id: storeId, partitions } = manifest;
  const keyedHash = keyedHashOf(manifest);
  const context = createContext({
    ...shared,
    settings,
    space,
    storeId,
    partitions,
    keyedHash,
    scheduler: unsharedScheduler,
    jobs: 'inline',
  });
  try {
    return await work(context);
  } finally {
    await context.jobs.close();
    context.files.close();
    await space.close();
  }
}

/** The next start rebuilds the checkpoint, and removes the runs that the old one listed. */
export async function removeCheckpoint({ disk, folder }: LogPlace): Promise<void> {
  if (disk.list(folder).length === 0) return;
  const path = disk.nativePath(join(folder, CHECKPOINT_FILE));
  for (const suffix of CHECKPOINT_FILE_SUFFIXES) rmSync(path + suffix, { force: true });
  await disk.syncFolder(folder);
}
