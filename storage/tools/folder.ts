/** What the tools share: a data folder as they see it, and copying in and out of one. */
import { crc32 } from 'node:zlib';
import { quote, TopicmuxError } from '../../sdk/protocol/errors.js';
import { partitionNumbers, placeOf, refuseLostManifest } from '../log/layout.js';
import { type Manifest, readManifest } from '../log/manifest.js';
import { type LogPlace, parseSegmentName } from '../log/segment.js';
import type { Disk, DiskFile } from '../platform/disk.js';
import { createFile, FilePool, writeFully } from '../platform/files.js';
import { BlockCache } from '../platform/table.js';

export interface ToolOptions {
  disk: Disk;
  /** `share` runs from 0 to 1 within each step. */
  progress(step: string, share: number): void;
  /** The log's folder that takes the copy of a checkpoint under inspection, if not the checkpoint's own. */
  scratch?: string;
}

export interface FileSum {
  bytes: number;
  checksum: number;
}

/** Nothing here knows whether Kafka still holds all that a node's folder does. */
export const REBUILD_REMEDY =
  'Start the node with a new --data, and keep this folder until it is ready. If Kafka has lost the topic, run "topicmux recover".';

const CHUNK_BYTES = 2 ** 20;

/** The manifest of a folder that must already hold a store. */
export function requireManifest(disk: Disk, folder: string, remedy = 'Name its folder with --data.'): Manifest {
  const manifest = readManifest(disk, folder);
  if (manifest) return manifest;
  refuseLostManifest(disk, folder);
  throw new TopicmuxError('not_found', `There is no topicmux data in ${quote(folder)}. ${remedy}`);
}

export function refuseClusterCopy(folder: string, manifest: Manifest): void {
  if (!manifest.node) return;
  const remedy = `Back up Kafka itself. If this copy is damaged: ${REBUILD_REMEDY}`;
  throw new TopicmuxError('invalid_request', `${quote(folder)} is a cluster node's copy of Kafka. ${remedy}`);
}

/**
 * The control log's place, and then each data partition's, of those that a cluster's node holds. They share one pool of
 * files, which the caller closes.
 */
export function logPlaces(disk: Disk, folder: string, manifest: Manifest): LogPlace[] {
  const store = { folder, storeId: manifest.id, disk, files: new FilePool(disk), cache: new BlockCache() };
  const [control, ...data] = partitionNumbers(manifest.partitions).map((partition) => placeOf(store, partition));
  return [control, ...data.filter((place) => !manifest.node || disk.list(place.folder).some(parseSegmentName))];
}

/** Reports the progress of one step, as bytes of it are done. */
export function meter({ progress }: ToolOptions, step: string, totalBytes: number): (bytes: number) => void {
  let doneBytes = 0;
  return (bytes) => {
    doneBytes += bytes;
    progress(step, doneBytes / Math.max(totalBytes, 1));
  };
}

/** Reads up to `limit` bytes, and hands each chunk on. */
export async function sumFile(
  file: DiskFile,
  limit: number,
  each: (chunk: Buffer, position: number) => void | Promise<void>,
): Promise<FileSum> {
  const buffer = Buffer.allocUnsafeSlow(Math.min(CHUNK_BYTES, limit));
  const sum = { bytes: 0, checksum: 0 };
  while (sum.bytes < limit) {
    const chunk = buffer.subarray(0, file.read(buffer.subarray(0, limit - sum.bytes), sum.bytes));
    if (chunk.length === 0) break;
    sum.checksum = crc32(chunk, sum.checksum);
    await each(chunk, sum.bytes);
    sum.bytes += chunk.length;
  }
  return sum;
}

/** The copy's bytes are durable afterwards, and its name once the caller has synced the folder. */
export function copyFile(
  disk: Disk,
  source: { file: DiskFile; bytes: number },
  path: string,
  copied: (bytes: number) => void = () => {},
): Promise<FileSum> {
  return createFile(disk, path, (copy) =>
    sumFile(source.file, source.bytes, async (chunk, position) => {
      await writeFully(copy, chunk, position);
      copied(chunk.length);
    }),
  );
}

export async function withFile<T>(
  disk: Disk,
  path: string,
  use: (source: { file: DiskFile; bytes: number }) => Promise<T>,
): Promise<T> {
  const file = disk.open(path, 'read');
  try {
    return await use({ file, bytes: file.size() });
  } finally {
    await file.close();
  }
}
