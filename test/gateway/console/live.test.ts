/** The live tail says what is true of its topics and of the messages on its screen. */
import { expect, onTestFinished, test, vi } from 'vitest';
import { ManyReader } from '../../../storage/partition/read/many-reader.js';
import { openConsole } from '../../support/console.js';
import { ok } from '../../support/requests.js';

async function openLive(topics: string, filter = '', options = {}) {
  const ui = await openConsole({ partitions: 4, ...options });
  const { page, textOf } = ui;
  await ui.signIn();
  await ui.follow('Live');
  const status = () => textOf(page.getByRole('region', { name: 'Newest messages' }).locator('header [role=status]'));
  await status().toBe('Following');
  await ui.fill({ 'Topics or patterns': topics, Filter: filter });
  const first = await page.getByRole('region', { name: 'Newest messages' }).elementHandle();
  await ui.press('Follow');
  await first.waitForElementState('hidden');
  await status().not.toBe('');
  return { ...ui, status, payloads: () => expect.poll(() => page.locator('.messages pre').allInnerTexts()) };
}

test('it says when its topic is missing, deleted or sealed, and keeps its topics and filter', async () => {
  const ui = await openLive('a', 'data > 0');
  const { gateway, page, seed, status, says, payloads } = ui;
  await status().toBe('No such topic');
  await seed([0, 1].map((data) => ({ topic: 'a', data })));
  await status().toBe('Following');
  await payloads().toEqual(['1']);
  await ok(gateway.http.delete('/v1/topics/a?force=true&guard=0s'));
  await status().toBe('Deleted');
  await payloads().toEqual([]);
  await ui.photograph('live-deleted');

  await seed([{ topic: 'a', data: 2, final: true }]);
  await payloads().toEqual(['2']);
  await status().toBe('Sealed');
  await ui.follow('a');
  await says().toContain('it is sealed');
  await page.goBack();
  await ui.staysTrue(async () => {
    await status().toBe('Sealed');
    expect(await page.getByLabel('Topics or patterns').inputValue()).toBe('a');
    expect(await page.getByLabel('Filter').inputValue()).toBe('data > 0');
  });

  await ui.follow('Live');
  await status().toBe('Following');
  expect(await page.getByLabel('Filter').inputValue()).toBe('');
  await gateway.close();
  await status().toBe('Offline');
});

test('after a backlog over all partitions it shows the newest, and an imported message is still new', async () => {
  const { seed, press, says, status, payloads } = await openLive('t.*');
  await press('Pause');
  await status().toBe('Paused');
  await seed(Array.from({ length: 3000 }, (_, n) => ({ topic: `t.${n % 16}`, data: 'old' })));
  for (let round = 0; round < 5; round++) {
    const startMs = Date.now();
    await expect.poll(() => Date.now()).toBeGreaterThan(startMs + 2);
    await seed(Array.from({ length: 20 }, (_, n) => ({ topic: `t.${n % 16}`, data: round })));
  }
  await press('Resume');
  await says().toContain('3,100 messages');
  const newest = ['4', '3', '2', '1', '0'].flatMap((round) => Array(20).fill(round));
  await payloads().toEqual(newest);
  await status().toBe('Following');

  await seed([{ topic: 't.past', data: 9, timestamp: '2020-01-01T00:00:00Z' }]);
  await payloads().toEqual(['9', ...newest.slice(0, 99)]);
});

test('a message leaves the screen when it is deleted, replaced or expired, even during a pause', async () => {
  const ui = await openLive('t.*');
  const { gateway, seed, payloads } = ui;
  await seed([
    { topic: 't.a', data: 0 },
    { topic: 't.a', data: 1, key: 'ana', publisher: 'ana', headers: { publisher: 'ben' } },
    { topic: 't.a', data: 2 },
    { topic: 't.a', data: 3 },
    { topic: 't.a', data: 4 },
  ]);
  await payloads().toEqual(['4', '3', '2', '1', '0']);
  await ui.photograph('live');
  await ok(gateway.http.delete('/v1/messages?topics=t.*&key=ana&erase=now'));
  await payloads().toEqual(['4', '3', '2', '0']);
  await seed([{ topic: 't.a', data: 5, replaces: 3 }]);
  await payloads().toEqual(['5', '4', '2', '0']);
  await ui.press('Pause');
  await ok(gateway.http.put('/v1/topics/t.a', { retention: { maxMessages: 1 } }));
  await payloads().toEqual(['5']);
  await ui.says().toContain('no longer shown: 5 messages');
});

test('what is deleted by key or publisher leaves Live and its topic page before the sweep', async () => {
  const { gateway, seed, payloads, follow, page } = await openLive('a', '', { embedded: true, threads: 0 });
  const { read } = ManyReader.prototype;
  let release: () => void;
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  // Only a sweep reads what a deletion covers.
  const held = vi.spyOn(ManyReader.prototype, 'read').mockImplementation(async function (request, options) {
    if (options?.covered) await released;
    return read.call(this, request, options);
  });
  onTestFinished(() => {
    held.mockRestore();
    release();
  });
  await seed([{ key: 'ana' }, { publisher: 'ben' }, {}].map((fields, data) => ({ topic: 'a', data, ...fields })));
  await payloads().toEqual(['2', '1', '0']);
  await ok(gateway.http.delete('/v1/messages?topics=a&key=ana'));
  await payloads().toEqual(['2', '1']);
  await follow('Topics');
  // Until Live has gone, each of its messages has a link of this name.
  await payloads().toEqual([]);
  await follow('a');
  await page.getByLabel('Go to an offset or a time').waitFor();
  await payloads().toEqual(['2', '1']);
  await ok(gateway.http.delete('/v1/messages?topics=a&publisher=ben'));
  await payloads().toEqual(['2']);
  expect(await ok(gateway.http.get('/v1/topics/a'))).toMatchObject({ messages: 3, deleting: true });
});
