// The backend of a chat for several companies. It serves the page and mints tokens, and never sees a message:
// browsers talk straight to the gateway. Run it with `node examples/chat/server.js`. PORT chooses the port.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startGateway } from 'topicmux';
import { connect } from 'topicmux/sdk';

const COMPANIES = ['acme', 'globex'];
const MAX_NAME_CHARACTERS = 40;

const data = await mkdtemp(join(tmpdir(), 'topicmux-chat-'));
const adminKey = randomUUID();
const gateway = await startGateway({ data, port: 0, adminKey, logLevel: 'warn' });

// Each company is a tenant, so the same room names are different rooms.
const backends = new Map();
const admin = await connect({ url: gateway.url, key: adminKey });
for (const company of COMPANIES) {
  await admin.tenants.put(company, { quotas: { messagesPerSecond: 100, connections: 1000 } });
  const { key } = await admin.keys.create(company, { name: 'chat backend' });
  const backend = await connect({ url: gateway.url, key });
  await backend.policies.put('room.*', { retention: { maxMessages: 1000 } });
  backends.set(company, backend);
}
await admin.close();

async function mintToken(query) {
  // This believes whoever asks. A real backend takes the company and the name from its own sign-in.
  const backend = backends.get(query.get('company'));
  const subject = query.get('name')?.trim();
  if (!backend || !subject || subject.length > MAX_NAME_CHARACTERS) return undefined;
  const grants = { publish: ['room.*'], subscribe: ['room.*'] };
  return (await backend.tokens.create({ subject, ttl: '10m', grants })).token;
}

/** Resolves with a content type and a body, or with undefined for a request that has no answer. */
async function answer(method, { pathname, searchParams }) {
  const file = (name, base = import.meta.url) => readFile(new URL(name, base));
  if (method === 'POST' && pathname === '/token') return ['text/plain', await mintToken(searchParams)];
  if (pathname === '/config') return ['application/json', JSON.stringify({ url: gateway.url, companies: COMPANIES })];
  if (pathname === '/') return ['text/html', await file('index.html')];
  if (pathname === '/app.js') return ['text/javascript', await file('app.js')];
  // The SDK is plain ES modules, so a page can load it without a bundler.
  const module = /^\/sdk\/((?:[a-z]+\/)?[a-z-]+\.js)$/.exec(pathname)?.[1];
  return module && ['text/javascript', await file(module, import.meta.resolve('topicmux/sdk'))];
}

const server = createServer(async (request, response) => {
  try {
    const [type, body] = (await answer(request.method, new URL(request.url, 'http://localhost'))) || [];
    if (body === undefined) response.writeHead(404).end();
    else response.writeHead(200, { 'content-type': `${type}; charset=utf-8` }).end(body);
  } catch (error) {
    console.error(error);
    response.writeHead(500).end();
  }
});

try {
  await once(server.listen(Number(process.env.PORT ?? 4880), '127.0.0.1'), 'listening');
  console.log(`Open http://127.0.0.1:${server.address().port} in two windows. Ctrl-C stops it and removes its data.`);
  await Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
} finally {
  server.close().closeAllConnections();
  await Promise.all([...backends.values()].map((backend) => backend.close()));
  await gateway.close();
  await rm(data, { recursive: true });
}
