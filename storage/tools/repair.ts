/** Drops what is damaged from a data folder that no gateway is serving. */
import { basename, dirname, join } from 'node:path';
import { quote, TopicmuxError } from '../../sdk/protocol/errors.js';
import { refuseBackup, refuseUnfinished, UNFINISHED } from '../log/markers.js';
import { copyFile, refuseClusterCopy, requireManifest, withFile } from './folder.js';
import { type MendOptions, mend } from './mend.js';
import type { Mended } from './mend-state.js';
import { type Findings, isIntact, type VerifyOptions, verify } from './verify.js';

export interface RepairOptions extends VerifyOptions, MendOptions {
  /** Where to copy the damaged segments first. */
  keep: string | undefined;
  /** Sees what is damaged, and throws to stop before anything is changed. */
  review(findings: Findings): Promise<void>;
}

/** Resolves with undefined if nothing was damaged. */
export async function repair(folder: string, options: RepairOptions): Promise<Mended | undefined> {
  const { disk, keep } = options;
  refuseUnfinished(disk, folder, 'repair');
  refuseBackup(disk, folder);
  refuseClusterCopy(folder, requireManifest(disk, folder));
  const release = disk.lock(folder);
  try {
    const findings = await verify(folder, options);
    if (isIntact(findings) && !disk.list(folder).includes(UNFINISHED.repair)) return undefined;
    await options.review(findings);
    if (keep !== undefined) await keepOriginals(folder, keep, findings, options);
    return await mend(folder, findings, { ...options, rollBack: false });
  } finally {
    release();
  }
}

async function keepOriginals(folder: string, keep: string, { logs }: Findings, { disk }: RepairOptions): Promise<void> {
  const harms = logs.flatMap((log) => log.harms).filter(({ kind }) => kind !== 'missing');
  const names = [...new Set(harms.map(({ file }) => file))];
  const taken = names.find((name) => disk.list(dirname(join(keep, name))).includes(basename(name)));
  if (taken) throw new TopicmuxError('conflict', `${quote(keep)} already holds ${taken}. Choose another with --keep.`);
  for (const name of names) {
    const path = join(keep, name);
    disk.makeFolder(dirname(path));
    await withFile(disk, join(folder, name), (file) => copyFile(disk, file, path));
    await disk.syncFolder(dirname(path));
    await disk.syncFolder(keep);
  }
}
