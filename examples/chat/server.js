// Runs the chat: a gateway, the backend, and the page's files. docs/chat.md explains it step by step.
// Start it with `node examples/chat/server.js`. PORT, GATEWAY_PORT and DATA choose its ports and its folder.
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { extname, join } from 'node:path';
import { startGateway } from 'topicmux';
import { connect } from 'topicmux/sdk';
import { actions, Refusal, userOf } from './backend.js';

const { PORT = '4880', GATEWAY_PORT = '4881', DATA = 'chat-data' } = process.env;
const TYPES = { '.html': 'text/html', '.css': 'text/css', '.js': 'text/javascript' };

/** The first start makes a tenant and its key. Nothing else uses the admin key. */
async function backendKey({ url, adminKeyFile }) {
  const file = join(DATA, 'backend.key');
  if (!existsSync(file)) {
    const admin = await connect({ url, key: await readFile(adminKeyFile, 'utf8') });
    await admin.tenants.put('chat', { quotas: { perSubject: { messagesPerSecond: 20, connections: 20 } } });
    const { key } = await admin.keys.create('chat', { name: 'chat backend' });
    await writeFile(file, key, { mode: 0o600, flush: true });
    await admin.close();
  }
  return readFile(file, 'utf8');
}

/** The SDK is plain ES modules, so the page loads it without a bundler. */
function fileOf(path) {
  const [, sdk, name] = /^\/(sdk\/)?((?:[a-z]+\/)?[a-z-]+\.(?:html|css|js))$/.exec(path) ?? [];
  const file = name && new URL(name, import.meta.resolve(sdk ? 'topicmux/sdk' : './page/index.html'));
  if (!file || !existsSync(file)) throw new Refusal(404, 'There is no such page.');
  return file;
}

/** Resolves with a content type and a body. */
async function answer(request) {
  const { pathname, searchParams } = new URL(request.url, 'http://localhost');
  const action = request.method === 'POST' && actions[pathname];
  if (action) {
    const result = await action(client, userOf(request), Object.fromEntries(searchParams));
    return ['application/json', JSON.stringify(result ?? {})];
  }
  if (pathname === '/config') return ['application/json', JSON.stringify({ url: gateway.url })];
  const file = fileOf(pathname === '/' ? '/index.html' : pathname);
  return [TYPES[extname(file.pathname)], await readFile(file)];
}

// Open tabs reconnect to the address that they know, so the gateway's port is fixed.
const gateway = await startGateway({
  data: join(DATA, 'gateway'),
  port: Number(GATEWAY_PORT),
  maxPayloadSize: '4KiB',
  logLevel: 'warn',
});
const client = await connect({ url: gateway.url, key: await backendKey(gateway) });

const server = createServer(async (request, response) => {
  const send = (status, type, body) =>
    response.writeHead(status, { 'content-type': `${type}; charset=utf-8` }).end(body);
  try {
    send(200, ...(await answer(request)));
  } catch (error) {
    if (error instanceof Refusal) return send(error.status, 'text/plain', error.message);
    console.error(error);
    send(500, 'text/plain', 'The server failed. Try again.');
  }
});

try {
  await once(server.listen(Number(PORT), '127.0.0.1'), 'listening');
  console.log(`Open http://127.0.0.1:${server.address().port} in two tabs. The chat is kept in ${DATA}.`);
  await Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
} finally {
  server.close().closeAllConnections();
  await client.close();
  await gateway.close();
}
