import { MessageChannel } from 'node:worker_threads';
import { expect, onTestFinished, test } from 'vitest';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { waitFor } from '../../../storage/api/clock.js';
import { Channel } from '../../../storage/store/threads/channel.js';
import { PublishGate } from '../../../storage/store/threads/publish-gate.js';

/** Two channels that are joined, and the first one's end. */
function join(serveNear, serveFar) {
  const { port1, port2 } = new MessageChannel();
  onTestFinished(() => port1.close());
  const [near, far] = [new Channel(port1), new Channel(port2)];
  port1.on('message', near.serve(serveNear(near)));
  port2.on('message', far.serve(serveFar(far)));
  return near;
}

const nothing = () => ({});

test("buffers cross at any depth without their neighbours' bytes, and stay usable for the sender", async () => {
  const channel = join(nothing, () => ({ echo: (value) => value }));
  const frame = Buffer.alloc(2 ** 20, 'abc');
  const value = {
    map: new Map([[1, [{ key: frame.subarray(3, 8000) }]]]),
    numbers: new Float64Array(9).subarray(2, 4),
  };
  const echoed = await channel.call('echo', value);
  expect(echoed).toEqual(value);
  expect([echoed.map.get(1)[0].key.buffer.byteLength, echoed.numbers.buffer.byteLength]).toEqual([7997, 16]);
  expect(frame.length).toBe(2 ** 20);
});

test('a signal ends a wait on the other side, and a call that cannot be sent fails alone', async () => {
  const channel = join(nothing, () => ({ wait: (signal) => waitFor(() => () => {}, signal).then(() => 'ended') }));
  const controller = new AbortController();
  const waiting = channel.call('wait', controller.signal);
  await expect(channel.call('wait', { callback() {} })).rejects.toThrow(/function cannot be sent/);
  controller.abort();
  expect(await waiting).toBe('ended');
  expect(await channel.call('wait', AbortSignal.abort())).toBe('ended');
});

test('no batch overtakes one that failed or was refused for it, and the retries are stored', async () => {
  const stored = [];
  const refusals: Promise<string>[] = [];
  const send = (number: number) => refusals.push(near.publish({ number }).catch(({ code }) => code));
  const store = async ({ number }) => {
    if (refusals.length > 1) return stored.push(number);
    send(2);
    throw new TopicmuxError('unavailable', 'Reopening.');
  };
  const near = new PublishGate((batch) => channel.call('publish', batch));
  let opened: Promise<void>;
  const channel = join(
    () => ({
      publishFailed(error) {
        opened = channel.call('openGate');
        near.shutUntil(error, opened);
        // The first batch's failure is known here, but not yet the second's.
        send(3);
      },
    }),
    (far) => {
      const gate = PublishGate.before(store, (error) => far.notify('publishFailed', error));
      return { publish: gate.publish, openGate: () => gate.open() };
    },
  );
  send(1);
  await refusals[0];
  expect(await Promise.all(refusals)).toEqual(Array(3).fill('unavailable'));
  await opened;
  await Promise.all([1, 2, 3].map((number) => near.publish({ number })));
  expect(stored).toEqual([1, 2, 3]);
});
