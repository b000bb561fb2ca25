import { expect, test } from 'vitest';
import { startCli } from '../../support/cli.js';

test('a message is scheduled, listed and cancelled from the command line', async () => {
  const { ok, json, fails } = await startCli();
  const scheduled = await ok('publish', 'remind', 'hello', '--deliver-at', '2100-01-01T09:00:00Z', '--id', 'a/1');
  expect(scheduled).toMatch(/^Scheduled for remind at .+, with the id a\/1\.\n$/);
  expect(await ok('scheduled', 'remind')).toMatch(/a\/1 .* waiting/);
  expect(await ok('scheduled')).toMatch(/remind +a\/1 .* waiting/);
  const deliverAt = Date.UTC(2100, 0, 1, 9);
  expect(await json('scheduled', 'cancel', 'remind', 'a/1')).toEqual([{ topic: 'remind', id: 'a/1', deliverAt }]);
  expect(await fails('scheduled', 'cancel', 'remind', 'a/1')).toContain('has no scheduled message');
});
