/** A socket that sends whatever it is told to. It builds frames from docs/protocol.md alone, without the SDK's codec. */
import { once } from 'node:events';
import { onTestFinished } from 'vitest';
import { WebSocket } from 'ws';
import { ADMIN_KEY } from './http.js';

const NAMES = ['Welcome', 'Goodbye', 'Pong', 'Acks', 'Retry', 'Refused', 'Page', 'Reply', 'Failure'];
let sessions = 0;

export const number = (value: number): number[] =>
  value < 128 ? [value] : [(value % 128) + 128, ...number(Math.floor(value / 128))];
export const text = (value: string | number[]) => [...number(Buffer.from(value).length), ...Buffer.from(value)];
export const json = (type: number, id: number, body: unknown) =>
  Buffer.concat([Buffer.from([type, ...number(id)]), Buffer.from(JSON.stringify(body))]);
export const hello = (changes = {}) =>
  json(1, 0, { version: 1, credential: ADMIN_KEY, session: `raw-test-session-${sessions++}`, ...changes });

export const draft = (topic: string | number[], payload: string, fields = [0], format = 2) => [
  ...text(topic),
  format,
  ...fields,
  ...text(payload),
];

/** Unless told otherwise it confirms every earlier batch, and its deadline is a minute away. */
export function batch(id: number, drafts: number[][], header = {}) {
  const { flags = 0, confirmed = id - 1, keepUntil = Date.now() + 60_000, count = drafts.length } = header;
  const head = [4, ...number(id), flags, ...number(confirmed), ...number(keepUntil), ...number(count)];
  return Buffer.from([...head, ...drafts.flat()]);
}

function parse(bytes: Buffer) {
  let id = 0;
  let at = 1;
  for (let scale = 1; at === 1 || bytes[at - 1] >= 128; scale *= 128) id += (bytes[at++] % 128) * scale;
  const type = NAMES[bytes[0] - 0x81];
  const rest = bytes.subarray(at);
  return { type, id, bytes, body: ['Pong', 'Acks', 'Page'].includes(type) ? rest : JSON.parse(rest.toString()) };
}

export async function openRaw({ url }: { url: string }, options = {}) {
  const socket = new WebSocket(`${url.replace('http', 'ws')}/v1/ws`, options);
  onTestFinished(() => socket.terminate());
  const frames: ReturnType<typeof parse>[] = [];
  let wake = () => {};
  socket.on('error', () => {});
  socket.on('message', (bytes: Buffer) => {
    frames.push(parse(bytes));
    wake();
  });
  const closed = new Promise<number>((resolve) => socket.once('close', resolve));
  closed.then(() => wake());
  await once(socket, 'open');
  return {
    socket,
    closed,
    send: (frame: Buffer | number[] | string) => socket.send(Array.isArray(frame) ? Buffer.from(frame) : frame),
    /** Undefined once the socket has closed. */
    async next() {
      while (frames.length === 0 && socket.readyState !== socket.CLOSED) {
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      }
      return frames.shift();
    },
  };
}

export async function openGreeted(gateway: { url: string }, changes = {}, options = {}) {
  const raw = await openRaw(gateway, options);
  raw.send(hello(changes));
  const first = await raw.next();
  if (first?.type !== 'Welcome') throw new Error(`Not welcomed: ${JSON.stringify(first?.body)}`);
  return { ...raw, welcome: first.body };
}
