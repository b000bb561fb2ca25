import { expect, test } from 'vitest';
import { openConsole } from '../../support/console.js';
import { filesContaining } from '../../support/files.js';

test('a wide deletion must be typed twice, and its receipt is followed until the data is erased', async () => {
  const { gateway, page, signIn, follow, says, seed, openDialog, fill, press, textOf } = await openConsole();
  await seed([
    { topic: 'user.42.inbox', data: 'a-secret-marker' },
    { topic: 'user.420.inbox', data: 1 },
  ]);
  await signIn();
  await follow('Deletions');
  await says().toContain('Nothing has been deleted');
  await openDialog('Delete topics');
  await fill({ Pattern: 'user.42.**', 'Type it again': 'user.**' });
  await press('Delete');
  await textOf(page.getByRole('alert')).toContain('to confirm');
  expect((await gateway.http.get('/v1/topics')).body.topics).toHaveLength(2);

  await fill({ 'Type it again': 'user.42.**' });
  await page.getByLabel('Erase from disk now').check();
  await press('Delete');
  await says().toMatch(/1 message in 1 topic.*This data is in no file/s);
  expect(filesContaining(gateway.data, 'a-secret-marker')).toEqual([]);
  expect((await gateway.http.get('/v1/topics')).body.topics).toMatchObject([{ topic: 'user.420.inbox' }]);
  await follow('Deletions');
  await textOf(page.locator('tbody')).toMatch(/topics matching user\.42\.\*\*\s+erased\s+100%\s+1\s/);

  await openDialog('Delete messages');
  await fill({
    'In these topics or patterns': '**',
    Publisher: 'mistyped',
    'Type the key or publisher again': 'mistyped',
  });
  await page.getByLabel('Erase from disk now').check();
  await press('Delete');
  await says().toMatch(/nothing matched\s+Tenant\s+default\s+Covered\s+0 messages in 0 topics.*nothing was deleted/s);
  await says().not.toContain('This data is in no file');
});

test('a tenant is created, limited, given a key, browsed and deleted', async () => {
  const { gateway, page, signIn, follow, says, seed, openDialog, fill, press, textOf, firstColumn } =
    await openConsole();
  const closed = () => page.getByRole('dialog').waitFor({ state: 'detached' });
  await signIn();
  await follow('Tenants');
  await openDialog('New tenant');
  await fill({ Name: 'default' });
  await press('Create');
  await textOf(page.getByRole('alert')).toContain('exists already');
  await fill({ Name: 'acme', Topics: '4', 'Stored bytes': '1MiB', "A subject's connections": '3' });
  await press('Create');
  await says().toContain('No keys');
  await seed([{ topic: 'theirs', data: 1 }], 'acme');
  await textOf(page.getByRole('region', { name: 'Topics' })).toMatch(/25% of 4/);

  await openDialog('Edit quotas');
  await fill({ Connections: '1,5' });
  await press('Save');
  await textOf(page.getByRole('alert')).toContain('connections');
  await fill({ Connections: '1,000', 'Stored bytes': '1,024 KiB' });
  await press('Save');
  await closed();
  expect((await gateway.http.get('/v1/tenants/acme')).body.quotas).toEqual({
    topics: 4,
    storedBytes: 2 ** 20,
    connections: 1000,
    perSubject: { connections: 3 },
  });
  await says().toContain('Each subject: 3 connections');

  await openDialog('New key');
  await fill({ Name: 'reader', Read: 'theirs, other.*' });
  await press('Create');
  const reader = gateway.http.as(await page.locator('.secret').innerText());
  expect((await reader.get('/v1/topics/theirs/messages')).status).toBe(200);
  expect((await reader.post('/v1/topics/theirs/messages', 'x')).status).toBe(403);
  await closed();
  await openDialog('Revoke');
  await press('Revoke key');
  await says().toContain('No keys');
  expect((await reader.get('/v1/topics/theirs/messages')).status).toBe(401);

  await press('Browse topics');
  await firstColumn().toEqual(['theirs']);
  await follow('Tenants');
  await follow('acme');
  await openDialog('Delete tenant');
  await fill({ "Type the tenant's name": 'acme' });
  await press('Delete');
  await says().toContain('Deleted: tenant acme');
  await follow('Tenants');
  await firstColumn().toEqual(['default']);
});

test('a group shows its lag and why a topic is stuck, and can be moved and deleted', async () => {
  const { gateway, page, signIn, follow, says, seed, openDialog, fill, press, textOf } = await openConsole();
  await seed(['orders.1', 'orders.1', 'orders.2'].map((topic) => ({ topic, data: 1 })));
  await signIn();
  await follow('Groups');
  await says().toContain('No groups');
  await openDialog('New group');
  await fill({ Name: 'billing', 'Topics or patterns': 'orders.*' });
  await press('Create');
  await says().toContain('No topic is stuck');
  const lag = () => textOf(page.getByRole('region', { name: 'Lag' }).locator('strong'));
  await lag().toBe('3');

  const [{ delivery }] = (await gateway.http.post('/v1/groups/billing/pull', { limit: 1 })).body.messages;
  await gateway.http.post('/v1/groups/billing/nack', { deliveries: [delivery], delay: '90m', reason: '<i>declined' });
  await textOf(page.locator('tbody')).toMatch(/^orders\.\d\s+<i>declined\s+0\s+1\s+in 1h\s+Retry now\s+Skip$/);
  await follow('Groups');
  await textOf(page.locator('tbody')).toMatch(/^billing\s+orders\.\*\s+3\s+0\s+1\s+0$/);

  await page.setViewportSize({ width: 390, height: 800 });
  // On a phone the name stays on one line.
  expect((await page.locator('tbody .name').boundingBox()).height).toBeLessThan(30);

  await follow('billing');
  await openDialog('Seek');
  await fill({ From: 'latest' });
  await press('Continue');
  await press('Start again');
  await lag().toBe('0');
  await page.getByRole('dialog').waitFor({ state: 'detached' });
  await openDialog('Delete group');
  await press('Delete');
  await says().toContain('No groups');
});

test('a group shows how many messages its filter could not evaluate', async () => {
  const { gateway, page, signIn, follow, seed, textOf } = await openConsole();
  await seed([{ amount: 5 }, { other: 1 }, { other: 2 }].map((data, n) => ({ topic: `orders.${n}`, data })));
  await gateway.http.put('/v1/groups/large', { topics: ['orders.*'], filter: 'data.amount > 1' });
  await gateway.http.post('/v1/groups/large/pull', { limit: 10 });
  await signIn();
  await follow('Groups');
  await textOf(page.locator('tbody td:last-child')).toBe('2');
  await follow('large');
  await textOf(page.getByRole('region', { name: 'Filter failures' }).locator('strong')).toBe('2');
});

test('the receipt for a tenant that held nothing says that it is erased', async () => {
  const { gateway, page, signIn, says } = await openConsole();
  await gateway.http.put('/v1/tenants/acme', {});
  const { id } = (await gateway.http.delete('/v1/tenants/acme?erase=now')).body;
  await signIn();
  await page.evaluate(`location.hash = '#/deletions/${id}'`);
  await says().toMatch(/erased\s+Tenant\s+acme\s+Covered\s+0 messages in 0 topics/);
});
