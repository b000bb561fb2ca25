import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { Socket } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { startTestGateway } from '../../../support/gateway.js';
import { batch, draft, openGreeted } from '../../../support/raw-websocket.js';
import { range } from '../../../support/sdk.js';

const KIB = 1024;
/** The most that Node takes from a socket at once. The read that passes the limit is the turn's last. */
const READ_BYTES = 64 * KIB;

/** How many bytes the gateway takes from its sockets in each turn of the event loop, from now on. */
function countBytesByTurn({ url }: { url: string }) {
  const turns = [0];
  const watch = ({ socket }: { socket: Socket }) => {
    if (socket.localPort !== Number(new URL(url).port)) return;
    // Unlike `on`, this does not set the socket flowing.
    socket.prependListener('data', (chunk) => {
      turns[turns.length - 1] += chunk.length;
    });
  };
  const nextTurn = () => {
    if (turns.at(-1) > 0) turns.push(0);
    immediate = setImmediate(nextTurn);
  };
  let immediate = setImmediate(nextTurn);
  subscribe('net.server.socket', watch);
  onTestFinished(() => {
    clearImmediate(immediate);
    unsubscribe('net.server.socket', watch);
  });
  return turns;
}

test.each([
  ['large', 4, 1000 * KIB],
  ['small', 32, 60 * KIB],
])('a socket that sends %s frames is read 128 KiB in a turn, and all are stored', async (_size, frames, bytes) => {
  const gateway = await startTestGateway();
  const turns = countBytesByTurn(gateway);
  const raw = await openGreeted(gateway);
  const drafts = [draft('t', 'x'.repeat(bytes))];
  for (const index of range(frames)) raw.send(batch(index + 1, drafts, { confirmed: 0 }));
  for (const index of range(frames)) expect(await raw.next()).toMatchObject({ type: 'Acks', id: index + 1 });
  expect(turns.reduce((sum, each) => sum + each)).toBeGreaterThan(frames * bytes);
  expect(Math.max(...turns)).toBeLessThan(128 * KIB + READ_BYTES);
  expect((await gateway.http.get('/v1/topics/t')).body.messages).toBe(frames);
});
