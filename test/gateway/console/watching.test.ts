/** The pages that show what happens: the audit trail, connections, traffic and request ids. */
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { openConsole } from '../../support/console.js';
import { connectClient, makeKey, makeTenant, makeToken, ok, publish } from '../../support/requests.js';

test('the audit trail is paged and searched, and leads to receipts', async () => {
  const ui = await openConsole();
  const { gateway, page, signIn, follow, says, seed, press, textOf } = ui;
  const { id, http } = await makeKey(gateway.http, 'default');
  await seed([{ topic: 'gone', data: 1 }]);
  await ok(http.delete('/v1/topics/gone'));
  await Promise.all(Array.from({ length: 50 }, (_, n) => ok(gateway.http.put(`/v1/subjects/s${n}/topics/room`))));
  await ok(gateway.http.put('/v1/policies/logs.*', { retention: { maxAge: '7d' } }));
  await signIn();
  await follow('Audit trail');
  await textOf(page.locator('tbody tr').first()).toMatch(/Z\s+admin\s+policies\.put\s+policy logs\.\*\s+.*"7d"/);
  await press('Next');
  await textOf(page.locator('tbody tr').last()).toContain(`key ${id} of default`);
  await ui.photograph('audit');

  await page.getByLabel('Actor, action or target').fill('GONE delete');
  await ui.staysTrue(() =>
    textOf(page.locator('tbody')).toMatch(/^\S+Z\s+key:\S+\s+topics\.delete\s+topic gone\s+Receipt$/),
  );
  await follow('Receipt');
  await says().toContain('Deleted: topic gone');
});

test('a connection is found by its subject, with what it reads, and ended', async () => {
  const ui = await openConsole();
  const { gateway, page, signIn, follow, says, press, openDialog, dialogClosed, textOf } = ui;
  const token = await makeToken(gateway.http, 'ana', { subscribe: ['room.*'] });
  const ana = await connectClient(gateway.url, { token });
  await ana.subscribe('room.*').ready;
  const idsOfAna = async () =>
    (await ok(gateway.http.get('/v1/connections?subject=ana'))).connections.map(({ id }) => id);
  const [first] = await idsOfAna();
  await signIn();
  await follow('Connections');
  await says().toContain('room.*');
  await textOf(page.getByRole('row', { name: 'this console' })).toMatch(/^admin this console/);
  await ui.photograph('connections');
  await follow('ana');
  await follow('See connections');
  await page.reload();
  await textOf(page.locator('tbody')).toMatch(/^ana\s+127\.0\.0\.1\s+WebSocket.*room\.\*\s+0 B[^\n]*\sEnd$/s);

  await openDialog('End');
  await press('End connection');
  await dialogClosed();
  expect(await idsOfAna()).not.toContain(first);
  await ana.close();
  await ui.staysTrue(() => says().toContain('No connections of this subject'));
});

test('the busiest tenant and topic are on the overview, and its traffic is kept for billing', async () => {
  const ui = await openConsole();
  const { gateway, page, signIn, follow, says, seed, press, textOf } = ui;
  const card = (name: string) => textOf(page.getByRole('region', { name }).locator('tbody'));
  const acme = await makeTenant(gateway.http, 'acme');
  await signIn();
  await seed([{ topic: 'quiet', data: 1 }]);
  await publish(acme.http, Array(1000).fill({ topic: 'loud', data: 1 }));
  await ok(acme.http.get('/v1/topics/loud/messages?limit=10'));
  await card('Busiest tenants').toMatch(/^acme\s+1,000\s.*\s10\s.*default\s+1\s/s);
  await ui.photograph('overview');
  await follow('Busiest');
  await card('Busiest topics').toMatch(/^loud\s+acme\s+1,000\s.*quiet\s+default\s+1\s/s);
  await press('loud');
  await says().toMatch(/Messages\s+1,000/);

  await follow('Tenants');
  await textOf(page.getByRole('row', { name: 'acme' })).toMatch(/\s1,000\s/);
  await ui.photograph('tenants');
  const [file] = await Promise.all([page.waitForEvent('download'), press('Download usage')]);
  const { storedBytes, published, delivered } = (await ok(gateway.http.get('/v1/tenants/acme'))).usage;
  const [header, row] = readFileSync(await file.path(), 'utf8')
    .split('\r\n')
    .map((line) => line.split(','));
  expect(Object.fromEntries(header.map((name, index) => [name, row[index]]))).toMatchObject({
    tenant: 'acme',
    stored_bytes: String(storedBytes),
    published_messages: '1000',
    published_bytes: String(published.bytes),
    delivered_bytes: String(delivered.bytes),
  });
  await follow('acme');
  const figures = [1000, published.bytes, delivered.messages, delivered.bytes].map((n) => n.toLocaleString('en'));
  await ui.staysTrue(() =>
    textOf(page.getByRole('region', { name: 'Traffic' }).locator('dd')).toBe(figures.join('\n')),
  );
  await ui.photograph('tenant');

  await ok(gateway.http.delete('/v1/topics/quiet'));
  await follow('Overview');
  await follow('List');
  await press("Show every tenant's");
  await says().toContain('topic quiet');
});

test('a refusal shows its request id, and a gateway that runs alone says that it has no nodes', async () => {
  const ui = await openConsole({ embedded: true });
  const { page, signIn, follow, says, fill, press, openDialog, textOf } = ui;
  await signIn();
  await follow('Views');
  await openDialog('New view');
  await fill({ Name: 'bad', 'Topics or patterns': 'a', Filter: 'data.' });
  await press('Create');
  await textOf(page.getByRole('alert')).toMatch(/\nRequest id: \S+$/);
  await ui.photograph('refusal');

  await press('Cancel');
  await textOf(page.getByRole('navigation')).not.toContain('Nodes');
  await page.evaluate("location.hash = '#/nodes'");
  await says().toContain('This gateway runs alone');
});
