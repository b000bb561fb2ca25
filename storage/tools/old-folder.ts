/** Reads what a store's control log took in after a backup, from the folder that the backup is to replace. */
import { isDeepStrictEqual } from 'node:util';
import { quote, TopicmuxError } from '../../sdk/protocol/errors.js';
import type { FactChange } from '../api/control.js';
import type { CorrectionNote } from '../api/corrections.js';
import { codeOf } from '../api/failures.js';
import { factKeyOf } from '../log/extensions.js';
import type { Manifest } from '../log/manifest.js';
import { refuseUnfinished } from '../log/markers.js';
import { RecordType, type RecordView } from '../log/record.js';
import type { LogPlace } from '../log/segment.js';
import { correctionIn } from '../partition/publish/corrections.js';
import type { Disk } from '../platform/disk.js';
import { parseFactKey } from '../state/fact-keys.js';
import { logPlaces, requireManifest, type ToolOptions } from './folder.js';
import { type Harm, inspectLog, losesRecords } from './inspect-log.js';
import { PinnedLog } from './pinned-log.js';
import { type Findings, verifyLog } from './verify.js';

export interface LaterFacts {
  /** The last value of each fact that was put since the backup, even if it has since expired or been removed. */
  facts: FactChange[];
  /** The damage that may hide more of them. */
  harms: Harm[];
  /** Whether the control log has been rolled back since the backup. Counters skip ahead then. */
  rolledBack: boolean;
  /**
   * The notes of corrections since the backup that a data log has above a number, as far as that log can be read. The
   * control log lacks those of a gateway's last moments.
   */
  correctionsAfter(partition: number, number: number): CorrectionNote[];
}

/** Refuses a folder that is not a later state of the backup's store, or that a gateway may still be writing to. */
export function checkOldFolder(disk: Disk, folder: string, backup: Manifest): Manifest {
  refuseUnfinished(disk, folder);
  const manifest = requireManifest(disk, folder, 'Name the old data folder.');
  if (manifest.id !== backup.id) {
    const message = `${quote(folder)} holds another store than the backup does. Name the folder that was backed up.`;
    throw new TopicmuxError('invalid_request', message);
  }
  refuseServed(disk, folder);
  return manifest;
}

/** It needs only the control log of the old folder, and changes nothing there. */
export function readLaterFacts(
  folder: string,
  backup: Findings,
  spaces: readonly string[],
  options: ToolOptions,
): LaterFacts {
  const manifest = checkOldFolder(options.disk, folder, backup.manifest);
  const [{ sequence: backedUp }] = backup.logs;
  const facts = new Map<string, FactChange>();
  const note = (record: RecordView): void => {
    if (record.type !== RecordType.Put || record.sequence <= backedUp) return;
    const key = factKeyOf(record);
    const address = parseFactKey(key);
    if (!spaces.includes(address.space)) return;
    facts.set(key, { ...address, value: JSON.parse(record.payload.toString()), expiresAt: record.offset || undefined });
  };
  const [control, ...dataLogs] = logPlaces(options.disk, folder, manifest);
  const { harms, sequence } = verifyLog(control, options, note);
  const hiding = harms.filter((harm) => losesRecords(harm) && harm.hidesTwins && harm.before > backedUp + 1);
  if ((sequence < backedUp && hiding.length === 0) || !descendsFrom(manifest, backup)) {
    const problem = `${quote(folder)} is older than the backup, or was restored from an older one`;
    throw new TopicmuxError('invalid_request', `${problem}. Name the folder that went on from this backup.`);
  }
  const rolledBack = manifest.rollbacks
    .slice(backup.manifest.rollbacks.length)
    .some(({ partition }) => partition === control.partition);
  const correctionsAfter = (partition: number, number: number): CorrectionNote[] =>
    readCorrections(dataLogs[partition], Math.max(number, backup.logs[partition + 1].sequence));
  return { facts: [...facts.values()], harms: hiding, rolledBack, correctionsAfter };
}

function readCorrections(place: LogPlace, after: number): CorrectionNote[] {
  const notes = new Map<number, CorrectionNote>();
  const visit = (record: RecordView): void => {
    const note = record.type === RecordType.Put ? correctionIn(factKeyOf(record), record.payload) : undefined;
    if (note && note.number > after) notes.set(note.number, note);
  };
  let log: PinnedLog | undefined;
  try {
    log = new PinnedLog(place);
    const segments = log.segments.filter(({ end }) => end > after);
    inspectLog({ place, segments }, { scanned: () => {}, record: visit });
  } catch (error) {
    // The loss of this very log may be the reason for the restore.
    if (codeOf(error) === '') throw error;
  } finally {
    log?.close();
  }
  return [...notes.values()];
}

/** On another branch of the store's history, the same offsets belong to other messages. */
function descendsFrom({ rollbacks }: Manifest, backup: Findings): boolean {
  const shared = backup.manifest.rollbacks.length;
  const keepsBackup = (lost: Manifest['rollbacks'][number]): boolean =>
    backup.logs.every(({ partition, sequence }) => partition !== lost.partition || sequence <= lost.after);
  return (
    isDeepStrictEqual(rollbacks.slice(0, shared), backup.manifest.rollbacks) &&
    rollbacks.slice(shared).every(keepsBackup)
  );
}

function refuseServed(disk: Disk, folder: string): void {
  // A backup has no lock file, and must not be given one.
  if (!disk.list(folder).includes('lock')) return;
  try {
    disk.lock(folder)();
  } catch (error) {
    // A disk that has failed is often mounted read-only.
    if (codeOf(error) === 'SQLITE_READONLY') return;
    if (!(error instanceof TopicmuxError)) throw error;
    const remedy = 'Its later deletions would be missed, so stop it first, or name a fresh backup of it.';
    throw new TopicmuxError('conflict', `A topicmux process is using ${quote(folder)}. ${remedy}`, { cause: error });
  }
}
