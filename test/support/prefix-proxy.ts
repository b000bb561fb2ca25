/** A reverse proxy that serves a gateway under a path, and nothing outside it. Call it inside a test. */
import { once } from 'node:events';
import { createServer, type IncomingMessage, request } from 'node:http';
import { type AddressInfo, connect } from 'node:net';
import { pipeline } from 'node:stream';
import { onTestFinished } from 'vitest';

export async function startPrefixProxy(target: { url: string }, prefix: string) {
  const upstream = { host: '127.0.0.1', port: Number(new URL(target.url).port) };
  const pathOf = ({ url }: IncomingMessage) => (url.startsWith(`${prefix}/`) ? url.slice(prefix.length) : undefined);
  const server = createServer((incoming, response) => {
    const { method, headers } = incoming;
    const path = pathOf(incoming);
    if (path === undefined) return void response.writeHead(404).end();
    const forwarded = request({ ...upstream, method, path, headers, agent: false }, (answer) =>
      pipeline(answer, response.writeHead(answer.statusCode, answer.headers), () => {}),
    );
    incoming.pipe(forwarded).on('error', () => response.destroy());
  });
  server.on('upgrade', (incoming, near) => {
    const path = pathOf(incoming);
    if (path === undefined) return void near.destroy();
    const far = connect({ ...upstream, noDelay: true });
    const headers = Object.entries(incoming.headers).map(([name, value]) => `${name}: ${value}\r\n`);
    far.write(`GET ${path} HTTP/1.1\r\n${headers.join('')}\r\n`);
    pipeline(near, far, near, () => {});
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    server.closeAllConnections();
  });
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
}
