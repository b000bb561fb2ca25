/**
 * The console in Chromium, behind a proxy's path prefix. A test fails if the page throws, breaks its security policy,
 * or asks for anything outside that prefix. With `SCREENSHOTS` set to a folder, `photograph` saves pictures there.
 */
import { join } from 'node:path';
import type { Locator } from 'playwright-core';
import { expect, onTestFinished } from 'vitest';
import type { GatewayOptions } from '../../gateway/index.js';
import { launchChromium } from './chromium.js';
import { startTestGateway } from './gateway.js';
import { startPrefixProxy } from './prefix-proxy.js';
import { startRelay } from './sdk.js';

const PREFIX = '/ops/mux';

export async function openConsole(options?: GatewayOptions & { embedded?: boolean }) {
  const gateway = await startTestGateway(options);
  const relay = await startRelay(await startPrefixProxy(gateway, PREFIX));
  const address = `${relay.url}${PREFIX}/console`;
  const page = await (await launchChromium()).open('about:blank');
  const faults: string[] = [];
  page.on('request', (request) => request.url().startsWith(address) || faults.push(request.url()));
  page.on(
    'console',
    (message) => /Content.Security.Policy|Trusted/i.test(message.text()) && faults.push(message.text()),
  );
  onTestFinished(() => expect(faults).toEqual([]));
  await page.goto(address);

  /** The open dialog if there is one, since the page behind it cannot be used. */
  const front = async () => ((await page.getByRole('dialog').count()) > 0 ? page.getByRole('dialog') : page);
  const fill = async (fields: Record<string, string>) => {
    for (const [label, text] of Object.entries(fields))
      await (await front()).getByLabel(label, { exact: true }).fill(text);
  };
  const press = async (name: string) => (await front()).getByRole('button', { name, exact: true }).click();
  const textOf = (locator: Locator) => expect.poll(async () => (await locator.allInnerTexts()).join('\n'));

  return {
    gateway,
    /** The network between the browser and the gateway. */
    relay,
    page,
    fill,
    press,
    textOf,
    /** What the page says, for a matcher that waits. */
    says: () => textOf(page.getByRole('main')),
    follow: (name: string) => page.getByRole('link', { name, exact: true }).click(),
    firstColumn: () => expect.poll(() => page.locator('tbody td:first-child a').allInnerTexts()),
    async openDialog(name: string) {
      await press(name);
      await page.getByRole('dialog').waitFor();
    },
    async signIn(key = gateway.adminKey) {
      await fill({ Key: key });
      await press('Sign in');
      await page.getByRole('navigation').waitFor();
    },
    /** Runs `check` now, after a reload, and after a restart of the gateway and another reload. */
    async staysTrue(check: () => Promise<unknown>) {
      await check();
      await page.reload();
      await check();
      await gateway.restart();
      await page.reload();
      await check();
    },
    /** Checks that the page fits a phone's width. Its pictures are wide and light, and narrow and dark. */
    async photograph(name: string) {
      const folder = process.env.SCREENSHOTS;
      const usual = page.viewportSize();
      await page.setViewportSize({ width: 390, height: 800 });
      await expect.poll(() => page.evaluate('document.documentElement.scrollWidth')).toBeLessThanOrEqual(390);
      if (folder) {
        await page.emulateMedia({ colorScheme: 'dark' });
        await page.screenshot({ path: join(folder, `${name}-phone.png`), fullPage: true });
        await page.emulateMedia({ colorScheme: 'light' });
      }
      await page.setViewportSize(usual);
      if (folder) await page.screenshot({ path: join(folder, `${name}.png`), fullPage: true });
    },
    dialogClosed: () => page.getByRole('dialog').waitFor({ state: 'detached' }),
    async seed(messages: object[], tenant?: string) {
      expect((await gateway.http.post('/v1/messages', messages, { tenant })).body.failed).toBe(0);
    },
  };
}
