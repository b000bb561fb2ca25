/** ADDRESS USER PASSWORD produce TOPIC COMPRESSION VALUE…, or … consume TOPIC GROUP COUNT. */
import kafkajs from 'kafkajs';

const [address, username, password, action, topic, ...rest] = process.argv.slice(2);
const kafka = new kafkajs.Kafka({
  brokers: [address],
  sasl: { mechanism: 'plain', username, password },
  logLevel: kafkajs.logLevel.NOTHING,
});

if (action === 'produce') {
  const producer = kafka.producer({ idempotent: true });
  const compression = { none: kafkajs.CompressionTypes.None, gzip: kafkajs.CompressionTypes.GZIP }[rest[0]];
  await producer.connect();
  await producer.send({ topic, compression, messages: rest.slice(1).map((value) => ({ value })) });
  await producer.disconnect();
} else {
  const consumer = kafka.consumer({ groupId: rest[0], maxWaitTimeInMs: 200 });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await new Promise((resolve, reject) => {
    let left = Number(rest[1]);
    consumer.on(consumer.events.CRASH, ({ payload }) => reject(payload.error));
    consumer.on(consumer.events.COMMIT_OFFSETS, () => left <= 0 && resolve());
    consumer.run({
      async eachMessage({ message }) {
        console.log(message.offset, message.value.toString());
        left--;
      },
    });
  });
  await consumer.disconnect();
}
