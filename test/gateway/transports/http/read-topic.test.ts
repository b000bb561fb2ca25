import { cpSync } from 'node:fs';
import { expect, test } from 'vitest';
import { temporaryFolder } from '../../../support/files.js';
import { startTestGateway } from '../../../support/gateway.js';
import {
  connections,
  createTenant,
  failure,
  fill,
  offsetsOf,
  publishAll,
  range,
  readAll,
} from '../../../support/http-clients.js';

const PATH = '/v1/topics/a/messages';
const filter = (source) => `filter=${encodeURIComponent(source)}`;

async function startWith(count, options = {}) {
  const gateway = await startTestGateway(options);
  await fill(gateway.http, 'a', count);
  return { ...gateway, page: async (query) => (await gateway.http.get(`${PATH}?${query}`)).body };
}

test("pages follow each other by the page's cursor or a message's, across a restart", async () => {
  const { http, page, restart } = await startWith(250);
  const first = await page('');
  expect([offsetsOf(first.messages), first.upToDate]).toEqual([range(100), false]);
  await restart();
  const rest = await readAll(http, `${PATH}?limit=70&from=earliest`, first.cursor);
  expect(offsetsOf(rest.messages)).toEqual(range(150, 100));
  expect(offsetsOf((await page(`cursor=${first.messages[6].cursor}&last=1&limit=2`)).messages)).toEqual([7, 8]);
  expect(await page(`cursor=${rest.cursor}`)).toMatchObject({ messages: [], upToDate: true });
});

test('from takes an offset, a time and latest', async () => {
  const { http, page } = await startWith(5);
  const { timestamp } = (await page('last=1')).messages[0];
  await expect.poll(() => Date.now()).toBeGreaterThan(timestamp + 1);
  const [latest, ahead] = [await page('from=latest'), await page('from=7')];
  expect([latest.messages, ahead.messages, ahead.upToDate]).toEqual([[], [], true]);
  await fill(http, 'a', 3);
  expect(offsetsOf((await page('from=6')).messages)).toEqual([6, 7]);
  expect(offsetsOf((await page(`from=${new Date(timestamp + 1).toISOString()}`)).messages)).toEqual([5, 6, 7]);
  expect(offsetsOf((await page(`cursor=${latest.cursor}`)).messages)).toEqual([5, 6, 7]);
  expect(offsetsOf((await page(`cursor=${ahead.cursor}`)).messages)).toEqual([7]);
});

test('last and before page backwards through matching messages, and the cursor goes forward', async () => {
  const { http, page } = await startWith(10);
  const newest = await page('last=4');
  expect([offsetsOf(newest.messages), newest.before, newest.upToDate]).toEqual([[6, 7, 8, 9], 6, true]);
  const older = await page('last=4&before=6');
  expect([offsetsOf(older.messages), older.before, older.upToDate]).toEqual([[2, 3, 4, 5], 2, false]);
  const oldest = await page('last=2&before=2');
  expect([offsetsOf(oldest.messages), oldest.before]).toEqual([[0, 1], null]);
  expect(await page('last=2&before=0')).toMatchObject({ messages: [], before: null });

  const thirds = await page(`last=2&before=9&${filter('data.n % 3 == 0')}`);
  expect([offsetsOf(thirds.messages), thirds.before]).toEqual([[3, 6], 3]);
  await fill(http, 'a', 1);
  expect(offsetsOf((await page(`cursor=${newest.cursor}`)).messages)).toEqual([10]);
  expect(offsetsOf((await page(`cursor=${older.messages[2].cursor}&limit=2`)).messages)).toEqual([5, 6]);
});

test('a filter fills its page from far apart, and its cursor passes what it left out', async () => {
  const { http, page } = await startWith(5000);
  const rare = filter('data.n % 2000 == 1');
  expect(offsetsOf((await readAll(http, `${PATH}?limit=2&${rare}`)).messages)).toEqual([1, 2001, 4001]);
  const { cursor } = await readAll(http, `${PATH}?${filter('false')}`);
  await fill(http, 'a', 1);
  expect(offsetsOf((await page(`cursor=${cursor}`)).messages)).toEqual([5000]);
});

test('a page is bounded in bytes, in both directions, and holds at least one message', async () => {
  const { http } = await startTestGateway();
  const data = 'x'.repeat(1_000_000);
  await publishAll(
    http,
    range(8).map(() => ({ topic: 'a', data })),
  );
  const forward = (await http.get(`${PATH}?limit=8`)).body;
  expect(forward.messages.length).toSatisfy((count) => count >= 1 && count <= 4);
  expect(forward.upToDate).toBe(false);
  const backward = (await http.get(`${PATH}?last=8`)).body;
  expect(backward.before).toBeGreaterThanOrEqual(4);
  expect(offsetsOf(backward.messages)).toEqual(range(8 - backward.before, backward.before));
  expect(offsetsOf((await readAll(http, `${PATH}?limit=8`)).messages)).toEqual(range(8));
});

test('a missing topic is 404 for a page, and a long-poll waits for it unless told to fail', async () => {
  const { http } = await startTestGateway();
  expect(failure(await http.get(PATH))).toEqual([404, 'topic_not_found']);
  expect(failure(await http.get(`${PATH}?wait=60s&ifMissing=fail`))).toEqual([404, 'topic_not_found']);
  const timedOut = (await http.get(`${PATH}?wait=20ms`)).body;
  expect(timedOut).toMatchObject({ messages: [], upToDate: true });
  expect((await http.get('/v1/topics/$deletions/messages')).body.messages).toEqual([]);
  expect((await http.get('/v1/topics')).body.topics).toEqual([]);

  const waiting = http.get(`${PATH}?wait=60s&cursor=${timedOut.cursor}&${filter('data.n == 2')}`);
  await connections(http, 1);
  await fill(http, 'a', 2);
  await fill(http, 'a', 1, 2);
  expect(offsetsOf((await waiting).body.messages)).toEqual([2]);
  await connections(http, 0);
});

test('a long-poll ends at once on a sealed topic, and lets go when its client leaves', async () => {
  const { http } = await startWith(1);
  const leave = new AbortController();
  const left = http.get(`${PATH}?from=latest&wait=60s`, { signal: leave.signal }).catch((error) => error.name);
  await connections(http, 1);
  leave.abort();
  expect(await left).toBe('AbortError');
  await connections(http, 0);
  await http.post(`${PATH}?final=true`, 'bye');
  expect((await http.get(`${PATH}?from=latest&wait=60s`)).body).toMatchObject({ messages: [], ended: true });
  expect((await http.get(`${PATH}?limit=1`)).body.ended).toBeUndefined();
});

test('a cursor behind the floor is cursor_expired, and one of an earlier life topic_deleted', async () => {
  const { http, page } = await startWith(10);
  const { messages } = await page('');
  await http.delete(`${PATH}?before=5`);
  for (const query of [`cursor=${messages[3].cursor}`, 'from=4']) {
    const expired = await http.get(`${PATH}?${query}`);
    expect([expired.status, expired.body.error]).toMatchObject([410, { code: 'cursor_expired', firstOffset: 5 }]);
  }
  await http.delete(`${PATH}/7`);
  for (const query of [`cursor=${messages[4].cursor}`, 'from=earliest', 'last=9']) {
    expect(offsetsOf((await page(query)).messages)).toEqual([5, 6, 8, 9]);
  }

  await http.delete('/v1/topics/a?guard=0s');
  expect(failure(await http.get(`${PATH}?cursor=${messages[9].cursor}`))).toEqual([410, 'topic_deleted']);
  await fill(http, 'a', 20);
  expect(failure(await http.get(`${PATH}?cursor=${messages[9].cursor}`))).toEqual([410, 'topic_deleted']);
});

test('a cursor that missed the removal of a key is cursor_expired, and a later one is not', async () => {
  const { http } = await startTestGateway({ keyDeleteRetention: '1ms', eraseWithin: '200ms' });
  await http.put('/v1/topics/a', { compact: true });
  for (const key of ['kept', 'removed']) await http.post(`${PATH}?key=${key}`, 'x');
  const { cursor } = (await http.get(PATH)).body;
  await http.post(`${PATH}?key=removed`, '');
  await http.post(`${PATH}?key=later`, 'x');
  await expect.poll(async () => failure(await http.get(`${PATH}?cursor=${cursor}`))).toEqual([410, 'cursor_expired']);
  expect(offsetsOf((await readAll(http, `${PATH}?limit=1`)).messages)).toEqual([0, 3]);
});

test('a cursor from beyond the end of an older copy of the store is cursor_expired', async () => {
  const { http, data, close, restart } = await startWith(1, { embedded: true });
  const copy = temporaryFolder();
  await close();
  cpSync(data, copy, { recursive: true });
  await restart();
  await fill(http, 'a', 50);
  const paths = [`${PATH}?`, '/v1/messages?topics=a'];
  const cursors = await Promise.all(paths.map(async (path) => (await readAll(http, path)).cursor));
  await restart({ data: copy });
  const answers = await Promise.all(paths.map((path, index) => http.get(`${path}&cursor=${cursors[index]}`)));
  await close();
  expect(answers.map(failure)).toEqual(answers.map(() => [410, 'cursor_expired']));
});

test('a cursor of another topic, tenant, store or kind of read is invalid_cursor', async () => {
  const { http, page } = await startWith(1);
  const { cursor } = await page('');
  const many = (await http.get('/v1/messages?topics=a')).body.cursor;
  const [tenant, store] = [await createTenant(http, 'acme'), (await startWith(1)).http];
  const answers = await Promise.all([
    http.get(`/v1/topics/b/messages?cursor=${cursor}`),
    http.get(`/v1/messages?topics=a&cursor=${cursor}`),
    ...[many, cursor.slice(1), '', 'é'].map((text) => http.get(`${PATH}?cursor=${text}`)),
    ...[tenant, store].map((other) => other.get(`${PATH}?cursor=${cursor}`)),
    ...[tenant, store].map((other) => other.get(`/v1/messages?topics=a&cursor=${many}`)),
  ]);
  expect(answers.map(failure)).toEqual(answers.map(() => [400, 'invalid_cursor']));
});

test('words in another letter case, and a filter with a byte order mark, read as the clean ones do', async () => {
  const { http, page } = await startWith(3);
  const clean = await page(`encoding=base64&ifMissing=fail&${filter('offset > 0')}`);
  expect(offsetsOf(clean.messages)).toEqual([1, 2]);
  expect(await page(`encoding=BASE64&ifMissing=Fail&${filter('\ufeffoffset > 0')}`)).toEqual(clean);
  expect((await page(filter('offset > 😀'))).error.message).toContain('Unexpected character: 😀.');

  const { id } = (await http.delete('/v1/topics/a?erase=NOW')).body;
  expect((await http.get(`/v1/deletions/${id}?wait=60s`)).body.state).toBe('erased');
  expect((await http.get('/v1/deletions?order=Newest')).body.deletions).toHaveLength(1);
});

test('a mistyped read is refused, never widened', async () => {
  const { http } = await startWith(1);
  const queries = [
    ...['fliter=true', 'limit=0', 'limit=10001', 'limit=', 'wait=61s', 'wait=5', 'from=yesterday', 'from=', 'last=0'],
    ...['last=1&from=0', 'lastPerTopic=1', 'encoding=hex', 'ifMissing=no', 'topics=b', 'from=0&from=1'],
  ];
  for (const query of queries)
    expect(failure(await http.get(`${PATH}?${query}`)), query).toEqual([400, 'invalid_request']);
  for (const query of ['filter=', filter('data.n ==')]) {
    expect(failure(await http.get(`${PATH}?${query}`))).toEqual([400, 'invalid_filter']);
  }
  expect(failure(await http.get('/v1/topics/a.*/messages'))).toEqual([400, 'invalid_topic']);
});

test('a page of a few messages is whole, whichever of them are large', async () => {
  const { http } = await startTestGateway();
  const sizes = [10, 20_000, 10, 10, 5000, 5000, 10, 8100, 20_000];
  await publishAll(
    http,
    sizes.map((size) => ({ topic: 'a', data: 'x'.repeat(size) })),
  );
  const read = async (query) => (await http.get(`${PATH}?${query}`)).body;
  for (const first of range(sizes.length)) {
    for (const count of [1, 2, 3]) {
      const wanted = sizes.slice(first, first + count);
      const end = first + wanted.length;
      const pages = [await read(`from=${first}&limit=${count}`), await read(`before=${end}&last=${wanted.length}`)];
      for (const { messages, upToDate } of pages) {
        expect([messages.map(({ data }) => data.length), upToDate]).toEqual([wanted, end === sizes.length]);
      }
      expect(pages[1].before).toBe(first === 0 ? null : first);
    }
  }
});
