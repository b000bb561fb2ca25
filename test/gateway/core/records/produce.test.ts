import { expect, test } from 'vitest';
import { filesContaining } from '../../../support/files.js';
import { batchOf, startRecords } from '../../../support/records.js';
import { erased, makeKey, makeTenant, makeToken, ok, readAll } from '../../../support/requests.js';

const TWO = [{ value: 'a' }, { value: 'b' }];
const RESERVED = [{ value: 'a' }, { headers: [['topicmux-a', 'b']] }];
/** An id that was made days ago. */
const aged = (id: number) => (id + 2 ** 52) % 2 ** 53;

test('a retry of one of the last five batches gets its first offset, and any other number is refused', async () => {
  const { core, admin, produce, fetch } = await startRecords();
  const id = core.records.newProducerId(admin);
  const send = (sequence: number, epoch = 0, records = TWO) => produce('t', records, { id, epoch, sequence });
  expect(await send(2)).toBe('outOfOrder');
  expect(await Promise.all([0, 2, 2, 4, 6, 8, 10].map((sequence) => send(sequence)))).toEqual([0, 2, 2, 4, 6, 8, 10]);
  expect(await Promise.all([send(2), send(0), send(14), send(3), send(4, 0, [{}])])).toEqual([
    2,
    ...Array(4).fill('outOfOrder'),
  ]);
  expect(await Promise.all([send(12, 1), send(0, 1), send(12, 0), send(0, 1)])).toEqual([
    'outOfOrder',
    12,
    'staleEpoch',
    12,
  ]);
  expect(await fetch('t')).toHaveLength(14);
});

test.each([
  ['new', (id: number) => id, 0],
  ['forgotten', aged, 2 ** 31 - 4],
])('when the first batch of a %s producer fails, so does the one behind it', async (_, change, first) => {
  const { core, admin, produce, http } = await startRecords();
  const id = change(core.records.newProducerId(admin));
  const send = (topic: string, records, step: number) =>
    produce(topic, records, { id, epoch: 0, sequence: (first + 2 * step) % 2 ** 31 });
  expect(await Promise.all([send('a', RESERVED, 0), send('a', TWO, 1)])).toEqual(['invalid_request', 'outOfOrder']);
  await ok(http.put('/v1/topics/b', { compact: true }));
  const keyed = [{ key: 'k' }, { key: 'l' }];
  expect(await Promise.all([send('b', TWO, 0), send('b', keyed, 1)])).toEqual(['invalid_request', 'outOfOrder']);
  expect(await send('b', keyed, 1)).toBe('outOfOrder');
  expect(await Promise.all([0, 1, 2].map((step) => send('b', keyed, step)))).toEqual([0, 2, 4]);
});

test("each topic's batch is stored whole or refused alone, under grants and quotas", async () => {
  const { core, http } = await startRecords({ partitions: 1 });
  const owner = await makeTenant(http, 'acme', { quotas: { storedBytes: 1000 } });
  const caller = await core.authenticate(await makeToken(owner.http, 'ana', { publish: ['ok.*'] }));
  const results = await core.records.produce(caller, [
    batchOf('ok.bad', RESERVED),
    batchOf('other', TWO),
    batchOf('ok.large', [{ value: 'a' }, { value: 'x'.repeat(1000) }]),
    batchOf('ok.a', TWO),
    batchOf('ok.a', TWO),
    batchOf('ok..', TWO),
  ]);
  const codes = ['invalid_request', 'forbidden', 'quota_exceeded', undefined, 'invalid_request', 'invalid_topic'];
  expect(results.map(({ offset, error }) => [offset, error?.code])).toEqual(codes.map((code) => [code ? -1 : 0, code]));
  expect(await readAll(owner.http)).toMatchObject(Array(2).fill({ topic: 'ok.a', publisher: 'ana' }));
});

test("another actor cannot use a producer's id", async () => {
  const { core, admin, produce, http } = await startRecords();
  const other = await core.authenticate((await makeKey(http, 'default')).key);
  const producer = { id: core.records.newProducerId(admin), epoch: 0, sequence: 0 };
  expect(await produce('t', TWO, { ...producer, epoch: 9 }, other)).toBe(0);
  expect(await produce('t', TWO, producer)).toBe(2);
  expect(await produce('t', TWO, { ...producer, sequence: 2 }, other)).toBe('staleEpoch');
});

test('a producer outlives its topic without holding the name, and a late retry brings nothing back', async () => {
  const { core, admin, produce, fetch, http } = await startRecords();
  const producer = { id: core.records.newProducerId(admin), epoch: 0, sequence: 0 };
  await produce('user.DOOMED', TWO, producer);
  await erased(http, (await ok(http.delete('/v1/topics?match=user.*&erase=now&guard=0s'))).id);
  expect(filesContaining(core.config.data, 'DOOMED')).toEqual([]);
  expect(await produce('user.DOOMED', TWO, producer)).toBe(0);
  expect(await produce('user.DOOMED', [{ value: 'new' }], { ...producer, sequence: 2 })).toBe(0);
  expect(await fetch('user.DOOMED')).toHaveLength(1);
});
