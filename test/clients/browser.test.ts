import { expect, test } from 'vitest';
import { bundleSdk, launchChromium } from '../support/chromium.js';
import { serveKafka } from './support/programs.js';

test("a Kafka client's message arrives in a browser, and the browser's in the Kafka client", async () => {
  const { gateway, http, kcat } = await serveKafka();
  const grants = { publish: ['room.*'], subscribe: ['room.*'] };
  const { token } = (await http.post('/v1/tokens', { subject: 'ana', ttl: '1h', grants })).body;
  const page = await (await launchChromium()).open(`${gateway.url}/healthz`);
  await page.evaluate(`${(await bundleSdk()).script}; window.topicmux = topicmux`);
  await page.evaluate(
    async (access) => {
      window.client = await topicmux.connect(access);
      window.subscription = client.subscribe('room.*');
      await subscription.ready;
    },
    { url: gateway.url, token },
  );

  await kcat(['-P', '-t', 'room.1', '-k', 'order-7', '-H', 'type=paid'], '{"total":12}');
  const received = await page.evaluate(async () => {
    const { value } = await subscription.next();
    await client.publish('room.1', { text: 'thanks' }, { key: 'reply', headers: { type: 'text' } });
    return [value.topic, value.offset, value.key, value.headers, value.json()];
  });
  expect(received).toEqual(['room.1', 0, 'order-7', { type: 'paid' }, { total: 12 }]);

  const [line] = await kcat(['-C', '-t', 'room.1', '-o', '1', '-e', '-J']);
  expect(JSON.parse(line)).toMatchObject({ offset: 1, key: 'reply', payload: '{"text":"thanks"}' });
  expect(JSON.parse(line).headers.slice(0, 2)).toEqual(['type', 'text']);
});
