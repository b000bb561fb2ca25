/** The data folder: a manifest, and a folder for each partition's log and checkpoint. */
import { dirname, join, resolve } from 'node:path';
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import type { Disk } from '../platform/disk.js';
import type { FilePool } from '../platform/files.js';
import type { BlockCache } from '../platform/table.js';
import { createSegment } from './log.js';
import { MANIFEST_FILE, type Manifest, writeManifest } from './manifest.js';
import { type LogPlace, parseSegmentName } from './segment.js';
import { SEGMENT_HEADER_BYTES } from './segment-header.js';

export const CONTROL_PARTITION = 0xffff;

export const LOG_FOLDER = /^(control|partition-\d\d)$/;

export interface StorePlace {
  folder: string;
  storeId: string;
  disk: Disk;
  files: FilePool;
  cache: BlockCache;
}

export function logFolder(folder: string, partition: number): string {
  const name = partition === CONTROL_PARTITION ? 'control' : `partition-${String(partition).padStart(2, '0')}`;
  return join(folder, name);
}

export function placeOf({ folder, storeId, disk, files, cache }: StorePlace, partition: number): LogPlace {
  return { folder: logFolder(folder, partition), storeId, partition, disk, files, cache };
}

/** The control partition's number, and then each data partition's. */
export function partitionNumbers(partitions: number): number[] {
  return [CONTROL_PARTITION, ...Array.from({ length: partitions }, (_, index) => index)];
}

/** Makes an empty log. Its folder's name is durable once the caller has synced the data folder. */
export async function createLog(place: LogPlace): Promise<void> {
  place.disk.makeFolder(place.folder);
  await createSegment(place, 1);
}

/**
 * Makes a store in a folder that has no manifest, unless it holds records. An unfinished attempt is overwritten. A
 * cluster's node begins with the control log alone.
 */
export async function createStore(store: StorePlace, manifest: Manifest): Promise<void> {
  const { disk, folder } = store;
  refuseLostManifest(disk, folder);
  for (const partition of partitionNumbers(manifest.node ? 0 : manifest.partitions)) {
    await createLog(placeOf(store, partition));
  }
  await disk.syncFolder(folder);
  await syncParent(disk, folder);
  await writeManifest(disk, folder, manifest);
}

/** Makes a new folder's own name durable. Its parent may be one that we can enter but not read. */
export async function syncParent(disk: Disk, folder: string): Promise<void> {
  await disk.syncFolder(dirname(resolve(folder))).catch((error) => {
    if (error?.code !== 'EACCES') throw error;
  });
}

/** For a folder without a manifest. */
export function refuseLostManifest(disk: Disk, folder: string): void {
  for (const name of disk.list(folder).filter((entry) => LOG_FOLDER.test(entry))) {
    if (!holdsRecords(disk, join(folder, name))) continue;
    const message = `The manifest ${join(folder, MANIFEST_FILE)} is missing, but the folder holds data.`;
    throw new TopicmuxError('data_corrupt', `${message} Copy it back from a backup.`);
  }
}

function holdsRecords(disk: Disk, folder: string): boolean {
  return disk.list(folder).some((name) => {
    const range = parseSegmentName(name);
    if (!range) return false;
    const file = disk.open(join(folder, name), 'read');
    const size = file.size();
    void file.close();
    return range.base > 1 || range.end < Infinity || size > SEGMENT_HEADER_BYTES;
  });
}
