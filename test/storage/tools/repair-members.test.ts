import { expect, test } from 'vitest';
import { skipLostNumbers } from '../../../gateway/core/control/lost-numbers.js';
import { RecordType } from '../../../storage/log/record.js';
import { nodeDisk } from '../../../storage/platform/disk.js';
import { repair } from '../../../storage/tools/repair.js';
import { isIntact, verify } from '../../../storage/tools/verify.js';
import { recordsIn, removeDerivedFiles, wipe } from '../../support/damage.js';
import { filesContaining } from '../../support/files.js';
import { startTestGateway } from '../../support/gateway.js';
import { addMember, removeMember } from '../../support/members.js';
import { ok, publish } from '../../support/requests.js';

const OPTIONS = { disk: nodeDisk, progress() {}, skipLostNumbers, keep: undefined, async review() {} };

const start = () => startTestGateway({ embedded: true, partitions: 1, logLevel: 'silent' });

async function wipeAndRepair(data, isLost) {
  for (const record of recordsIn(data).filter(isLost).reverse()) wipe(data, [record]);
  expect(isIntact(await verify(data, OPTIONS))).toBe(false);
  await repair(data, OPTIONS);
  expect(isIntact(await verify(data, OPTIONS))).toBe(true);
}

const answersOf = async (http) => ({
  members: (await ok(http.get('/v1/topics/room/members'))).members,
  inbox: (await ok(http.get('/v1/subjects/ana/topics'))).topics,
  usage: (await ok(http.get('/v1/tenants/default'))).usage.storedBytes,
});

test.each([
  ['memberships and marks', RecordType.Put],
  ['removals', RecordType.Delete],
  ['topics that members created', RecordType.Topic],
])('a repair keeps the %s whose records are lost, and so does a rebuild after it', async (_, lostType) => {
  const { http, data, close, restart } = await start();
  await addMember(http, 'eve', 'room');
  await publish(http, [{ topic: 'room', data: 0 }]);
  await addMember(http, 'ana', 'room', { publish: false, history: false });
  await addMember(http, 'ana', 'silent');
  await removeMember(http, 'eve', 'room');
  await publish(http, [{ topic: 'room', data: 1 }]);
  await ok(http.put('/v1/subjects/ana/topics/room/read', { offset: 1 }));
  await publish(http, [{ topic: 'room', data: 2 }]);
  const before = await answersOf(http);
  expect(before).toMatchObject({ members: [{ subject: 'ana' }], inbox: [{ readThrough: 1, unread: 1 }, {}] });
  await close();

  await wipeAndRepair(data, ({ type }) => type === lostType);
  await restart();
  expect(await answersOf(http)).toEqual(before);
  await close();
  removeDerivedFiles(data);
  await restart();
  expect(await answersOf(http)).toEqual(before);
});

test('a repair erases the memberships of a topic that is lost, which no deletion could reach', async () => {
  const { http, data, close, restart } = await start();
  await addMember(http, 'ana', 'room');
  const before = await answersOf(http);
  await addMember(http, 'ana', 'DOOMED');
  await ok(http.put('/v1/topics/later', {}));
  await close();
  removeDerivedFiles(data);

  await wipeAndRepair(data, ({ type, name }) => type === RecordType.Topic && name === 'DOOMED');
  await restart();
  expect(await answersOf(http)).toEqual(before);
  expect(filesContaining(data, 'DOOMED')).toEqual([]);
});
