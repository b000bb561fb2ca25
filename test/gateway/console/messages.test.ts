import { expect, test } from 'vitest';
import { openConsole } from '../../support/console.js';

const MARKUP = '<img src=x onerror=document.title=1>';

test('the browser shows one page of topics at a time, by prefix, and keeps both through Back and a reload', async () => {
  const { gateway, page, signIn, follow, says, seed, press, firstColumn, staysTrue } = await openConsole();
  await signIn();
  await follow('Topics');
  await says().toContain('No topics yet');
  const names = Array.from({ length: 3000 }, (_, n) => `t.${String(n).padStart(4, '0')}`);
  await seed(names.map((topic) => ({ topic, data: 1 })));
  const search = page.getByRole('searchbox');
  await search.fill('t.*');
  await firstColumn().toEqual(names.slice(0, 50));
  await press('Next');
  await firstColumn().toEqual(names.slice(50, 100));
  await follow('t.0070');
  await says().toContain('Next offset');
  await page.goBack();
  await staysTrue(async () => {
    await firstColumn().toEqual(names.slice(50, 100));
    await says().toContain('Page 2');
    expect(await search.inputValue()).toBe('t.*');
  });
  await press('Previous');
  await firstColumn().toEqual(names.slice(0, 50));
  await press('Next');
  await search.fill('t.299');
  await firstColumn().toEqual(names.slice(2990));

  await seed([...names.slice(0, 50).map((name) => `u.${name}`), 'u.z'].map((topic) => ({ topic, data: 1 })));
  await search.fill('u.');
  await says().toContain('u.t.0049');
  await press('Next');
  await firstColumn().toEqual(['u.z']);
  await gateway.http.delete('/v1/topics/u.z');
  await says().toContain('Nothing is left on this page');
  await search.fill('T');
  await says().toContain('No such topics');
});

test("a topic's messages go back page by page, and names, headers and payloads stay text", async () => {
  const { gateway, page, signIn, follow, says, seed, press, textOf } = await openConsole();
  const topic = '<b>订单#?%';
  await seed(Array.from({ length: 30 }, (_, n) => ({ topic, data: n })));
  await seed([
    { topic, data: `${MARKUP}\u202e`, contentType: 'text/html', key: MARKUP, headers: { note: MARKUP } },
    { topic, dataBase64: '/wAB' },
  ]);
  await signIn();
  await follow('Topics');
  await follow(topic);
  const payloads = () => textOf(page.locator('.messages pre'));
  await payloads().toMatch(/^ff 00 01\n<img src=x onerror=document\.title=1>\\u202e\n29\n.*\n7$/s);
  await says().toContain(`note: ${MARKUP}`);
  expect(await page.locator('main img, main h1 b').count()).toBe(0);
  await press('Older');
  await payloads().toBe('6\n5\n4\n3\n2\n1\n0');

  await gateway.http.delete(`/v1/topics/${encodeURIComponent(topic)}`);
  await textOf(page.getByRole('alert')).toMatch(/topic.*Try again/s);
  await says().not.toContain('Delete topic');
});

test('the live tail filters, keeps large integers, explains a bad filter, and misses nothing while paused', async () => {
  const { gateway, page, signIn, follow, says, seed, fill, press, textOf } = await openConsole();
  await signIn();
  await follow('Live');
  await fill({ 'Topics or patterns': 'pay.*', Filter: 'data.id >' });
  await press('Follow');
  await textOf(page.getByRole('alert')).toMatch(/filter/i);
  await fill({ Filter: 'data.id > 9007199254740992' });
  await press('Follow');
  await says().toContain('Waiting for messages');

  await seed([{ topic: 'pay.a', data: { id: 1 } }]);
  await fill({ Topic: 'pay.b', Payload: '{"id": 9007199254740993}', Headers: 'type: placed\ntype: paid' });
  await press('Publish');
  await textOf(page.getByRole('alert')).toContain('"type" is given twice');
  await fill({ Headers: 'type: paid' });
  await press('Publish');
  const payloads = () => textOf(page.locator('.messages pre'));
  await payloads().toBe('{"id": 9007199254740993}');
  expect((await gateway.http.get('/v1/topics/pay.b/messages')).text).toMatch(/"type":"paid".*"id": 9007199254740993/);

  await press('Pause');
  await says().toContain('Paused');
  await seed(Array.from({ length: 500 }, (_, n) => ({ topic: 'pay.a', data: { id: 1e17, n } })));
  await press('Resume');
  await says().toContain('501 messages');
  await payloads().toMatch(/^[^\n]*"n":499\}\n.*"n":400\}$/s);
});
