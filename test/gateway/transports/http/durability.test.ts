import { expect, onTestFinished, test } from 'vitest';
import { nodeDisk } from '../../../../storage/platform/disk.js';
import { startTestGateway } from '../../../support/gateway.js';
import { connections, EventStream, fill, offsetsOf } from '../../../support/http-clients.js';

const PATH = '/v1/topics/a/messages';

/** The real disk, but that a sync of a file holding `marker` waits until it is released. */
function diskHolding(marker: string) {
  const state = { held: 0, release: () => {} };
  const released = new Promise<void>((resolve) => {
    state.release = resolve;
  });
  const open = (path, mode) => {
    const file = nodeDisk.open(path, mode);
    const [write, sync] = [file.write.bind(file), file.sync.bind(file)];
    let marked = false;
    file.write = (bytes, position) => {
      marked ||= Buffer.from(bytes).includes(marker);
      return write(bytes, position);
    };
    file.sync = async () => {
      if (marked && ++state.held) await released;
      return sync();
    };
    return file;
  };
  return { state, disk: { ...nodeDisk, open } };
}

test('while the sync is held back, nothing is acknowledged, read or delivered', async () => {
  const { disk, state } = diskHolding('not yet durable');
  const { http, url } = await startTestGateway({ disk, partitions: 1 });
  onTestFinished(state.release);
  await fill(http, 'a', 1);
  const streams = await Promise.all([PATH, '/v1/messages?topics=*'].map((path) => EventStream.open(url + path)));
  const settled = [];
  const track = (name, request) => request.finally(() => settled.push(name));
  const poll = track('poll', http.get(`${PATH}?from=1&wait=60s`));
  await connections(http, 3);

  const single = track('single', http.post(PATH, 'not yet durable', { headers: { 'idempotency-key': 'x' } }));
  await expect.poll(() => state.held).toBeGreaterThan(0);
  const repeat = track('repeat', http.post(PATH, 'again', { headers: { 'idempotency-key': 'x' } }));
  const batch = track('batch', http.post('/v1/messages', [{ topic: 'new', data: 1 }]));
  // Each of these round trips also gives a wrong answer time to arrive.
  for (let round = 0; round < 10; round++) {
    for (const path of [PATH, `${PATH}?last=5`, '/v1/messages?topics=**', '/v1/messages?topics=**&lastPerTopic=1']) {
      expect(offsetsOf((await http.get(path)).body.messages)).toEqual([0]);
    }
  }
  expect((await http.get('/v1/export?topics=**')).text.split('\n')).toHaveLength(2);
  expect([settled, ...streams.map(({ messages }) => messages)]).toEqual([[], [], []]);

  state.release();
  expect((await single).body).toMatchObject({ offset: 1, duplicate: false });
  expect((await repeat).body).toMatchObject({ offset: 1, duplicate: true });
  expect((await batch).status).toBe(200);
  expect(offsetsOf((await poll).body.messages)).toEqual([1]);
  for (const stream of streams) expect((await stream.received(1))[0].data).toBe('not yet durable');
});

test.each([
  ['partition-00', (http) => http.post(PATH, 'x')],
  ['control', (http) => http.put('/v1/tenants/acme', {})],
])('after a failed sync in %s the gateway is alive and serves reads, but is not ready', async (folder, write) => {
  let failing = false;
  const open = (path, mode) => {
    const file = nodeDisk.open(path, mode);
    const sync = file.sync.bind(file);
    const fails = () => failing && path.includes(`/${folder}/`) && path.endsWith('.log');
    file.sync = () => (fails() ? Promise.reject(Object.assign(new Error('EIO'), { code: 'EIO' })) : sync());
    return file;
  };
  const gateway = await startTestGateway({ disk: { ...nodeDisk, open }, partitions: 1, logLevel: 'silent' });
  const { http } = gateway;
  await fill(http, 'a', 1);
  failing = true;
  expect((await write(http)).status).toBe(503);
  failing = false;
  const { status, body } = await http.get('/readyz');
  expect([status, body.error?.message]).toEqual([503, expect.stringContaining('failed a sync')]);
  expect((await http.get('/healthz')).status).toBe(200);
  await expect.poll(async () => (await http.get(PATH)).body.messages?.length).toBe(1);
  // A known caller reads without the control partition, which may still be reopening.
  await expect.poll(async () => (await http.get('/v1/stats')).body.ready).toBe(false);
  await gateway.restart();
  expect((await http.get('/readyz')).status).toBe(200);
});

test('a shutdown waits for a publish that it has accepted', async () => {
  const { disk, state } = diskHolding('accepted');
  const gateway = await startTestGateway({ disk, drainTimeout: '1h' });
  onTestFinished(state.release);
  const publishing = gateway.http.post(PATH, 'accepted');
  await expect.poll(() => state.held).toBeGreaterThan(0);
  const restarted = gateway.restart();
  await expect.poll(() => gateway.http.get('/readyz').then(({ status }) => status, String)).not.toBe(200);
  state.release();
  expect((await publishing).status).toBe(201);
  await restarted;
  expect((await gateway.http.get(PATH)).body.messages).toMatchObject([{ data: 'accepted' }]);
});
