/** What a node remembers about itself between starts: `node.json` in its data folder. */

import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { NodeFacts } from '../api/replication.js';
import { nodeDisk } from '../platform/disk.js';
import { readCheckedJson, writeCheckedJson } from '../platform/files.js';

const NODE_FILE = 'node.json';

/** A rename keeps it, and a copy of the files does not. The lock file is made once and never written. */
export function fingerprintOf(folder: string): string {
  const { ino, birthtimeNs } = statSync(join(folder, 'lock'), { bigint: true });
  return `${ino}:${birthtimeNs}`;
}

/** Undefined if it is missing or damaged. */
export function readNodeFile(folder: string): NodeFacts | undefined {
  const path = join(folder, NODE_FILE);
  if (!existsSync(path)) return undefined;
  const { fields, intact } = readCheckedJson<NodeFacts>(nodeDisk, path);
  return intact ? (fields as NodeFacts) : undefined;
}

export function writeNodeFile(folder: string, facts: NodeFacts): Promise<void> {
  return writeCheckedJson(nodeDisk, join(folder, NODE_FILE), facts);
}
