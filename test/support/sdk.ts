/** Clients, and a network that can be broken. Call these inside a test: they clean up when it ends. */
import { once } from 'node:events';
import { type AddressInfo, connect as connectTcp, createServer, type Socket } from 'node:net';
import { onTestFinished } from 'vitest';
import { type ConnectOptions, connect, type Message, type Subscription } from '../../sdk/index.js';
import { ADMIN_KEY } from './http.js';

/** Uses the admin key unless it is given another credential. */
export async function connectTo({ url }: { url: string }, options: Partial<ConnectOptions> = {}) {
  const client = await connect({ url, ...(options.token || options.getToken ? {} : { key: ADMIN_KEY }), ...options });
  onTestFinished(() => client.close({ timeoutMs: 0 }));
  return client;
}

export async function take(subscription: Subscription, count: number) {
  const messages: Message[] = [];
  while (messages.length < count) {
    const { done, value } = await subscription.next();
    if (done) throw new Error(`The subscription ended after ${messages.length} of ${count} messages`);
    messages.push(value);
  }
  return messages;
}

export async function collect<T>(items: AsyncIterable<T>) {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

export const texts = (messages: Message[]) => messages.map((message) => message.text());
export const range = (count: number) => Array.from({ length: count }, (_, index) => index);

/** `stored`, or the code that the promise rejected with. */
export const outcomeOf = (promise: Promise<unknown>) =>
  promise.then(
    () => 'stored',
    (error) => error.code,
  );

/** A TCP relay on loopback in front of a gateway. */
export async function startRelay(target: { url: string }) {
  const pairs = new Set<{ near: Socket; far: Socket }>();
  const relay = {
    url: '',
    /** While true, new connections are dropped. */
    refusing: false,
    /** When each connection was attempted. */
    attemptsAtMs: [] as number[],
    bytesToClients: 0,
    /** The gateway still hears the open connections, but its answers go nowhere. */
    loseAnswers() {
      for (const { near, far } of pairs) far.unpipe(near).resume();
    },
    /** The open connections carry nothing either way, and stay open. */
    freeze() {
      for (const { near, far } of pairs) {
        far.unpipe(near).pause();
        near.unpipe(far).pause();
      }
    },
    /** After `freeze`, delivers what was held up. A connection made since then is flowing already. */
    thaw() {
      for (const { near, far } of pairs) near.unpipe(far).pipe(far).unpipe(near).pipe(near);
    },
    cut() {
      for (const { near } of pairs) near.destroy();
    },
  };
  const server = createServer({ noDelay: true }, (near) => {
    relay.attemptsAtMs.push(performance.now());
    if (relay.refusing) return void near.destroy();
    const pair = {
      near,
      far: connectTcp({ port: Number(new URL(target.url).port), host: '127.0.0.1', noDelay: true }),
    };
    pairs.add(pair);
    near.pipe(pair.far).pipe(near);
    pair.far.on('data', (chunk) => {
      relay.bytesToClients += chunk.length;
    });
    pair.far.on('error', () => near.destroy());
    near.on('error', () => {});
    near.on('close', () => {
      pair.far.destroy();
      pairs.delete(pair);
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    relay.cut();
  });
  relay.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return relay;
}
