/** Mending a group through the screens. `npm run test:kafka` runs these on a cluster too. */
import { expect, test } from 'vitest';
import { openConsole } from '../../support/console.js';
import { groupAt, labels } from '../../support/groups.js';
import { ok, readAll } from '../../support/requests.js';

async function open() {
  const ui = await openConsole();
  const { page, textOf } = ui;
  return {
    ...ui,
    http: ui.gateway.http,
    group: groupAt(ui.gateway.http, 'billing'),
    alert: () => textOf(page.getByRole('dialog').getByRole('alert')),
    lag: () => textOf(page.getByRole('region', { name: 'Lag' }).locator('strong')),
    stuck: () => textOf(page.getByRole('region', { name: 'Stuck topics' })),
    pressInRow: (text: string, name: string) =>
      page.getByRole('row').filter({ hasText: text }).getByRole('button', { name }).click(),
    async openGroup() {
      await ui.signIn();
      await ui.follow('Groups');
      await ui.follow('billing');
    },
  };
}

test('a group is edited with its progress kept, and a seek says what it passes over', async () => {
  const ui = await open();
  const { group } = ui;
  await ui.seed(['orders.a', 'orders.a', 'orders.b', 'orders.c', 'refunds.a'].map((topic) => ({ topic, data: 1 })));
  const filter = '// Any amount.\ndata > 0';
  await group.put({ topics: ['orders.*', 'refunds.*'], filter, backoff: [], maxInFlightPerTopic: 1 });
  const pulled = await group.pull();
  await group.ack(pulled.filter(({ topic }) => topic === 'orders.c'));
  await group.release(pulled.filter(({ topic }) => topic !== 'orders.c'));
  await ui.openGroup();
  await ui.lag().toBe('4');

  await ui.openDialog('Edit');
  await ui.fill({ 'Ack wait': '2m', 'Dead-letter topic': 'orders.failed', 'Max deliveries': '1,000' });
  await ui.press('Save');
  await ui.alert().toContain('a topic that the group does not match');
  await ui.fill({ 'Dead-letter topic': 'failed' });
  await ui.press('Save');
  await ui.dialogClosed();
  expect(await group.info()).toMatchObject({ filter, backoff: [], ackWait: '2m', maxDeliveries: 1000, lag: 4 });

  // The dialog opens on what the page shows.
  await ui.says().toMatch(/Ack wait\s+2m/);
  await ui.openDialog('Edit');
  await ui.fill({ 'Topics or patterns': 'orders.*', Backoff: '1s, 1m' });
  await ui.press('Save');
  await ui.alert().toContain('It no longer takes all of refunds.*');
  const { y, height } = await ui.page.getByRole('dialog').getByRole('alert').boundingBox();
  expect(y + height, 'the warning is in sight').toBeLessThan(ui.page.viewportSize().height);
  await ui.photograph('group-edit');
  await ui.press('Save and pass over them');
  await ui.dialogClosed();
  await ui.staysTrue(async () => {
    await ui.says().toMatch(/Ack wait\s+2m.*retried after 1s, 1m; moved to failed after 1,000 attempts/s);
    await ui.lag().toBe('3');
  });

  await ui.openDialog('Edit');
  await group.put({ ackWait: '9s' });
  await ui.press('Save');
  await ui.alert().toContain('Someone else has changed this group');
  await ui.press('Cancel');

  await ui.openDialog('Seek');
  await ui.fill({ From: 'earliest' });
  await ui.press('Continue');
  await ui.alert().toMatch(/passes over no unfinished message.*even if it was finished/s);
  await ui.fill({ From: 'latest' });
  await ui.press('Continue');
  await ui.alert().toBe('This passes over 3 unfinished messages.');
  await ui.photograph('group-seek');
  expect(await group.info()).toMatchObject({ ackWait: '9s', lag: 3 });
  await ui.press('Start again');
  await ui.dialogClosed();
  await ui.staysTrue(() => ui.lag().toBe('0'));
});

test('a stuck topic is retried, its message is skipped, and the dead letter is redriven', async () => {
  const ui = await open();
  const { group, http } = ui;
  await ui.seed(['orders.a', 'orders.a', 'orders.b'].map((topic) => ({ topic, data: 1 })));
  await group.put({ backoff: ['90m'], deadLetter: 'failed' });
  await group.nack(await group.pull(), { reason: 'The card was declined' });
  await ui.openGroup();
  await ui.stuck().toMatch(/(The card was declined.*){2}/s);
  await ui.photograph('group');

  await ui.pressInRow('orders.b', 'Retry now');
  await ui.says().toContain('The next worker gets message 0 of orders.b.');
  await ui.staysTrue(() => ui.stuck().toMatch(/orders\.b\s+The card was declined\s+0\s+1\s+waits for a worker/));
  expect(labels(await group.drain())).toEqual(['b0#2']);

  await ui.pressInRow('orders.a', 'Skip');
  await ui.textOf(ui.page.getByRole('dialog')).toContain('It is copied to failed');
  await ui.press('Skip message');
  await ui.says().toContain('Skipped message 0 of orders.a.');
  await ui.staysTrue(() => ui.stuck().toContain('No topic is stuck'));
  expect(await readAll(http, 'failed')).toHaveLength(1);

  // A dialog outlives its row, and never skips a later message than the one that it names.
  await group.nack(await group.pull());
  await ui.pressInRow('orders.a', 'Skip');
  await ok(http.post(`${group.path}/topics/orders.a/retry`));
  await group.drain();
  await ui.stuck().toContain('No topic is stuck');
  await ui.press('Skip message');
  await ui.alert().toContain('No failed message at offset 1');
  await ui.press('Cancel');

  await ui.openDialog('Redrive');
  await ui.fill({ 'Only from these topics or patterns': 'orders.b' });
  await ui.press('Redrive');
  await ui.says().toContain('No dead letter was left that matches.');
  await ui.dialogClosed();
  await ui.openDialog('Redrive');
  await ui.fill({ Filter: 'headers["topicmux-reason"].contains("declined")' });
  await ui.press('Redrive');
  await ui.says().toContain('Redrove 1 dead letter.');
  await ui.staysTrue(() => ui.lag().toBe('1'));
  expect(labels(await group.drain())).toEqual(['a0']);
});

test("a group over all tenants is created and edited, and one tenant's message is skipped and redriven", async () => {
  const ui = await open();
  const { group, http, page } = ui;
  for (const tenant of ['acme', 'globex']) {
    await ok(http.put(`/v1/tenants/${tenant}`, {}));
    await ui.seed([{ topic: 'orders.a', data: 1 }], tenant);
  }
  await ui.signIn();
  await ui.follow('Groups');
  await ui.openDialog('New group');
  await ui.fill({ Name: 'billing', 'Topics or patterns': 'orders.*', Backoff: '90m' });
  await page.getByLabel('Over all tenants').check();
  await ui.press('Create');
  await ui.lag().toBe('2');
  await ui.openDialog('Edit');
  await ui.fill({ 'Dead-letter topic': 'failed' });
  await ui.press('Save');
  await ui.dialogClosed();

  const failAll = async () => {
    for (const message of await group.pull()) await group.nack(message);
    return (await group.stuck()).length;
  };
  await expect.poll(failAll).toBe(2);
  await ui.pressInRow('globex', 'Skip');
  await ui.textOf(page.getByRole('dialog')).toContain('Tenant: globex');
  await ui.press('Skip message');
  await ui.dialogClosed();
  await expect.poll(group.stuck).toMatchObject([{ tenant: 'acme' }]);
  await ui.openDialog('Redrive');
  await ui.fill({ "Only this tenant's": 'globex' });
  await ui.press('Redrive');
  await ui.says().toContain('Redrove 1 dead letter.');
  expect(await group.drain()).toMatchObject([{ tenant: 'globex', topic: 'orders.a' }]);
});
