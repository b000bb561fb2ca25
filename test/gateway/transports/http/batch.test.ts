import { expect, test } from 'vitest';
import { startTestGateway } from '../../../support/gateway.js';
import { byTopic, failure, publishAll, range, readAll } from '../../../support/http-clients.js';

const GOOD = '{"topic":"good","data":1}';

test('results come in the order of the batch, across partitions', async () => {
  const { http } = await startTestGateway();
  const batch = range(10_000).map((n) => ({ topic: `t.${n % 2500}`, data: n }));
  const results = await publishAll(http, { messages: batch });
  expect(results.map(({ topic, offset }) => `${topic} ${offset}`)).toEqual(
    batch.map(({ topic, data }) => `${topic} ${Math.floor(data / 2500)}`),
  );
  const { messages } = await readAll(http, '/v1/messages?topics=t.*&limit=10000');
  expect(messages).toHaveLength(10_000);
  const misplaced = messages.filter(({ data, topic, offset, generation }) => {
    return results[data].topic !== topic || results[data].offset !== offset || results[data].generation !== generation;
  });
  expect(misplaced).toEqual([]);
});

test('a batch is taken whatever type it is declared as', async () => {
  const { http } = await startTestGateway();
  const types = ['application/json', 'application/x-ndjson', 'application/jsonl', 'application/json; charset=utf-8'];
  const bodies = [`\ufeff${GOOD}\r\n\r\n${GOOD}`, `[${GOOD},${GOOD}]\n`, `\ufeff{ "messages": [${GOOD},\r\n${GOOD}] }`];
  for (const type of [...types, 'application/x-www-form-urlencoded', 'text/plain']) {
    for (const body of bodies) {
      const answer = await http.post('/v1/messages', body, { headers: { 'content-type': type } });
      expect([answer.status, answer.body.results.length, answer.body.failed]).toEqual([200, 2, 0]);
    }
  }
  expect((await http.post('/v1/messages', [])).body).toEqual({ results: [], failed: 0 });
});

test('each kind of data is stored as the bytes that it stands for', async () => {
  const { http } = await startTestGateway();
  const cases = [
    ['"data": {"n": 9007199254740993, "p": 1.10} ', '{"n": 9007199254740993, "p": 1.10}', 'application/json'],
    ['"data":"caf\\u00e9"', '"caf\\u00e9"', 'application/json'],
    ['"data":null,"key":null,"dataBase64":null', 'null', 'application/json'],
    ['"data":"caf\\u00e9\\n","contentType":"text/plain"', 'café\n', 'text/plain'],
    ['"contentType":"application/xml","data":"<a/>"', '<a/>', 'application/xml'],
    ['"data":[1],"contentType":"application/ld+json"', '[1]', 'application/ld+json'],
    ['"dataBase64":"YWI="', 'ab', 'application/octet-stream'],
    ['"dataBase64":"IDE","contentType":"application/json"', ' 1', 'application/json'],
    ['"dataBase64":""', '', 'application/octet-stream'],
  ];
  await publishAll(http, cases.map(([fields]) => `{"topic":"e\\u0301",${fields}}`).join('\n'));
  const { messages } = (await http.get('/v1/topics/é/messages?encoding=base64')).body;
  expect(messages.map(({ dataBase64, contentType }) => [`${Buffer.from(dataBase64, 'base64')}`, contentType])).toEqual(
    cases.map(([, ...stored]) => stored),
  );
});

test('any header name is only a name', async () => {
  const { http } = await startTestGateway();
  const headers = '{"__proto__":"a","constructor":"b","Mixed Case":"ü"}';
  await publishAll(http, `{"topic":"a","data":1,"headers":${headers}}`);
  expect((await http.get('/v1/topics/a/messages')).text).toContain(`"headers":${headers}`);
});

test("a topic's messages are stored together or not at all, and other topics go on", async () => {
  const { http } = await startTestGateway();
  const { status, body } = await http.post('/v1/messages', [
    { topic: 'a', data: 0 },
    { topic: 'b', data: 0, id: 'x' },
    { topic: 'a', data: 1, expectedOffset: 7 },
    { topic: 'b', data: 1, id: 'x' },
  ]);
  expect([status, body.failed]).toEqual([207, 2]);
  expect(body.results).toMatchObject([
    { error: { code: 'conflict', retryable: false } },
    { offset: 0, duplicate: false },
    { error: { code: 'offset_conflict' } },
    { offset: 0, duplicate: true },
  ]);
  expect(byTopic((await http.get('/v1/messages?topics=**')).body.messages)).toEqual({ b: [0] });
  expect(failure(await http.get('/v1/topics/a'))).toEqual([404, 'topic_not_found']);
});

test('one malformed message refuses the batch, and is named by its index or its line', async () => {
  const { http } = await startTestGateway();
  const options = [
    ...['"kye":"k"', '"key":7', '"key":""', '"key":"\\ud800"', '"topic":"b"', '"dataBase64":""', '"final":"true"'],
    ...['"headers":{"a":1}', '"headers":[]', '"headers":{"Topicmux-A":"b"}', '"expectedOffset":1.5', '"origins":[]'],
    ...['"contentType":"text/plain"', '"contentType":7', '"contentType":"nonsense"', '"generation":7'],
  ];
  const shapes = [
    ...[
      '{"topic":"a"}',
      '{"data":1}',
      '7',
      '{"topic":"a","data":01}',
      '{"topic":"a","data":1,}',
      '{"topic":"a","data":',
    ],
    ...['{"topic":"a","dataBase64":"a b"}', '{"topic":"a","dataBase64":"ew==","contentType":"application/json"}'],
  ];
  const cases = [
    ...[...options.map((field) => `{"topic":"a","data":1,${field}}`), ...shapes].map((bad) => [bad, 'invalid_request']),
    ...['"a b"', '"$x"', '7', '""', '"\\ud800"'].map((topic) => [`{"topic":${topic},"data":1}`, 'invalid_topic']),
  ];
  for (const [bad, code] of cases) {
    const listed = await http.post('/v1/messages', `[${GOOD},${bad},${GOOD}]`);
    const message = expect.stringMatching(/^Message 1: /);
    const error = { code, index: 1, message, retryable: false, requestId: listed.headers.get('x-request-id') };
    expect([listed.status, listed.body.error], bad).toEqual([400, error]);
    const lined = await http.post('/v1/messages', `${GOOD}\r\n\r\n${bad}\r\n${GOOD}`);
    expect(lined.body.error, bad).toMatchObject({
      code,
      index: 1,
      line: 3,
      message: expect.stringMatching(/^Line 3: /),
    });
  }
  expect((await http.get('/v1/topics')).body.topics).toEqual([]);
});

test('a malformed envelope stores nothing', async () => {
  const { http } = await startTestGateway();
  const bodies = [
    '',
    ' \n',
    `[${GOOD}`,
    `[${GOOD}] x`,
    `{"messages":[${GOOD}],"atomic":true}`,
    '{"messages":{}}',
    '{}',
  ];
  const answers = await Promise.all([
    ...bodies.map((body) => http.post('/v1/messages', body)),
    http.post('/v1/messages?key=k', GOOD),
    http.post('/v1/messages', GOOD, { headers: { 'idempotency-key': 'whole' } }),
  ]);
  expect(answers.map(failure)).toEqual(answers.map(() => [400, 'invalid_request']));
  expect((await http.get('/v1/topics')).body.topics).toEqual([]);
});

test('an answer names each topic as it is stored, and base64 is decoded however it is written', async () => {
  const { http } = await startTestGateway();
  const topics = ['a"b\\c', 'cafe\u0301', '"'.repeat(255)];
  const results = await publishAll(
    http,
    [...topics, topics[0]].map((topic) => ({ topic, data: 1, id: 'i' })),
  );
  const generation = expect.stringMatching(/^g\w+-\w+$/);
  expect(results).toEqual(
    [...topics, topics[0]].map((topic, index) => ({
      topic: topic.normalize(),
      offset: 0,
      generation,
      duplicate: index === 3,
    })),
  );

  const send = (text) => http.post('/v1/messages', `{"topic":"b","dataBase64":"${text}"}`);
  for (const text of ['//8=', '__8=', '//8', '\\/\\/8=', '/\\n/8=']) expect((await send(text)).status, text).toBe(200);
  for (const text of ['/!8=', '/ /8', 'A===', '=AAA', 'AA==AAAA', 'AAé'])
    expect((await send(text)).status, text).toBe(400);
  const { messages } = (await http.get('/v1/topics/b/messages')).body;
  expect(messages.map(({ dataBase64 }) => dataBase64)).toEqual(Array(5).fill('//8='));
});
