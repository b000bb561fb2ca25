/** `verify`, `backup`, `restore`, `recover` and `repair`. Each exits with 0 only if it has done all that was asked. */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { codeOf, reasonOf } from '../../../storage/api/failures.js';
import {
  backUp,
  type Findings,
  isIntact,
  nodeDisk,
  REBUILD_REMEDY,
  type RecoveryPlan,
  recover,
  refuseUnfinished,
  repair,
  restore,
  verify,
} from '../../../storage/tools/index.js';
import { counted, time } from '../../codec/readable.js';
import { skipLostNumbers } from '../../core/control/lost-numbers.js';
import { ADMIN_KEY_FILE } from '../../server/admin-key.js';
import { guardOutput, OutputClosed, printLines } from '../client/output.js';
import { clearProgress, showProgress } from '../client/progress.js';
import { confirm } from '../client/usage.js';
import { Report, sizeOf } from './report.js';
import { Removals } from './restore/removals.js';

export interface DataFlags {
  data: string;
  yes?: boolean;
  repair?: boolean;
  keep?: string;
  deletionsFrom?: string;
  partial?: boolean;
}

const REMEDIES: Record<string, string> = {
  ENOSPC: 'Free some space, and run it again.',
  EMFILE: 'It holds each segment open. Raise the limit on open files, and run it again.',
  EEXIST: 'Name a folder, not a file.',
  ENOTDIR: 'Name a folder, not a file.',
};

const OPTIONS = {
  disk: nodeDisk,
  extras: [ADMIN_KEY_FILE],
  progress: (step: string, share: number): void => showProgress(share, step),
  skipLostNumbers,
};

/** A reader that has gone must not stop a repair halfway, nor hide a failure's exit status. */
async function print(lines: string[]): Promise<void> {
  await printLines(lines).catch((error) => {
    if (!(error instanceof OutputClosed)) throw error;
  });
}

async function run(work: (report: Report) => Promise<void>): Promise<void> {
  guardOutput();
  try {
    await work(new Report());
  } catch (cause) {
    if (cause instanceof TopicmuxError || !/^(E[A-Z]+|SQLITE_\w+)$/.test(codeOf(cause))) throw cause;
    const remedy = REMEDIES[codeOf(cause)] ?? 'Check the path, its permissions and its disk.';
    throw new TopicmuxError('unavailable', `${reasonOf(cause)}. ${remedy}`, { cause });
  } finally {
    clearProgress();
  }
}

function damaged(message: string): TopicmuxError {
  return new TopicmuxError('data_corrupt', message);
}

function remedyFor({ backup, logs, manifest }: Findings): string {
  if (backup) return 'Use another backup, or restore what is intact with "topicmux restore --repair".';
  if (manifest.node) return `It is a cluster node's copy of Kafka. ${REBUILD_REMEDY}`;
  return logs.some(({ harms }) => harms.length > 0)
    ? 'Restore a backup, or stop the gateway and run "topicmux repair" to drop what is damaged.'
    : 'No record is lost. Stop the gateway and run "topicmux repair" to have the checkpoint rebuilt.';
}

export function runVerify({ data }: DataFlags): Promise<void> {
  return run(async (report) => {
    refuseUnfinished(nodeDisk, data);
    const findings = await verify(data, { ...OPTIONS, onFact: report.noteFact });
    await print([...report.findings(findings), `Checked ${sizeOf(findings)}.`]);
    if (!isIntact(findings)) throw damaged(`${quote(data)} is damaged. ${remedyFor(findings)}`);
    await print([`${quote(data)} is intact.`]);
  });
}

export function runBackup(backup: string, { data }: DataFlags): Promise<void> {
  return run(async (report) => {
    const findings = await backUp(data, backup, { ...OPTIONS, onFact: report.noteFact });
    await print([...report.findings(findings), `Copied ${sizeOf(findings)} to ${quote(backup)}.`]);
    if (isIntact(findings)) return;
    throw damaged(`The backup was made, but holds damage. Run "topicmux verify" on ${quote(data)}.`);
  });
}

export function runRestore(backup: string, flags: DataFlags): Promise<void> {
  return run(async (report) => {
    let restored = '';
    const review = async (findings: Findings): Promise<void> => {
      restored = `Restored ${sizeOf(findings)} to ${quote(flags.data)}, as of ${time(findings.backup?.takenAt ?? null)}.`;
      await print(report.findings(findings));
      if (isIntact(findings) || flags.repair) return;
      throw damaged(`${quote(backup)} is damaged, and nothing was restored. ${remedyFor(findings)}`);
    };
    const { deletionsFrom, repair: allowGaps = false } = flags;
    const old = deletionsFrom === undefined ? undefined : new Removals(deletionsFrom, { allowGaps });
    const onFact = (key: string, json: string): void => {
      report.noteFact(key, json);
      old?.noteBackupFact(key, json);
    };
    const mended = await restore(backup, flags.data, { ...OPTIONS, onFact, review, old });
    await print([...report.mended(mended), restored, ...report.removals(old), 'Later cursors get cursor_expired.']);
  });
}

export function runRecover(folders: string[], { data, partial }: DataFlags): Promise<void> {
  return run(async (report) => {
    const review = async ({ sources, lacking, nodes, missing }: RecoveryPlan): Promise<void> => {
      await print(
        sources.map(({ log, folder, defect }) => `${log.name}: from ${quote(folder)}${defect ? `; ${defect}` : ''}.`),
      );
      await print(lacking.map((partition) => `No folder has partition ${partition}, so all its topics are lost.`));
      const problem =
        missing.length > 0
          ? `The cluster had ${counted(nodes, 'node')}, and those not named (${missing.join(', ')}) may hold later writes and deletions. Name every node's folder`
          : (lacking.length > 0 || sources.some(({ defect }) => defect)) &&
            'Some partition has no sound and complete copy. Name more folders';
      if (problem && !partial) throw damaged(`${problem}, or add --partial to go on with these.`);
    };
    const mended = await recover(folders, data, { ...OPTIONS, onFact: report.noteFact, review });
    await print([
      ...report.mended(mended),
      `Made ${quote(data)}. Serve it without --kafka. The nodes' folders are unchanged, and no erasure reaches them.`,
    ]);
  });
}

export function runRepair({ data, keep, yes }: DataFlags): Promise<void> {
  return run(async (report) => {
    const review = async (findings: Findings): Promise<void> => {
      await print(report.findings(findings));
      if (findings.logs.some(({ harms }) => harms.length > 0)) await confirm(yes, () => 'This drops what is listed.');
    };
    const mended = await repair(data, { ...OPTIONS, onFact: report.noteFact, keep, review });
    if (!mended) return print([`${quote(data)} is intact. Nothing was changed.`]);
    await print([
      ...report.mended(mended),
      ...(keep === undefined ? [] : [`Damaged files are kept in ${quote(keep)}. No erasure reaches them there.`]),
      `Repaired ${quote(data)}. The next start rebuilds the checkpoint of each log that was damaged.`,
    ]);
  });
}
