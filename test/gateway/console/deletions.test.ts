/** Finding a waiting receipt and erasing it now. `npm run test:kafka` runs this on a cluster too. */
import { expect, test } from 'vitest';
import { openConsole } from '../../support/console.js';
import { filesContaining } from '../../support/files.js';
import { ok } from '../../support/requests.js';

test("any tenant's waiting receipt is found from the overview, and erased now", async () => {
  const ui = await openConsole();
  const { gateway, page } = ui;
  const rows = () => ui.textOf(page.locator('tbody'));
  await ok(gateway.http.put('/v1/tenants/acme', {}));
  await ok(gateway.http.put('/v1/tenants/globex', {}));
  await ui.seed([{ topic: 'user.42', data: 'a-secret-marker' }], 'acme');
  await ui.seed([{ topic: 'old', data: 1 }]);
  await ok(gateway.http.delete('/v1/topics/user.42', { tenant: 'acme' }));
  await ui.signIn();

  // The overview counts every tenant's, whichever one the admin is acting on.
  await ui.openDialog('Tenant: default');
  await ui.fill({ Tenant: 'globex' });
  await ui.press('Switch');
  await ui.dialogClosed();
  await page.getByRole('region', { name: 'Waiting for erasure' }).getByRole('link').click();
  await ui.says().toContain('Nothing waits for erasure');
  await ui.press("Show every tenant's");
  await ui.staysTrue(() => rows().toMatch(/^topic user\.42\s+Tenant: acme\s+tombstoned/));
  await ui.photograph('deletions-pending');
  expect(filesContaining(gateway.data, 'a-secret-marker')).not.toEqual([]);

  await ui.follow('topic user.42');
  await ui.says().toContain('It will be erased from disk by the deadline');
  await ui.photograph('receipt');
  await ui.press('Erase now');
  await ui.staysTrue(async () => {
    await ui.says().toMatch(/1 message in 1 topic.*This data is in no file/s);
    await ui.says().not.toContain('Erase now');
  });
  expect(filesContaining(gateway.data, 'a-secret-marker')).toEqual([]);
  await page.goBack();
  await ui.says().toContain('Nothing waits for erasure');

  await ok(gateway.http.delete('/v1/topics/old'));
  await ui.press('Erase now');
  await ui.says().toContain('Nothing waits for erasure');
  await page.getByLabel('Only those not yet erased').uncheck();
  await rows().toMatch(/^topic old\s+erased/);
});
