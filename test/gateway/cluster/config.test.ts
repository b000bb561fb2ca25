import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { resolveConfig } from '../../../gateway/server/config/config.js';
import { flagOf } from '../../../gateway/server/config/settings.js';
import { temporaryFolder } from '../../support/files.js';

const resolve = (options) => resolveConfig({ kafka: 'broker:9092', adminKey: 'key', ...options }, flagOf).cluster;

test('brokers are read as people write them', () => {
  expect(resolve({ kafka: ' a:1, b ,[::1]:3,\r\n' }).kafka.brokers).toEqual([
    { host: 'a', port: 1 },
    { host: 'b', port: 9092 },
    { host: '::1', port: 3 },
  ]);
  expect(resolve({ kafkaSasl: 'SCRAM-SHA-512', kafkaUsername: 'u', kafkaPassword: 'p' }).kafka.sasl.mechanism).toBe(
    'scram-sha-512',
  );
  expect(resolve({ kafkaCa: 'ca.pem' }).kafka.tls).toMatchObject({ caFile: 'ca.pem' });
  expect(resolve({ advertise: 'HTTP://Gateway-1:4884/' }).advertise).toBe('http://gateway-1:4884');
});

test.each([
  [{ kafka: 'PLAINTEXT://a:9092' }, /--kafka must be brokers such as/],
  [{ kafka: 'a:99999' }, /--kafka must be brokers such as/],
  [{ kafka: 'user:hunter2@a:9092' }, /not "…@a:9092"/],
  [{ kafkaTopic: 'a/b' }, /--kafka-topic must be a Kafka topic name/],
  [{ kafka: undefined, kafkaTopic: 't' }, /--kafka-topic has no effect without --kafka/],
  [{ adminKey: undefined }, /Set TOPICMUX_ADMIN_KEY/],
  [{ host: '0.0.0.0' }, /Give --advertise/],
  [{ advertise: 'gateway-1' }, /--advertise must be an address/],
  [{ kafkaUsername: 'u', kafkaPassword: 'p' }, /--kafka-sasl and --kafka-username together/],
  [{ kafkaCert: 'cert.pem' }, /--kafka-cert and --kafka-key together/],
  [{ maxPayloadSize: '100MiB', maxRequestSize: '200MiB' }, /Lower --max-payload-size/],
])('%j is refused with its remedy', (options, message) => {
  expect(() => resolve(options)).toThrow(message);
});

test('the embedded mode never loads the Kafka client', async () => {
  const hook = `export const resolve = (name, context, next) => {
    if (name === '@platformatic/kafka') throw new Error('loaded the client');
    return next(name, context);
  };`;
  const program = `
    import { register } from 'node:module';
    register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(hook)}`)});
    const { startGateway } = await import(${JSON.stringify(new URL('../../../dist/gateway/index.js', import.meta.url))});
    const options = { data: ${JSON.stringify(temporaryFolder())}, port: 0, adminKey: 'a-long-enough-key' };
    await (await startGateway(options)).close();
    console.log('embedded');
    await startGateway({ ...options, kafka: '127.0.0.1:1' }).catch((error) => console.log(error.message));`;
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', program]);
  expect(stdout).toBe('embedded\nloaded the client\n');
});
