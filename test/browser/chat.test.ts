import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../sdk/index.js';
import { launchChromium } from '../support/chromium.js';
import { temporaryFolder } from '../support/files.js';

const SERVER = fileURLToPath(new URL('../../examples/chat/server.js', import.meta.url));
const LOBBY = 'room.everyone.Lobby';

/** The example's server, which starts again on the same ports, and a browser. */
async function startChat() {
  const env = { ...process.env, PORT: '0', GATEWAY_PORT: '0', DATA: temporaryFolder() };
  let server: ChildProcess;
  let exited: Promise<unknown>;
  async function start() {
    server = spawn(process.execPath, [SERVER], { env, stdio: ['ignore', 'pipe', 'inherit'] });
    exited = once(server, 'exit');
    return /http:\S+/.exec(await Promise.race([once(server.stdout, 'data'), exited]))[0];
  }
  function stop(signal) {
    server.kill(signal);
    return exited;
  }
  onTestFinished(async () => expect(await stop('SIGTERM')).toEqual([0, null]));
  const site = await start();
  const { url } = await (await fetch(`${site}/config`)).json();
  Object.assign(env, { PORT: new URL(site).port, GATEWAY_PORT: new URL(url).port });
  const browser = await launchChromium();
  return {
    site,
    start,
    stop,
    async backend() {
      const client = await connect({ url, key: readFileSync(join(env.DATA, 'backend.key'), 'utf8') });
      onTestFinished(() => client.close());
      return client;
    },
    async signIn(name: string) {
      const page = await browser.open(site);
      await page.getByLabel('Your name').fill(name);
      await page.keyboard.press('Enter');
      const user = userAt(page);
      await user.open('Lobby');
      return user;
    },
  };
}

function userAt(page) {
  const box = page.getByRole('textbox', { name: 'Message' });
  const button = (name: string, within = page) => within.getByRole('button', { name, exact: true });
  const message = (text: string) => page.locator('ol li').filter({ has: page.getByText(text, { exact: true }) });
  const textsOf = (selector: string) => async () =>
    (await page.locator(selector).allTextContents()).map((text) => text.replace(/[\u2068\u2069]/g, '').trim());
  const members = async (action) => {
    await page.locator('summary').click();
    await action();
    await page.locator('summary').click();
  };
  return {
    page,
    box,
    button,
    message,
    texts: textsOf('ol p'),
    authors: textsOf('ol bdi'),
    rooms: textsOf('#rooms a'),
    online: textsOf('details li:has(small:not(:empty)) bdi'),
    typing: textsOf('.typing'),
    status: textsOf('#status'),
    alerts: textsOf('[role=alert]:not(:empty)'),
    async open(room: string) {
      await page.getByRole('link', { name: room }).click();
      await page.getByRole('heading', { name: room }).waitFor();
    },
    async submit(text: string) {
      await box.fill(text);
      await box.press('Enter');
    },
    async say(text: string) {
      await this.submit(text);
      await expect.poll(() => box.inputValue()).toBe('');
    },
    async create(room: string) {
      await page.getByLabel('New room').fill(room);
      await button('Create').click();
      await page.getByRole('heading', { name: room }).waitFor();
    },
    add: (name: string) =>
      members(async () => {
        await page.getByLabel('Add someone').fill(name);
        await button('Add').click();
        await page.getByLabel('Members').getByText(name).waitFor();
      }),
    remove: (name: string) =>
      members(() => button('Remove', page.locator('details li').filter({ hasText: name })).click()),
  };
}

const sees = (read, expected) => expect.poll(read).toEqual(expected);

test('two people talk, correct themselves, and add and remove each other, and their text stays text', async () => {
  const chat = await startChat();
  const [ANA, ROOM] = ['<i>ana</i>', '<u>Q3</u> / *.计划'];
  const [ana, ben] = [await chat.signIn(ANA), await chat.signIn('ben')];
  await sees(ana.online, [ANA, 'ben']);

  await ana.box.fill('<b>hel');
  await sees(ben.typing, [`${ANA} is typing…`]);
  await sees(ben.typing, ['']);
  await ana.say('<b>hello</b>');
  await ben.say('你好');
  for (const user of [ana, ben]) await sees(user.texts, ['<b>hello</b>', '你好']);
  expect(await ben.authors()).toEqual([ANA, 'ben']);
  expect(await ben.button('Edit').count()).toBe(1);

  await ana.box.fill('a draft');
  await ana.button('Edit').click();
  await ana.submit('hello again');
  await sees(ben.texts, ['hello again', '你好']);
  expect(await ben.message('hello again').getByText('edited').isVisible()).toBe(true);
  await sees(() => ana.box.inputValue(), 'a draft');
  await ben.button('Unsend').click();
  await sees(ana.texts, ['hello again']);

  const tooLong = 'x'.repeat(5000);
  await ana.submit(tooLong);
  await sees(ana.alerts, [expect.stringContaining('4096 bytes')]);
  expect(await ana.box.inputValue()).toBe(tooLong);

  await ana.create(ROOM);
  await ana.say('one');
  const topic = new URL(ana.page.url()).hash.slice(1);
  const request = { method: 'POST', headers: { 'x-session': 'user=ben' } };
  for (const query of [{ topic, name: 'ben' }, { topic: '*', name: 'ben' }, {}]) {
    expect((await fetch(`${chat.site}/add-member?${new URLSearchParams(query)}`, request)).status).toBe(403);
  }
  expect(await ben.rooms()).toEqual(['Lobby']);
  await ana.add('ben');
  await sees(ben.rooms, [`${ROOM} 1`, 'Lobby']);
  await ana.say('two');
  await sees(ben.rooms, [`${ROOM} 2`, 'Lobby']);
  await ana.button('Unsend', ana.message('one')).click();
  await sees(ben.rooms, [`${ROOM} 1`, 'Lobby']);
  await ben.open(ROOM);
  await sees(ben.texts, ['two']);
  await sees(ben.rooms, [ROOM, 'Lobby']);

  await ana.remove('ben');
  await sees(ben.status, [`You are no longer in ${ROOM}.`]);
  expect([await ben.rooms(), await ben.texts()]).toEqual([['Lobby'], []]);
  await sees(ana.online, [ANA]);
  await ana.say('three');
  await ana.add('ben');
  await sees(ben.texts, ['two', 'three']);
  expect(await ben.status()).toEqual(['']);

  await (await chat.backend()).tokens.revoke('ben');
  await ben.page.getByLabel('Your name').waitFor();
  expect(await ben.alerts()).toEqual([expect.stringContaining('revoked')]);
  await sees(ana.online, [ANA]);
});

test('a reader pages back and is not moved, and a long conversation is trimmed and read again', async () => {
  const chat = await startChat();
  const backend = await chat.backend();
  const numbers = (from, to) => Array.from({ length: to - from }, (_, index) => String(from + index));
  const post = (texts) => backend.publishBatch(texts.map((data) => ({ topic: LOBBY, data, publisher: 'cy' })));
  const correct = (replaces, text) => backend.publish(LOBBY, text, { replaces, publisher: 'cy' });
  await post(numbers(0, 120));
  await correct(3, 'three');
  const ana = await chat.signIn('ana');
  await sees(ana.texts, numbers(71, 120));
  await sees(ana.rooms, ['Lobby']);

  const older = ana.button('Show earlier messages');
  await older.scrollIntoViewIfNeeded();
  const place = async () => (await ana.message('72').boundingBox()).y;
  const placeBefore = await place();
  await older.click();
  await sees(ana.texts, numbers(21, 120));
  await post(['120']);
  await correct(30, '');
  await correct(110, 'long '.repeat(200));
  await sees(async () => (await ana.texts()).at(-11), 'long '.repeat(200).trim());
  await sees(ana.rooms, ['Lobby 1']);
  expect(Math.abs((await place()) - placeBefore)).toBeLessThan(2);
  await ana.button('New messages ↓').click();
  await sees(ana.rooms, ['Lobby']);

  await post(numbers(121, 630));
  await sees(ana.texts, numbers(130, 630));
  const newest = await ana.message('629').boundingBox();
  expect(newest.y + newest.height).toBeLessThan((await ana.box.boundingBox()).y);
  while (await older.isVisible()) {
    const { length } = await ana.texts();
    await older.click();
    await expect.poll(async () => (await ana.texts()).length).toBeGreaterThan(length);
  }
  const corrected = { 3: 'three', 30: '', 110: 'long '.repeat(200).trim() };
  expect(await ana.texts()).toEqual(
    numbers(0, 630)
      .map((text) => corrected[text] ?? text)
      .filter(Boolean),
  );
});

test('tabs recover from a restart and from a crash, and a reload keeps the user and the room', async () => {
  const chat = await startChat();
  const [ana, ben] = [await chat.signIn('ana'), await chat.signIn('ben')];
  const said = ['before'];
  await ana.say('before');
  for (const signal of ['SIGTERM', 'SIGKILL']) {
    await chat.stop(signal);
    await sees(ana.status, ['Reconnecting…']);
    await ana.submit(signal);
    await ana.box.press('Enter');
    expect(await ana.box.inputValue()).toBe(signal);
    await chat.start();
    said.push(signal);
    for (const user of [ana, ben]) await sees(user.texts, said);
    await sees(() => ana.box.inputValue(), '');
    await sees(ana.online, ['ana', 'ben']);
    expect(await ana.status()).toEqual(['']);
  }

  await ben.page.setViewportSize({ width: 360, height: 640 });
  await ben.page.reload();
  await sees(ben.texts, said);
  await ben.say('w'.repeat(300));
  await sees(async () => (await ana.authors()).at(-1), 'ben');
  expect(await ben.page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
  await ben.page.getByRole('link', { name: 'Rooms' }).click();
  await ben.button('Sign out').click();
  await ben.page.getByLabel('Your name').waitFor();
  await sees(ana.online, ['ana']);
});
