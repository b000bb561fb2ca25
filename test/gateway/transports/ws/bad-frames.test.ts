import fc from 'fast-check';
import { expect, test } from 'vitest';
import { startTestGateway } from '../../../support/gateway.js';
import { batch, draft, hello, json, openGreeted, openRaw, text } from '../../../support/raw-websocket.js';
import { connectTo, take, texts } from '../../../support/sdk.js';

/** A gateway with a bystander. `undisturbed` also returns the names of all other topics. */
async function setUp(options = {}) {
  const gateway = await startTestGateway(options);
  const client = await connectTo(gateway);
  const states = [];
  client.onStateChange((state) => states.push(state));
  const subscription = client.subscribe('bystander');
  await subscription.ready;
  const undisturbed = async () => {
    await client.publish('bystander', 'still here');
    expect([texts(await take(subscription, 1)), states]).toEqual([['still here'], []]);
    return (await client.topics.list()).topics.map(({ topic }) => topic).filter((topic) => topic !== 'bystander');
  };
  return { gateway, client, undisturbed };
}

const good = draft('t', 'x');

test('a bad first frame gets Goodbye with its code', async () => {
  const { gateway, undisturbed } = await setUp();
  const cases = [
    ['invalid_request', /binary/, '{"credential":"x"}'],
    ['invalid_request', /ends too soon/, []],
    ['invalid_request', /not JSON/, [1, 0, 0x7b]],
    ['invalid_request', /version 1/, json(1, 0, null)],
    ['invalid_request', /version 1/, hello({ version: 2, novelty: true })],
    ['invalid_request', /"tennant"/, hello({ tennant: 'a' })],
    ['invalid_request', /"session"/, hello({ session: 'short' })],
    ['unauthorized', /No credential/, hello({ credential: undefined })],
    ['unauthorized', /not valid/, hello({ credential: 'wrong' })],
    ['unauthorized', /must be Hello/, batch(1, [good])],
    ['too_large', /before Welcome/, hello({ credential: 'x'.repeat(20_000) })],
  ];
  for (const [code, message, frame] of cases) {
    const raw = await openRaw(gateway);
    raw.send(frame);
    expect(await raw.next()).toMatchObject({
      type: 'Goodbye',
      body: { code, message: expect.stringMatching(message) },
    });
    expect(await raw.closed).toBe(1008);
  }
  expect(await undisturbed()).toEqual([]);
});

test('a frame that breaks the protocol ends its socket, and stores nothing', async () => {
  const { gateway, undisturbed } = await setUp();
  const cases = [
    [/binary/, 'hello'],
    [/ends too soon/, []],
    [/ends too soon/, [4, 0x80]],
    [/below 2\^53/, [3, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f]],
    [/type 99/, [99, 0]],
    [/type 1 /, hello()],
    [/bytes follow/, [7, 1, 1]],
    [/unknown flag/, batch(1, [good], { flags: 2 })],
    [/from 1 to 32/, batch(0, [good], { confirmed: 0 })],
    [/from 1 to 32/, batch(40, [good], { confirmed: 0 })],
    [/out of order/, batch(2, [good], { confirmed: 0 })],
    [/name its session/, batch(1, [good]), { session: undefined }],
  ];
  for (const [message, frame, greeting] of cases) {
    const raw = await openGreeted(gateway, greeting);
    raw.send(frame);
    raw.send(batch(1, [good]));
    const body = { code: 'invalid_request', retryable: false, message: expect.stringMatching(message) };
    expect(await raw.next()).toMatchObject({ type: 'Goodbye', body });
    expect(await raw.closed).toBe(1008);
  }
  expect(await undisturbed()).toEqual([]);
});

test('a malformed batch is refused whole, and the socket goes on', async () => {
  const { gateway, undisturbed } = await setUp();
  const raw = await openGreeted(gateway);
  const header = [8, ...text('a'), 9, ...text('b')];
  const cases = [
    [/ends too soon/, [good], { count: 2 }],
    [/bytes follow/, [good, good], { count: 1 }],
    [/at most 10000/, [good], { count: 2 ** 40 }],
    [/runs past/, [good, [0xff, 0xff, 0xff, 0x7f]]],
    [/payload format/, [good, draft('t', 'x', [0], 3)]],
    [/tag 77/, [good, draft('t', 'x', [1, 77, 0])]],
    [/tag 1 /, [good, draft('t', 'x', [2, 1, ...text('a'), 1, ...text('b')])]],
    [/not UTF-8/, [good, draft('t', 'x', [1, 1, ...text([0xff])])]],
    [/decimal digits/, [good, draft('t', 'x', [1, 6, ...text('-1')])]],
    [/no value/, [good, draft('t', 'x', [2, 8, ...text('a'), 1, ...text('b')])]],
    [/leaves out/, [good, draft('t', 'x', [1, ...header])]],
    [/repeated/, [good, draft('t', 'x', [4, ...header, ...header])]],
  ];
  for (const [index, [message, drafts, changes]] of cases.entries()) {
    raw.send(batch(index + 1, drafts, changes));
    expect(await raw.next()).toMatchObject({
      type: 'Refused',
      id: index + 1,
      body: { message: expect.stringMatching(message) },
    });
  }
  const bad = [draft([0xc3, 0x28], 'x'), draft('', 'x'), draft('a b', 'x'), draft('t', '{', [0], 1)];
  raw.send(batch(cases.length + 1, [...bad, draft('kept', 'x')]));
  const codes = (await raw.next()).body.toString().match(/invalid_\w+/g);
  expect(codes).toEqual(['invalid_topic', 'invalid_topic', 'invalid_topic', 'invalid_request']);
  expect(await undisturbed()).toEqual(['kept']);
});

test('a bad body fails its own id, and an id in use ends the socket', async () => {
  const { gateway, undisturbed } = await setUp();
  const raw = await openGreeted(gateway);
  const nested = `${'['.repeat(200_000)}${']'.repeat(200_000)}`;
  const cases = [
    ['invalid_request', [5, 1, 0x7b]],
    ['invalid_request', [5, 1, 0xff]],
    ['invalid_request', json(5, 1, { topics: 't' })],
    ['invalid_request', json(5, 1, { topics: 't', credit: -1 })],
    ['invalid_request', json(8, 1, { topics: [1] })],
    ['invalid_request', json(8, 1, { topics: 't', wait: '2h' })],
    ['invalid_request', json(9, 1, [])],
    ['invalid_request', json(9, 1, { operation: 'topics.list', query: 'x' })],
    ['invalid_request', Buffer.from(`\x09\x01{"operation":"topics.put","params":{"topic":"t"},"body":${nested}}`)],
    ['invalid_request', json(2, 1, {})],
    ['not_found', json(9, 1, { operation: 'constructor' })],
    ['too_large', json(8, 1, { topics: 'x'.repeat(2 ** 20) })],
  ];
  for (const [code, frame] of cases) {
    raw.send(frame);
    expect(await raw.next()).toMatchObject({ type: 'Failure', id: 1, body: { code } });
  }
  raw.send(json(5, 1, { topics: 't', credit: 0 }));
  expect((await raw.next()).type).toBe('Page');
  raw.send(json(8, 1, { topics: 't' }));
  expect(await raw.next()).toMatchObject({ type: 'Goodbye', body: { message: expect.stringMatching(/still in use/) } });
  expect(await undisturbed()).toEqual([]);
});

test('mangled frames are answered or refused, never as an internal fault, and disturb no other client', async () => {
  const { gateway, client, undisturbed } = await setUp();
  await client.tenants.put('fuzz');
  const { key } = await client.keys.create('fuzz');
  const fields = [5, 1, ...text('key'), 6, ...text('0'), 7, 0, 8, ...text('name'), 9, ...text('value')];
  const valid = [
    batch(1, [draft('a.b', '{"n":1}', fields, 1), draft('订单', 'text')], { keepUntil: 2 ** 45 }),
    json(5, 1, { topics: ['a.*'], from: 'earliest', filter: 'data.n > 0', credit: 1000 }),
    json(8, 1, { topics: 'a.b', last: 10, before: 5 }),
    json(9, 1, { operation: 'topics.put', params: { topic: 'c' }, body: { retention: { maxAge: '1h' } } }),
    json(2, 1, { credential: 'a.b.c' }),
    Buffer.from([6, 1, 100]),
  ];
  const edit = fc.tuple(fc.nat(200), fc.nat(2), fc.array(fc.nat(255), { maxLength: 2 }));
  const samples = fc.sample(fc.tuple(fc.constantFrom(...valid), fc.array(edit, { minLength: 1, maxLength: 3 })), {
    seed: 1,
    numRuns: 600,
  });
  const seen = new Set();
  for (const [frame, edits] of samples) {
    const bytes = [...frame];
    for (const [at, removed, added] of edits) bytes.splice(at % (bytes.length + 1), removed, ...added);
    const raw = await openGreeted(gateway, { credential: key });
    raw.send(bytes);
    // The gateway answers all that it owes before the Goodbye that this earns.
    raw.send([0, 0]);
    const answers = [];
    for (let answer = await raw.next(); answer; answer = await raw.next()) answers.push(answer);
    const label = Buffer.from(bytes).toString('hex');
    expect(answers.at(-1)?.type, label).toBe('Goodbye');
    expect(answers.map((answer) => answer.bytes).join(), label).not.toContain('"internal"');
    for (const { type } of answers) seen.add(type);
  }
  expect([...seen]).toEqual(expect.arrayContaining(['Acks', 'Refused', 'Reply', 'Failure']));
  expect(await undisturbed()).toEqual([]);
});
