import { expect, test } from 'vitest';
import { groupAt, labels, names } from '../support/groups.js';
import { makeKey, makeTenant, publish, readAll } from '../support/requests.js';
import { ok, startCluster } from './support/cluster.js';

test('a group over all tenants is worked, skipped and redriven at either node, and outlasts one of them', async () => {
  const { nodes } = await startCluster(2);
  const [one, two] = nodes.map(({ http }) => http);
  await groupAt(one).put({ tenants: '*', deadLetter: 'failed', backoff: ['1d'] });
  const { key } = await makeKey(one, 'default', { consumeAcrossTenants: ['workers'] });
  const worker = groupAt(two.as(key));
  const tenants = [await makeTenant(two, 'acme'), await makeTenant(one, 'zenith')];
  const messages = names(6).map((name) => ({ topic: `orders.${name}`, data: name }));
  for (const { http } of tenants) await publish(http, messages);

  const jobs = await worker.pull();
  expect(jobs.map(({ tenant }) => tenant).sort()).toEqual([...Array(6).fill('acme'), ...Array(6).fill('zenith')]);
  await worker.nack(jobs);
  for (const { tenant, topic } of jobs) await ok(two.post(`${worker.path}/topics/${topic}/skip?tenant=${tenant}`));
  for (const { http } of tenants) await expect.poll(() => readAll(http, 'failed')).toHaveLength(6);
  expect(await ok(one.post(`${worker.path}/redrive`))).toEqual({ redriven: 12 });
  await ok(one.delete('/v1/tenants/zenith'));

  await nodes[0].stop();
  await expect.poll(async () => (await two.get(worker.path)).body.lag, { timeout: 60_000 }).toBe(6);
  const again = await worker.drain();
  expect(labels(again)).toEqual(names(6).map((name) => `${name}0`));
  expect(again.map(({ tenant }) => tenant)).toEqual(Array(6).fill('acme'));
  expect(await ok(two.post(`${worker.path}/redrive`))).toEqual({ redriven: 0 });
});
