/** Apache Kafka from Maven Central, in KRaft mode on loopback. It needs Java 17 and Maven, and fails without them. */
import { execFile, spawn } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const run = promisify(execFile);
const POM = fileURLToPath(new URL('pom.xml', import.meta.url));
const CACHE = fileURLToPath(new URL('../../../node_modules/.cache/topicmux', import.meta.url));
const JAVA_OPTIONS = ['-Xmx512m', '-XX:+UseSerialGC', '-XX:-UsePerfData', '-Dorg.slf4j.simpleLogger.showDateTime=true'];
const QUICK_CLEANER = {
  'log.cleaner.backoff.ms': 200,
  'log.cleaner.dedupe.buffer.size': 16 * 2 ** 20,
  'log.segment.delete.delay.ms': 100,
};
const KEPT_OUTPUT_CHARACTERS = 20_000;

export async function fetchJars() {
  const jars = join(CACHE, `kafka-${createHash('sha256').update(readFileSync(POM)).digest('hex').slice(0, 12)}`);
  if (existsSync(jars)) return jars;
  mkdirSync(CACHE, { recursive: true });
  const partial = mkdtempSync(`${jars}-`);
  try {
    const options = [`-DoutputDirectory=${partial}`, `-DmarkersDirectory=${partial}`];
    await run('mvn', ['-q', '-B', '-f', POM, 'dependency:copy-dependencies', ...options]);
  } catch (error) {
    rmSync(partial, { recursive: true });
    throw new Error(`Cannot fetch Kafka. These tests need Maven and Java 17. ${error.message} ${error.stdout ?? ''}`);
  }
  renameSync(partial, jars);
  return jars;
}

const PORTS_PER_WORKER = 1000;
const FIRST_PORT = 20_000 + PORTS_PER_WORKER * (Number(process.env.VITEST_POOL_ID ?? 0) % 12);
let portsTried = Math.floor(Math.random() * PORTS_PER_WORKER);

/**
 * Nothing else takes the port while its server starts or restarts: it is below the range that the system hands out,
 * and each test worker goes in order through a range of its own.
 */
export async function freePort() {
  for (;;) {
    const server = createServer().listen(FIRST_PORT + (portsTried++ % PORTS_PER_WORKER), '127.0.0.1');
    try {
      await once(server, 'listening');
    } catch {
      continue;
    }
    const { port } = server.address();
    await once(server.close(), 'close');
    return port;
  }
}

export class Broker {
  #java;
  #file;
  #child;

  constructor(address, java, file) {
    this.address = address;
    this.#java = java;
    this.#file = file;
  }

  get pid() {
    return this.#child?.pid;
  }

  async format(clusterId, options) {
    const tool = ['kafka.tools.StorageTool', 'format', '-t', clusterId, '-c', this.#file];
    await run('java', [...this.#java, ...tool, ...options]);
  }

  start() {
    const child = spawn('java', [...this.#java, 'kafka.Kafka', this.#file]);
    this.#child = child;
    const killChild = () => child.kill('SIGKILL');
    process.once('exit', killChild);
    return new Promise((resolve, reject) => {
      let output = '';
      const look = (text) => {
        output += text;
        if (output.includes('Kafka Server started')) resolve();
        output = output.slice(-KEPT_OUTPUT_CHARACTERS);
      };
      child.stdout.on('data', look);
      child.stderr.on('data', look);
      child.on('error', reject).on('close', () => {
        process.off('exit', killChild);
        reject(new Error(`Kafka stopped:\n${output}`));
      });
    });
  }

  async stop(signal = 'SIGKILL') {
    const child = this.#child;
    if (!child || child.exitCode !== null || child.signalCode !== null) return;
    child.kill(signal);
    await once(child, 'close');
  }
}

/**
 * `listeners` gives a single broker more of them, as each name's port. `fullSpeed` lets the optimising compiler run;
 * tests start sooner without it. `defaultCleaner` leaves the cleaner as slow as Kafka ships it.
 */
export async function startKafka(options = {}) {
  const { brokers: count = 1, formatOptions = [], fullSpeed = false, defaultCleaner = false } = options;
  const java = [...JAVA_OPTIONS, ...(fullSpeed ? [] : ['-XX:TieredStopAtLevel=1']), '-cp', `${await fetchJars()}/*`];
  const folder = mkdtempSync(join(tmpdir(), 'topicmux-kafka-'));
  const ports = [];
  while (ports.length < count) ports.push([await freePort(), await freePort()]);

  const brokers = ports.map(([port, controllerPort], id) => {
    const listeners = Object.entries({ PLAINTEXT: port, ...options.listeners })
      .map(([name, port]) => `${name}://127.0.0.1:${port}`)
      .join(',');
    const properties = {
      'process.roles': 'broker,controller',
      'node.id': id,
      'controller.quorum.voters': ports.map(([, port], id) => `${id}@127.0.0.1:${port}`).join(','),
      listeners: `${listeners},CONTROLLER://127.0.0.1:${controllerPort}`,
      'advertised.listeners': listeners,
      'controller.listener.names': 'CONTROLLER',
      'log.dirs': join(folder, `data-${id}`),
      'offsets.topic.replication.factor': count,
      'offsets.topic.num.partitions': 1,
      'group.initial.rebalance.delay.ms': 0,
      ...(defaultCleaner ? {} : QUICK_CLEANER),
      'log.index.size.max.bytes': 2 ** 20,
      ...options.properties,
    };
    const file = join(folder, `${id}.properties`);
    const lines = Object.entries(properties).map(([name, value]) => `${name}=${value}\n`);
    writeFileSync(file, lines.join(''));
    return new Broker(`127.0.0.1:${port}`, java, file);
  });

  const stop = async () => {
    await Promise.all(brokers.map((broker) => broker.stop()));
    rmSync(folder, { recursive: true, force: true });
  };
  try {
    const clusterId = `A${randomBytes(16).toString('base64url').slice(1)}`;
    await Promise.all(brokers.map((broker) => broker.format(clusterId, formatOptions)));
    await Promise.all(brokers.map((broker) => broker.start()));
  } catch (error) {
    await stop();
    throw error;
  }
  return { brokers, folder, addresses: brokers.map(({ address }) => address).join(','), stop };
}
