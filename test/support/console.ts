/** The console in Chromium. A test fails if the page throws, breaks its security policy, or asks another host. */
import type { Locator } from 'playwright-core';
import { expect, onTestFinished } from 'vitest';
import type { GatewayOptions } from '../../gateway/index.js';
import { launchChromium } from './chromium.js';
import { startTestGateway } from './gateway.js';
import { startRelay } from './sdk.js';

export async function openConsole(options?: GatewayOptions) {
  const gateway = await startTestGateway(options);
  const relay = await startRelay(gateway);
  const page = await (await launchChromium()).open('about:blank');
  const faults: string[] = [];
  page.on('request', (request) => request.url().startsWith(`${relay.url}/console`) || faults.push(request.url()));
  page.on(
    'console',
    (message) => /Content.Security.Policy|Trusted/i.test(message.text()) && faults.push(message.text()),
  );
  onTestFinished(() => expect(faults).toEqual([]));
  await page.goto(`${relay.url}/console`);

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
    async seed(messages: object[], tenant?: string) {
      expect((await gateway.http.post('/v1/messages', messages, { tenant })).body.failed).toBe(0);
    },
  };
}
