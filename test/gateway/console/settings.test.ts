/** A topic's settings and the policies, through the screens. `npm run test:kafka` runs these on a cluster too. */
import { expect, test } from 'vitest';
import { openConsole } from '../../support/console.js';
import { DAY, makeKey, offsetsOf, ok } from '../../support/requests.js';

async function open() {
  const ui = await openConsole();
  const { page, textOf } = ui;
  return {
    ...ui,
    http: ui.gateway.http,
    settings: () => textOf(page.getByRole('region', { name: 'Settings' })),
    alert: () => textOf(page.getByRole('dialog').getByRole('alert')),
    rows: () => textOf(page.locator('tbody')),
    async pressInRow(pattern: string, name: string) {
      const row = page.getByRole('row').filter({ has: page.getByText(pattern, { exact: true }) });
      await row.getByRole('button', { name }).click();
      await page.getByRole('dialog').waitFor();
    },
    async openTopic(topic: string) {
      await ui.follow('Topics');
      await ui.follow(topic);
    },
  };
}

test('a topic shows where each setting comes from, and warns before a change that removes messages', async () => {
  const ui = await open();
  const { http, page } = ui;
  await ok(http.put('/v1/policies/**', { retention: { maxAge: '90d', maxBytes: '1GiB' } }));
  await ok(http.put('/v1/policies/logs.*', { retention: { maxAge: '30d' } }));
  const ages = [20, 15, 3, 2, 1];
  const timestampOf = (days: number) => new Date(Date.now() - days * DAY).toISOString();
  await ui.seed(ages.map((days) => ({ topic: 'logs.web', data: days, timestamp: timestampOf(days) })));
  await ui.signIn();
  await ui.openTopic('logs.web');
  await ui.settings().toMatch(/30d\s+policy logs\.\*.*unlimited\s+default.*1\.0 GiB\s+policy \*\*/s);

  await ui.openDialog('Edit settings');
  await ui.fill({ 'Max age': '7' });
  await ui.press('Save');
  await ui.alert().toContain('Max age must be a duration with its unit');
  await ui.fill({ 'Max age': '7d', 'Max messages': '1,000' });
  await ui.press('Save');
  await ui.alert().toMatch(/older than 7d expire: 2 of 5 messages now\..*newest 1,000 .*: none now/s);
  await ui.photograph('topic-warning');
  // The warning was for other figures, so it must be given again.
  await ui.fill({ 'Max messages': '2' });
  await ui.alert().toBe('');
  await ui.press('Save');
  await ui.alert().toContain('3 of 5 messages now');
  expect(await offsetsOf(http, 'logs.web')).toHaveLength(5);
  await ui.press('Save and remove data');
  await ui.dialogClosed();
  await ui.staysTrue(async () => {
    await ui.settings().toMatch(/7d\s+set on this topic\s+Max messages\s+2\s+set on this topic.*policy \*\*/s);
    expect(await offsetsOf(http, 'logs.web')).toEqual([3, 4]);
  });
  await ui.photograph('topic-settings');

  // A looser limit needs no warning. To give it up for a policy's tighter one does.
  await ui.openDialog('Edit settings');
  await ui.fill({ 'Max age': 'unlimited', 'Max messages': '' });
  await ui.press('Save');
  await ui.dialogClosed();
  expect((await ok(http.get('/v1/topics/logs.web'))).config).toEqual({ retention: { maxAge: null } });
  await ui.settings().toMatch(/Max age\s+unlimited\s+set on this topic/);
  await ui.openDialog('Edit settings');
  await ui.fill({ 'Max age': '', 'Idle TTL': '1h' });
  await page.getByRole('dialog').getByLabel('Compact by key').selectOption('yes');
  await ui.press('Save');
  await ui.alert().toMatch(/older than 30d expire: none now.*deleted after 1h .*: this one.*each key's newest/s);

  await ok(http.put('/v1/topics/logs.web', { retention: { maxMessages: 50 } }));
  await ui.press('Save and remove data');
  await ui.alert().toContain('Someone else has changed these settings');
  expect((await ok(http.get('/v1/topics/logs.web'))).config).toEqual({ retention: { maxMessages: 50 } });
  await ui.press('Cancel');

  await ui.follow('policy logs.*');
  await ui.rows().toMatch(/^logs\.\*\s+max age 30d.*\n\*\*\s+max age 90d/s);
});

test('a policy is created, edited and deleted, with a warning whenever that can remove data', async () => {
  const ui = await open();
  const { http, page } = ui;
  await ui.seed(['a.1', 'a.1', 'a.1', 'a.2', 'b.1', 'b.1'].map((topic) => ({ topic, data: 1 })));
  await ui.signIn();
  await ui.follow('Policies');
  await ui.says().toContain('No policies');

  await ui.openDialog('New policy');
  await ui.fill({ Pattern: 'a.*', 'Max messages': 'unlimited' });
  await page.getByLabel('Auto-create').selectOption('no');
  await ui.press('Save');
  await ui.dialogClosed();
  await ui.openDialog('New policy');
  await ui.fill({ Pattern: 'a.*', 'Max messages': '1' });
  await ui.press('Save');
  await ui.alert().toContain('has a policy already');
  await ui.fill({ Pattern: '**' });
  await ui.press('Save');
  await ui.alert().toMatch(/newest 1 of.*\*\* matches 3 topics with 6 messages, such as a\.1, a\.2, b\.1/s);
  await ui.press('Save and remove data');
  await ui.dialogClosed();
  await expect.poll(() => offsetsOf(http, 'b.1')).toEqual([1]);

  await ui.pressInRow('a.*', 'Edit');
  await ui.fill({ 'Max bytes': '1.0 MiB' });
  await ui.press('Save');
  await ui.photograph('policy-warning');
  await ui.press('Save and remove data');
  await ui.dialogClosed();
  await page.getByLabel('Which apply to the topic').fill('a.1');
  await ui.staysTrue(async () => {
    await ui.rows().toMatch(/^a\.\*\s+max messages unlimited, max bytes 1\.0 MiB, auto-create off.*\*\*\s+max mess/s);
  });
  await ui.photograph('policies');

  await ui.pressInRow('a.*', 'Delete');
  await ui.press('Delete');
  await ui.alert().toContain('where the policy ** takes over');
  expect(await offsetsOf(http, 'a.1')).toEqual([0, 1, 2]);
  await ui.press('Delete and remove data');
  await ui.dialogClosed();
  await expect.poll(() => offsetsOf(http, 'a.1')).toEqual([2]);

  await ui.pressInRow('**', 'Edit');
  await ok(http.put('/v1/policies/**', { retention: { maxMessages: 9 } }));
  await ui.press('Save');
  await ui.alert().toContain('Someone else has changed this policy');
  await ui.press('Cancel');
  await ui.rows().toContain('max messages 9');
  await ui.pressInRow('**', 'Delete');
  await ui.press('Delete');
  await ui.says().toContain('No policy matches');
});

test('a narrow key is offered only what it may do, and is warned of policies that it cannot see', async () => {
  const ui = await open();
  const { http, page } = ui;
  await ok(http.put('/v1/policies/**', { retention: { maxMessages: 1 } }));
  await ok(http.put('/v1/policies/a.*', { retention: { maxMessages: 5 } }));
  await ui.seed([{ topic: 'a.1', data: 1 }]);
  await ui.signIn((await makeKey(http, 'default', { subscribe: ['**'] })).key);
  await ui.openTopic('a.1');
  await ui.settings().toMatch(/Max messages\s+5\s+inherited/);
  await ui.settings().not.toContain('Edit settings');
  for (const name of ['Policies', 'Groups', 'Deletions']) {
    await ui.follow(name);
    await ui.says().toMatch(new RegExp(`^${name}.*This key may not see`, 's'));
    expect(await page.getByRole('main').getByRole('button').count()).toBe(0);
  }

  await ui.press('Sign out');
  await ui.signIn((await makeKey(http, 'default', { manage: ['a.*'], delete: ['a.*'] })).key);
  await ui.follow('Policies');
  await ui.pressInRow('a.*', 'Delete');
  await ui.press('Delete');
  await ui.alert().toContain('A policy that this key cannot see may set a tighter limit: Max messages');

  // What a warning needs is not asked for while the gateway is away, so no change waits for its return.
  await ui.press('Cancel');
  await ui.pressInRow('a.*', 'Edit');
  ui.relay.refusing = true;
  ui.relay.cut();
  await ui.textOf(page.locator('.connection')).toBe('Offline');
  await ui.press('Save');
  await ui.alert().toContain('nothing was sent');
});
