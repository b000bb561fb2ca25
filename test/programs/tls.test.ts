/** TLS, with certificates that openssl makes. */
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { get, request } from 'node:https';
import { join } from 'node:path';
import { connect } from 'node:tls';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { WebSocket } from 'ws';
import { temporaryFolder } from '../support/files.js';
import { startTestGateway } from '../support/gateway.js';
import { connectKafka, KafkaClient } from '../support/kafka-client.js';
import { fetchFrom, produce } from '../support/kafka-records.js';
import { connectTo, outcomeOf, range, take } from '../support/sdk.js';

function makeCertificate() {
  const folder = temporaryFolder();
  const [tlsCert, tlsKey] = [join(folder, 'cert.pem'), join(folder, 'key.pem')];
  const options = '-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test'.split(' ');
  const address = ['-addext', 'subjectAltName=IP:127.0.0.1'];
  execFileSync('openssl', ['req', ...options, ...address, '-out', tlsCert, '-keyout', tlsKey], { stdio: 'pipe' });
  return { tlsCert, tlsKey };
}

test('with a certificate it serves HTTPS, and only that', async () => {
  const { tlsCert, tlsKey } = makeCertificate();
  const { url, adminKey } = await startTestGateway({ tlsCert, tlsKey });
  expect(url).toMatch(/^https:/);
  const options = { ca: readFileSync(tlsCert), agent: false, headers: { authorization: `Bearer ${adminKey}` } };
  const topics = `${'a,'.repeat(900)}${'x'.repeat(200)}`;
  const [response] = await once(get(`${url}/v1/messages?topics=${topics}`, options), 'response');
  expect(response.statusCode).toBe(200);
  expect(JSON.parse((await response.toArray()).join(''))).toMatchObject({ messages: [], upToDate: true });
  await expect(fetch(`${url.replace('https', 'http')}/healthz`)).rejects.toThrow('fetch failed');
});

test("the image's health check follows the port and TLS", async () => {
  const script = fileURLToPath(new URL('../../deploy/healthcheck.mjs', import.meta.url));
  const check = async ({ url }, TOPICMUX_TLS_CERT) => {
    const env = { TOPICMUX_PORT: new URL(url).port, TOPICMUX_TLS_CERT };
    return (await once(spawn(process.execPath, [script], { env, stdio: 'ignore' }), 'close'))[0];
  };
  const certificate = makeCertificate();
  const [plain, secure] = [await startTestGateway(), await startTestGateway(certificate)];
  expect([await check(plain, ''), await check(secure, certificate.tlsCert), await check(secure, '')]).toEqual([
    0, 0, 1,
  ]);
});

test("Kafka's clients are served over the same TLS, and only that", async () => {
  const { tlsCert, tlsKey } = makeCertificate();
  const gateway = await startTestGateway({ tlsCert, tlsKey, kafkaApiPort: 0 });
  const port = Number(gateway.kafkaAddress.split(':')[1]);
  const client = new KafkaClient(connect({ host: '127.0.0.1', port, ca: readFileSync(tlsCert) }));
  expect((await client.signIn()).errorCode).toBe(0);
  const value = 'x'.repeat(100_000);
  await produce(client, 't', [value]);
  expect((await fetchFrom(client, 't', 0)).values).toEqual([value]);
  await expect(connectKafka(gateway)).rejects.toThrow();
});

test('a key that does not fit the certificate is refused', async () => {
  const mismatched = { tlsCert: makeCertificate().tlsCert, tlsKey: makeCertificate().tlsKey };
  await expect(startTestGateway(mismatched)).rejects.toThrow(/--tls-cert and --tls-key must be/);
});

test('the SDK works over TLS, with a gateway that it trusts and with no other', async () => {
  const { tlsCert, tlsKey } = makeCertificate();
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
