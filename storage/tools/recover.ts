/**
 * Makes an embedded store from the folders of a cluster's nodes, for when Kafka has lost the topic. It loads no client.
 *
 * Invariant: a write is acknowledged only once its partition's owner has it on disk. So the longest copy of each
 * partition, among all the nodes, has every acknowledged write. The nodes' folders are only read.
 */
import { basename, join } from 'node:path';
import { quote, TopicmuxError } from '../../sdk/protocol/errors.js';
import { readBookmark } from '../kafka/bookmark.js';
import { readNodeFile } from '../kafka/node-file.js';
import { CONTROL_PARTITION, createLog, logFolder, partitionNumbers, syncParent } from '../log/layout.js';
import { type Manifest, writeManifest } from '../log/manifest.js';
import { removeMarker, UNFINISHED } from '../log/markers.js';
import { parseSegmentName } from '../log/segment.js';
import { writeFileAtomically } from '../platform/files.js';
import { copyFile, logPlaces, meter, requireManifest, withFile } from './folder.js';
import { losesRecords } from './inspect-log.js';
import { type MendOptions, mend } from './mend.js';
import type { Mended } from './mend-state.js';
import { claimFolder, clearFolder } from './target.js';
import { type LogFindings, type VerifyOptions, verify } from './verify.js';

/** One node's copy of one partition. */
export interface Source {
  folder: string;
  log: LogFindings;
  /** Why it may lack acknowledged writes, or hold what was deleted. */
  defect: string | undefined;
}

export interface RecoveryPlan {
  /** The copy that is taken of each partition. */
  sources: Source[];
  /** The partitions of which no folder has a copy. They begin empty. */
  lacking: number[];
  /** How many nodes the cluster had. */
  nodes: number;
  /** The ids of those whose folders were not named. */
  missing: string[];
}

export interface RecoverOptions extends VerifyOptions, MendOptions {
  /** Throws to stop before anything is copied. */
  review(plan: RecoveryPlan): Promise<void>;
}

export async function recover(nodeFolders: string[], folder: string, options: RecoverOptions): Promise<Mended> {
  const { disk } = options;
  const { node: _, ...manifest } = sharedManifest(nodeFolders, options);
  const releases: (() => void)[] = [];
  try {
    for (const each of nodeFolders) releases.push(disk.lock(each));
    releases.push(claimFolder(disk, folder, 'recover', []));
    const plan = await choose(nodeFolders, manifest, options);
    await options.review(plan);
    return await assemble(plan, folder, manifest, options).catch((error: unknown) => {
      clearFolder(disk, folder, 'recover', []);
      throw error;
    });
  } finally {
    for (const release of releases) release();
  }
}

function sharedManifest(folders: string[], { disk }: RecoverOptions): Manifest {
  const manifests = folders.map((folder) => requireManifest(disk, folder));
  for (const [index, { node, id }] of manifests.entries()) {
    const refuse = (problem: string): never => {
      throw new TopicmuxError(
        'invalid_request',
        `${quote(folders[index])} ${problem}. Name the folders of one cluster.`,
      );
    };
    if (!node) refuse("is not a cluster node's folder");
    if (id !== manifests[0].id) refuse(`is a copy of another store than ${quote(folders[0])}`);
  }
  return manifests[0];
}

async function choose(folders: string[], manifest: Manifest, options: RecoverOptions): Promise<RecoveryPlan> {
  const copies: Source[] = [];
  for (const folder of folders) {
    const { logs } = await verify(folder, options);
    copies.push(...logs.map((log) => ({ folder, log, defect: defectOf(folder, log) })));
  }
  copies.sort((a, b) => b.log.sequence - a.log.sequence);
  const partitions = partitionNumbers(manifest.partitions);
  const sources = partitions.flatMap((partition): Source | Source[] => {
    const longestFirst = copies.filter(({ log }) => log.partition === partition);
    const [longest] = longestFirst;
    if (!longest) return [];
    const chosen = longestFirst.find(({ defect }) => !defect) ?? longest;
    if (chosen.log.sequence === longest.log.sequence) return chosen;
    return { ...chosen, defect: `it is shorter than the copy in ${quote(longest.folder)}, but ${longest.defect}` };
  });
  const nodes = registeredIds(folders);
  const named = folders.map((folder) => readNodeFile(folder)?.id ?? requireManifest(options.disk, folder).node);
  const lacking = partitions.filter((partition) => !copies.some(({ log }) => log.partition === partition));
  return { sources, lacking, nodes: nodes.length, missing: nodes.filter((id) => !named.includes(id)) };
}

/** A node's note takes no sequence, so the longest control log may not be the one that has seen the last of them. */
function registeredIds(folders: string[]): string[] {
  const positions = folders.flatMap((folder) => readBookmark(logFolder(folder, CONTROL_PARTITION))?.position ?? []);
  const [latest] = positions.sort((a, b) => b.offset - a.offset);
  return latest?.nodes.map(({ id }) => id) ?? [];
}

function defectOf(folder: string, { partition, harms }: LogFindings): string | undefined {
  if (harms.some(losesRecords)) return 'that copy is damaged';
  const soundness = readBookmark(logFolder(folder, partition))?.soundness;
  return soundness === 'sound' ? undefined : 'that copy was still catching up with Kafka';
}

/** Only the segments are taken. The first start makes the checkpoints again. */
async function assemble(
  { sources, lacking }: RecoveryPlan,
  folder: string,
  manifest: Manifest,
  options: RecoverOptions,
): Promise<Mended> {
  const { disk } = options;
  await writeFileAtomically(disk, join(folder, UNFINISHED.recover), Buffer.alloc(0));
  const totalBytes = sources.reduce((sum, { log }) => sum + log.bytes, 0);
  const copied = meter(options, 'Copying', totalBytes);
  for (const source of sources) {
    const from = logFolder(source.folder, source.log.partition);
    const to = join(folder, basename(from));
    disk.makeFolder(to);
    for (const name of disk.list(from).filter(parseSegmentName)) {
      await withFile(disk, join(from, name), (file) => copyFile(disk, file, join(to, name), copied));
    }
    await disk.syncFolder(to);
  }
  for (const place of logPlaces(disk, folder, manifest)) if (lacking.includes(place.partition)) await createLog(place);
  await disk.syncFolder(folder);
  await writeManifest(disk, folder, manifest);
  // A node whose folder is not among these may have gone further, so no later sequence can be used again.
  const mended = await mend(folder, await verify(folder, options), { ...options, rollBack: true });
  await syncParent(disk, folder);
  await removeMarker(disk, folder, 'recover');
  return mended;
}
