import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { launchChromium } from '../support/chromium.js';

const SERVER = fileURLToPath(new URL('../../examples/chat/server.js', import.meta.url));

test("the chat example carries text between one company's browsers, and none to another's", async () => {
  const env = { ...process.env, PORT: '0' };
  const server = spawn(process.execPath, [SERVER], { env, stdio: ['ignore', 'pipe', 'inherit'] });
  const exited = once(server, 'exit');
  onTestFinished(async () => {
    server.kill('SIGTERM');
    expect(await exited).toEqual([0, null]);
  });
  const url = /http:\S+/.exec(await once(server.stdout, 'data'))[0];
  const browser = await launchChromium();
  const join = async (company, name) => {
    const page = await browser.open(url);
    await page.getByLabel('Company').selectOption(company);
    await page.getByLabel('Name').fill(name);
    await page.getByLabel('Room').fill('Q3 plans / *');
    await page.getByRole('button', { name: 'Join' }).click();
    return {
      lines: () => page.getByRole('listitem').allTextContents(),
      async say(text) {
        await page.getByRole('textbox', { name: 'Message' }).fill(text);
        await page.keyboard.press('Enter');
      },
    };
  };

  const [ana, stranger] = [await join('acme', '<i>ana</i>'), await join('globex', 'cy')];
  await ana.say('<b>hello</b>');
  await expect.poll(ana.lines).toEqual(['<i>ana</i> <b>hello</b>']);
  const ben = await join('acme', 'ben');
  await ben.say('你好');
  for (const { lines } of [ana, ben]) await expect.poll(lines).toEqual(['<i>ana</i> <b>hello</b>', 'ben 你好']);
  await stranger.say('anyone?');
  await expect.poll(stranger.lines).toEqual(['cy anyone?']);
});
