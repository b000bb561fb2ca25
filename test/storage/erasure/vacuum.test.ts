/** What a vacuum leaves in SQLite's write-ahead log when the disk fills under it. */
import { mkdtempSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { expect, onTestFinished, test, vi } from 'vitest';
import { CheckpointReader } from '../../../storage/catalog/checkpoint-reader.js';
import { type CheckpointChanges, writeCheckpoint } from '../../../storage/catalog/checkpoint-writer.js';
import { CHECKPOINT_FILE } from '../../../storage/catalog/schema.js';

const KEYS = Array.from({ length: 1000 }, (_, index) => `fact ${index}`);

/** A catalog of a megabyte, whose vacuums write a few more and then run out of room. */
function catalogOnFullDisk() {
  const folder = mkdtempSync(join(tmpdir(), 'topicmux-vacuum-'));
  const databasePath = join(folder, CHECKPOINT_FILE);
  const reader = new CheckpointReader(databasePath);
  const logBytes = () => statSync(`${databasePath}-wal`).size;
  const nothing = { heads: new Uint8Array(), facts: [], removedFacts: [], now: 0, summary: {}, scrub: false };
  const write = (changes: Partial<CheckpointChanges>) => writeCheckpoint({ databasePath, ...nothing, ...changes });
  write({ facts: KEYS.map((key) => ({ key, text: '1'.repeat(1000), sequence: 0, bytes: 0, expiresAt: 0 })) });

  const logBytesAtVacuums: number[] = [];
  const { exec } = Database.prototype;
  const spy = vi.spyOn(Database.prototype, 'exec').mockImplementation(function (this: Database.Database, sql) {
    if (sql !== 'VACUUM') return exec.call(this, sql);
    logBytesAtVacuums.push(logBytes());
    this.pragma('max_page_count = 512');
    return exec.call(this, `CREATE TABLE copy AS SELECT zeroblob(${2 ** 24})`);
  });
  onTestFinished(() => {
    spy.mockRestore();
    reader.close();
    rmSync(folder, { recursive: true });
  });
  return { reader, write, logBytes, logBytesAtVacuums };
}

test('a scrub starts with an empty log, and gives back what it took if it finds no room', () => {
  const { reader, write, logBytes, logBytesAtVacuums } = catalogOnFullDisk();
  expect(() => write({ scrub: true })).toThrow(expect.objectContaining({ code: 'SQLITE_FULL' }));
  expect(logBytesAtVacuums).toEqual([0]);
  expect(logBytes()).toBe(0);
  expect([...reader.factPages()].flat()).toHaveLength(KEYS.length);
});

test('shrinking that finds no room gives back what it took, and the checkpoint holds', () => {
  const { reader, write, logBytes, logBytesAtVacuums } = catalogOnFullDisk();
  write({ removedFacts: KEYS.slice(1) });
  expect(logBytesAtVacuums).toHaveLength(1);
  expect(logBytes()).toBe(0);
  expect([...reader.factPages()].flat().map(({ key }) => key)).toEqual([KEYS[0]]);
});
