import { expect, onTestFinished, test } from 'vitest';
import { Catalog } from '../../../storage/catalog/catalog.js';
import type { Head } from '../../../storage/catalog/head.js';
import type { HeadRunSummary } from '../../../storage/catalog/head-run.js';
import { writeHeadRun } from '../../../storage/catalog/head-run-jobs.js';
import { JobRunner } from '../../../storage/engine/jobs/job-runner.js';
import type { LogPlace } from '../../../storage/log/segment.js';
import { nodeDisk } from '../../../storage/platform/disk.js';
import { FilePool } from '../../../storage/platform/files.js';
import { temporaryFolder } from '../../support/files.js';

const TENANT = 1;

/** A catalog in a real folder, with the two halves of a checkpoint. */
function openCatalog() {
  const folder = temporaryFolder();
  const place = { disk: nodeDisk, folder, files: new FilePool(nodeDisk) } as LogPlace;
  onTestFinished(() => place.files.close());
  const catalog = new Catalog(place, undefined, 2 ** 24);
  const freeze = () => catalog.freeze((bytes) => new Uint8Array(bytes));
  return {
    catalog,
    freeze,
    create: (name: string) => catalog.create(TENANT, Buffer.from(name), 0, Buffer.byteLength(name)),
    async save(heads = freeze()) {
      const run = (await writeHeadRun(nodeDisk, { heads, target: catalog.runs.plan(0, false) })) as HeadRunSummary;
      catalog.saved(catalog.runs.open(run));
      return run;
    },
    saved: (name: string) => new Catalog(place, catalog.summary(), 2 ** 20).named(TENANT, name),
  };
}

test('a saved head keeps numbers of every size exactly', async () => {
  const { create, save, saved } = openCatalog();
  const values = [0, 1, -1, 0.5, 2 ** 31 - 1, 2 ** 31, 2 ** 32, Number.MAX_SAFE_INTEGER, Infinity];
  const fields = ['topicId', 'nextOffset', 'bytes', 'lastSequence', 'expiresAt', 'compactAt'] as const;
  const numbersFrom = (first: number) => fields.map((_, index) => values[(first + index) % values.length]);
  const nameOf = (first: number) => 'x'.repeat(255 - first);
  for (const first of values.keys()) {
    const head = create(nameOf(first));
    for (const [index, field] of fields.entries()) head[field] = numbersFrom(first)[index];
  }
  await save();
  for (const first of values.keys()) {
    const head = saved(nameOf(first)) as Head;
    expect(fields.map((field) => head[field])).toEqual(numbersFrom(first));
  }
});

test('a topic that changes during a checkpoint, or after one that failed, is listed and saved by the next', async () => {
  const { catalog, create, freeze, save, saved } = openCatalog();
  const listed = () => catalog.list(TENANT, { prefix: '', limit: 10 }).heads.map((head) => head.name);
  const advance = (head: Head) => {
    head.nextOffset++;
    catalog.cache.touch(head);
  };
  const early = create('early');
  freeze();
  advance(early);
  expect(listed()).toEqual(['early']);
  const heads = freeze();
  advance(early);
  create('late');
  expect(listed()).toEqual(['early', 'late']);
  await save(heads);
  expect(listed()).toEqual(['early', 'late']);
  expect([saved('early')?.nextOffset, saved('late')?.nextOffset]).toEqual([1, undefined]);
  await save();
  expect([saved('early')?.nextOffset, saved('late')?.nextOffset]).toEqual([2, 0]);
  expect(catalog.cache.pinnedBytes).toBe(0);
});

test('merges take turns in their thread, and one that fails does not hold up the next', async () => {
  const { catalog, create, save } = openCatalog();
  for (let index = 0; index < 50_000; index++) create(`device.${index}`);
  const large = await save();
  create('other');
  const small = await save();
  const jobs = new JobRunner(nodeDisk, 'worker');
  onTestFinished(() => jobs.close());
  const ends: unknown[] = [];
  const merge = (source: HeadRunSummary) =>
    jobs.run('mergeHeadRuns', { sources: [source], target: catalog.runs.plan(0, false), topics: catalog.count }).then(
      (run) => ends.push(run?.heads),
      () => ends.push('failed'),
    );
  await Promise.all([large, { ...small, name: 'missing.heads' }, small].map(merge));
  expect(ends).toEqual([50_000, 'failed', 1]);
});
