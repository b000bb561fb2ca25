/** What is fixed when a data folder is made. Its file is written last, so a folder that has one is whole. */
import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { TopicmuxError } from '../sdk/protocol/errors.js';
import type { Disk } from './disk.js';
import { readWholeFile, writeFileAtomically } from './files.js';
import { newerFormat } from './log/extensions.js';
import { FORMAT_VERSION } from './log/segment-header.js';
import { TOPIC_HASH_NAME } from './topic-hash.js';

export const MANIFEST_FILE = 'manifest.json';

export interface Manifest {
  format: number;
  /** 32 hexadecimal digits. */
  id: string;
  partitions: number;
  topicHash: string;
  /** Keys the hashes of ids, keys and publishers, and signs tokens. In base64url. */
  secret: string;
  /** Sequences above `after` and up to `through` were lost when this store was restored from a backup. */
  rollbacks: { partition: number; after: number; through: number }[];
  /** In a cluster node's folder, which is only a copy of Kafka: that node's id. */
  node?: string;
}

export function newManifest(partitions: number): Manifest {
  const id = randomBytes(16).toString('hex');
  const secret = randomBytes(32).toString('base64url');
  return { format: FORMAT_VERSION, id, partitions, topicHash: TOPIC_HASH_NAME, secret, rollbacks: [] };
}

export function writeManifest(disk: Disk, folder: string, manifest: Manifest): Promise<void> {
  const text = JSON.stringify({ ...manifest, checksum: crc32(JSON.stringify(manifest)) }, null, 2);
  return writeFileAtomically(disk, join(folder, MANIFEST_FILE), Buffer.from(`${text}\n`));
}

/** Undefined if the folder has none. */
export function readManifest(disk: Disk, folder: string): Manifest | undefined {
  if (!disk.list(folder).includes(MANIFEST_FILE)) return undefined;
  const path = join(folder, MANIFEST_FILE);
  const { checksum, ...manifest } = parse(readWholeFile(disk, path));
  if (manifest.format !== undefined && manifest.format > FORMAT_VERSION) {
    throw newerFormat(`the manifest ${path} in format ${manifest.format}`);
  }
  if (checksum !== crc32(JSON.stringify(manifest))) {
    throw new TopicmuxError('data_corrupt', `The manifest ${path} is damaged. Copy it back from a backup.`);
  }
  if (manifest.topicHash !== TOPIC_HASH_NAME) throw newerFormat(`topics placed by the hash ${manifest.topicHash}`);
  return manifest as Manifest;
}

function parse(bytes: Buffer): Partial<Manifest> & { checksum?: number } {
  try {
    // The decoder drops a byte order mark that an editor may have added.
    return { ...JSON.parse(new TextDecoder().decode(bytes)) };
  } catch {
    return {};
  }
}
