/** Receipts that wait for their erasure: listing them, and starting it now. */
import { expect, test } from 'vitest';
import { filesContaining } from '../../../support/files.js';
import { startTestGateway } from '../../../support/gateway.js';
import {
  connectClient,
  erased,
  listAll,
  makeKey,
  makeTenant,
  makeToken,
  ok,
  outcome,
  publish,
} from '../../../support/requests.js';

test('a waiting receipt is erased when a key, a token or the admin asks, and to ask again changes nothing', async () => {
  const gateway = await startTestGateway();
  const { http, key } = await makeTenant(gateway.http, 'acme');
  const client = await connectClient(gateway.url, { key });
  const token = http.as(await makeToken(http, 'ana', { delete: ['**'] }));
  const ways = [
    (id) => client.deletions.erase(id),
    (id) => ok(token.post(`/v1/deletions/${id}/erase`)),
    (id) => ok(gateway.http.post(`/v1/deletions/${id}/erase`)),
  ];
  for (const [index, erase] of ways.entries()) {
    await publish(http, [{ topic: `a.${index}`, data: 'a-secret-marker' }]);
    const { id, eraseBy } = await ok(http.delete(`/v1/topics/a.${index}`));
    expect(await ok(http.get(`/v1/deletions/${id}?wait=100ms`))).toMatchObject({ state: 'tombstoned' });
    expect(await erase(id)).toMatchObject({ id, eraseBy });
    const receipt = await erased(http, id);
    expect(filesContaining(gateway.data, 'a-secret-marker')).toEqual([]);
    expect(await erase(id)).toEqual(receipt);
    expect((await ok(http.get('/v1/audit?order=newest&limit=2'))).entries).toMatchObject([
      {
        action: 'deletions.erase',
        actor: expect.stringMatching([/^key:/, /^token:/, /^admin$/][index]),
        target: { kind: 'receipt', id },
      },
      { receipt: id },
    ]);
  }
  expect(await outcome(http.post('/v1/deletions/mistyped/erase'))).toBe('404 not_found');

  const { id } = await ok(gateway.http.delete('/v1/tenants/acme'));
  await ok(gateway.http.as(gateway.adminKey, 'acme').post(`/v1/deletions/${id}/erase`));
  await gateway.restart();
  await erased(gateway.http, id);
});

test("the pending receipts are a tenant's own, within its grants, and every tenant's for the admin", async () => {
  const { http: admin, adminKey } = await startTestGateway();
  const tenants = [(await makeTenant(admin, 'acme')).http, (await makeTenant(admin, 'globex')).http];
  const remove = async (http, pattern: string) => (await ok(http.delete(`/v1/topics?match=${pattern}`))).id;
  const pending = async (http, query = '') =>
    (await listAll(http, `/v1/deletions?pending=true&limit=2${query}`, 'deletions')).items.map(({ id }) => id);
  await erased(admin, await remove(tenants[0], 'done.*&erase=now'));
  expect(await pending(admin)).toEqual([]);

  const ids = [];
  for (let index = 0; index < 6; index++) ids.push(await remove(tenants[index % 2], `t${index}.*`));
  const ofAcme = [ids[0], ids[2], ids[4]];
  expect(await pending(admin)).toEqual(ids);
  expect(await pending(admin, '&order=newest')).toEqual(ids.toReversed());
  expect(await pending(tenants[0])).toEqual(ofAcme);
  expect(await pending(admin.as(adminKey, 'acme'), '&order=newest')).toEqual(ofAcme.toReversed());
  expect(await pending((await makeKey(admin, 'acme', { delete: ['t4.*'] })).http)).toEqual([ids[4]]);

  await ok(admin.post(`/v1/deletions/${ids[0]}/erase`));
  await expect.poll(() => pending(admin)).toEqual([]);
});
