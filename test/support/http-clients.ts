/** Clients for what `fetch` cannot do: follow an event stream, stall, and send bytes that are not HTTP. */
import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { connect } from 'node:net';
import { expect, onTestFinished } from 'vitest';
import { ADMIN_KEY } from './http.js';

export const range = (length: number, start = 0) => Array.from({ length }, (_, index) => start + index);
export const offsetsOf = (messages) => messages.map((message) => message.offset);
export const failure = ({ status, body }) => [status, body.error?.code];

/** Publishes a batch that must succeed. */
export async function publishAll(http, messages) {
  const answer = await http.post('/v1/messages', messages);
  expect(answer.status, answer.text.slice(0, 500)).toBe(200);
  return answer.body.results;
}

/** Publishes `count` messages whose data is `{ n }`. */
export function fill(http, topic: string, count: number, start = 0) {
  return publishAll(
    http,
    range(count, start).map((n) => ({ topic, data: { n } })),
  );
}

/** Follows a read's cursors to the end. */
export async function readAll(http, path: string, from?: string) {
  const messages = [];
  for (let cursor = from; ; ) {
    const { status, body, text } = await http.get(cursor ? `${path}&cursor=${cursor}` : path);
    expect(status, text.slice(0, 500)).toBe(200);
    messages.push(...body.messages);
    cursor = body.cursor;
    if (body.upToDate) return { messages, cursor };
  }
}

/** Each topic's offsets, in the order in which they came. */
export function byTopic(messages) {
  const topics: Record<string, number[]> = {};
  for (const { topic, offset } of messages) {
    topics[topic] ??= [];
    topics[topic].push(offset);
  }
  return topics;
}

export async function createTenant(http, tenant: string, config = {}) {
  expect((await http.put(`/v1/tenants/${tenant}`, config)).status).toBe(201);
  return http.as(ADMIN_KEY, tenant);
}

export async function mintToken(http, grants, subject = 'ana') {
  return (await http.post('/v1/tokens', { subject, ttl: '1h', grants })).body.token as string;
}

/** Waits until the gateway has this many streams and long-polls open, or until a tenant's own credentials have. */
export function connections(http, count: number, tenant?: string) {
  if (tenant === undefined) return expect.poll(async () => (await http.get('/v1/stats')).body.connections).toBe(count);
  return expect.poll(async () => (await http.get(`/v1/tenants/${tenant}`)).body.usage.connections).toBe(count);
}

export class EventStream {
  readonly events = [];
  readonly messages = [];
  comments = 0;
  lastEventId: string | undefined;
  closed = false;

  constructor(readonly response: IncomingMessage) {
    response.on('error', () => {});
    response.on('close', () => {
      this.closed = true;
    });
  }

  /** Resolves at the response's head. A stalled stream reads nothing more until `start` is called. */
  static async open(url: string, { headers = {}, key = ADMIN_KEY as string | null, stalled = false } = {}) {
    const authorization = key ? { authorization: `Bearer ${key}` } : {};
    const request = get(url, { agent: false, headers: { accept: 'text/event-stream', ...authorization, ...headers } });
    onTestFinished(() => void request.destroy());
    const [response] = await once(request, 'response');
    request.on('error', () => {});
    const stream = new EventStream(response);
    if (!stalled) stream.start();
    return stream;
  }

  get names() {
    return this.events.map(({ event }) => event);
  }

  start() {
    let rest = '';
    this.response.setEncoding('utf8').on('data', (chunk) => {
      const blocks = (rest + chunk).split('\n\n');
      rest = blocks.pop();
      for (const block of blocks) this.#take(block);
    });
  }

  /** Waits for the first event of that name. */
  async event(name: string) {
    await expect.poll(() => this.names).toContain(name);
    return this.events.find(({ event }) => event === name);
  }

  async received(count: number) {
    await expect.poll(() => this.messages.length, { timeout: 100_000 }).toBeGreaterThanOrEqual(count);
    return this.messages;
  }

  close() {
    this.response.destroy();
  }

  #take(block: string) {
    const fields: Record<string, string> = {};
    for (const line of block.split(/\r\n|\r|\n/)) {
      if (line.startsWith(':')) this.comments++;
      else fields[line.slice(0, line.indexOf(':'))] = line.slice(line.indexOf(':') + 2);
    }
    this.lastEventId = fields.id ?? this.lastEventId;
    if (fields.data === undefined) return;
    const data = JSON.parse(fields.data);
    this.events.push({ event: fields.event ?? 'message', id: fields.id, data, text: fields.data });
    if (!fields.event) this.messages.push(data);
  }
}

/** A plain socket to the gateway, which collects what comes back. */
export async function rawSocket(url: string) {
  const socket = connect(Number(new URL(url).port), '127.0.0.1');
  onTestFinished(() => void socket.destroy());
  const seen = { socket, text: '', closed: false };
  socket.on('error', () => {});
  socket.on('data', (chunk) => {
    seen.text += chunk;
  });
  socket.on('close', () => {
    seen.closed = true;
  });
  await once(socket, 'connect');
  return seen;
}

export function requestHead(line: string, ...headers: string[]) {
  return [`${line} HTTP/1.1`, 'host: test', `authorization: Bearer ${ADMIN_KEY}`, ...headers, '', ''].join('\r\n');
}
