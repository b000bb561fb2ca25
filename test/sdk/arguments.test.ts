import { expect, test } from 'vitest';
import { connect, segment, unsegment } from '../../sdk/index.js';
import { startTestGateway } from '../support/gateway.js';
import { collect, connectTo, range, texts } from '../support/sdk.js';

const errorOf = (call) =>
  (async () => call())().then(
    () => undefined,
    (error) => error,
  );

/** The methods that a user can reach: the client's own, and those of each of its resources. */
function methodsOf(client) {
  const owners = [['client', client], ...Object.entries(client)];
  return owners.flatMap(([label, owner]) =>
    Object.entries(Object.getOwnPropertyDescriptors(Object.getPrototypeOf(owner)))
      .filter(([name, { value }]) => name !== 'constructor' && typeof value === 'function')
      .map(([name]) => [`${label}.${name}`, (...args) => owner[name](...args)]),
  );
}

test('every method refuses an argument too many', async () => {
  const gateway = await startTestGateway();
  const client = await connectTo(gateway);
  await client.publish('t', '1');
  const [message] = (await client.read('t')).messages;
  const methods = [
    ...methodsOf(client),
    ['connect', connect],
    ['segment', segment],
    ['unsegment', unsegment],
    ['consume', client.group('g').consume],
    ['message.text', (...args) => message.text(...args)],
    ['message.json', (...args) => message.json(...args)],
    ['subscription.close', (...args) => client.subscribe('t').close(...args)],
  ];
  expect(methods.length).toBeGreaterThan(45);
  for (const [name, method] of methods) {
    const args = [...range(4).map(() => undefined), { erase: 'now' }];
    const error = await errorOf(() => (name === 'client.export' ? collect(method(...args)) : method(...args)));
    expect(error, name).toMatchObject({ code: 'invalid_request', message: expect.stringContaining('more arguments') });
  }
});

test('an option that would be dropped or replaced on its way is refused by name, and nothing is done', async () => {
  const client = await connectTo(await startTestGateway());
  await client.publish('t', 'kept', { key: 'k' });
  const controller = new AbortController();
  const calls = [
    ['more arguments', () => client.messages.deleteMatching('t', { key: 'k' }, { erase: 'now' })],
    ['more arguments', () => segment('room', 7)],
    ['"filter"', () => client.read('t', { filter: () => false })],
    ['"filter"', () => client.subscribe('t', { filter: () => false }).ready],
    ['"onMessage"', () => client.subscribe('t', { onMessage() {} }).ready],
    ['callback', () => client.subscribe('t', () => {})],
    ['bufferBytes', () => client.subscribe('t', { bufferSize: 1 }).ready],
    ['"credit"', () => client.subscribe('t', { credit: 1 }).ready],
    ['"topics"', () => client.subscribe('t', { topics: 'u' }).ready],
    ['"topics"', () => client.read('t', { topics: 'u' })],
    ['"topics"', () => client.messages.deleteMatching('t', { key: 'k', topics: 'u' })],
    ['"match"', () => client.topics.deleteMatching('*', { match: 'u' })],
    ['"subject"', () => client.tokens.revoke('ana', { subject: 'ben' })],
    ['"wait"', () => client.deletions.wait('id', { wait: '1s' })],
    ['"from" is an invalid Date', () => client.read('t', { from: new Date('soon') })],
    ['"retention" is of the type Map', () => client.topics.put('t', { retention: new Map([['maxMessages', 1]]) })],
    ['signal', () => client.publish('t', 'x', { signal: controller })],
    ['signal', () => client.publishBatch([{ topic: 't', data: 'x', signal: controller.signal }])],
    ['"from"', () => collect(client.export('t', { from: 'latest' }))],
    ['function', () => client.onStateChange('closed')],
    ['"token"', () => client.renew({ token: 'x' })],
    ['timeoutMs', () => client.close({ timeoutMs: '5s' })],
  ];
  for (const [named, call] of calls) {
    expect(await errorOf(call), `${call}`).toMatchObject({
      code: 'invalid_request',
      message: expect.stringContaining(named),
    });
  }
  expect(texts((await client.read('t')).messages)).toEqual(['kept']);
});

test('segment and unsegment can be given to map', () => {
  expect(['a.b', 7].map(segment).map(unsegment)).toEqual(['a.b', '7']);
});
