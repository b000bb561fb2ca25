/**
 * Erases the heads of dropped topics where they lie, so that erasing a name costs a few small writes.
 *
 * Invariant: whatever part of this a crash leaves, the runs give the same answers. A head becomes a blank by one write
 * of four aligned bytes, which cannot tear, and is zeroed only once that is durable. A dropped topic's last head hides
 * its older ones, so it becomes a blank only after they have.
 *
 * A crash can leave names in blanks, where no search finds them. So a checkpoint first notes that a blanking has
 * begun, and after a crash the next erasure merges the runs instead.
 */
import type { Disk } from '../platform/disk.js';
import { writeFully } from '../platform/files.js';
import { type HeadMemory, isGone, newMemory, SIZE_AT, SIZE_UNIT_BYTES, STAMP_AT, sizeAt } from './head.js';
import { ABSENT, foundBlock, type HeadRun } from './head-run.js';
import type { HeadRuns } from './head-runs.js';
import { blankStamp, MAX_SAVED_BYTES } from './saved-head.js';

export interface BlankingParts {
  disk: Disk;
  runs: HeadRuns;
  /** Resolves when a checkpoint lists the runs as they now are. */
  checkpoint(): Promise<void>;
  /** Lets other work run. */
  pause(): Promise<void>;
}

interface Target {
  position: number;
  size: number;
  /** Whether it is the head that says that its topic was dropped. */
  gone: boolean;
}

type Write = [position: number, bytes: Uint8Array];

const HEADS_PER_SLICE = 256;

/** No merge may run meanwhile. */
export async function blankDroppedHeads(parts: BlankingParts): Promise<void> {
  const targets = await findTargets(parts);
  for (const { summary } of targets.keys()) {
    summary.blankings++;
    summary.blanking = true;
  }
  parts.runs.version++;
  await parts.checkpoint();
  const step = async (writesOf: (heads: Target[], run: HeadRun) => Write[]): Promise<void> => {
    for (const [run, heads] of targets) await overwrite(parts, run, writesOf([...heads.values()], run));
  };
  await step((_, { summary }) => [[0, new Uint8Array(Float64Array.of(summary.blankings).buffer)]]);
  await step((heads) => heads.filter(({ gone }) => !gone).map(markBlank));
  await step((heads) => heads.filter(({ gone }) => gone).map(markBlank));
  await step((heads) => heads.map(zero));
  for (const [{ summary }, heads] of targets) {
    summary.blank += heads.size;
    summary.blanking = false;
  }
  parts.runs.version++;
}

/** By run and position: each head of a dropped topic, and every older head with its name. */
async function findTargets({ runs, pause }: BlankingParts): Promise<Map<HeadRun, Map<number, Target>>> {
  const targets = new Map<HeadRun, Map<number, Target>>();
  const key = newMemory(MAX_SAVED_BYTES);
  const add = (run: HeadRun, position: number, memory: HeadMemory, start: number): void => {
    const heads = targets.get(run) ?? new Map<number, Target>();
    targets.set(run, heads.set(position, { position, size: sizeAt(memory, start), gone: isGone(memory, start) }));
  };
  const all = [...runs.all];
  for (const [index, run] of all.entries()) {
    for (const [count, position] of run.gonePositions().entries()) {
      if (count % HEADS_PER_SLICE === HEADS_PER_SLICE - 1) await pause();
      run.read(key.bytes.subarray(0, Math.min(MAX_SAVED_BYTES, run.summary.directoryAt - position)), position);
      if (!run.holdsHead(key, 0)) continue;
      add(run, position, key, 0);
      for (const older of all.slice(0, index)) {
        const start = older.find(key.words);
        if (start !== ABSENT) add(older, older.foundAt, foundBlock, start);
      }
    }
  }
  return targets;
}

function markBlank({ position, size }: Target): Write {
  return [position + STAMP_AT, new Uint8Array(Int32Array.of(blankStamp(size)).buffer)];
}

/** It writes the stamp and the size as they already are, so a torn write still leaves a blank. */
function zero({ position, size }: Target): Write {
  const blank = Buffer.alloc(size);
  blank.writeInt32LE(blankStamp(size), STAMP_AT);
  blank[SIZE_AT] = size / SIZE_UNIT_BYTES;
  return [position, blank];
}

async function overwrite({ disk, pause }: BlankingParts, run: HeadRun, writes: Write[]): Promise<void> {
  if (writes.length === 0) return;
  const file = disk.open(run.path, 'write');
  try {
    for (const [count, [position, bytes]] of writes.entries()) {
      if (count % HEADS_PER_SLICE === HEADS_PER_SLICE - 1) await pause();
      await writeFully(file, bytes, position);
    }
    await file.sync();
  } finally {
    await file.close();
  }
}
