import { expect, test } from 'vitest';
import { openConsole } from '../../support/console.js';
import { makeKey, ok } from '../../support/requests.js';

test('scheduled messages are found in all topics, read, added and cancelled', async () => {
  const ui = await openConsole();
  const { gateway, page, signIn, follow, says, seed, fill, press, openDialog, dialogClosed, textOf, firstColumn } = ui;
  const cancel = (name: string) => page.getByRole('row', { name }).getByRole('button', { name: 'Cancel' }).click();
  await signIn();
  await follow('Scheduled');
  await says().toContain('Nothing is scheduled');
  await seed([
    { topic: 'a', id: 'same', publisher: 'ana', delay: '2d', data: 1 },
    { topic: 'a', id: 'same', publisher: 'bob', delay: '2d', data: 2 },
    { topic: 'b', id: 'raced', delay: '2d', data: 3 },
  ]);
  await firstColumn().toEqual(['a', 'a', 'b']);

  await cancel('Publisher: ana');
  await press('Withdraw message');
  await dialogClosed();
  // A message that goes while its dialog is open is not passed off as cancelled.
  await cancel('raced');
  await ok(gateway.http.delete('/v1/topics/b/scheduled/raced'));
  await expect.poll(() => page.locator('tbody tr').count()).toBe(1);
  await press('Withdraw message');
  await textOf(page.getByRole('alert')).toContain('may have been appended');
  await press('Cancel');

  await openDialog('Schedule a message');
  await fill({ Topic: 'c', When: 'soon', Id: 'exact', Payload: '{"n": 9007199254740993}', Headers: 'h: <i>' });
  await press('Schedule');
  await textOf(page.getByRole('alert')).toContain('delay');
  await fill({ When: '2100-01-01T09:00:00Z' });
  await press('Schedule');
  await dialogClosed();
  await ui.staysTrue(() => textOf(page.locator('tbody')).toMatch(/^c\s+exact\s+in \d+d\s+2100-01-01T09:00:00Z[^c]*c/));
  await page.getByLabel('In one topic').fill('');
  await firstColumn().toEqual(['a', 'c']);
  await page.locator('summary').last().click();
  await says().toMatch(/Publisher: bob.*Header h: <i>\s+\{"n": 9007199254740993\}/s);
  await ui.photograph('scheduled');

  await press('Sign out');
  await signIn((await makeKey(gateway.http, 'default', { subscribe: ['c'] })).key);
  await follow('Scheduled');
  await says().toContain('Name a topic');
  await page.getByLabel('In one topic').fill('c');
  await firstColumn().toEqual(['c']);
  expect(await page.getByRole('main').getByRole('button').count()).toBe(0);
});
