/** One Kafka broker in KRaft mode, from the jars that the Kafka tests use, with a production heap and collector. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { fetchJars } from '../../../kafka/support/broker.js';
import { PAYLOAD } from '../../support/load.js';
import { HOST } from '../plan.js';
import { run } from '../programs.js';
import { freePort } from '../server.js';

const POM = fileURLToPath(new URL('../../../kafka/support/pom.xml', import.meta.url));
const VERSION = /kafka_2\.13<\/artifactId>\s*<version>([^<]+)/.exec(readFileSync(POM, 'utf8'))[1];
/** As in kafka-server-start.sh, but that the heap may grow past 1 GiB, which thousands of topics need. */
const HEAP = ['-Xms1g', '-Xmx4g', '-XX:+UseG1GC', '-XX:MaxGCPauseMillis=20', '-XX:InitiatingHeapOccupancyPercent=35'];
const QUIET = ['-XX:-UsePerfData', '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn'];

export const SHARED_TOPIC = 'shared';

export const javaOptions = async () => [...QUIET, '-cp', `${await fetchJars()}/*`];

export const kafkaServer = {
  acknowledgement: 'acks=all on one replica: written to the page cache, not synced',

  async version() {
    await javaOptions();
    return `${VERSION}, with @platformatic/kafka`;
  },

  async command({ folder, port }) {
    const controller = `${HOST}:${await freePort()}`;
    const properties = [
      'process.roles=broker,controller',
      'node.id=0',
      `controller.quorum.voters=0@${controller}`,
      `listeners=PLAINTEXT://${HOST}:${port},CONTROLLER://${controller}`,
      `advertised.listeners=PLAINTEXT://${HOST}:${port}`,
      'controller.listener.names=CONTROLLER',
      `log.dirs=${join(folder, 'data')}`,
      'offsets.topic.replication.factor=1',
      'offsets.topic.num.partitions=1',
      'group.initial.rebalance.delay.ms=0',
    ];
    const file = join(folder, 'server.properties');
    writeFileSync(file, `${properties.join('\n')}\n`);
    const options = await javaOptions();
    const format = ['kafka.tools.StorageTool', 'format', '-t', 'topicmuxBenchmarkPeerA', '-c', file];
    await run('java', ['-XX:TieredStopAtLevel=1', ...options, ...format]);
    return { file: 'java', args: [...HEAP, ...options, 'kafka.Kafka', file] };
  },
};

/** It writes to one topic and sets no key, so its figure is the same whatever the number of virtual topics. */
export const producerPerformance = {
  title: 'kafka-producer-perf-test',
  oneTopic: true,
  find: javaOptions,
  async rate(options, { port, messages }) {
    const output = await run('java', [
      ...[...options, 'org.apache.kafka.tools.ProducerPerformance', '--topic', SHARED_TOPIC, '--throughput', '-1'],
      ...['--num-records', String(messages), '--record-size', String(PAYLOAD.length), '--producer-props'],
      ...[`bootstrap.servers=${HOST}:${port}`, 'acks=all', 'batch.size=262144', 'linger.ms=5'],
    ]);
    return Number(/([\d.]+) records\/sec.*99th/.exec(output)[1]);
  },
};
