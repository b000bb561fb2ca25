/** What the console says while tenants and keys come and go, and what it tells a key that may see only a part. */
import { expect, test } from 'vitest';
import { openConsole } from '../../support/console.js';
import { connectClient, makeTenant, ok } from '../../support/requests.js';

type Console = Awaited<ReturnType<typeof openConsole>>;

async function browse({ follow, press, page, textOf }: Console, tenant: string) {
  await follow('Tenants');
  await follow(tenant);
  await press('Browse topics');
  await textOf(page.getByRole('complementary')).toContain(`Tenant: ${tenant}`);
  await textOf(page.getByRole('heading', { level: 1 })).toBe('Topics');
}

test("browsing a full tenant takes none of its connections, and hides no tenant's receipt afterwards", async () => {
  const ui = await openConsole();
  const { gateway, page, follow, says, textOf } = ui;
  await makeTenant(gateway.http, 'gone');
  await ok(gateway.http.delete('/v1/tenants/gone'));
  const { key } = await makeTenant(gateway.http, 'acme', { quotas: { connections: 1 } });
  const backend = await connectClient(gateway.url, { key });
  await ui.signIn();
  await browse(ui, 'acme');
  await backend.close();
  await page.goBack();
  await textOf(page.getByRole('region', { name: 'Connections' }).locator('strong')).toBe('0');
  await (await connectClient(gateway.url, { key })).close();

  await ui.openDialog('Tenant: acme');
  await ui.fill({ Tenant: 'default' });
  await ui.press('Switch');
  await ui.dialogClosed();
  await follow('Deletions');
  await ui.staysTrue(() => says().toContain('tenant gone'));
});

test('when the browsed tenant is deleted, the admin is told and stays signed in, even if the page was away', async () => {
  const ui = await openConsole();
  const { gateway, page, says, textOf } = ui;
  for (const tenant of ['one', 'two']) await makeTenant(gateway.http, tenant);
  await ui.seed([{ topic: 'a', data: 'of default' }]);
  await ui.seed([{ topic: 'a', data: 'of one' }], 'one');
  await ui.signIn();
  await browse(ui, 'one');
  await ui.follow('a');
  await says().toContain('of one');
  await ok(gateway.http.delete('/v1/tenants/one'));
  await says().toContain('The tenant "one" has been deleted');
  await ui.firstColumn().toEqual(['default', 'two']);
  await ui.photograph('tenant-deleted');
  await ui.press('Dismiss');
  await says().not.toContain('has been deleted');

  await browse(ui, 'two');
  await page.goto(new URL('console/licenses.txt', page.url()).href);
  await ok(gateway.http.delete('/v1/tenants/two'));
  await page.goBack();
  await says().toContain('The tenant "two" has been deleted');
  await ui.staysTrue(async () => {
    await textOf(page.getByRole('complementary')).toContain('Tenant: default');
    await ui.firstColumn().toEqual(['default']);
  });
});

test('a refused deletion of the browsed tenant says why in its dialog, and changes nothing', async () => {
  const ui = await openConsole({ allowDelete: false });
  const { gateway, page, textOf } = ui;
  await makeTenant(gateway.http, 'acme');
  await ui.signIn();
  await browse(ui, 'acme');
  await page.goBack();
  await ui.openDialog('Delete tenant');
  await ui.fill({ "Type the tenant's name": 'acme' });
  await ui.press('Delete');
  await textOf(page.locator('dialog:modal').getByRole('alert')).toContain('refuses deletions');
  await ui.photograph('tenant-refused');
  await ui.press('Cancel');
  await textOf(page.getByRole('complementary')).toContain('Tenant: acme');
});

test("a tenant's keys are listed as others make and revoke them", async () => {
  const { gateway, signIn, follow, says } = await openConsole();
  await signIn();
  await follow('Tenants');
  await follow('default');
  await says().toContain('No keys');
  const { id } = await ok(gateway.http.post('/v1/tenants/default/keys', { name: 'made elsewhere' }));
  await says().toContain('made elsewhere');
  await ok(gateway.http.delete(`/v1/tenants/default/keys/${id}`));
  await says().toContain('No keys');
});

test('a narrow key is told what it may not see, and is offered only what it can do', async () => {
  const ui = await openConsole();
  const { gateway, page, follow, says, textOf } = ui;
  const signInWith = async (grants: object) =>
    ui.signIn((await ok(gateway.http.post('/v1/tenants/default/keys', { grants }))).key);
  await ui.seed([{ topic: 'secret', data: 1 }]);
  await signInWith({ publish: ['**'] });
  await says().toContain('This key may not see topics');
  await follow('Live');
  await says().toContain('This key may not see messages');
  await ui.press('Sign out');

  await signInWith({ subscribe: ['chat.*'] });
  await says().toContain('Waiting for messages');
  await ui.seed([{ topic: 'chat.a', data: 7 }]);
  await textOf(page.locator('.messages pre')).toBe('7');
  await follow('Topics');
  await says().toMatch(/chat\.a.*only what its grants cover: chat\.\*/s);
  await ui.photograph('narrow-key');
  await page.getByRole('searchbox').fill('secret');
  await says().toContain('No topics that this key may see');
  await page.getByRole('searchbox').fill('');
  await follow('chat.a');
  await textOf(page.locator('.messages pre')).toBe('7');
  expect(await page.getByRole('button', { name: /^(Publish|Delete topic)$/ }).count()).toBe(0);
  await page.evaluate(`location.hash = '#/topics/secret'`);
  await says().toContain('This key may not see this');
});

test('a refusal advises what can be done on the screen', async () => {
  const ui = await openConsole();
  const { gateway, page, textOf } = ui;
  const alert = () => textOf(page.getByRole('alert'));
  await ui.seed([{ topic: 'a', data: 1 }]);
  await ok(gateway.http.put('/v1/policies/fixed.*', { autoCreate: false }));
  await (await connectClient(gateway.url, { key: gateway.adminKey })).subscribe('a').ready;
  await ui.signIn();
  await ui.follow('Live');
  await ui.fill({ Topic: 'fixed.a', Payload: '1' });
  await ui.press('Publish');
  await alert().toMatch(/Create the topic first\./);
  await page.evaluate(`location.hash = '#/tenants/nobody'`);
  await alert().toContain('There is no tenant "nobody". Check the name, or create it.');

  await page.evaluate(`location.hash = '#/topics/a'`);
  await ui.openDialog('Delete topic');
  await ui.press('Delete');
  await alert().toContain('or force the deletion.');
  await page.getByLabel('Force the deletion').check();
  await ui.press('Delete');
  await ui.says().toContain('Deleted: topic a');

  await ui.follow('Live');
  await ui.fill({ Topic: 'a', Payload: '1' });
  await ui.press('Publish');
  await alert().toContain('or create the topic first.');
  for (const topic of ['a', 'fixed.a']) {
    await ui.follow('Topics');
    await ui.openDialog('New topic');
    await ui.fill({ Name: topic });
    await ui.press('Create');
    await ui.says().toContain('No messages');
    await ui.fill({ Payload: '1' });
    await ui.press('Publish');
    await ui.says().toContain(`at offset 0 of ${topic}.`);
  }
  await ui.follow('Topics');
  await ui.staysTrue(() => ui.firstColumn().toEqual(['a', 'fixed.a']));
  await ui.photograph('topics');
  await ui.openDialog('New topic');
  await ui.fill({ Name: 'a' });
  await ui.press('Create');
  await alert().toContain('already exists');
});
