import { expect, test } from 'vitest';
import { openConsole } from '../../support/console.js';
import { startTestGateway } from '../../support/gateway.js';

test('the page needs no key, and comes with a policy that allows only its own gateway', async () => {
  const { http } = await startTestGateway();
  for (const path of ['/console', '/console/']) {
    const { status, headers } = await http.as(null).get(path);
    expect([status, headers.get('content-type')]).toEqual([200, 'text/html; charset=utf-8']);
    expect(headers.get('content-security-policy')).toMatch(
      /^default-src 'none'; script-src 'self';.*frame-ancestors 'none'/,
    );
  }
  expect((await http.get('/console/licenses.txt')).text).toMatch(/preact\n\n.*MIT/s);
});

test('a wrong key is explained, a right one lasts through a reload, and signing out forgets it', async () => {
  const { page, fill, press, signIn, says, textOf } = await openConsole();
  await fill({ Key: 'wrong' });
  await press('Sign in');
  await textOf(page.getByRole('alert')).toContain('mistyped');
  await signIn();
  await page.reload();
  await says().toContain('Throughput');
  await press('Sign out');
  await says().toContain('Sign in');
  expect(await page.evaluate('sessionStorage.length + localStorage.length')).toBe(0);
});

test('each kind of key is offered only its own pages, and a revoked one is signed out with the reason', async () => {
  const { gateway, page, press, signIn, textOf } = await openConsole({ metricsKey: 'watcher' });
  const { id, key } = (await gateway.http.post('/v1/tenants/default/keys', {})).body;
  await signIn('watcher');
  await textOf(page.getByRole('navigation')).toBe('Overview');
  await press('Sign out');
  await signIn(key);
  const data = ['Topics', 'Policies', 'Live', 'Busiest', 'Scheduled', 'Groups', 'Kafka groups', 'Views', 'Members'];
  await textOf(page.getByRole('navigation')).toBe([...data, 'Connections', 'Deletions', 'Audit trail'].join('\n'));
  await gateway.http.delete(`/v1/tenants/default/keys/${id}`);
  await textOf(page.getByRole('alert')).toMatch(/revoked/);
});

test('the overview draws what the gateway holds, says when it is away, and goes on when it is back', async () => {
  const { gateway, page, seed, signIn, says, textOf } = await openConsole({ partitions: 2 });
  await signIn();
  await seed(Array.from({ length: 1200 }, (_, n) => ({ topic: `${n % 2 ? 'a' : 'b'}.${n}`, data: 'x'.repeat(200) })));
  const topics = page.getByRole('region', { name: 'Topics' }).locator('strong');
  await textOf(topics).toBe('1,200');
  expect(await page.locator('.chart canvas').count()).toBe(2);

  await gateway.http.delete('/v1/topics?match=a.*');
  await textOf(page.locator('.partitions')).toMatch(/Partition 0.* ?[3-6]\d% dead.*Partition 1.* ?[3-6]\d% dead/s);
  const dead = await page.locator('.segment div').first().boundingBox();
  expect(dead.height).toBeGreaterThan(5);

  // The deletion's receipt has made the topic $deletions, which is not counted.
  await textOf(topics).toBe('600');
  await says().toContain('Taking writes');
  await gateway.close();
  await says().toContain('not answering');
  await says().not.toContain('Taking writes');
  await gateway.restart();
  await seed([{ topic: 'c', data: 1 }]);
  await textOf(topics).toBe('601');
  await says().not.toContain('not answering');
});

test('a message can be published and its topic deleted with the keyboard alone', async () => {
  const { gateway, page, seed, says } = await openConsole();
  await seed([{ topic: 'orders.7', data: 1 }]);
  const tabTo = async (target) => {
    await target.waitFor();
    for (let presses = 0; !(await target.evaluate((element) => element === document.activeElement)); presses++) {
      expect(presses).toBeLessThan(40);
      await page.keyboard.press('Tab');
    }
  };
  const enter = async (role, name) => {
    await tabTo(page.getByRole(role, { name, exact: true }).last());
    await page.keyboard.press('Enter');
  };
  await page.getByLabel('Key').waitFor();
  await page.keyboard.type(`${gateway.adminKey}\n`);
  await enter('link', 'Topics');
  await enter('link', 'orders.7');
  await tabTo(page.getByLabel('Payload'));
  await page.keyboard.type('typed');
  await enter('button', 'Publish');
  await says().toContain('Stored as text/plain at offset 1');

  await enter('button', 'Delete topic');
  await page.getByRole('dialog').waitFor();
  await page.keyboard.press('Escape');
  await page.getByRole('dialog').waitFor({ state: 'detached' });
  // The focus is back on the button that opened it.
  await page.keyboard.press('Enter');
  await enter('button', 'Delete');
  await says().toContain('Deleted: topic orders.7');
  expect((await gateway.http.get('/v1/topics/orders.7')).status).toBe(404);
});
