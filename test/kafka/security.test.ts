/** TLS and SASL, against a broker that has a listener for each. */
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { startGateway } from '../../gateway/index.js';
import { temporaryFolder } from '../support/files.js';
import { ADMIN_KEY } from '../support/http.js';
import { freePort, startKafka } from './support/broker.js';
import { connectTo } from './support/cluster.js';
import { newPlace } from './support/physical.js';

const folder = mkdtempSync(join(tmpdir(), 'topicmux-test-'));
const [cert, key, keystore] = ['cert.pem', 'key.pem', 'keystore.pem'].map((name) => join(folder, name));
const login = { kafkaUsername: 'gateway', kafkaPassword: 'correct-horse' };
const SECURITY = 'org.apache.kafka.common.security';
let kafka: Awaited<ReturnType<typeof startKafka>>;
let listeners: Record<string, number>;

beforeAll(async () => {
  const options = '-x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1'.split(' ');
  execFileSync('openssl', ['req', ...options, '-out', cert, '-keyout', key], { stdio: 'pipe' });
  writeFileSync(keystore, Buffer.concat([readFileSync(key), readFileSync(cert)]));
  listeners = { SSL: await freePort(), SASL_SSL: await freePort() };
  const scram = (bits: number) => ['--add-scram', `SCRAM-SHA-${bits}=[name=gateway,password="${login.kafkaPassword}"]`];
  kafka = await startKafka({
    listeners,
    formatOptions: [...scram(256), ...scram(512)],
    properties: {
      'listener.security.protocol.map': 'CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL',
      'ssl.keystore.type': 'PEM',
      'ssl.keystore.location': keystore,
      'ssl.truststore.type': 'PEM',
      'ssl.truststore.location': cert,
      'listener.name.ssl.ssl.client.auth': 'required',
      'sasl.enabled.mechanisms': 'PLAIN,SCRAM-SHA-256,SCRAM-SHA-512',
      'listener.name.sasl_ssl.plain.sasl.jaas.config': `${SECURITY}.plain.PlainLoginModule required user_gateway="${login.kafkaPassword}";`,
      'listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config': `${SECURITY}.scram.ScramLoginModule required;`,
      'listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config': `${SECURITY}.scram.ScramLoginModule required;`,
    },
  });
});

afterAll(async () => {
  await kafka?.stop();
  rmSync(folder, { recursive: true });
});

async function start(listener: string, options) {
  const settings = { port: 0, adminKey: ADMIN_KEY, logLevel: 'error', data: temporaryFolder(), partitions: 1 };
  const gateway = await startGateway({ ...settings, ...newPlace(`127.0.0.1:${listeners[listener]}`), ...options });
  onTestFinished(() => gateway.close());
  return gateway;
}

test.each(['plain', 'scram-sha-256', 'scram-sha-512'])('SASL %s works over TLS', async (kafkaSasl) => {
  const client = await connectTo([await start('SASL_SSL', { ...login, kafkaSasl, kafkaCa: cert })]);
  expect(await client.publish('t', 'x')).toMatchObject({ offset: 0 });
});

test('nodes that serve TLS link over it, and reach Kafka with a client certificate', async () => {
  const options = { kafkaTopic: 'tls', kafkaCa: cert, kafkaCert: cert, kafkaKey: key, tlsCert: cert, tlsKey: key };
  const nodes = [await start('SSL', options), await start('SSL', options)];
  class Trusting extends WebSocket {
    constructor(url) {
      super(url, { ca: readFileSync(cert) });
    }
  }
  for (const [offset, node] of nodes.entries()) {
    const client = await connectTo([node], { WebSocket: Trusting });
    expect(await client.publish('t', 'x')).toMatchObject({ offset });
  }
});

test('a wrong password, an unknown authority and a missing --kafka-tls each name their remedy', async () => {
  const sasl = { ...login, kafkaSasl: 'scram-sha-512' };
  const refused = await start('SASL_SSL', { ...sasl, kafkaCa: cert, kafkaPassword: 'hunter2' }).catch((error) => error);
  expect(refused.message).toMatch(/Check --kafka-username and --kafka-password/);
  expect(refused.message).not.toContain('hunter2');
  await expect(start('SASL_SSL', { ...sasl, kafkaTls: true })).rejects.toThrow(/self.signed.*--kafka-ca/);
  await expect(start('SSL', {})).rejects.toThrow(/Add --kafka-tls/);
});
