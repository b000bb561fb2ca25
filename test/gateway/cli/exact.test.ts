import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { failure, saved, startCli } from '../../support/cli.js';
import { temporaryFolder } from '../../support/files.js';
import { readAll } from '../../support/requests.js';

test('export --exact and import move a tenant, and the same file resumes an import that was cut short', async () => {
  const [source, target] = [await startCli(), await startCli()];
  await source.seed(Array.from({ length: 3000 }, (_, n) => ({ topic: 'a', data: `${n}`.padEnd(1000) })));
  const file = join(temporaryFolder(), 'all.ndjson.gz');
  expect(await source.json('export', '--exact', '--filter', 'offset != 7', '-o', file)).toEqual([{ messages: 2999 }]);
  const cut = gunzipSync(readFileSync(file)).subarray(0, 2_500_000);

  expect(await target.fails('import', saved(cut))).toMatch(/Line \d+ of .*cut short.*Nothing was imported/);
  expect(await target.stored('a')).toEqual([]);
  expect(failure(await target.pipe(cut, 'import'))).toMatch(/cut short.*Import the same export again/);
  expect((await readAll(target.gateway.http, 'a')).length).toBeGreaterThan(1000);
  expect(await target.json('import', file)).toMatchObject([{ complete: true, messages: 2999 }]);

  const places = async ({ gateway }) => (await readAll(gateway.http)).map(({ generation, ...message }) => message);
  expect(await places(target)).toEqual((await places(source)).toSpliced(7, 1));
  expect(await target.fails('import', '--abandon')).toMatch('No import');
});
