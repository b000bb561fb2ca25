import { expect, test } from 'vitest';
import { skipLostNumbers } from '../../../gateway/core/control/lost-numbers.js';
import { RecordType } from '../../../storage/log/record.js';
import { nodeDisk } from '../../../storage/platform/disk.js';
import { repair } from '../../../storage/tools/repair.js';
import { isIntact, verify } from '../../../storage/tools/verify.js';
import { JumpingClock } from '../../support/clock.js';
import { flip, PARTS, recordsIn, removeDerivedFiles, run, SMALL } from '../../support/damage.js';
import { filesContaining, temporaryFolder } from '../../support/files.js';
import { startTestGateway } from '../../support/gateway.js';
import { HOUR, ok, publish } from '../../support/requests.js';

const OPTIONS = { disk: nodeDisk, progress() {}, skipLostNumbers, keep: undefined, async review() {} };
const IDS = ['a', 'b', 'c'];

async function withScheduled() {
  const clock = new JumpingClock();
  const gateway = await startTestGateway({ ...SMALL, clock });
  for (const id of IDS) await publish(gateway.http, [{ topic: 't', id, data: id.repeat(100), delay: '1h' }]);
  return { ...gateway, clock };
}

const appended = async (http) => (await ok(http.get('/v1/topics/t/messages'))).messages.map(({ id }) => id);
const listed = async (http) => (await ok(http.get('/v1/topics/t/scheduled'))).scheduled;

test('a backup holds the scheduled messages, and the restored gateway appends them', async () => {
  const { data, clock } = await withScheduled();
  const [backup, restored] = [temporaryFolder(), temporaryFolder()];
  expect(await run('backup', backup, '--data', data)).toMatchObject({ code: 0 });
  expect(await run('restore', backup, '--data', restored)).toMatchObject({ code: 0 });
  const { http } = await startTestGateway({ ...SMALL, clock, data: restored });
  clock.jump(HOUR);
  await expect.poll(() => appended(http)).toEqual(IDS);
});

test('a restore repeats the cancellations since the backup, before anything that is overdue is appended', async () => {
  const { data, clock, http, close, restart } = await withScheduled();
  const cancel = (id) => ok(http.delete(`/v1/topics/t/scheduled/${id}`));
  await cancel('c');
  await publish(http, [{ topic: 't', id: 'c', data: 'kept', delay: '1h' }]);
  const [backup, restored] = [temporaryFolder(), temporaryFolder()];
  expect(await run('backup', backup, '--data', data)).toMatchObject({ code: 0 });
  await publish(http, [{ topic: 't', id: 'a', data: 'replaced', delay: '2h' }]);
  await cancel('a');
  // The control partition records the first cancellation. The second may still be only in its own partition.
  await restart();
  await cancel('b');
  await close();
  expect(await run('restore', backup, '--data', restored, '--deletions-from', data)).toMatchObject({ code: 0 });
  clock.jump(HOUR);
  const again = await startTestGateway({ ...SMALL, clock, data: restored });
  await expect.poll(() => listed(again.http)).toEqual([]);
  expect(await appended(again.http)).toEqual(['c']);
  await expect.poll(() => filesContaining(restored, 'a'.repeat(100))).toEqual([]);
});

test('a damaged scheduled message is listed as failed and holds up no other, and a repair drops it alone', async () => {
  const { data, clock, http, close, restart } = await withScheduled();
  await publish(http, [{ topic: 't', id: 'later', data: 0, delay: '2h' }]);
  await close();
  const { file, start } = recordsIn(data).filter(({ type }) => type === RecordType.Scheduled)[1];
  flip(data, file, start + PARTS.Payload);
  await restart();
  clock.jump(HOUR);
  await expect.poll(() => appended(http)).toEqual(['a', 'c']);
  expect(await listed(http)).toMatchObject([{ id: 'b', error: { code: 'data_corrupt' } }, { id: 'later' }]);

  await close();
  expect(isIntact(await verify(data, OPTIONS))).toBe(false);
  await repair(data, OPTIONS);
  expect(isIntact(await verify(data, OPTIONS))).toBe(true);
  await restart();
  expect(await listed(http)).toMatchObject([{ id: 'later', state: 'waiting' }]);
  await close();
  removeDerivedFiles(data);
  await restart();
  expect(await listed(http)).toMatchObject([{ id: 'later', state: 'waiting' }]);
  expect(await appended(http)).toEqual(['a', 'c']);
});
