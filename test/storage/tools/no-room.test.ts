/** `verify` and `repair` on a disk that is full. */
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { expect, onTestFinished, test, vi } from 'vitest';
import { skipLostNumbers } from '../../../gateway/core/control/lost-numbers.js';
import { nodeDisk } from '../../../storage/platform/disk.js';
import { repair } from '../../../storage/tools/repair.js';
import { isIntact, verify } from '../../../storage/tools/verify.js';
import { contentsOf, messageIn, seededStore, wipe } from '../../support/damage.js';

const OPTIONS = { disk: nodeDisk, progress() {}, skipLostNumbers, keep: undefined, async review() {} };
const REFUSAL = { code: 'storage_full', message: expect.stringMatching(/nothing was changed. Make \d+ MiB free/) };

function failCopies() {
  const spy = vi.spyOn(fs, 'copyFileSync').mockImplementation(() => {
    throw Object.assign(new Error('ENOSPC: no space left on device'), { code: 'ENOSPC' });
  });
  syncBuiltinESMExports();
  onTestFinished(() => {
    spy.mockRestore();
    syncBuiltinESMExports();
  });
}

test('without room to copy a checkpoint, verify still checks the log, and repair changes nothing', async () => {
  const data = await seededStore();
  failCopies();
  const findings = await verify(data, OPTIONS);
  expect(isIntact(findings)).toBe(true);
  expect(findings.logs.map(({ checkpoint }) => checkpoint.state)).toEqual(['diskFull', 'diskFull']);

  wipe(data, [messageIn(data, 'alpha', 1)]);
  const before = contentsOf(data);
  expect(isIntact(await verify(data, OPTIONS))).toBe(false);
  await expect(repair(data, OPTIONS)).rejects.toMatchObject(REFUSAL);
  expect(contentsOf(data)).toEqual(before);
});

test('without room to copy a segment, repair does not begin', async () => {
  const data = await seededStore();
  wipe(data, [messageIn(data, 'alpha', 1)]);
  const before = contentsOf(data);
  const disk = { ...nodeDisk, space: () => ({ totalBytes: 2 ** 30, freeBytes: 4096 }) };
  await expect(repair(data, { ...OPTIONS, disk })).rejects.toMatchObject(REFUSAL);
  expect(contentsOf(data)).toEqual(before);
  expect((await repair(data, OPTIONS))?.dropped).toMatchObject([{ topic: 'alpha', messages: 1 }]);
});
