import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

const PAGE = new URL('../../docs/guarantees.md', import.meta.url);

test('every guarantee in the manual cites a test or a benchmark that exists', () => {
  const rows = readFileSync(PAGE, 'utf8').match(/^\| (?!Promise).*\. +\|.*/gm);
  expect(rows.length).toBeGreaterThan(25);
  for (const row of rows) {
    const citations = [...row.matchAll(/\[(.+?)\]\((\.\.\/test\/.+?)\)/g)];
    expect(citations.length, row).toBeGreaterThan(0);
    for (const [, words, path] of citations) {
      expect(readFileSync(new URL(path, PAGE), 'utf8').includes(words), `${path} says "${words}"`).toBe(true);
    }
  }
});
