import { expect, onTestFinished, test } from 'vitest';
import { startKafka } from '../kafka/support/broker.js';
import { programFile, propertiesFile, serveKafka, startJava } from './support/programs.js';

/** What topicmux answers where it differs from Kafka. docs/kafka-clients.md lists each. */
const DIFFERENCES = {
  'create with three partitions': 'InvalidPartitionsException',
  'send a reserved header': 'InvalidRecordException',
  'begin transactions': 'TransactionalIdAuthorizationException',
};

async function answersOf(address, settings) {
  const lines = await startJava(programFile('Operations.java'), [address, settings]).finished();
  return Object.fromEntries(lines.map((line) => line.split(/: (.*)/, 2)));
}

test('one script gets the same records, offsets and errors from Kafka and from topicmux', async () => {
  const transactions = { 'replication.factor': 1, 'min.isr': 1, 'num.partitions': 1 };
  const properties = Object.entries(transactions).map(([name, value]) => [`transaction.state.log.${name}`, value]);
  const kafka = await startKafka({ properties: Object.fromEntries(properties) });
  onTestFinished(kafka.stop);
  const { address, javaConfig } = await serveKafka();

  const [theirs, ours] = await Promise.all([
    answersOf(kafka.addresses, propertiesFile({})),
    answersOf(address, javaConfig),
  ]);
  expect(theirs).toMatchObject({ resume: '3', commit: '4 note', 'begin transactions': 'begun' });
  expect(ours).toEqual({ ...theirs, ...DIFFERENCES });
});
