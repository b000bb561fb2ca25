import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { request } from 'node:https';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { WebSocket } from 'ws';
import { connectTo, outcomeOf, range, take } from '../sdk/support.js';
import { temporaryFolder } from '../support/files.js';
import { startTestGateway } from '../support/gateway.js';

test('the SDK works over TLS, with a gateway that it trusts and with no other', async () => {
  const folder = temporaryFolder();
  const [tlsCert, tlsKey] = [join(folder, 'cert.pem'), join(folder, 'key.pem')];
  const options = '-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test'.split(' ');
  const address = ['-addext', 'subjectAltName=IP:127.0.0.1'];
  execFileSync('openssl', ['req', ...options, ...address, '-out', tlsCert, '-keyout', tlsKey], { stdio: 'pipe' });
  const gateway = await startTestGateway({ tlsCert, tlsKey });
  expect(await outcomeOf(connectTo(gateway))).toBe('unavailable');

  const ca = readFileSync(tlsCert);
  class Trusting extends WebSocket {
    constructor(url) {
      super(url, { ca });
    }
  }
  const client = await connectTo(gateway, { WebSocket: Trusting });
  const received = take(client.subscribe('t', { from: 'earliest' }), 500);
  await Promise.all(range(500).map(() => client.publish('t', new Uint8Array(10_000))));
  expect((await received).map(({ offset }) => offset)).toEqual(range(500));

  const offered = await new Promise((resolve, reject) => {
    const headers = { connection: 'Upgrade', upgrade: 'h2c' };
    request(`${gateway.url}/healthz`, { ca, headers }, resolve).on('error', reject).end();
  });
  expect(offered.resume().statusCode).toBe(200);
});
