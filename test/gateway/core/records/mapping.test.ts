import { expect, test } from 'vitest';
import { filesContaining } from '../../../support/files.js';
import { startTestGateway } from '../../../support/gateway.js';
import { groupAt } from '../../../support/groups.js';
import { exactExport } from '../../../support/history.js';
import { ADMIN_KEY } from '../../../support/http.js';
import { asSent, startRecords, type TestRecord } from '../../../support/records.js';
import { erased, makeTenant, ok, outcome, publish } from '../../../support/requests.js';
import { collect, connectTo } from '../../../support/sdk.js';

// biome-ignore format: one record to a line
const AWKWARD: TestRecord[] = [
  { key: 'ana', value: '{"n": 1}\n', headers: [['b', '1'], ['a', '2']], time: 1_700_000_000_000 },
  { key: [0xff, 0], value: [0xfe], time: -1 },
  { key: '', value: '', time: 4_000_000_000_000 },
  { key: 'gone', value: null, time: 0 },
  { value: null },
  { value: '\ufeff{not JSON}', headers: [['a', '1'], ['b', null], ['a', '2'], ['c', [0xff]], ['', '']] },
  { value: 'x', headers: [['2', 'two'], ['1', 'one'], ['__proto__', 'p']] },
];
const SENT = AWKWARD.map(asSent);
const NDJSON = { headers: { 'content-type': 'application/x-ndjson' } };

test('records come back as they were sent, and HTTP and filters see what they can', async () => {
  const { produce, fetch, http } = await startRecords();
  expect(await produce('t', AWKWARD)).toBe(0);
  expect(await fetch('t')).toEqual(SENT);

  const { messages } = await ok(http.get('/v1/topics/t/messages'));
  expect(messages).toMatchObject([
    { key: 'ana', data: { n: 1 }, headers: { a: '2', b: '1' }, kafka: { timestamp: 1_700_000_000_000 } },
    { keyBase64: '/wA=', dataBase64: '/g==' },
    { keyBase64: '', data: '' },
    { key: 'gone', kafka: { nullValue: true } },
    {},
    { data: '\ufeff{not JSON}' },
    {},
  ]);
  expect(messages[5].headers).toEqual({ a: '2' });
  expect(Math.abs(messages[2].timestamp - Date.now())).toBeLessThan(600_000);
  const filter = encodeURIComponent('keyBase64 == "/wA=" || data.n == 1');
  expect((await ok(http.get(`/v1/topics/t/messages?filter=${filter}`))).messages).toMatchObject([
    { offset: 0 },
    { offset: 1 },
  ]);
});

test('what HTTP publishes is a record with its time, and an empty payload is null only with a key', async () => {
  const { fetch, http } = await startRecords();
  await publish(http, [
    { topic: 't', key: 'k', data: { a: 1 }, headers: { h: 'é' }, timestamp: 5 },
    { topic: 't', keyBase64: 'aw==', dataBase64: '', timestamp: 6 },
    { topic: 't', dataBase64: '', timestamp: 7 },
  ]);
  const records = [
    { key: 'k', value: '{"a":1}', headers: [['h', 'é']], time: 5 },
    { key: 'k', time: 6 },
    { value: '', time: 7 },
  ];
  expect(await fetch('t')).toEqual(records.map(asSent));
  expect((await ok(http.get('/v1/topics/t/messages'))).messages[1].key).toBe('k');
});

test('records survive an export, plain or exact, and a dead letter has its original in full', async () => {
  const { core, produce, fetch, http } = await startRecords();
  await produce('t', AWKWARD);
  const plain = await makeTenant(http, 'plain');
  await ok(plain.http.post('/v1/messages', await ok(http.get('/v1/export?topics=t')), NDJSON));
  expect(await fetch('t', await core.authenticate(plain.key))).toEqual(SENT);

  const group = groupAt(http, 'g');
  await group.put({ topics: ['t'], deadLetter: 'dead', maxInFlightPerTopic: 10 });
  await group.nack(await group.pull({ limit: 10 }), { terminal: true });
  await expect.poll(async () => (await http.get('/v1/topics/dead')).body.messages).toBe(AWKWARD.length);
  const exact = await makeTenant(http, 'exact');
  await ok(exact.http.post('/v1/import', await exactExport(http)));
  const importer = await core.authenticate(exact.key);
  expect(await fetch('t', importer)).toEqual(SENT);
  for (const letters of [await fetch('dead'), await fetch('dead', importer)]) {
    const own = ({ headers }) => headers.filter(([name]) => !name.startsWith('topicmux-'));
    expect(letters.map((letter) => ({ ...letter, headers: own(letter) }))).toEqual(SENT);
    expect(letters[5].headers).toContainEqual(['topicmux-origin-topic', Buffer.from('t')]);
  }
});

test("the SDK gets a record's fields, and its export keeps them", async () => {
  const gateway = await startTestGateway();
  const client = await connectTo(gateway, { key: ADMIN_KEY });
  const fields = {
    keyBase64: '/w==',
    kafka: {
      timestamp: 7,
      headers: [
        ['a', null],
        ['b', 'eA=='],
      ],
    },
  };
  await client.publish('t', 'x', fields);
  await gateway.restart();
  const exported = await collect(client.export('t'));
  expect(exported).toMatchObject([{ ...fields, headers: { b: 'x' } }]);
  expect((await client.publishBatch(exported.map((message) => ({ ...message, topic: 'u' })))).failed).toBe(0);
  expect((await client.read('u')).messages).toMatchObject([fields]);
});

test('only a null value removes a key from a compacted topic, binary or not', async () => {
  const { produce, fetch, http } = await startRecords({ keyDeleteRetention: '1ms' });
  const kept = [
    { key: [0xff], value: 'new' },
    { key: [0xfe], value: '' },
    { key: '', value: 'empty key' },
  ];
  await produce('t', [
    { key: [0xff], value: 'old' },
    { key: [0xfd], value: 'old' },
    ...kept,
    { key: [0xfd], value: null },
  ]);
  await ok(http.put('/v1/topics/t', { compact: true }));
  expect(await produce('t', [{ key: [1, 0xff], value: 'with' }, { value: 'without' }])).toBe('invalid_request');
  await expect.poll(() => fetch('t'), { timeout: 20_000 }).toEqual(kept.map(asSent));
});

test('a binary key can be deleted, and is then in no file', async () => {
  const { core, produce, fetch, http } = await startRecords();
  const doomed = Buffer.from('\xffDOOMED', 'latin1');
  const kept = [
    { key: doomed.toString('base64'), value: 'a' },
    { key: [0xff], value: 'b' },
  ];
  await produce('t', [{ key: doomed, value: 'c' }, ...kept]);
  const folder = core.config.data;
  expect(filesContaining(folder, 'DOOMED')).not.toEqual([]);
  const query = new URLSearchParams({ topics: 't', keyBase64: doomed.toString('base64'), erase: 'now' });
  await erased(http, (await ok(http.delete(`/v1/messages?${query}`))).id);
  expect(await fetch('t')).toEqual(kept.map(asSent));
  expect(filesContaining(folder, 'DOOMED')).toEqual([]);
});

test('malformed fields are refused, and listed headers count toward the limits', async () => {
  const { produce, http } = await startRecords({ maxHeaders: 2, maxHeadersSize: 10, maxKeySize: 2 });
  const refusalOf = (record: TestRecord) => produce('t', [{ value: 'fine' }, record]);
  expect(await refusalOf({ headers: [['Topicmux-x', null]] })).toBe('invalid_request');
  expect(await refusalOf({ headers: [[[0xff], 'x']] })).toBe('invalid_request');
  expect(
    await refusalOf({
      headers: [
        ['a', null],
        ['a', null],
        ['a', null],
      ],
    }),
  ).toBe('too_large');
  expect(await refusalOf({ headers: [['a', Buffer.alloc(10, 0xff)]] })).toBe('too_large');
  expect(await refusalOf({ key: [0xff, 0xff, 0xff] })).toBe('too_large');
  for (const fields of [
    { keyBase64: '*' },
    { keyBase64: 1 },
    { keyBase64: '/w==', key: 'k' },
    { keyBase64: '/w==', delay: '1h' },
    { kafka: 1 },
    { kafka: {} },
    { kafka: { timestamp: 1, other: 1 } },
    { kafka: { timestamp: 1, nullValue: true } },
    { kafka: { timestamp: 1, headers: [['a']] } },
    { kafka: { timestamp: 1, headers: [[1, null]] } },
    { kafka: { timestamp: 1, headers: [['a', 'eA==']] }, headers: { a: 'y' } },
  ]) {
    const answer = http.post('/v1/messages', [{ topic: 't', data: 1, ...fields }]);
    expect(await outcome(answer), JSON.stringify(fields)).toBe('400 invalid_request');
  }
  expect(await outcome(http.get('/v1/topics/t'))).toBe('404 topic_not_found');
});
