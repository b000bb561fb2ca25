import { expect, test } from 'vitest';
import { openConsole } from '../../support/console.js';
import { consumerOf } from '../../support/kafka-groups.js';
import { ok } from '../../support/requests.js';

test('a view is created, edited, followed and deleted', async () => {
  const ui = await openConsole();
  const { page, signIn, follow, says, seed, fill, press, openDialog, dialogClosed, textOf } = ui;
  await signIn();
  await follow('Views');
  await says().toContain('No views');
  await openDialog('New view');
  await fill({ Name: 'large', 'Topics or patterns': 'orders.*', Filter: 'data.amount > 100' });
  await press('Create');
  await dialogClosed();
  await openDialog('New view');
  await fill({ Name: 'large', 'Topics or patterns': '**' });
  await press('Create');
  await textOf(page.getByRole('alert')).toContain('exists already');
  await press('Cancel');
  await openDialog('Edit');
  await fill({ 'Topics or patterns': 'orders.*, refunds.*' });
  await press('Save');
  await ui.staysTrue(() =>
    textOf(page.locator('tbody')).toMatch(/^large\s+orders\.\*, refunds\.\*\s+data\.amount > 100/),
  );
  await ui.photograph('views');

  await follow('Follow live');
  await says().toContain('Waiting for messages');
  await seed([7, 700].map((amount) => ({ topic: 'refunds.1', data: { amount } })));
  await textOf(page.locator('.messages pre')).toBe('{"amount":700}');
  await follow('Views');
  await openDialog('Edit');
  await ok(ui.gateway.http.put('/v1/views/large', { topics: ['theirs'] }));
  await press('Save');
  await textOf(page.getByRole('alert')).toContain('Someone else has changed');
  await press('Cancel');
  await openDialog('Delete');
  await press('Delete view');
  await ui.staysTrue(() => says().toContain('No views'));
});

test('a Kafka group shows its lag and consumers, and once they have stopped is moved and deleted', async () => {
  const ui = await openConsole({ kafkaApiPort: 0, partitions: 2 });
  const { gateway, page, signIn, follow, says, seed, fill, press, openDialog, dialogClosed, textOf } = ui;
  const lag = () => textOf(page.getByRole('region', { name: 'Lag' }).locator('strong'));
  await seed(Array.from({ length: 5 }, (_, data) => ({ topic: 'orders', data })));
  await ok(gateway.http.put('/v1/views/all', { topics: ['orders'] }));
  const consumer = await consumerOf(gateway, 'bill/ing');
  await consumer.rebalance();
  await consumer.commit({ orders: 2, all: 0, 'all/1': 0 });
  await signIn();
  await follow('Kafka groups');
  await textOf(page.locator('tbody')).toMatch(/^bill\/ing\s+8\s+1\s+stable$/);
  await ui.photograph('kafka-groups');
  await follow('bill/ing');
  await says().toMatch(/stop its consumers.*view, partition 1.*orders\s+3\s+2\s+5/s);
  await says().toContain(consumer.memberId);
  expect(await page.getByRole('main').getByRole('button').count()).toBe(0);
  await ui.photograph('kafka-group');

  await consumer.leave();
  await openDialog('Seek all');
  await fill({ From: 'latest' });
  await press('Move');
  await textOf(page.getByRole('alert')).toContain('This passes over 8 unread messages.');
  await press('Move the group');
  await lag().toBe('0');
  await dialogClosed();
  await page.getByRole('row', { name: 'orders' }).getByRole('button', { name: 'Seek' }).click();
  await fill({ From: '9' });
  await press('Move');
  await textOf(page.getByRole('alert')).toContain('has no offset 9');
  await fill({ From: '4' });
  await press('Move');
  await textOf(page.getByRole('alert')).toContain('This passes over no unread message.');
  await press('Move the group');
  await ui.staysTrue(() => lag().toBe('1'));

  await openDialog('Delete group');
  await press('Delete');
  await ui.staysTrue(() => says().toContain('No Kafka groups'));
  await follow('Audit trail');
  await says().toMatch(/kafkaGroups.delete\s+Kafka group bill\/ing.*kafkaGroups.seek/s);
});
