import { expect, test, vi } from 'vitest';
import { Routing } from '../../gateway/cluster/routing/routing.js';
import { openConsole } from '../support/console.js';
import { listNodes, startNode } from './support/cluster.js';
import { newPlace } from './support/physical.js';

test('the console shows what each node holds, and drains and retires one', async () => {
  const place = { ...newPlace(), partitions: 2 };
  const ui = await openConsole({ ...place, embedded: true });
  const { page, signIn, follow, says, fill, press, openDialog, textOf } = ui;
  const other = await startNode(place);
  const { id } = (await listNodes(other)).find(({ self }) => self);
  const rows = page.locator('tbody tr');
  await signIn();
  await follow('Nodes');
  await textOf(rows.filter({ hasText: id })).toMatch(/ready.*owns \d.*\dm?s\s+Drain$/s);
  await textOf(rows.filter({ hasText: id })).toMatch(/standby for \d/);
  await says().toMatch(/Kafka\s+reachable/);
  expect(await page.getByRole('button', { name: 'Retire' }).count()).toBe(0);
  await ui.photograph('nodes');

  const silence = vi.spyOn(Routing.prototype, 'askMembers').mockResolvedValue([]);
  await follow('Tenants');
  await says().toContain(`did not answer: ${id}`);
  await follow('default');
  await says().toMatch(new RegExp(`did not answer: ${id}.*Messages published`, 's'));
  silence.mockRestore();
  await says().not.toContain('did not answer');
  await follow('Nodes');

  await rows.filter({ hasText: id }).getByRole('button', { name: 'Drain' }).click();
  await press('Drain node');
  await textOf(rows.filter({ hasText: id })).toContain('drained');
  await page.reload();
  await textOf(rows.filter({ hasText: id })).toContain('drained');
  await other.kill();
  await textOf(rows.filter({ hasText: id })).toContain('unreachable');
  await ui.photograph('nodes-lost');
  await openDialog('Retire');
  await fill({ "Type the node's id": 'another' });
  await press('Retire node');
  await textOf(page.getByRole('alert')).toContain('has not been retired');
  await fill({ "Type the node's id": id });
  await press('Retire node');
  await ui.staysTrue(async () => {
    await textOf(rows).toMatch(/this one.*owns control\s+owns 0\s+owns 1/s);
    await says().not.toContain(id);
  });
  await ui.follow('Audit trail');
  await says().toMatch(new RegExp(`nodes.retire\\s+node ${id}.*nodes.drain\\s+node ${id}`, 's'));
});
