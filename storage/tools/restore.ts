/** Makes a data folder from a backup. The folder is refused by every other command until that has finished. */
import { basename, join } from 'node:path';
import { quote, TopicmuxError } from '../../sdk/protocol/errors.js';
import type { Control } from '../api/control.js';
import { syncParent } from '../log/layout.js';
import { BACKUP_FILE, refuseUnfinished, removeMarker, UNFINISHED } from '../log/markers.js';
import { LocalControl } from '../partition/local-control.js';
import { writeFileAtomically } from '../platform/files.js';
import { type BackupList, readBackupList, totalBytes } from './backup-list.js';
import { copyFile, logPlaces, meter, requireManifest, withFile } from './folder.js';
import { type MendOptions, mend } from './mend.js';
import type { Mended } from './mend-state.js';
import { findNextOffsets } from './next-offsets.js';
import { withContext } from './offline.js';
import { checkOldFolder, type LaterFacts, readLaterFacts } from './old-folder.js';
import { claimFolder, clearFolder } from './target.js';
import { type Findings, type VerifyOptions, verify } from './verify.js';

export interface RestoreOptions extends VerifyOptions, MendOptions {
  /** Small files beside the manifest. One that the folder already has is kept. */
  extras: string[];
  /** Sees what checking the backup found, and throws to stop before anything is copied. */
  review(findings: Findings): Promise<void>;
  old?: OldFolder;
}

/** The folder that the backup is to replace, and what to carry over from it. */
export interface OldFolder {
  folder: string;
  /** The spaces of its control partition to read. */
  spaces: readonly string[];
  /** Sees what it took in after the backup, and throws to stop before anything is copied. */
  review(later: LaterFacts, takenAt: number): void;
  /** Runs before the restore counts as finished. */
  repeat(restored: RestoredStore, later: LaterFacts): Promise<void>;
}

/** Its data partitions stay closed, since they would need the gateway's settings. */
export interface RestoredStore {
  control: Control;
  partitions: number;
  /** By generation. One that the store never had is left out. */
  nextOffsets(generations: string[]): Map<string, number>;
}

export async function restore(backup: string, folder: string, options: RestoreOptions): Promise<Mended> {
  const { disk, extras, old } = options;
  refuseUnfinished(disk, backup);
  const list = readBackupList(disk, backup);
  if (!list) {
    const message = `${quote(backup)} is not a backup: it has no ${BACKUP_FILE}. Name a folder that "topicmux backup" made.`;
    throw new TopicmuxError('not_found', message);
  }
  // A mistaken path is refused before the long check of the backup.
  if (old) checkOldFolder(disk, old.folder, requireManifest(disk, backup));
  const release = claimFolder(disk, folder, 'restore', extras);
  const absent = extras.filter((name) => !disk.list(folder).includes(name));
  try {
    const findings = await verify(backup, options);
    await options.review(findings);
    await writeFileAtomically(disk, join(folder, UNFINISHED.restore), Buffer.alloc(0));
    // The old folder may be read-only or full, and only its checkpoint shows whether its log has lost its end.
    const [{ folder: scratch }] = logPlaces(disk, folder, findings.manifest);
    disk.makeFolder(scratch);
    const later = old && readLaterFacts(old.folder, findings, old.spaces, { ...options, scratch });
    if (later) old.review(later, list.takenAt);
    await copyBack({ backup, folder, list, findings, absent }, options);
    const mended = await mend(folder, findings, { ...options, rollBack: true });
    if (later) await withRestored(folder, findings, options, (restored) => old.repeat(restored, later));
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

function withRestored(
  folder: string,
  { manifest }: Findings,
  { disk }: RestoreOptions,
  work: (restored: RestoredStore) => Promise<void>,
): Promise<void> {
  const nextOffsets = (generations: string[]): Map<string, number> =>
    findNextOffsets(logPlaces(disk, folder, manifest), generations);
  return withContext(folder, manifest, disk, async (context) => {
    const control = await LocalControl.open(context);
    await work({ control, partitions: manifest.partitions, nextOffsets }).finally(() => control.close());
  });
}

async function copyBack(
  job: { backup: string; folder: string; list: BackupList; findings: Findings; absent: string[] },
  options: RestoreOptions,
): Promise<void> {
  const { backup, folder, list, findings, absent } = job;
  const { disk, old } = options;
  const copied = meter(options, 'Copying', totalBytes(list));
  const copy = (source: string, name: string): Promise<unknown> =>
    withFile(disk, join(source, name), (file) => copyFile(disk, file, join(folder, name), copied));
  // Names come from the listing, and the list only picks among them, so no path in it can lead elsewhere.
  const copyListed = async (names: string[]): Promise<void> => {
    for (const name of names.filter((each) => Object.hasOwn(list.files, each))) await copy(backup, name);
  };
  for (const place of logPlaces(disk, folder, findings.manifest)) {
    const log = basename(place.folder);
    disk.makeFolder(place.folder);
    await copyListed(disk.list(join(backup, log)).map((name) => `${log}/${name}`));
    await disk.syncFolder(place.folder);
  }
  for (const name of absent) {
    // An admin key that has been replaced since the backup must not come back.
    if (old && disk.list(old.folder).includes(name)) await copy(old.folder, name);
    else if (disk.list(backup).includes(name)) await copyListed([name]);
  }
}
