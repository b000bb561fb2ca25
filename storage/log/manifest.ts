/** What is fixed when a data folder is made. Its file is written last, so a folder that has one is whole. */
import { createHmac, randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import { TOPIC_HASH_NAME } from '../api/topic-hash.js';
import type { Disk } from '../platform/disk.js';
import { readCheckedJson, writeCheckedJson } from '../platform/files.js';
import { newerFormat } from './extensions.js';
import { FORMAT_VERSION } from './segment-header.js';

export const MANIFEST_FILE = 'manifest.json';
/** 132 bits. */
const KEYED_HASH_CHARACTERS = 22;

export interface Manifest {
  format: number;
  /** 32 hexadecimal digits. */
  id: string;
  partitions: number;
  topicHash: string;
  /** Keys the hashes of ids, keys and publishers, and signs tokens. In base64url. */
  secret: string;
  /** Sequences above `after` and up to `through` were lost with the log's end, in a restore or a repair. */
  rollbacks: { partition: number; after: number; through: number }[];
  /** In a cluster node's folder, which is only a copy of Kafka: that node's id. */
  node?: string;
}

export function newManifest(partitions: number): Manifest {
  const id = randomBytes(16).toString('hex');
  const secret = randomBytes(32).toString('base64url');
  return { format: FORMAT_VERSION, id, partitions, topicHash: TOPIC_HASH_NAME, secret, rollbacks: [] };
}

export function secretOf(manifest: Manifest, purpose: string): Buffer {
  return createHmac('sha256', Buffer.from(manifest.secret, 'base64url')).update(purpose).digest();
}

export function keyedHashOf(manifest: Manifest): (tenant: number, text: string | Buffer) => string {
  const key = secretOf(manifest, 'keyed-hash');
  return (tenant, text) => {
    const input = typeof text === 'string' ? `${tenant} ${text}` : Buffer.concat([Buffer.from(`${tenant} `), text]);
    return createHmac('sha256', key).update(input).digest('base64url').slice(0, KEYED_HASH_CHARACTERS);
  };
}

export function writeManifest(disk: Disk, folder: string, manifest: Manifest): Promise<void> {
  return writeCheckedJson(disk, join(folder, MANIFEST_FILE), manifest);
}

/**
 * Marks a folder of an earlier format as this one. Its records need no change, but an earlier release would misread
 * some that are about to be written, so it has to refuse the folder from here on.
 */
export async function upgradeManifest(disk: Disk, folder: string, manifest: Manifest): Promise<void> {
  if (manifest.format < FORMAT_VERSION) await writeManifest(disk, folder, { ...manifest, format: FORMAT_VERSION });
}

/** Undefined if the folder has none. */
export function readManifest(disk: Disk, folder: string): Manifest | undefined {
  if (!disk.list(folder).includes(MANIFEST_FILE)) return undefined;
  const path = join(folder, MANIFEST_FILE);
  const { fields: manifest, intact } = readCheckedJson<Manifest>(disk, path);
  if (manifest.format !== undefined && manifest.format > FORMAT_VERSION) {
    throw newerFormat(`the manifest ${path} in format ${manifest.format}`);
  }
  if (!intact) {
    throw new TopicmuxError('data_corrupt', `The manifest ${path} is damaged. Copy it back from a backup.`);
  }
  if (manifest.topicHash !== TOPIC_HASH_NAME) throw newerFormat(`topics placed by the hash ${manifest.topicHash}`);
  return manifest as Manifest;
}
