/** Runs the clients' programs against a gateway. Call these inside a test. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { inject, onTestFinished } from 'vitest';
import { freePort } from '../../kafka/support/broker.js';
import { temporaryFolder } from '../../support/files.js';
import { spawnGateway } from '../../support/process.js';

export const programFile = (name: string) => fileURLToPath(new URL(`../programs/${name}`, import.meta.url));

export function start(file: string, args: string[], input = '', cwd?: string) {
  const child = spawn(file, args, { cwd });
  const output = { stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr'] as const) {
    child[stream].setEncoding('utf8').on('data', (text) => {
      output[stream] += text;
    });
  }
  child.stdin.on('error', () => {}).end(input);
  const exited = once(child, 'close');
  onTestFinished(() => void child.kill('SIGKILL'));
  return {
    child,
    /** The whole lines that it has printed so far. */
    lines: () => output.stdout.split('\n').slice(0, -1),
    /** Resolves with its lines, or rejects with all its output if it fails. */
    async finished() {
      const [code] = await exited;
      if (code !== 0) throw new Error(`${file} exited with ${code}:\n${output.stdout}\n${output.stderr.slice(-4000)}`);
      return this.lines();
    },
  };
}

export function startJava(main: string, args: string[], input = '') {
  const quick = ['-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC', '-XX:-UsePerfData'];
  const quiet = '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn';
  return start('java', [...quick, quiet, '-cp', `${inject('installed').jars}/*`, main, ...args], input);
}

export const run = (file: string, args: string[], input = '') => start(file, args, input).finished();

export function propertiesFile(properties: Record<string, string>) {
  const file = join(temporaryFolder(), 'client.properties');
  const lines = Object.entries(properties).map(([name, value]) => `${name}=${value}\n`);
  writeFileSync(file, lines.join(''));
  return file;
}

/** A gateway in a process of its own, a tenant, and all that a Kafka client needs to sign in as it. */
export async function serveKafka(options = {}) {
  const port = await freePort();
  const gateway = await spawnGateway({ ...options, kafkaApiPort: port });
  const user = 'acme';
  await gateway.http.put(`/v1/tenants/${user}`, {});
  const { key: password } = (await gateway.http.post(`/v1/tenants/${user}/keys`, { name: 'kafka' })).body;
  const address = `127.0.0.1:${port}`;
  const javaConfig = propertiesFile({
    'security.protocol': 'SASL_PLAINTEXT',
    'sasl.mechanism': 'PLAIN',
    'sasl.jaas.config': `org.apache.kafka.common.security.plain.PlainLoginModule required username="${user}" password="${password}";`,
  });
  const librdkafka = ['security.protocol=SASL_PLAINTEXT', 'sasl.mechanisms=PLAIN', `sasl.username=${user}`];
  const kcatArgs = ['-b', address, ...[...librdkafka, `sasl.password=${password}`].flatMap((each) => ['-X', each])];
  return {
    gateway,
    address,
    user,
    password,
    javaConfig,
    http: gateway.http.as(password),
    kcat: (args: string[], input = '') => run('kcat', [...kcatArgs, ...args], input),
    /** One of Kafka's console tools. They differ in the flag that names the file of settings. */
    tool: (name: string, configFlag: string, args: string[], input = '') =>
      startJava(
        `org.apache.kafka.tools.${name}`,
        ['--bootstrap-server', address, configFlag, javaConfig, ...args],
        input,
      ),
  };
}
