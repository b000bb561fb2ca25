/** The recipe in docs/event-streams.md, run as it is printed there. */
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, request as forward } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { launchChromium } from '../support/chromium.js';
import { startTestGateway } from '../support/gateway.js';
import { startAdapter } from '../support/http-adapter.js';

const DOCS = readFileSync(new URL('../../docs/event-streams.md', import.meta.url), 'utf8');
const [, RECIPE] = /```js\n(.*?)```/s.exec(DOCS);
const PATH = '/v1/topics/room/messages';

/**
 * A site that serves a page, makes tokens, and proxies `/v1` to `site.upstream`. While `site.down` is set, its every
 * answer is a 502.
 */
async function setUp() {
  const gateway = await startTestGateway();
  const site = { ttl: '1h', upstream: gateway.url, down: false, streamStatuses: [], tokens: 0 };
  const server = createServer(async (request, response) => {
    const answer = (status, type, body) => response.writeHead(status, { 'content-type': type }).end(body);
    const badGateway = () => (response.headersSent ? response.destroy() : answer(502, 'text/html', '<h1>502</h1>'));
    if (request.headers.accept === 'text/event-stream') {
      response.on('finish', () => site.streamStatuses.push(response.statusCode));
    }
    if (site.down) badGateway();
    else if (request.url === '/token') {
      site.tokens++;
      const body = { subject: 'ana', ttl: site.ttl, grants: { subscribe: ['room'] } };
      await gateway.http
        .post('/v1/tokens', body)
        .then((made) => answer(200, 'text/plain', made.body.token), badGateway);
    } else if (request.url.startsWith('/v1/')) {
      const upstream = forward(site.upstream + request.url, { headers: request.headers, agent: false }, (from) => {
        from.on('error', badGateway).pipe(response.writeHead(from.statusCode, from.headers));
      });
      response.on('close', () => upstream.destroy());
      upstream.on('error', badGateway).end();
    } else answer(200, 'text/html', '<!doctype html>');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());

  const page = await (await launchChromium()).open(`http://127.0.0.1:${server.address().port}`);
  await page.addScriptTag({ content: RECIPE });
  const follow = (path) =>
    page.evaluate((path) => {
      // The recipe's pauses take their shortest length.
      Math.random = () => 0;
      Object.assign(window, { seen: [], outcome: 'following', leaving: new AbortController() });
      const getToken = async () => (await fetch('/token', { method: 'POST' })).text();
      follow(location.origin + path, {
        getToken,
        onMessage: ({ data }) => seen.push(data),
        signal: leaving.signal,
      }).then(
        () => Object.assign(window, { outcome: 'ended' }),
        ({ code }) => Object.assign(window, { outcome: code }),
      );
    }, path);
  const eventually = (expression) => expect.poll(() => page.evaluate(expression));
  const publish = (text, query = '') => gateway.http.post(PATH + query, text);
  const streams = (count) =>
    expect.poll(async () => (await gateway.http.get('/v1/tenants/default')).body.usage.connections).toBe(count);
  return { gateway, site, page, follow, eventually, publish, streams, cut: () => server.closeAllConnections() };
}

test('the recipe outlives a 502, a 503, a restart and the expiry of tokens, with no gap or repeat', async () => {
  const { gateway, site, follow, eventually, publish, cut } = await setUp();
  const sent = [];
  const send = (text) => publish(sent[sent.push(text) - 1]);
  await send('history');
  await follow(`${PATH}?from=earliest`);
  await eventually('seen').toEqual(sent);

  const stopping = await startAdapter();
  stopping.drain.abort();
  for (const [status, outage] of [
    [502, { down: true }],
    [503, { upstream: stopping.url }],
  ]) {
    Object.assign(site, outage);
    cut();
    await send(`during the ${status}`);
    await expect.poll(() => site.streamStatuses).toContain(status);
    Object.assign(site, { down: false, upstream: gateway.url });
    await eventually('seen').toEqual(sent);
  }

  site.ttl = '2s';
  await gateway.restart();
  await send('after the restart');
  await eventually('seen').toEqual(sent);
  const tokens = site.tokens;
  site.ttl = '1h';
  await expect.poll(() => site.tokens).toBeGreaterThan(tokens);
  await send('after the expiry');
  await eventually('[seen, outcome]').toEqual([sent, 'following']);
});

test('the recipe ends when it is aborted or the topic is sealed, and rejects what no retry can cure', async () => {
  const { gateway, page, follow, eventually, publish, streams } = await setUp();
  await follow(PATH);
  await streams(1);
  await page.evaluate('leaving.abort()');
  await eventually('outcome').toBe('ended');
  await streams(0);

  await follow(PATH);
  await streams(1);
  await gateway.http.delete('/v1/tokens?subject=ana');
  await eventually('outcome').toBe('unauthorized');
  await follow('/v1/topics/private/messages');
  await eventually('outcome').toBe('forbidden');
  await follow(`${PATH}?filter=(`);
  await eventually('outcome').toBe('invalid_filter');

  await publish('last', '?final=true');
  await follow(`${PATH}?from=earliest`);
  await eventually('[seen, outcome]').toEqual([['last'], 'ended']);
  const { cursor } = (await gateway.http.get(PATH)).body;
  await follow(`${PATH}?cursor=${cursor}`);
  await eventually('[seen, outcome]').toEqual([[], 'ended']);
  await gateway.http.delete('/v1/topics/room');
  await follow(`${PATH}?cursor=${cursor}`);
  await eventually('outcome').toBe('topic_deleted');
});
