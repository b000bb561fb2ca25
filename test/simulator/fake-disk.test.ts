import { expect, onTestFinished, test } from 'vitest';
import { readWholeFile } from '../../storage/platform/files.js';
import { FakeDisk, type FakeDiskOptions } from './fake-disk.js';

async function diskWithFile(options: FakeDiskOptions = {}) {
  const disk = new FakeDisk({ sectorBytes: 2, ...options });
  onTestFinished(() => disk.dispose());
  const file = disk.open('/a', 'create');
  await file.write(Buffer.from('ab'), 0);
  await file.sync();
  await disk.syncFolder('/');
  return { disk, file };
}

const textOf = (disk: FakeDisk) => readWholeFile(disk, '/a').toString().replaceAll('\0', '.');

test('a power loss forgets, tears and reorders unsynced sectors, and keeps synced ones', async () => {
  const outcomes = new Set<string>();
  for (let seed = 0; seed < 100; seed++) {
    const { disk, file } = await diskWithFile({ seed });
    await file.write(Buffer.from('cdef'), 2);
    outcomes.add(textOf(disk.restart({ keep: 0.5 })));
  }
  expect([...outcomes].sort()).toEqual(['ab', 'ab....', 'ab..ef', 'abcd', 'abcd..', 'abcdef']);
});

test('unsynced directory entries survive independently, and a rename is whole', async () => {
  const outcomes = new Set<string>();
  for (let seed = 0; seed < 40; seed++) {
    const { disk } = await diskWithFile({ seed });
    disk.rename('/a', '/b');
    disk.open('/c', 'create');
    outcomes.add(disk.restart({ keep: 0.5 }).paths().join(''));
  }
  expect([...outcomes].sort()).toEqual(['/a', '/a/c', '/b', '/b/c']);
});

test('what a failed sync lost stays readable until the power goes, whatever is synced later', async () => {
  const { disk, file } = await diskWithFile();
  await file.write(Buffer.from('x'.repeat(40)), 2);
  disk.fault = () => 'EIO';
  await expect(file.sync()).rejects.toMatchObject({ code: 'EIO' });
  disk.fault = undefined;
  await file.sync();
  const killed = disk.restart({ keep: 1 });
  expect(textOf(killed)).toBe(`ab${'x'.repeat(40)}`);
  expect(textOf(killed.restart())).toContain('..');
});

test('a full disk writes what fits, and then refuses', async () => {
  const { file } = await diskWithFile({ capacityBytes: 5 });
  expect(await file.write(Buffer.from('cdefg'), 2)).toBe(3);
  await expect(file.write(Buffer.from('fg'), 5)).rejects.toMatchObject({ code: 'ENOSPC' });
});

test('a removed file counts as holding its text until its folder is synced', async () => {
  const { disk, file } = await diskWithFile();
  await file.close();
  await disk.remove('/a');
  expect(disk.filesContaining('ab')).toEqual(['/a']);
  await disk.syncFolder('/');
  expect(disk.filesContaining('ab')).toEqual([]);
});
