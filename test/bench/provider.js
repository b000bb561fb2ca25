/** What an identity provider's tokens cost to check, and what a flood of badly signed ones costs everyone else. */
import { once } from 'node:events';
import { createServer } from 'node:http';
import { Worker } from 'node:worker_threads';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { withGateway } from './support/gateway.js';
import { check, PAYLOAD, steady } from './support/load.js';
import { table, target } from './support/report.js';

const ISSUER = 'bench';
const SECONDS = 15;

export async function run({ scaled }) {
  const [genuine, stranger] = await Promise.all([generateKeyPair('ES256'), generateKeyPair('ES256')]);
  const keys = JSON.stringify({ keys: [{ ...(await exportJWK(genuine.publicKey)), kid: 'known' }] });
  let fetches = 0;
  const server = createServer((_request, response) => {
    fetches++;
    response.end(keys);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const sign = (sub, { privateKey }, kid) =>
    new SignJWT({ iss: ISSUER, aud: 'bench', sub })
      .setProtectedHeader({ alg: 'ES256', kid })
      .setIssuedAt()
      .setExpirationTime('1h')
      .sign(privateKey);
  const flags = [
    ...['--jwt-issuer', ISSUER, '--jwt-audience', 'bench', '--jwt-grants', '{"publish": ["user.{subject}"]}'],
    ...['--jwt-jwks-url', `http://127.0.0.1:${server.address().port}/`],
  ];

  await withGateway(flags, async (gateway) => {
    const client = await gateway.connect({ token: await sign('ana', genuine, 'known') });
    const signIn = async (index) => {
      const headers = { authorization: `Bearer ${await sign(`user-${index}`, genuine, 'known')}` };
      const response = await fetch(`${gateway.url}/v1/topics`, { headers });
      await response.arrayBuffer();
      check('The status of a new token', response.status, 200);
    };
    const measure = async (When) => {
      const seconds = scaled(SECONDS);
      const [publish, first] = await Promise.all([
        steady({ perSecond: 200, seconds }, () => client.publish('user.ana', PAYLOAD)),
        steady({ perSecond: 20, seconds }, signIn),
      ]);
      return { When, 'Publish p50 ms': publish.p50, 'Publish p99 ms': publish.p99, "A new token's p99 ms": first.p99 };
    };
    const alone = await measure('alone');
    const tokens = await Promise.all(['known', 'unknown'].map((kid) => sign('eve', stranger, kid)));
    const workerData = { url: gateway.url, tokens };
    const flooder = new Worker(new URL('./support/bad-tokens.js', import.meta.url), { workerData });
    await once(flooder, 'message');
    fetches = 0;
    const beside = await measure('beside bad tokens');
    flooder.postMessage('stop');
    const [perSecond] = await once(flooder, 'message');
    await flooder.terminate();
    table([alone, beside]);
    console.log(`- The gateway refused ${Math.round(perSecond)} tokens a second.`);
    target('Requests to the provider meanwhile', fetches, { atMost: 1 + Math.ceil(scaled(SECONDS) / 5) });
  }).finally(() => server.close());
}
