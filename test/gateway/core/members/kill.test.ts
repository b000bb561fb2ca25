import { expect, test } from 'vitest';
import { filesContaining } from '../../../support/files.js';
import { DOOMED } from '../../../support/markers.js';
import { spawnGateway } from '../../../support/process.js';
import { erased, ok, publish } from '../../../support/requests.js';

test("kill -9 while a deleted topic's members are being removed loses no mark and leaves no name", async () => {
  const gateway = await spawnGateway({ partitions: 1 });
  const { http } = gateway;
  const add = Array.from({ length: 3000 }, (_, index) => ({ subject: `${DOOMED}-${index}`, topic: 'gone' }));
  await ok(http.post('/v1/memberships', { add: [...add, { subject: 'ana', topic: 'kept' }] }));
  await publish(
    http,
    [0, 1].map((data) => ({ topic: 'kept', data })),
  );
  await ok(http.put('/v1/subjects/ana/topics/kept/read', { offset: 0 }));
  const receipt = await ok(http.delete('/v1/topics/gone?erase=now'));
  await gateway.restart();

  expect((await ok(http.get(`/v1/subjects/${DOOMED}-2999/topics`))).topics).toEqual([]);
  expect((await ok(http.get('/v1/subjects/ana/topics'))).topics).toMatchObject([{ readThrough: 0, unread: 1 }]);
  await erased(http, receipt.id);
  expect(filesContaining(gateway.data, DOOMED)).toEqual([]);
}, 120_000);
