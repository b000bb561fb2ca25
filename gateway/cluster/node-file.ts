/** What a node remembers about itself between starts: `node.json` in its data folder. */
import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { nodeDisk } from '../../storage/platform/disk.js';
import { readCheckedJson, writeCheckedJson } from '../../storage/platform/files.js';

const NODE_FILE = 'node.json';

export interface NodeFacts {
  id: string;
  /** The folder that the id was given to, as `fingerprintOf` tells it. */
  folder: string;
  /** The runs of which one is in the node's note, unless another folder has registered under the id. */
  runs: string[];
  /** The shared settings that were last in force. The next start replays its logs by them. */
  settings?: Record<string, number>;
  /** The folder may hold what has been erased while no receipt waited for it. */
  mustPurge?: boolean;
  /** The node's clock has been ahead, so its state may lack guards and message ids that have yet to expire. */
  mustRebuild?: boolean;
}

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
