import { truncateSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { RecordType } from '../../../storage/log/record.js';
import {
  contentsOf,
  flip,
  messageIn,
  PARTS,
  payloadsOf,
  publish,
  ROUNDS,
  readAll,
  readTopic,
  recordsIn,
  SMALL,
  seededStore,
} from '../../support/damage.js';
import { startTestGateway } from '../../support/gateway.js';
import { spawnGateway } from '../../support/process.js';

const cutAt = (data, { file, start }) => truncateSync(join(data, file), start + 10);

test('a log that has lost its end opens, uses no offset again, and refuses a cursor from the lost part', async () => {
  const first = await startTestGateway({ ...SMALL, data: await seededStore() });
  const { data } = first;
  const paths = ['/v1/topics/gamma/messages?limit=100', '/v1/messages?topics=gamma,beta'];
  const cursors = () => Promise.all(paths.map(async (path) => (await readAll(first.http, path)).cursor));
  const early = await cursors();
  await publish(first.http, 'gamma', 'lost');
  const late = await cursors();
  await first.close();
  cutAt(data, messageIn(data, 'gamma', ROUNDS));

  const gateway = await spawnGateway({ ...SMALL, data, logLevel: 'error' });
  const { http } = gateway;
  await expect.poll(() => gateway.output().stderr).toMatch(/lost its end.*partition-00.*"messages":1,"topics":1/s);
  expect(gateway.output().stderr).not.toContain('gamma');
  const texts = ['a', 'b', 'c'];
  const offsets = [];
  for (const text of texts) offsets.push((await publish(http, 'gamma', text)).offset);
  for (const [index, path] of paths.entries()) {
    expect((await readAll(http, path, late[index])).error?.code).toBe('cursor_expired');
    expect((await readAll(http, path, early[index])).texts).toEqual(texts);
  }
  expect(offsets).toEqual([ROUNDS + 1, ROUNDS + 2, ROUNDS + 3]);
  expect((await readTopic(http, 'gamma')).texts).toEqual([...payloadsOf('gamma'), ...texts]);
});

test('deletions and revocations in the lost ends of logs stand, and later deletions take effect', async () => {
  const gateway = await startTestGateway({ ...SMALL, segmentSize: '1MiB', embedded: true });
  const { http, data } = gateway;
  for (const topic of ['first', 'second']) await publish(http, topic, 'one');
  const { id, key } = (await http.post('/v1/tenants/default/keys', {})).body;
  await http.delete(`/v1/tenants/default/keys/${id}`);
  await http.delete('/v1/topics/first');
  await gateway.close();
  const firstOf = (type, log) => recordsIn(data, log).find((record) => record.type === type);
  cutAt(data, firstOf(RecordType.Delete, 'control'));
  cutAt(data, firstOf(RecordType.Drop, 'partition-00'));

  await gateway.restart();
  expect((await http.as(key).get('/v1/topics')).status).toBe(401);
  expect((await http.get('/v1/topics/first')).status).toBe(404);
  expect((await http.delete('/v1/topics/second')).status).toBe(202);
  expect((await http.get('/v1/topics/second')).status).toBe(404);
});

test('a start does not drop other damage along with a lost end', async () => {
  const data = await seededStore();
  const { file, start } = messageIn(data, 'beta', 1);
  cutAt(data, messageIn(data, 'gamma', ROUNDS - 1));
  flip(data, file, start + PARTS.Payload);
  const before = contentsOf(data)[file];
  for (let attempt = 0; attempt < 2; attempt++) {
    await expect(startTestGateway({ ...SMALL, data })).rejects.toThrow(new RegExp(`${file}.*topicmux repair`));
  }
  expect(contentsOf(data)[file]).toBe(before);
});
