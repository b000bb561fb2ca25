// Starts a gateway, publishes to a thousand topics, subscribes with a filter, and erases one topic.
// Run it with `node examples/quickstart.js`.
import { randomUUID } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startGateway } from 'topicmux';
import { connect } from 'topicmux/sdk';

const data = await mkdtemp(join(tmpdir(), 'topicmux-quickstart-'));
const key = randomUUID();
const gateway = await startGateway({ data, port: 0, adminKey: key, logLevel: 'warn' });
const client = await connect({ url: gateway.url, key });

try {
  const hot = client.subscribe('sensor.*', { filter: 'data.celsius > 99.8' });
  await hot.ready;

  // The first publish to a name creates its topic. Publishes that are not awaited one by one share frames and syncs.
  const readings = Array.from({ length: 1000 }, (_, n) => client.publish(`sensor.${n}`, { celsius: n / 10 }));
  console.log(`Stored ${(await Promise.all(readings)).length} readings, each in a topic of its own.`);

  for await (const message of hot) {
    console.log(`${message.topic} is hot: ${message.json().celsius}`);
    break;
  }

  const page = await client.read('sensor.7', { last: 1 });
  console.log(`The latest from sensor.7: ${page.messages[0].text()}`);

  const receipt = await client.topics.delete('sensor.7', { erase: 'now' });
  console.log(`sensor.7 is ${(await client.deletions.wait(receipt.id)).state}.`);
} finally {
  await client.close();
  await gateway.close();
  await rm(data, { recursive: true });
}
