/**
 * Makes a store fit to serve after it has lost records, to damage or by going back to a backup.
 *
 * Invariant: no sequence is ever used twice. A log that has lost its end goes on from far ahead, and the manifest
 * notes the stretch between, so that a cursor from inside it is refused.
 *
 * Once a segment is rewritten nothing shows what it lost, so the plan is saved first. Every step can be repeated, and
 * a repair that was cut short takes the plan up again.
 */
import { join } from 'node:path';
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import type { Control } from '../api/control.js';
import { CONTROL_PARTITION } from '../log/layout.js';
import { writeManifest } from '../log/manifest.js';
import { removeMarker, UNFINISHED } from '../log/markers.js';
import { FORMAT_VERSION } from '../log/segment-header.js';
import { LocalControl } from '../partition/local-control.js';
import type { Disk } from '../platform/disk.js';
import { readWholeFile, writeFileAtomically } from '../platform/files.js';
import { logPlaces, type ToolOptions } from './folder.js';
import { type Harm, losesRecords, OPEN_END } from './inspect-log.js';
import { mendSegments } from './mend-segments.js';
import { type Mended, mendState } from './mend-state.js';
import { removeCheckpoint, withContext } from './offline.js';
import type { Findings, LogFindings } from './verify.js';

export interface MendOptions extends ToolOptions {
  /** Called when the control log has lost records, whose counters must not give the same numbers again. */
  skipLostNumbers(control: Control, sinceEpochMs: number): Promise<void>;
}

interface LogPlan {
  partition: number;
  harms: Harm[];
  /** The last sequence that is left, and the first that will follow it. */
  jump?: { after: number; base: number };
}

/**
 * The new sequence comes from the clock, because one backup may be restored twice, and the second time must get past
 * all that the first went on to write. No log takes two million records a second, and 2^53 lasts past the year 2150.
 */
const EPOCH_MS = Date.UTC(2020, 0, 1);
const SEQUENCES_PER_MS = 2048;
/** For a clock that is behind the last jump. */
const BLIND_JUMP = 2 ** 40;

export async function mend(
  folder: string,
  findings: Findings,
  options: MendOptions & { rollBack: boolean },
): Promise<Mended> {
  const { disk } = options;
  const foreign = findings.logs.flatMap(({ harms }) => harms).find(({ kind }) => kind === 'foreign');
  if (foreign) {
    const remedy = 'Put the right file back, or move this one away to go on without it.';
    throw new TopicmuxError('data_corrupt', `Segment ${foreign.file} belongs to another log. ${remedy}`);
  }
  const sinceEpochMs = Math.max(Date.now() - EPOCH_MS, 0);
  const earlier = readPlans(disk, folder);
  const plans = findings.logs.map((log, index) => planOf(log, earlier[index], options.rollBack, sinceEpochMs));
  await writeFileAtomically(disk, join(folder, UNFINISHED.repair), Buffer.from(JSON.stringify(plans)));

  const { manifest } = findings;
  for (const { partition, jump } of plans) {
    // A reader at the new start holds the sequence just before it.
    const lost = jump && { partition, after: jump.after, through: jump.base - 2 };
    const noted = manifest.rollbacks.some((each) => each.partition === partition && each.through === lost?.through);
    if (lost && !noted) manifest.rollbacks.push(lost);
  }
  // All that follows is written in the current format, so an earlier release must refuse the folder from here on.
  manifest.format = FORMAT_VERSION;
  await writeManifest(disk, folder, manifest);

  const mended: Mended = { dropped: [], skipping: 0 };
  for (const [index, place] of logPlaces(disk, folder, manifest).entries()) {
    const { harms, jump } = plans[index];
    const log = findings.logs[index];
    options.progress('Finishing', index / plans.length);
    if (log.checkpoint.state !== 'intact') await removeCheckpoint(place);
    if (log.harms.length > 0 || jump) await mendSegments(place, log.harms, jump?.base);
    const losses = harms.filter(losesRecords);
    if (losses.length > 0) {
      const { dropped, skipping } = await withContext(folder, manifest, disk, (context) =>
        mendState(context, place.partition, losses),
      );
      mended.dropped = mended.dropped.concat(dropped);
      mended.skipping += skipping;
    }
    // It was made without the gateway's policies, or is older than the segments just written.
    if (harms.length > 0) await removeCheckpoint(place);
    if (place.partition === CONTROL_PARTITION && (jump || losses.some(({ known }) => !known))) {
      await withContext(folder, manifest, disk, async (context) => {
        const control = await LocalControl.open(context);
        await options.skipLostNumbers(control, sinceEpochMs).finally(() => control.close());
      });
    }
  }
  await removeMarker(disk, folder, 'repair');
  return mended;
}

function planOf(log: LogFindings, earlier: LogPlan | undefined, rollBack: boolean, sinceEpochMs: number): LogPlan {
  const { partition, sequence: after } = log;
  // If the checkpoint is unusable now, an earlier attempt's plan can no longer rely on it.
  const known = log.checkpoint.state === 'intact';
  const before = earlier?.harms.map((harm) => ({ ...harm, known: harm.known && known })) ?? [];
  const isNew = (harm: Harm): boolean =>
    !before.some(({ after }) => after === harm.after) && !(earlier?.jump && harm.before === OPEN_END);
  const harms = [...before, ...log.harms.filter(isNew)];
  if (earlier?.jump || !(rollBack || harms.some((harm) => harm.before === OPEN_END))) {
    return { partition, harms, jump: earlier?.jump };
  }
  const reached = Math.max(after, log.checkpoint.state === 'intact' ? log.checkpoint.summary.sequence : 0);
  const byClock = sinceEpochMs * SEQUENCES_PER_MS;
  const base = byClock > reached + 1 ? byClock : reached + BLIND_JUMP;
  const bounded = harms.map((harm) => (harm.before === OPEN_END ? { ...harm, before: base, rolledBack: true } : harm));
  return { partition, harms: bounded, jump: { after, base } };
}

function readPlans(disk: Disk, folder: string): LogPlan[] {
  if (!disk.list(folder).includes(UNFINISHED.repair)) return [];
  return JSON.parse(readWholeFile(disk, join(folder, UNFINISHED.repair)).toString());
}
