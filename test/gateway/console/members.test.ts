import { expect, test } from 'vitest';
import { openConsole } from '../../support/console.js';
import { connectClient, ok, outcome } from '../../support/requests.js';

test("a topic's members are added, changed and removed, and a change of one right keeps the other", async () => {
  const ui = await openConsole();
  const { gateway, page, signIn, follow, says, seed, fill, press, openDialog, dialogClosed, textOf } = ui;
  const members = () => textOf(page.locator('tbody td:nth-child(-n + 2)'));
  const pressFor = (subject: string, name: string) =>
    page.getByRole('row', { name: subject }).getByRole('button', { name }).click();
  await seed([{ topic: 'room', data: 'earlier' }]);
  await signIn();
  await follow('Members');
  await ui.photograph('members-search');
  await fill({ Topic: 'Room' });
  await press('Show members');
  await says().toContain('No such topic');
  await follow('Topics');
  await follow('room');
  await follow('See members');
  await says().toContain('No members');

  await openDialog('Add members');
  await fill({ Subjects: 'ana\n<b>José Ruiz\n\neve\nzoe\n' });
  await page.getByLabel('May read earlier messages').uncheck();
  await press('Add');
  await dialogClosed();
  await pressFor('ana', 'Edit');
  await page.getByLabel('May publish').uncheck();
  await press('Save');
  await dialogClosed();
  await pressFor('zoe', 'Edit');
  await ok(gateway.http.delete('/v1/subjects/zoe/topics/room'));
  await press('Save');
  await textOf(page.getByRole('alert')).toContain('Someone else has changed');
  await press('Cancel');
  await pressFor('eve', 'Remove');
  await press('Remove member');
  await dialogClosed();

  const { token } = await ok(gateway.http.post('/v1/tokens', { subject: 'ana', ttl: '1h', member: true }));
  const ana = await connectClient(gateway.url, { token });
  await ana.presence('room');
  await textOf(page.getByRole('region', { name: 'Present now' }).getByRole('link')).toBe('ana');
  await ui.photograph('members');
  await ana.close();
  await ui.staysTrue(() => members().toBe('<b>José Ruiz\nread since joining, publish\nana\nread since joining'));
  expect((await ok(gateway.http.as(token).get('/v1/topics/room/messages'))).messages).toEqual([]);
});

test('a subject is added to a topic, marked as having read, removed, shut out and forgotten', async () => {
  const ui = await openConsole();
  const { gateway, page, signIn, follow, says, seed, fill, press, openDialog, dialogClosed, textOf } = ui;
  const { http } = gateway;
  const rows = () => textOf(page.locator('tbody tr'));
  await seed(['bo', 'bo', 'a/na'].map((publisher) => ({ topic: 'room', publisher, data: 1 })));
  await ok(http.put('/v1/subjects/a%2Fna/topics/old'));
  const { token } = await ok(http.post('/v1/tokens', { subject: 'a/na', ttl: '1h', member: true }));
  await signIn();
  await follow('Members');
  await fill({ Subject: 'a/na' });
  await press('Show topics');
  await openDialog('Add to a topic');
  await fill({ Topic: 'old' });
  await press('Add');
  await textOf(page.getByRole('alert')).toContain('is a member of old already');
  await fill({ Topic: 'room' });
  await press('Add');
  await rows().toMatch(/room\s+yes\s+2\s+–\s+#2/);
  await dialogClosed();
  await ui.photograph('subject');

  await openDialog('Mark read');
  await press('Mark read');
  await dialogClosed();
  await page.getByRole('row', { name: 'old' }).getByRole('button', { name: 'Remove' }).click();
  await press('Remove member');
  await dialogClosed();
  await openDialog('Revoke tokens');
  await press('Revoke');
  await says().toContain('are revoked');
  await ui.staysTrue(() => rows().toMatch(/^room\s+yes\s+0\s+#2\s+#2[^#]*$/));
  expect(await outcome(http.as(token).get('/v1/topics/room'))).toBe('401 unauthorized');

  await openDialog('Forget');
  await fill({ 'Type the subject': 'a/na' });
  await page.getByLabel('Erase from disk now').check();
  await press('Delete');
  await says().toContain('1 message in 1 topic');
  await page.goBack();
  await ui.staysTrue(() => says().toContain('No memberships'));
});
