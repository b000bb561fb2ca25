import { once } from 'node:events';
import { createServer } from 'node:http';
import { gzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { bundleSdk, launchChromium } from '../support/chromium.js';
import { startTestGateway } from '../support/gateway.js';

/** A page with the SDK, on another origin than the gateway's, and a token for it. */
async function setUp(options = {}) {
  const gateway = await startTestGateway(options);
  const grants = { publish: ['room.*'], subscribe: ['room.*'] };
  const { token } = (await gateway.http.post('/v1/tokens', { subject: 'ana', ttl: '1h', grants })).body;
  const site = createServer((_, response) => response.setHeader('content-type', 'text/html').end('<!doctype html>'));
  await once(site.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => site.close().closeAllConnections());
  const page = await (await launchChromium()).open(`http://127.0.0.1:${site.address().port}`);
  await page.addScriptTag({ content: (await bundleSdk()).script });
  return { gateway, page, access: { url: gateway.url, token } };
}

test('the browser bundle holds nothing from outside sdk/, and is at most 24 KiB gzipped', async () => {
  const { script, inputs } = await bundleSdk();
  expect(inputs.filter((input) => !input.startsWith('sdk/'))).toEqual([]);
  expect(gzipSync(script).length).toBeLessThanOrEqual(24 * 1024);
});

test('Chromium publishes, subscribes and reads, and resumes after a restart', async () => {
  const { gateway, page, access } = await setUp();
  const first = await page.evaluate(async ({ url, token }) => {
    window.client = await topicmux.connect({ url, getToken: () => token });
    window.subscription = client.subscribe('room.*');
    await subscription.ready;
    const ack = await client.publish('room.华东', { text: 'hi' }, { headers: { type: 'text' } });
    const { value } = await subscription.next();
    const refused = await client.publish('private', 'x').catch((error) => error.code);
    return [ack.offset, value.topic, value.json(), value.publisher, value.headers, refused];
  }, access);
  expect(first).toEqual([0, 'room.华东', { text: 'hi' }, 'ana', { type: 'text' }, 'forbidden']);

  await gateway.close();
  await page.evaluate(() => {
    window.published = client.publish('room.华东', new Uint8Array(300_000).fill(7));
  });
  await gateway.restart();
  const second = await page.evaluate(async () => {
    const [ack, { value }] = await Promise.all([published, subscription.next()]);
    const rest = await client.read('room.*', { cursor: value.cursor });
    await client.close();
    return [ack.offset, value.data.filter((byte) => byte === 7).length, rest.messages.length, client.state];
  });
  expect(second).toEqual([1, 300_000, 0, 'closed']);
});

test("Chromium's EventSource streams with a token, and resumes after a restart with no gap or repeat", async () => {
  const { gateway, page, access } = await setUp();
  const publish = (text) => gateway.http.post('/v1/topics/room.1/messages', text);
  await publish('history');
  await page.evaluate(({ url, token }) => {
    window.seen = [];
    const source = new EventSource(`${url}/v1/topics/room.1/messages?from=earliest&token=${token}`);
    source.onmessage = (event) => seen.push(JSON.parse(event.data).data);
  }, access);
  await publish('live');
  await expect.poll(() => page.evaluate('seen')).toEqual(['history', 'live']);
  await gateway.restart();
  await publish('after the restart');
  await expect.poll(() => page.evaluate('seen')).toEqual(['history', 'live', 'after the restart']);
});

test('a page from an origin that --cors-origins leaves out cannot open a socket', async () => {
  const { gateway, page, access } = await setUp({ corsOrigins: 'https://app.example.com' });
  const attempt = () =>
    page.evaluate(
      (options) =>
        topicmux.connect(options).then(
          ({ state }) => state,
          ({ code }) => code,
        ),
      access,
    );
  expect(await attempt()).toBe('unavailable');
  await gateway.restart({ corsOrigins: new URL(page.url()).origin });
  expect(await attempt()).toBe('connected');
});
