import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { nodeDisk } from '../../../../storage/platform/disk.js';
import { filesContaining, removeCheckpoints, steppingDisk, temporaryFolder } from '../../../support/files.js';
import { startTestGateway } from '../../../support/gateway.js';
import { DELETIONS, DOOMED, inBatches, interleaved, isDoomed, SMALL_STORE } from '../../../support/markers.js';
import { erased, ok, publish, readAll } from '../../../support/requests.js';

// Each test starts a gateway many times over, and the bound only catches a hang.
vi.setConfig({ testTimeout: 600_000 });

const pattern = {
  messages: interleaved(
    12,
    (index) => `user.42.${DOOMED}-${index % 6}`,
    (index) => `user.420.${index % 3}`,
  ),
  path: DELETIONS['a pattern'].path,
};

test.each([
  ['with', false],
  ['without', true],
])('stopped at any step of a deletion, %s its checkpoint, it is wholly there or wholly erased', async (_, rebuild) => {
  // With an injected disk everything runs on this thread, so a copy is what `kill -9` would leave at that step.
  const copies = { folder: temporaryFolder(), taken: [], answered: false, active: false };
  const disk = steppingDisk(() => {
    if (!copies.active) return;
    const data = join(copies.folder, String(copies.taken.length));
    cpSync(gateway.data, data, { recursive: true });
    copies.taken.push({ data, answered: copies.answered });
  });
  const gateway = await startTestGateway({ ...SMALL_STORE, disk });
  for (const batch of inBatches(pattern.messages)) await publish(gateway.http, batch);
  const all = await readAll(gateway.http);
  await gateway.restart();
  copies.active = true;
  const { id } = await ok(gateway.http.delete(`${pattern.path}erase=now`));
  copies.answered = true;
  await erased(gateway.http, id);
  copies.active = false;
  expect(copies.taken.length).toBeGreaterThan(8);

  for (const { data, answered } of copies.taken) {
    if (rebuild) removeCheckpoints(data);
    const { http, close } = await startTestGateway({ ...SMALL_STORE, data, disk: nodeDisk });
    const messages = await readAll(http);
    const deleted = (await ok(http.get('/v1/deletions'))).deletions.length > 0;
    expect(deleted || !answered, data).toBe(true);
    expect(messages, data).toEqual(all.filter((each) => !(deleted && isDoomed(each))));
    expect((await ok(http.get('/v1/audit'))).entries, data).toHaveLength(Number(deleted));
    if (deleted) {
      expect(await erased(http, id), data).toMatchObject({ topics: 6, messages: all.filter(isDoomed).length });
      expect(filesContaining(data, DOOMED), data).toEqual([]);
    }
    expect(await publish(http, [{ topic: 'user.420.0', data: 1 }]), data).toMatchObject([{ offset: 4 }]);
    await close();
  }
});

test("stopped at any step of a PUT, a topic's settings and their one audit entry are both there or neither", async () => {
  const copies = { folder: temporaryFolder(), taken: [], active: false };
  const disk = steppingDisk(() => {
    if (!copies.active) return;
    copies.taken.push(join(copies.folder, String(copies.taken.length)));
    cpSync(gateway.data, copies.taken.at(-1), { recursive: true });
  });
  const gateway = await startTestGateway({ ...SMALL_STORE, disk });
  const settings = { retention: { maxMessages: 1 } };
  copies.active = true;
  await ok(gateway.http.put('/v1/topics/a', settings));
  copies.active = false;

  const unaudited = [];
  for (const data of copies.taken) {
    const audited = filesContaining(join(data, 'control'), 'topics.put').length > 0;
    const { http, close, restart } = await startTestGateway({ ...SMALL_STORE, data, disk: nodeDisk });
    await restart();
    const { config } = (await http.get('/v1/topics/a')).body;
    const entry = { actor: 'admin', action: 'topics.put', target: { topic: 'a' }, settings: config };
    expect((await ok(http.get('/v1/audit'))).entries, data).toMatchObject(config ? [entry] : []);
    if (!audited) unaudited.push(config);
    await close();
  }
  // One stop came after the partition had the change, and before the control partition had heard of it.
  expect(unaudited).toContainEqual(settings);
});
