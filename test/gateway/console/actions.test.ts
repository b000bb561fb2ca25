/** The console does what the user confirmed, once, and nothing that the user took back. */
import { expect, test } from 'vitest';
import { openConsole } from '../../support/console.js';

/** Signed in with the admin key, to a gateway that has the tenant acme and one message in the topic a. */
async function openWithData() {
  const ui = await openConsole();
  const { gateway, page, relay, textOf } = ui;
  await gateway.http.put('/v1/tenants/acme', {});
  await ui.seed([{ topic: 'a', data: 1 }]);
  await ui.signIn();
  const connection = () => textOf(page.locator('.connection'));
  return {
    ...ui,
    alert: () => textOf(page.locator('form').getByRole('alert')),
    hasAcme: async () => (await gateway.http.get('/v1/tenants/acme')).status === 200,
    stored: async () => (await gateway.http.get('/v1/topics/a/messages')).body.messages.map(({ data }) => data),
    async disconnect() {
      relay.refusing = true;
      relay.cut();
      await connection().toBe('Offline');
    },
    /** Ends the trouble. A page that loads afterwards shows that whatever the console had held back has gone out. */
    async recover() {
      relay.refusing = false;
      await connection().toBe('Connected');
      await ui.follow('Groups');
      await ui.says().toContain('No groups');
    },
    async confirmDeletionOfAcme() {
      await ui.follow('Tenants');
      await ui.follow('acme');
      await ui.openDialog('Delete tenant');
      await ui.fill({ "Type the tenant's name": 'acme' });
    },
    async openTopic() {
      await ui.follow('Topics');
      await ui.follow('a');
      await page.getByLabel('Payload').waitFor();
    },
  };
}

test('while the gateway is away, a deletion and a publish are refused, and neither happens when it is back', async () => {
  const ui = await openWithData();
  await ui.confirmDeletionOfAcme();
  await ui.disconnect();
  await ui.press('Delete');
  await ui.alert().toContain('nothing was sent');
  await ui.press('Cancel');
  await ui.recover();
  expect(await ui.hasAcme()).toBe(true);

  await ui.openTopic();
  await ui.disconnect();
  await ui.fill({ Payload: '2' });
  await ui.press('Publish');
  await ui.alert().toContain('nothing was sent');
  await ui.recover();
  expect(await ui.stored()).toEqual([1]);
});

test('a deletion that waits on a stalled network ends with Cancel, Escape, Back or the connection', async () => {
  const ui = await openWithData();
  const ways = [
    () => ui.press('Cancel'),
    () => ui.page.keyboard.press('Escape'),
    () => ui.page.goBack(),
    async () => {
      ui.relay.cut();
      await ui.alert().toContain('nothing was sent');
      await ui.press('Cancel');
    },
  ];
  for (const end of ways) {
    await ui.confirmDeletionOfAcme();
    ui.relay.freeze();
    await ui.press('Delete');
    await end();
    await ui.dialogClosed();
    ui.relay.thaw();
    await ui.recover();
    expect(await ui.hasAcme()).toBe(true);
  }
});

test('a change that has been sent cannot be cancelled, and is not sent again when its answer is lost', async () => {
  const ui = await openWithData();
  const { page } = ui;
  let changes = 0;
  await page.routeWebSocket(/./, (socket) => {
    const server = socket.connectToServer();
    socket.onMessage((frame) => (frame.includes('tenants.put') ? changes++ : server.send(frame)));
  });
  await page.reload();
  await ui.follow('Tenants');
  await ui.follow('acme');
  await ui.openDialog('Edit quotas');
  await ui.press('Save');
  await expect.poll(() => changes).toBe(1);
  await page.getByRole('button', { name: 'Cancel' }).click({ force: true });
  for (let presses = 0; presses < 3; presses++) await page.keyboard.press('Escape');
  await ui.textOf(page.getByRole('dialog')).toContain('too late to cancel');

  ui.relay.cut();
  await ui.alert().toContain('may or may not have taken effect');
  await ui.press('Cancel');
  await ui.recover();
  expect(changes).toBe(1);
});

test('a publish that a rate limit holds up is dropped when the user signs out', async () => {
  const ui = await openWithData();
  const { gateway, page } = ui;
  await ui.openTopic();
  await gateway.http.put('/v1/tenants/default', { quotas: { messagesPerSecond: 1 } });
  await ui.seed(Array.from({ length: 500 }, () => ({ topic: 'b', data: 1 })));
  await ui.fill({ Payload: '2' });
  const opened = page.waitForEvent('websocket');
  await ui.press('Publish');
  await opened;
  const connections = () => expect.poll(async () => (await gateway.http.get('/v1/stats')).body.connections);
  await connections().toBe(2);
  await ui.press('Sign out');
  await connections().toBe(0);
  expect(await ui.stored()).toEqual([1]);
});

test('a change of tenant that is still under way does not outlast Cancel or Sign out', async () => {
  const ui = await openWithData();
  const { page } = ui;
  /** New sockets get no answer while `holding`. */
  let holding = false;
  const held: boolean[] = [];
  await page.routeWebSocket(/./, (socket) => {
    if (!holding) return void socket.connectToServer();
    const index = held.push(true) - 1;
    socket.onClose(() => held.splice(index, 1, false));
  });
  await page.reload();
  await ui.follow('Tenants');
  await ui.follow('acme');
  holding = true;

  await ui.openDialog('Tenant: default');
  await ui.fill({ Tenant: 'acme' });
  await ui.press('Switch');
  await expect.poll(() => held).toEqual([true]);
  await ui.press('Cancel');
  await expect.poll(() => held).toEqual([false]);

  await ui.press('Browse topics');
  await expect.poll(() => held).toEqual([false, true]);
  await ui.press('Sign out');
  await expect.poll(() => held).toEqual([false, false]);
  await ui.says().toContain('Sign in');
  expect(await page.evaluate('sessionStorage.length')).toBe(0);
});

test('a double click or a held Enter publishes once, and "Stored" goes when the form or the tenant changes', async () => {
  const ui = await openWithData();
  const { page } = ui;
  const outcome = () => ui.textOf(page.locator('.outcome'));
  await ui.openTopic();
  await ui.fill({ Payload: '2' });
  await page.getByRole('button', { name: 'Publish' }).hover();
  // The answer comes between the two clicks, and between the two repeats of the key.
  for (const clickCount of [1, 2]) {
    await page.mouse.down({ clickCount });
    await page.mouse.up({ clickCount });
    await outcome().toBe('Stored as application/json at offset 1 of a.');
    await page.getByRole('button', { name: 'Publish' }).hover();
  }
  await ui.fill({ Payload: '3', Key: 'k' });
  await outcome().toBe('');
  for (let repeats = 0; repeats < 2; repeats++) {
    await page.keyboard.down('Enter');
    await outcome().toContain('offset 2');
  }
  await page.keyboard.up('Enter');
  expect(await ui.stored()).toEqual([1, 2, 3]);

  await ui.seed([{ topic: 'a', data: 1 }], 'acme');
  await ui.openDialog('Tenant: default');
  await ui.fill({ Tenant: 'acme' });
  await ui.press('Switch');
  await ui.textOf(page.locator('.messages pre')).toBe('1');
  await outcome().toBe('');
});

test('a selector is sent as it was confirmed, and one with a space at its end must be confirmed in quotes', async () => {
  const ui = await openWithData();
  await ui.seed(['ana', 'ana '].map((key) => ({ topic: 'a', key, data: key })));
  await ui.follow('Deletions');
  await ui.openDialog('Delete messages');
  for (const again of ['ana', 'ana ']) {
    await ui.fill({ 'In these topics or patterns': 'a', Key: 'ana ', 'Type the key or publisher again': again });
    await ui.press('Delete');
    await ui.alert().toContain('"ana " begins or ends with white space');
  }
  expect((await ui.gateway.http.get('/v1/deletions')).body.deletions).toEqual([]);
  await ui.fill({ 'Type the key or publisher again': '"ana "' });
  await ui.press('Delete');
  await ui.says().toContain("Deleted: one key's messages");
  expect(await ui.stored()).toEqual([1, 'ana']);
});

test("each destructive dialog names the tenant that it acts on, for a tenant's key too", async () => {
  const ui = await openWithData();
  const { gateway, page } = ui;
  const { key } = (await gateway.http.post('/v1/tenants/acme/keys', {})).body;
  await ui.seed([{ topic: 'a', data: 1 }], 'acme');
  await gateway.http.put('/v1/groups/g', { topics: ['a'] }, { tenant: 'acme' });
  const namesAcme = async (links: string[], buttons: string[]) => {
    for (const link of links) await ui.follow(link);
    for (const button of buttons) {
      await ui.openDialog(button);
      await ui.textOf(page.getByRole('dialog')).toContain('Tenant: acme');
      await ui.press('Cancel');
    }
  };
  await namesAcme(['Tenants', 'acme'], ['Delete tenant', 'Revoke']);
  await ui.press('Sign out');
  await ui.signIn(key);
  await namesAcme(['Topics', 'a'], ['Delete topic']);
  await namesAcme(['Groups', 'g'], ['Seek', 'Delete group']);
  await namesAcme(['Deletions'], ['Delete messages', 'Delete topics']);
});
