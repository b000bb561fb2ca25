import { expect, test } from 'vitest';
import { startCli } from '../../support/cli.js';
import { addMember } from '../../support/members.js';

test("token --member makes a token that follows its subject's memberships through $mine", async () => {
  const cli = await startCli();
  const token = (await cli.ok('token', 'ana', '--member')).trim();
  const tail = cli.start('tail', '$mine', '--raw', '--limit', '1', '--key', token);
  await expect.poll(() => tail.output.stderr).toContain('Following $mine');
  await addMember(cli.gateway.http, 'ana', 'room');
  await cli.seed([
    { topic: 'other', data: 1 },
    { topic: 'room', data: 2 },
  ]);
  expect(await tail.exited).toMatchObject({ code: 0, stdout: '2\n' });
});
