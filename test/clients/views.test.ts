import { expect, inject, test } from 'vitest';
import { programFile, run, serveKafka } from './support/programs.js';

const valuesOf = (lines) => lines.map((line) => line.split(' ').at(-1));
const program =
  (...command) =>
  ({ address, user, password }, count) =>
    run(command[0], [...command.slice(1), address, user, password, 'consume', 'all', 'warehouse', String(count)]);

function java({ tool }, count) {
  const args = ['--topic', 'all', '--group', 'warehouse', '--from-beginning', '--max-messages', String(count)];
  return tool('consumer.ConsoleConsumer', '--consumer.config', args).finished();
}

test.for([
  ['Java', java],
  ['kcat', ({ kcat }) => kcat(['-G', 'warehouse', '-X', 'auto.offset.reset=earliest', '-e', 'all'])],
  ['kafkajs', program(process.execPath, programFile('kafkajs.js'))],
  ['franz-go', program(inject('installed').franz)],
])('%s reads a view in a group, and resumes after a crash', async ([, consume]) => {
  const server = await serveKafka();
  await server.http.put('/v1/views/all', { topics: ['orders.*'] });
  for (const round of ['first', 'second']) {
    const values = Array.from({ length: 50 }, (_, number) => `${round}-${number}`);
    const messages = values.flatMap((data, number) =>
      ['orders', 'other'].map((prefix) => ({ topic: `${prefix}.${number}`, data, contentType: 'text/plain' })),
    );
    await server.http.post('/v1/messages', messages);
    expect(valuesOf(await consume(server, values.length)).sort()).toEqual(values.sort());
    await server.gateway.restart();
  }
});
