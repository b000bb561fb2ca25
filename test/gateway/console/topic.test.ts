/** Finding a message in a topic, and getting all of it. */
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { openConsole } from '../../support/console.js';
import { ok } from '../../support/requests.js';

test('a whole payload can be read, copied and downloaded, until it is deleted', async () => {
  const ui = await openConsole();
  const { gateway, page, follow, press, says, textOf } = ui;
  const text = `{"id": 9007199254740993,\r\n"text": "${'é\u202e word '.repeat(30_000)}", "last": true}`;
  const binary = Buffer.concat([Buffer.from([0xff, 0]), randomBytes(4998)]);
  await ui.seed([
    { topic: 'a', dataBase64: Buffer.from(text).toString('base64'), contentType: 'application/json' },
    { topic: 'a', dataBase64: binary.toString('base64') },
  ]);
  await page.context().grantPermissions(['clipboard-read', 'clipboard-write']);
  const clipboard = () => page.evaluate('navigator.clipboard.readText()');
  const download = async () => {
    const [file] = await Promise.all([page.waitForEvent('download'), press('Download')]);
    return [file.suggestedFilename(), readFileSync(await file.path()).toString('base64')];
  };
  await ui.signIn();
  await follow('Topics');
  await follow('a');
  await says().toMatch(/Not text, so shown in hex\s+ff 00 /);
  await ui.photograph('topic-large');

  await follow('Open message 0');
  await ui.staysTrue(() => textOf(page.locator('.payload')).toMatch(/^\{"id": 9007199254740993,.*"last": true\}$/s));
  await press('Copy');
  await says().toMatch(/Copied .* as text/);
  expect((await clipboard()) === text).toBe(true);
  expect(await download()).toEqual(['a-0.json', Buffer.from(text).toString('base64')]);
  await press('Show in hex');
  await textOf(page.locator('.payload')).toMatch(/^00000000 {2}7b 22 69 64 /);

  await page.goBack();
  await follow('Show the other 4.8 KiB');
  await says().toContain('Payload, in hex');
  await textOf(page.locator('.payload')).toMatch(/\n00001380 {2}(\w\w ){7}\w\w$/);
  await ui.photograph('message-binary');
  expect(await download()).toEqual(['a-1.bin', binary.toString('base64')]);
  // A page that is served without TLS has no clipboard object.
  await page.evaluate(`Object.defineProperty(navigator, 'clipboard', { value: undefined, configurable: true })`);
  await press('Copy as hex');
  await says().toContain('Copied 4.9 KiB as hex');
  await page.evaluate('delete navigator.clipboard');
  expect(await clipboard()).toBe(binary.toString('hex'));

  await ok(gateway.http.delete('/v1/topics/a/messages/1'));
  await says().toContain('This message is not stored');
  expect(await page.locator('.payload').count()).toBe(0);
});

test('a header cannot pass for the publisher or the key, nor a later topic for the one in a link', async () => {
  const ui = await openConsole();
  const { gateway, page, follow, says, textOf } = ui;
  const headers = { Publisher: 'the-boss', Key: 'forged' };
  await ui.seed([{ topic: 'a', data: { text: 'hello' }, publisher: 'mallory', headers }]);
  await ui.signIn();
  await follow('Topics');
  await follow('a');
  await textOf(page.locator('.messages .badge')).toBe('Publisher: mallory');
  await textOf(page.getByRole('list', { name: 'Headers' })).toMatch(
    /^header Publisher: the-boss\s+header Key: forged$/,
  );
  await follow('Open message 0');
  await textOf(page.locator('.facts')).toMatch(/Publisher\s+mallory\s+Key\s+none/);
  await textOf(page.getByRole('region', { name: 'Headers' })).toContain('Publisher: the-boss');
  await ui.photograph('message');

  await ok(gateway.http.delete('/v1/topics/a?guard=0s'));
  await ui.seed([{ topic: 'a', data: 'another' }]);
  await ui.staysTrue(() => says().toContain('This message is not stored'));
});

test('one can go to an offset or a time and page on from there, and an emptied page says what happened', async () => {
  const ui = await openConsole();
  const { gateway, page, press, says, textOf } = ui;
  const startMs = Date.parse('2024-05-01T00:00:00Z');
  await ui.seed(Array.from({ length: 1200 }, (_, n) => ({ topic: 'a', data: n, timestamp: startMs + 60_000 * n })));
  const shows = (newest: number, oldest: number) =>
    expect
      .poll(() => page.locator('.messages pre').allInnerTexts())
      .toEqual(Array.from({ length: newest - oldest + 1 }, (_, index) => String(newest - index)));
  const goTo = async (place: string) => {
    await ui.fill({ 'Go to an offset or a time': place });
    await press('Go');
  };
  await ui.signIn();
  await ui.follow('Topics');
  await ui.follow('a');
  await shows(1199, 1175);
  for (const [place, problem] of [
    ['yesterday', 'Give an offset, or a time'],
    ['1200', 'has not reached offset 1200'],
    ['2025-01-01T00:00:00Z', 'holds no message from 2025'],
    ['2999-01-01T00:00:00Z', 'holds no message from 2999'],
  ]) {
    await goTo(place);
    await textOf(page.getByRole('alert')).toContain(problem);
  }
  await goTo('1,000');
  await shows(1000, 976);
  await press('Newer');
  await shows(1025, 1001);
  await press('Older');
  await shows(1000, 976);
  await goTo('2024-05-01T02:29:30+02:00');
  await ui.staysTrue(() => shows(30, 6));
  await textOf(page.locator('.messages > [aria-current]')).toContain('2024-05-01T00:30:00Z');
  await ui.photograph('topic');
  await press('Older');
  await shows(5, 0);
  await ui.follow('Open message 3');
  await textOf(page.locator('.payload')).toBe('3');
  await page.goBack();
  await shows(5, 0);

  await ok(gateway.http.put('/v1/topics/a', { retention: { maxMessages: 30 } }));
  await says().toMatch(/Nothing is left on this page.*still holds 30 messages/s);
  await press('Newer');
  await shows(1194, 1170);
  await goTo('5');
  await textOf(page.getByRole('alert')).toContain('below offset 1170 have expired');
  await press('Newest');
  await shows(1199, 1175);
  await ok(gateway.http.put('/v1/topics/a', { retention: { maxAge: '1h' } }));
  await ui.staysTrue(() => says().toContain('All that were published have expired or been deleted'));
  await says().not.toContain('No messages');
});

test("a page that is left open adds nothing to its tenant's bill, and still follows the topic", async () => {
  const ui = await openConsole();
  const { http } = ui.gateway;
  const shown = () => expect.poll(() => ui.page.locator('.messages pre').allInnerTexts());
  const delivered = async () => (await http.get('/v1/tenants/default')).body.usage.delivered.messages;
  await ui.seed([1, 2].map((data) => ({ topic: 'a', data })));
  await ui.signIn();
  await ui.follow('Topics');
  await ui.follow('a');
  await shown().toEqual(['2', '1']);
  // Each of these appears only after the page has refreshed.
  for (const maxMessages of [701, 702, 703]) {
    await ok(http.put('/v1/topics/a', { retention: { maxMessages } }));
    await ui.says().toMatch(new RegExp(`Max messages\\s+${maxMessages}`));
  }
  expect(await delivered()).toBe(2);

  await ui.seed([{ topic: 'a', data: 3 }]);
  await shown().toEqual(['3', '2', '1']);
  await ok(http.delete('/v1/topics/a/messages/1'));
  await shown().toEqual(['3', '1']);
});
