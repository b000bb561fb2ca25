import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { systemClock } from '../../../../storage/api/clock.js';
import { startTestGateway } from '../../../support/gateway.js';
import { batch, draft, json, number, openGreeted, openRaw } from '../../../support/raw-websocket.js';
import { connectTo, texts } from '../../../support/sdk.js';

test('the worked example in docs/protocol.md is what a gateway really says', async () => {
  const clock = { ...systemClock, now: () => 1_800_000_000_000 };
  const raw = await openRaw(await startTestGateway({ clock, partitions: 1, adminKey: 'example-admin-key' }));
  const page = readFileSync(new URL('../../../../docs/protocol.md', import.meta.url), 'utf8');
  const frames = /## A worked example.*?```text\n(.*?)```/s.exec(page)[1].split(/^(?=[<>])/m);
  expect(frames).toHaveLength(6);
  for (const frame of frames) {
    // Two spaces in a row begin a line's comment.
    const lines = frame.split('\n').map((line) => line.slice(2).split('  ')[0]);
    const hex = lines
      .join('')
      .replace(/'(.*?)'/g, (_, text) => Buffer.from(text).toString('hex'))
      .replaceAll(' ', '');
    if (frame.startsWith('>')) raw.send(Buffer.from(hex, 'hex'));
    else expect((await raw.next()).bytes.toString('hex')).toMatch(new RegExp(`^${hex.replace('…', '.+')}$`));
  }
});

test('a session is told the same results again, and means nothing to another tenant', async () => {
  const gateway = await startTestGateway();
  await gateway.http.put('/v1/tenants/other', {});
  const send = async (tenant) => {
    const raw = await openGreeted(gateway, { session: 'the-very-same-session', tenant });
    raw.send(batch(1, [draft('t', tenant)]));
    return raw.next();
  };
  const first = await send('default');
  expect([first.type, await send('default')]).toEqual(['Acks', first]);
  await send('other');
  for (const tenant of ['default', 'other']) {
    expect(texts((await (await connectTo(gateway, { tenant })).read('t')).messages)).toEqual([tenant]);
  }
});

test('after Retry, later batches are dropped until the client starts again', async () => {
  const gateway = await startTestGateway();
  const raw = await openGreeted(gateway);
  const send = (id, header) => raw.send(batch(id, [draft('t', `${id}`)], header));
  send(1);
  send(2, { confirmed: 0, keepUntil: 1 });
  send(3, { confirmed: 0 });
  expect(await raw.next()).toMatchObject({ type: 'Acks', id: 1 });
  const body = { error: { code: 'outcome_unknown' }, untouched: true };
  expect(await raw.next()).toMatchObject({ type: 'Retry', id: 2, body });
  for (const id of [4, 2, 3, 4]) send(id, { confirmed: 1 });
  for (const id of [2, 3, 4]) expect(await raw.next()).toMatchObject({ type: 'Acks', id });
  expect(texts((await (await connectTo(gateway)).read('t')).messages)).toEqual(['1', '2', '3', '4']);
});

test('a subscription is sent nothing more without credit, and nothing after Cancel', async () => {
  const gateway = await startTestGateway();
  const client = await connectTo(gateway);
  const raw = await openGreeted(gateway);
  const witness = client.subscribe('t');
  const expectNothingAfter = async (payload) => {
    await client.publish('t', payload);
    await witness.next();
    raw.send([3, 0]);
    expect((await raw.next()).type).toBe('Pong');
  };
  raw.send(json(5, 7, { topics: 't', credit: 0 }));
  const first = await raw.next();
  await expectNothingAfter('held back');
  raw.send([6, 7, ...number(first.bytes.length + 10_000)]);
  expect((await raw.next()).bytes.toString()).toContain('held back');
  raw.send([7, 7]);
  raw.send([3, 0]);
  await raw.next();
  await expectNothingAfter('cancelled');
});
