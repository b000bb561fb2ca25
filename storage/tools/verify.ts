/** Checks a data folder or a backup. It changes nothing, and a gateway may be serving the folder. */
import { basename } from 'node:path';
import { factKeyOf } from '../log/extensions.js';
import { CONTROL_PARTITION } from '../log/layout.js';
import type { Manifest } from '../log/manifest.js';
import { RecordType, type RecordView } from '../log/record.js';
import type { LogPlace } from '../log/segment.js';
import { findAltered, readBackupList } from './backup-list.js';
import { logPlaces, meter, requireManifest, type ToolOptions } from './folder.js';
import { addOffset, LostSequences, newHit, type TopicHit } from './hits.js';
import { type CheckpointInspection, inspectCheckpoint } from './inspect-checkpoint.js';
import { type Harm, inspectLog, type LogInspection, losesRecords, OPEN_END, readablePart } from './inspect-log.js';
import { nameOf, PinnedLog } from './pinned-log.js';

export interface LogFindings extends LogInspection {
  partition: number;
  name: string;
  segments: number;
  /** `stale` is one that compaction has overtaken, which the gateway would not use. */
  checkpoint: CheckpointInspection | { state: 'stale' };
  hits: TopicHit[];
}

export interface Findings {
  manifest: Manifest;
  logs: LogFindings[];
  /** For a backup: when it was taken, and the files that are not as it left them. */
  backup?: { takenAt: number; altered: string[] };
}

export interface VerifyOptions extends ToolOptions {
  /** Hears each value that the control log holds, oldest first. */
  onFact?(key: string, json: string): void;
}

export function isIntact({ logs, backup }: Findings): boolean {
  const damaged = logs.some(({ harms, checkpoint }) => harms.length > 0 || checkpoint.state === 'damaged');
  return !damaged && !backup?.altered.length;
}

export async function verify(folder: string, options: VerifyOptions): Promise<Findings> {
  const { disk, onFact } = options;
  const manifest = requireManifest(disk, folder);
  const list = readBackupList(disk, folder);
  const backup = list && { takenAt: list.takenAt, altered: await findAltered(folder, list, options) };
  const noteFact = (record: RecordView): void => {
    if (record.type === RecordType.Put) onFact?.(factKeyOf(record), record.payload.toString());
  };
  const logs = logPlaces(disk, folder, manifest).map((place) =>
    verifyLog(place, options, place.partition === CONTROL_PARTITION ? noteFact : undefined),
  );
  return { manifest, logs, backup };
}

/** `record` hears each intact record, oldest first. */
export function verifyLog(place: LogPlace, options: ToolOptions, record?: (record: RecordView) => void): LogFindings {
  const name = basename(place.folder);
  const log = new PinnedLog(place);
  try {
    const bytes = log.segments.reduce((sum, { file }) => sum + (file?.size() ?? 0), 0);
    const inspection = inspectLog(log, { scanned: meter(options, `Checking ${name}`, bytes), record });
    log.refuseIfDisturbed();
    const segments = log.segments.filter(({ file }) => file).length;
    return {
      ...inspection,
      partition: place.partition,
      name,
      segments,
      ...consultCheckpoint(place, inspection, options),
    };
  } finally {
    log.close();
  }
}

/** It adds to the harms what only the checkpoint can tell. */
function consultCheckpoint(
  place: LogPlace,
  inspection: LogInspection,
  { scratch }: ToolOptions,
): Pick<LogFindings, 'checkpoint' | 'hits'> {
  const { harms, sequence, compactedThrough } = inspection;
  let checkpoint = inspectCheckpoint(place, new LostSequences(harms), scratch);
  let reached = 0;
  if (checkpoint.state === 'intact') reached = checkpoint.summary.sequence;
  else if (checkpoint.state === 'absent') reached = checkpoint.reached ?? 0;
  if (reached > sequence && harms.at(-1)?.before !== OPEN_END) {
    const lostEnd = findLostEnd(place, reached);
    if (lostEnd) harms.push({ ...lostEnd, fromMs: inspection.timeMs });
    if (lostEnd) checkpoint = inspectCheckpoint(place, new LostSequences(harms), scratch);
  }
  if (checkpoint.state !== 'intact') return { checkpoint, hits: salvagedHits(harms, []) };
  const { summary } = checkpoint;
  if (compactedThrough > summary.sequence) return { checkpoint: { state: 'stale' }, hits: salvagedHits(harms, []) };
  for (const harm of harms.filter(losesRecords)) {
    // A checkpoint that was rebuilt over the damage knows no more than the log does.
    const blind = summary.losses.some(({ after, before }) => after < harm.before - 1 && before > harm.after + 1);
    harm.known = !blind && harm.before <= summary.sequence + 1;
  }
  return { checkpoint, hits: salvagedHits(harms, checkpoint.hits) };
}

/** A running gateway's checkpoint may well be ahead of the records that were scanned, but never of its log. */
function findLostEnd(place: LogPlace, reached: number): Harm | undefined {
  const log = new PinnedLog(place);
  try {
    const part = readablePart(log.active);
    if (!part || part.end >= reached) return undefined;
    const where = { file: nameOf(place, log.active), position: part.bytes, length: 0 };
    return { kind: 'cut', ...where, after: part.end, before: OPEN_END, hidesTwins: true };
  } finally {
    log.close();
  }
}

/** Adds the topics that damaged records still name, where the checkpoint has not named them. */
function salvagedHits(harms: Harm[], indexed: TopicHit[]): TopicHit[] {
  const hits = new Map(indexed.map((hit) => [`${hit.tenant} ${hit.topic}`, hit]));
  for (const { single, known } of harms) {
    if (known || typeof single !== 'object') continue;
    const key = `${single.tenant} ${single.topic}`;
    const hit = hits.get(key) ?? newHit(single.tenant, single.topic);
    addOffset(hit, single.offset);
    hits.set(key, hit);
  }
  return [...hits.values()];
}
