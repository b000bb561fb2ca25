/** Drops what is damaged from a data folder that no gateway is serving. */
import { basename, dirname, join } from 'node:path';
import { quote, TopicmuxError } from '../../sdk/protocol/errors.js';
import { refuseBackup, refuseUnfinished, UNFINISHED } from '../log/markers.js';
import { copyFile, refuseClusterCopy, requireManifest, withFile } from './folder.js';
import { type MendOptions, mend } from './mend.js';
import type { Mended } from './mend-state.js';
import { refuseLossyUpgrade } from './upgrade-check.js';
import { type Findings, isIntact, type VerifyOptions, verify } from './verify.js';

export interface RepairOptions extends VerifyOptions, MendOptions {
  /** Where to copy the damaged segments first. */
  keep: string | undefined;
  /** Sees what is damaged, and throws to stop before anything is changed. */
  review(findings: Findings): Promise<void>;
}

/** A repair needs room for this, and for two copies of a damaged log's largest file. */
const SPARE_BYTES = 2 ** 20;

/** Resolves with undefined if nothing was damaged. */
export async function repair(folder: string, options: RepairOptions): Promise<Mended | undefined> {
  const { disk, keep } = options;
  refuseUnfinished(disk, folder, 'repair');
  refuseBackup(disk, folder);
  refuseClusterCopy(folder, requireManifest(disk, folder));
  const release = disk.lock(folder);
  try {
    refuseLossyUpgrade(disk, folder);
    const findings = await verify(folder, options);
    await refuseWithoutRoom(folder, findings, options);
    if (isIntact(findings) && !disk.list(folder).includes(UNFINISHED.repair)) return undefined;
    await options.review(findings);
    if (keep !== undefined) await keepOriginals(folder, keep, findings, options);
    return await mend(folder, findings, { ...options, rollBack: false });
  } finally {
    release();
  }
}

/**
 * A repair that stopped halfway would keep the gateway from starting, and one without the checkpoint would lose more.
 */
async function refuseWithoutRoom(folder: string, { logs }: Findings, { disk }: RepairOptions): Promise<void> {
  const unchecked = logs.filter(({ checkpoint }) => checkpoint.state === 'diskFull');
  let neededBytes = 0;
  for (const { name } of logs.filter((log) => log.harms.length > 0 || unchecked.includes(log))) {
    for (const file of disk.list(join(folder, name))) {
      const bytes = await withFile(disk, join(folder, name, file), async (source) => source.bytes);
      neededBytes = Math.max(neededBytes, 2 * bytes + SPARE_BYTES);
    }
  }
  if (unchecked.length === 0 && disk.space(folder).freeBytes >= neededBytes) return;
  const needed = `${Math.ceil(neededBytes / 2 ** 20)} MiB`;
  throw new TopicmuxError(
    'storage_full',
    `The disk of ${quote(folder)} is too full for a repair, and nothing was changed. Make ${needed} free, and run it again.`,
  );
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
