/** Five clients, with nothing changed but the address and the password. */
import { expect, inject, test } from 'vitest';
import { programFile, run, serveKafka } from './support/programs.js';

const ALL = ['none', 'gzip', 'snappy', 'lz4', 'zstd'];

/** The programs in programs/ all take the same arguments. */
const program =
  (...command) =>
  ({ address, user, password }) => {
    const [file, ...args] = [...command, address, user, password];
    return {
      produce: (compression, values) => run(file, [...args, 'produce', 'orders', compression, ...values]),
      consume: (count) => run(file, [...args, 'consume', 'orders', 'billing', String(count)]),
    };
  };

const java = ({ tool }) => ({
  produce(compression, values) {
    const args = ['--topic', 'orders', '--compression-codec', compression];
    return tool('ConsoleProducer', '--producer.config', args, values.join('\n')).finished();
  },
  async consume(count) {
    const args = ['--topic', 'orders', '--group', 'billing', '--from-beginning', '--max-messages', String(count)];
    const format = ['--property', 'print.offset=true', '--property', 'key.separator= '];
    const lines = await tool('consumer.ConsoleConsumer', '--consumer.config', [...args, ...format]).finished();
    return lines.map((line) => line.replace(/^Offset:(\d+)\s*/, '$1 '));
  },
});

const kcat = ({ kcat }) => ({
  produce: (compression, values) =>
    kcat(['-P', '-t', 'orders', '-z', compression, '-X', 'enable.idempotence=true'], values.join('\n')),
  consume: (count) =>
    kcat(['-G', 'billing', '-X', 'auto.offset.reset=earliest', '-c', String(count), '-f', '%o %s\n', 'orders']),
});

test.for([
  ['Java', java, ALL],
  ['kcat', kcat, ALL],
  ['confluent-kafka', program(inject('installed').python, programFile('confluent.py')), ALL],
  ['kafkajs', program(process.execPath, programFile('kafkajs.js')), ['none', 'gzip']],
  ['franz-go', program(inject('installed').franz), ALL],
])('%s produces, consumes in a group, commits, and resumes after a crash', async ([, connect, compressions]) => {
  const server = await serveKafka();
  const client = connect(server);
  // Long and repetitive, since clients send a batch uncompressed if compression does not shrink it.
  const valuesOf = (name) => [1, 2, 3].map((number) => `${name}-${number}-${'x'.repeat(300)}`);
  const before = compressions.flatMap(valuesOf);
  const expected = [...before, ...valuesOf('later')].map((value, offset) => `${offset} ${value}`);

  for (const compression of compressions) await client.produce(compression, valuesOf(compression));
  expect(await client.consume(before.length)).toEqual(expected.slice(0, before.length));

  await server.gateway.restart();
  await client.produce('none', valuesOf('later'));
  expect(await client.consume(3)).toEqual(expected.slice(before.length));
});
