// Follows one virtual topic straight from Kafka, with an ordinary consumer and no gateway. It needs Node 22.
//
//   node examples/kafka-consumer.js 127.0.0.1:9092 topicmux default orders.eu
import { Consumer } from '@platformatic/kafka';

const [brokers, kafkaTopic, tenant, topic] = process.argv.slice(2);
if (topic === undefined) {
  console.error('Usage: node kafka-consumer.js BROKERS KAFKA_TOPIC TENANT TOPIC');
  process.exit(2);
}

const consumer = new Consumer({
  clientId: 'example',
  groupId: `example-${crypto.randomUUID()}`,
  bootstrapBrokers: brokers.split(','),
});
const records = await consumer.consume({ topics: [kafkaTopic], mode: 'earliest', autocommit: false });
process.once('SIGINT', () => records.close());

// A gateway that has lost a partition can still append to it for a moment. Nobody was told that those records were
// stored, so skip them: a record counts only if its key begins with the offset of its partition's latest claim.
const epochs = new Map();
// A large commit lies between a `begin` and an `end`. Its messages wait here, and are dropped if a claim comes first.
const waiting = new Map();

for await (const { partition, offset, key, value, headers } of records) {
  if (!key || !value) continue;
  const epoch = epochs.get(partition) ?? -1;
  const [prefix] = key.toString().split(':');
  if (prefix === 'claim' && JSON.parse(value).after === epoch) {
    epochs.set(partition, Number(offset));
    waiting.delete(partition);
  }
  if (key.toString().startsWith(`begin:${epoch}:`)) waiting.set(partition, []);
  if (key.toString().startsWith(`end:${epoch}:`)) {
    for (const line of waiting.get(partition) ?? []) console.log(line);
    waiting.delete(partition);
  }
  if (prefix !== String(epoch)) continue;

  const header = new Map([...headers].map(([name, text]) => [name.toString(), text?.toString()]));
  if (header.get('topicmux-tenant') === tenant && header.get('topicmux-topic') === topic) {
    const line = JSON.stringify({ offset: Number(header.get('topicmux-offset')), payload: value.toString() });
    if (waiting.has(partition)) waiting.get(partition).push(line);
    else console.log(line);
  }
}
await consumer.close();
