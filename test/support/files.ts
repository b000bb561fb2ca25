/** Looking at a data folder from outside, as an auditor would. */
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { onTestFinished } from 'vitest';
import { nodeDisk } from '../../storage/platform/disk.js';

/** A new empty folder, removed when the current test ends. */
export function temporaryFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'topicmux-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Every file at any depth, as a path relative to `folder`. */
export function filesIn(folder: string): string[] {
  return readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => relative(folder, join(entry.parentPath, entry.name)))
    .sort();
}

/** Looks at each file, and starts again if compaction removes one meanwhile: its bytes may have moved to a new one. */
function inspectFiles<T>(folder: string, inspect: (path: string) => T): [string, T][] {
  for (;;) {
    try {
      return filesIn(folder).map((file) => [file, inspect(join(folder, file))]);
    } catch (error) {
      if (error.code !== 'ENOENT' || !statSync(folder, { throwIfNoEntry: false })) throw error;
    }
  }
}

/** The files whose bytes or whose name hold the marker. */
export function filesContaining(folder: string, marker: string): string[] {
  return inspectFiles(folder, (path) => readFileSync(path).includes(marker))
    .filter(([file, found]) => found || file.includes(marker))
    .map(([file]) => file);
}

export function folderBytes(folder: string): number {
  return inspectFiles(folder, (path) => statSync(path).size).reduce((sum, [, bytes]) => sum + bytes, 0);
}

/** Removes every `*.sqlite*` file, and returns how many there were. */
export function removeCheckpoints(folder: string): number {
  const files = filesIn(folder).filter((file) => file.includes('.sqlite'));
  for (const file of files) rmSync(join(folder, file));
  return files.length;
}

/** The real disk, which calls `step` before each sync, rename and removal. */
export function steppingDisk(step: () => void) {
  const after =
    (action) =>
    (...args) => {
      step();
      return action(...args);
    };
  const open = (path, mode) => {
    const file = nodeDisk.open(path, mode);
    return Object.assign(file, { sync: after(file.sync.bind(file)) });
  };
  return { ...nodeDisk, open, rename: after(nodeDisk.rename), remove: after(nodeDisk.remove) };
}
