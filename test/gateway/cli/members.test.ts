import { expect, test } from 'vitest';
import { startCli } from '../../support/cli.js';

test('members are added, listed, removed and forgotten from the command line', async () => {
  const { ok, json, pipe, fails, seed, stored } = await startCli();
  expect(await pipe('a/na\r\n\nbob\neve\n', 'members', 'add', 'room', '--no-publish')).toMatchObject({ code: 0 });
  await seed(['bob', 'eve', 'eve'].map((publisher) => ({ topic: 'room', publisher, data: 1 })));
  await ok('mark-read', 'a/na', 'room', '1');
  expect(await ok('inbox', 'a/na')).toMatch(/^room +read +1 +1 +\d{4}/m);
  await ok('members', 'remove', 'room', 'bob');
  expect(await json('members', 'get', 'room', 'a/na')).toMatchObject([{ publish: false, unread: 1 }]);
  expect(await fails('members', 'get', 'room', 'bob')).toContain('not a member');
  expect(await fails('forget', 'eve')).toContain('--yes');
  expect(await ok('forget', 'eve', '--yes', '--wait')).toContain('2 messages in 1 topic');
  expect(await json('members', 'list', 'room')).toEqual([{ subject: 'a/na', publish: false }]);
  expect(await stored('room')).toMatchObject([{ publisher: 'bob' }]);
}, 120_000);

test('a piped list names the same subjects however it was saved, or is refused', async () => {
  const { json, pipe } = await startCli();
  await pipe('\ufeffana \r\n  \r\n\tJosé Ruiz\r\nbob', 'members', 'add', 'room');
  await pipe(Buffer.from('\ufeffbob\r\n', 'utf16le'), 'members', 'remove', 'room');
  for (const input of [Buffer.from('José Ruiz\n', 'latin1'), Buffer.from([0x1f, 0x8b, 0, 0])]) {
    const refused = await pipe(input, 'members', 'remove', 'room');
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringMatching(/^error: .*[Ss]ave it.*\n$/) });
  }
  expect((await json('members', 'list', 'room')).map(({ subject }) => subject)).toEqual(['José Ruiz', 'ana']);
}, 120_000);
