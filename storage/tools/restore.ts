/** Makes a data folder from a backup. The folder is refused by every other command until that has finished. */
import { basename, join } from 'node:path';
import { quote, TopicmuxError } from '../../sdk/protocol/errors.js';
import { writeFileAtomically } from '../files.js';
import { syncParent } from '../layout.js';
import { BACKUP_FILE, refuseUnfinished, removeMarker, UNFINISHED } from '../markers.js';
import { type BackupList, readBackupList, totalBytes } from './backup-list.js';
import { copyFile, logPlaces, meter, withFile } from './folder.js';
import { type Mended, type MendOptions, mend } from './mend.js';
import { claimFolder, clearFolder } from './target.js';
import { type Findings, type VerifyOptions, verify } from './verify.js';

export interface RestoreOptions extends VerifyOptions, MendOptions {
  /** Small files beside the manifest. One that the folder already has is kept. */
  extras: string[];
  /** Sees what checking the backup found, and throws to stop before anything is copied. */
  review(findings: Findings): Promise<void>;
}

export async function restore(backup: string, folder: string, options: RestoreOptions): Promise<Mended> {
  const { disk, extras } = options;
  refuseUnfinished(disk, backup);
  const list = readBackupList(disk, backup);
  if (!list) {
    const message = `${quote(backup)} is not a backup: it has no ${BACKUP_FILE}. Name a folder that "topicmux backup" made.`;
    throw new TopicmuxError('not_found', message);
  }
  const release = claimFolder(disk, folder, 'restore', extras);
  const absent = extras.filter((name) => !disk.list(folder).includes(name));
  try {
    const findings = await verify(backup, options);
    await options.review(findings);
    await writeFileAtomically(disk, join(folder, UNFINISHED.restore), Buffer.alloc(0));
    await copyBack({ backup, folder, list, findings, absent }, options);
    const mended = await mend(folder, findings, { ...options, rollBack: true });
    await syncParent(disk, folder);
    await removeMarker(disk, folder, 'restore');
    return mended;
  } catch (error) {
    clearFolder(disk, folder, 'restore', absent);
    throw error;
  } finally {
    release();
  }
}

async function copyBack(
  job: { backup: string; folder: string; list: BackupList; findings: Findings; absent: string[] },
  options: RestoreOptions,
): Promise<void> {
  const { backup, folder, list, findings, absent } = job;
  const { disk } = options;
  const copied = meter(options, 'Copying', totalBytes(list));
  // Names come from the listing, and the list only picks among them, so no path in it can lead elsewhere.
  const copyListed = async (names: string[]): Promise<void> => {
    for (const name of names.filter((each) => Object.hasOwn(list.files, each))) {
      await withFile(disk, join(backup, name), (file) => copyFile(disk, file, join(folder, name), copied));
    }
  };
  for (const place of logPlaces(disk, folder, findings.manifest)) {
    const log = basename(place.folder);
    disk.makeFolder(place.folder);
    await copyListed(disk.list(join(backup, log)).map((name) => `${log}/${name}`));
    await disk.syncFolder(place.folder);
  }
  await copyListed(absent.filter((name) => disk.list(backup).includes(name)));
}
