/** What deleted facts leave in SQLite's files, and what it costs to clear that. */
import { copyFileSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { expect, onTestFinished, test, vi } from 'vitest';
import { CheckpointReader } from '../../../storage/catalog/checkpoint-reader.js';
import { writeCheckpoint } from '../../../storage/catalog/checkpoint-writer.js';
import { CHECKPOINT_FILE, PAGE_BYTES } from '../../../storage/catalog/schema.js';
import { Random } from '../../simulator/random.js';
import { temporaryFolder } from '../../support/files.js';

function openCheckpoint() {
  const folder = temporaryFolder();
  const databasePath = join(folder, CHECKPOINT_FILE);
  const reader = new CheckpointReader(databasePath);
  onTestFinished(() => reader.close());
  const nothing = { databasePath, facts: [], removedFacts: [], now: 0, summary: {}, scrub: undefined };
  const write = (changes) => writeCheckpoint({ ...nothing, ...changes });
  const scrub = (pages, changes = {}) => write({ ...changes, scrub: { descriptor: reader.descriptor(), pages } });
  const contents = () => readFileSync(databasePath);
  const logBytes = () => statSync(`${databasePath}-wal`).size;
  const emptyLog = () => {
    const other = new Database(databasePath);
    other.pragma('wal_checkpoint(TRUNCATE)');
    other.close();
  };
  return { folder, databasePath, reader, write, scrub, contents, logBytes, emptyLog };
}

const factOf = (key, text = '1') => ({ key, text, sequence: 1, bytes: 0, expiresAt: 0 });
const numbered = (count, text) => Array.from({ length: count }, (_, index) => factOf(`fact ${index}`, text));

test.each(['the written pages', 'all pages'])(
  'a scrub of %s leaves only the live facts, however they moved',
  (which) => {
    const { folder, databasePath, reader, write, scrub, contents, logBytes, emptyLog } = openCheckpoint();
    const random = new Random(1);
    const live = new Set<string>();
    const keysInFile = () =>
      contents()
        .toString('latin1')
        .match(/\d{4}<\d+>/g) ?? [];
    let leftBySecureDelete = 0;
    for (let round = 0, made = 0; round < 4; round++) {
      const facts = Array.from({ length: 2000 }, () => {
        const key = `${random.between(1000, 9999)}<${made++}>`;
        live.add(key);
        return factOf(key, random.chance(0.002) ? `${'x'.repeat(30_000)}${key}` : 'x'.repeat(random.between(1, 300)));
      });
      const pages = write({ facts });
      emptyLog();
      // These are the facts of which moving has left a second copy, those that overflow their page, and a few others.
      const seen = new Set();
      const removedFacts = keysInFile().filter((key) => seen.has(key) || (seen.add(key) && random.chance(0.02)));
      for (const key of removedFacts) live.delete(key);
      pages.push(...write({ removedFacts }));
      emptyLog();
      leftBySecureDelete += keysInFile().filter((key) => !live.has(key)).length;
      scrub(which === 'all pages' ? undefined : pages);
      expect(keysInFile().filter((key) => !live.has(key))).toEqual([]);
      expect(logBytes()).toBe(0);
    }
    expect(leftBySecureDelete).toBeGreaterThan(0);
    expect([...reader.factPages()].flat().map(({ key }) => key)).toEqual([...live].sort());
    copyFileSync(databasePath, join(folder, 'copy'));
    const copy = new Database(join(folder, 'copy'));
    onTestFinished(() => void copy.close());
    expect(copy.pragma('integrity_check', { simple: true })).toBe('ok');
  },
);

test('erasing one fact of many changes a few pages', () => {
  const { scrub, contents } = openCheckpoint();
  scrub(undefined, { facts: numbered(4000, '1'.repeat(1000)) });
  const before = contents();
  scrub([], { removedFacts: ['fact 2000'] });
  const after = contents();
  const pageOf = (file, index) => file.subarray(index * PAGE_BYTES, (index + 1) * PAGE_BYTES);
  const pages = Array.from({ length: before.length / PAGE_BYTES }, (_, index) => index);
  expect(pages.length).toBeGreaterThan(250);
  expect(pages.filter((index) => !pageOf(before, index).equals(pageOf(after, index))).length).toBeLessThan(10);
  expect([before.includes('fact 2000'), after.includes('fact 2000')]).toEqual([true, false]);
});

test('the file gives back the space of deleted facts', () => {
  const { scrub, contents } = openCheckpoint();
  const facts = numbered(1000, '1'.repeat(1000));
  scrub(undefined, { facts });
  scrub([], { removedFacts: facts.slice(1).map(({ key }) => key) });
  expect(contents().length).toBeLessThan(10 * PAGE_BYTES);
});

test('a checkpoint that finds no room gives back what it took, and the last one holds', () => {
  const { reader, write, logBytes } = openCheckpoint();
  write({ facts: [factOf('kept')] });
  const { transaction } = Database.prototype;
  const spy = vi.spyOn(Database.prototype, 'transaction').mockImplementation(function (this: Database.Database, work) {
    this.pragma('max_page_count = 256');
    return transaction.call(this, work);
  });
  onTestFinished(() => spy.mockRestore());
  expect(() => write({ facts: numbered(8000, '1'.repeat(1000)) })).toThrow(
    expect.objectContaining({ code: 'SQLITE_FULL' }),
  );
  expect(logBytes()).toBe(0);
  expect([...reader.factPages()].flat().map(({ key }) => key)).toEqual(['kept']);
});
