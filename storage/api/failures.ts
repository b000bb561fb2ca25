/** What goes wrong inside storage, and what callers are told of it. */
import { TopicmuxError } from '../../sdk/protocol/errors.js';

export type Report = (level: 'info' | 'warn' | 'error', message: string, fields?: Record<string, unknown>) => void;

/** SQLite or an index file cannot be trusted. The log is the truth, so the cure is to rebuild from it. */
export class DamagedCheckpoint extends Error {
  override readonly name = 'DamagedCheckpoint';
  readonly code = 'DAMAGED_CHECKPOINT';
}

/** A sync of the log failed, so nobody knows what the file holds past the last good one. */
export class FailedSync extends Error {
  override readonly name = 'FailedSync';

  constructor(path: string, cause: unknown) {
    super(`Syncing ${path} failed: ${reasonOf(cause)}`, { cause });
  }
}

export const REPAIR_REMEDY = 'Restore a backup, or run "topicmux repair" to drop what is damaged and go on.';

/** A log stops short of what its checkpoint has seen. Rebuilding would use its offsets again, so it needs a repair. */
export class LostEnd extends TopicmuxError {
  readonly loss: [log: string, sequence: number, reached: number];

  constructor(log: string, sequence: number, reached: number) {
    super(
      'data_corrupt',
      `The log ${log} has lost records ${sequence + 1} to ${reached}, at its end. ${REPAIR_REMEDY}`,
    );
    this.loss = [log, sequence, reached];
  }
}

const OUT_OF_SPACE = /^(ENOSPC|EDQUOT|EFBIG|SQLITE_FULL|SQLITE_IOERR_SHMSIZE)$/;
const DAMAGED = /^(DAMAGED_CHECKPOINT$|SQLITE_CORRUPT|SQLITE_NOTADB|SQLITE_ERROR$|SQLITE_IOERR_SHORT_READ)/;

export function codeOf(error: unknown): string {
  return String((error as { code?: unknown } | undefined)?.code ?? '');
}

export function reasonOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function isOutOfSpace(error: unknown): boolean {
  return OUT_OF_SPACE.test(codeOf(error));
}

export function isCheckpointDamage(error: unknown): boolean {
  return DAMAGED.test(codeOf(error));
}

export function isRecordDamage(error: unknown): boolean {
  return codeOf(error) === 'data_corrupt';
}

/** Gives `fallback` in place of a failure to read a damaged record, so that one topic's damage holds up no other. */
export function unlessDamaged<T>(read: () => T, fallback: T): T {
  try {
    return read();
  } catch (error) {
    if (!isRecordDamage(error)) throw error;
    return fallback;
  }
}

export function storageFull(): TopicmuxError {
  const remedy = 'Delete topics and have them erased now, or free space on it; writes then resume by themselves.';
  return new TopicmuxError('storage_full', `The gateway's disk is full. ${remedy}`);
}

export function corruptRecord(file: string, position: number): TopicmuxError {
  return new TopicmuxError('data_corrupt', `Segment ${file} is damaged at byte ${position}. ${REPAIR_REMEDY}`);
}

/** Its checksum is right, so the disk is not to blame: something other than this version wrote it wrongly. */
export function malformedRecord(problem: string): TopicmuxError {
  return new TopicmuxError('data_corrupt', `A record is malformed: ${problem}. Restore a backup.`);
}

export function partitionClosed(): TopicmuxError {
  return new TopicmuxError('unavailable', 'The partition is closed. Try again shortly.');
}

export function standingBy(): TopicmuxError {
  return new TopicmuxError('unavailable', 'The partition has moved to another node. Try again.');
}

/** The error for a caller. It leaves out the system's own words, which hold paths; the operator gets those. */
export function toStorageError(cause: unknown): TopicmuxError {
  if (cause instanceof TopicmuxError) return cause;
  if (isOutOfSpace(cause)) return storageFull();
  const message =
    cause instanceof FailedSync
      ? 'The disk failed a sync, so this partition takes no writes. Check the disk, then restart the gateway.'
      : `The partition is recovering from a storage error (${codeOf(cause) || 'unexpected'}). Try again shortly.`;
  return new TopicmuxError('unavailable', message, { cause });
}
