import { expect, test, vi } from 'vitest';
import { filesContaining, removeCheckpoints } from '../../../support/files.js';
import { DELETIONS, DOOMED, inBatches, isDoomed, message, SMALL_STORE } from '../../../support/markers.js';
import { spawnGateway } from '../../../support/process.js';
import { erased, listAll, makeTenant, ok, outcome, publish, readAll } from '../../../support/requests.js';

// Each test starts a gateway many times over, and the bound only catches a hang.
vi.setConfig({ testTimeout: 600_000 });

test('kill -9 amid deletions of every kind brings nothing back, loses nothing and reuses no offset', async () => {
  const gateway = await spawnGateway(SMALL_STORE);
  const expected = new Map();

  for (const [round, [kind, { messages, path }]] of Object.entries(DELETIONS).entries()) {
    const { http } = await makeTenant(gateway.http, `t${round}`);
    for (const batch of inBatches(messages, 30)) await publish(http, batch);
    // The newest message goes too, so that only bookkeeping remembers the next offset.
    await publish(http, [message('tail', 'kept', 0), message('tail', DOOMED, 1)]);
    expected.set(
      http,
      (await readAll(http)).filter((each) => !isDoomed(each)),
    );
    const receipts = [await ok(http.delete('/v1/topics/tail/messages/1')), await ok(http.delete(`${path}erase=now`))];
    await http.get(`/v1/deletions/${receipts[1].id}?wait=${round * 8}ms`);

    await gateway.kill();
    if (round % 2 === 1) removeCheckpoints(gateway.data);
    await gateway.restart();
    for (const [client, kept] of expected) expect(await readAll(client), kind).toEqual(kept);
    for (const { id } of receipts) await erased(http, id);
    expect(filesContaining(gateway.data, DOOMED), kind).toEqual([]);
  }

  await gateway.kill();
  removeCheckpoints(gateway.data);
  await gateway.restart();
  for (const http of expected.keys())
    expect(await publish(http, [{ topic: 'tail', data: 1 }])).toMatchObject([{ offset: 2 }]);
});

test('with every SQLite file removed, a restart gives the same answer to every question', async () => {
  const gateway = await spawnGateway(SMALL_STORE);
  const admin = gateway.http;
  const { http } = await makeTenant(admin, 'acme', { quotas: { topics: 50 } });
  await ok(http.put('/v1/policies/room.*', { retention: { maxMessages: 7 } }));
  await ok(http.put('/v1/topics/empty', { idleTtl: '7d' }));
  for (const batch of inBatches(DELETIONS['a topic'].messages)) await publish(http, batch);
  await ok(http.delete('/v1/topics/room.gone'));
  await ok(http.delete('/v1/topics/room.0'));
  await ok(http.put('/v1/topics/room.0'));
  await publish(http, [{ topic: 'room.0', data: 'second life', final: true }]);
  const everything = () =>
    Promise.all([
      ...['topics', 'policies', 'deletions'].map(async (name) => (await listAll(http, `/v1/${name}`, name)).items),
      ...['audit', 'tenants', 'tenants/acme', 'tenants/acme/keys'].map((path) => ok(admin.get(`/v1/${path}`))),
      outcome(http.post('/v1/topics/room.gone/messages', 'x')),
    ]);
  // Usage follows retention by up to a second, unless a read has brought the topics up to date.
  await readAll(http);
  // A read adds to the tenant's usage, so the messages are read outside the two rounds of questions.
  const messages = await readAll(http);
  const before = await everything();

  await gateway.stop();
  expect(removeCheckpoints(gateway.data)).toBeGreaterThan(0);
  await gateway.restart();
  expect(await everything()).toEqual(before);
  expect(await readAll(http)).toEqual(messages);
});
