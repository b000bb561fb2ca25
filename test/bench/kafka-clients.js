/** The same Java producer and consumer on Kafka and on topicmux. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { HOST } from './peers/plan.js';
import { run as runProgram } from './peers/programs.js';
import { freePort, Server } from './peers/server.js';
import { javaOptions, kafkaServer } from './peers/systems/kafka-server.js';
import { listening } from './peers/waiting.js';
import { withGateway } from './support/gateway.js';
import { publishAll, shuffledTopics } from './support/load.js';
import { table, target } from './support/report.js';

const PROGRAM = fileURLToPath(new URL('support/KafkaLoad.java', import.meta.url));

async function measure({ port, folder, settings, pid }, topics, messages) {
  const file = join(folder, 'client.properties');
  writeFileSync(file, settings.join('\n'));
  const args = [PROGRAM, `${HOST}:${port}`, file, String(topics), String(messages), String(pid)];
  const output = await runProgram('java', ['-Xmx2g', ...(await javaOptions()), ...args]);
  const [produced, consumed] = output.split('\n', 2).map((line) => {
    const [rate, serverUs, clientUs] = line.split(' ').map(Number);
    return { rate, serverUs, clientUs };
  });
  return { produced, consumed };
}

export async function onKafka(topics, messages) {
  const server = new Server();
  try {
    await server.open(kafkaServer);
    await listening(server.port);
    const { port, folder, pid } = server;
    return await measure({ port, folder, settings: [], pid }, topics, messages);
  } finally {
    await server.close();
  }
}

export async function onTopicmux(topics, messages, otherTopics = 0) {
  const port = await freePort();
  return withGateway(['--kafka-api-port', String(port)], async (gateway) => {
    await publishAll(await gateway.connect(), shuffledTopics(otherTopics), { count: otherTopics });
    const module = 'org.apache.kafka.common.security.plain.PlainLoginModule';
    const settings = [
      'security.protocol=SASL_PLAINTEXT',
      'sasl.mechanism=PLAIN',
      `sasl.jaas.config=${module} required username="default" password="${gateway.key}";`,
    ];
    return measure({ port, folder: gateway.data, settings, pid: gateway.pid() }, topics, messages);
  });
}

export async function run({ scaled }) {
  const messages = scaled(1_000_000);
  const rows = [];
  const add = (Server, Topics, result) => {
    for (const [Messages, { rate, serverUs, clientUs }] of Object.entries(result)) {
      rows.push({ Server, Topics, Messages, 'A second': rate, "Server's µs each": serverUs, "Client's": clientUs });
    }
    return result;
  };
  const [kafka, ours] = [[], []];
  for (const topics of [100, 1000, 10_000]) {
    kafka.push(add('Kafka', topics, await onKafka(topics, messages)));
    ours.push(add('topicmux', topics, await onTopicmux(topics, messages)));
  }
  const others = scaled(1_000_000) - 1000;
  const crowded = add(`topicmux, beside ${others} other topics`, 1000, await onTopicmux(1000, messages, others));
  table(rows);
  for (const phase of ['produced', 'consumed']) {
    const ratio = (one, other) => one[phase].rate / other[phase].rate;
    target(`At 10,000 topics, ${phase}, against Kafka`, ratio(ours[2], kafka[2]), { atLeast: 3 });
    target(`At 100 topics, ${phase}, against Kafka`, ratio(ours[0], kafka[0]), { atLeast: 0.5 });
    target(`In the large store, ${phase}, against the small`, ratio(crowded, ours[1]), { atLeast: 0.8 });
  }
}
