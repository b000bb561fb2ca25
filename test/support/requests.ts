import { expect, onTestFinished } from 'vitest';
import { connect } from '../../sdk/index.js';
import type { Http } from './http.js';

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** `200`, or for a failure `404 topic_not_found`. */
export async function outcome(request) {
  const { status, body } = await request;
  return body?.error ? `${status} ${body.error.code}` : String(status);
}

/** The body of a request that must succeed. */
export async function ok(request) {
  const { status, body, text } = await request;
  expect(status, text).toBeLessThan(207);
  return body;
}

export async function publish(http: Http, messages: object[]) {
  return (await ok(http.post('/v1/messages', messages))).results;
}

/** Every message of these topics, byte for byte, in the order of topic and offset. */
export async function readAll(http: Http, topics = '**') {
  const messages = [];
  for (let from = ''; ; ) {
    const page = await ok(
      http.get(`/v1/messages?topics=${encodeURIComponent(topics)}&encoding=base64&limit=10000${from}`),
    );
    messages.push(...page.messages.map(({ cursor: _, ...message }) => message));
    if (page.upToDate) return messages.sort((a, b) => a.topic.localeCompare(b.topic) || a.offset - b.offset);
    from = `&cursor=${page.cursor}`;
  }
}

export async function offsetsOf(http: Http, topic: string) {
  return (await readAll(http, topic)).map(({ offset }) => offset);
}

/** Follows `next` to the end, and returns the items and every answer's text. */
export async function listAll(http: Http, path: string, field: string) {
  const items = [];
  const pages = [];
  for (let after = ''; ; ) {
    const page = await ok(http.get(path + after));
    items.push(...page[field]);
    pages.push(JSON.stringify(page));
    if (page.next === null) return { items, pages };
    after = `${path.includes('?') ? '&' : '?'}after=${encodeURIComponent(page.next)}`;
  }
}

export async function topicNames(http: Http, query = '') {
  return (await listAll(http, `/v1/topics${query}`, 'topics')).items.map(({ topic }) => topic);
}

export async function erased(http: Http, id: string) {
  const receipt = await ok(http.get(`/v1/deletions/${id}?wait=60s`));
  expect(receipt.state).toBe('erased');
  return receipt;
}

/** Makes a key, and a client that sends it. */
export async function makeKey(admin: Http, tenant: string, grants?: object) {
  const { id, key } = await ok(admin.post(`/v1/tenants/${tenant}/keys`, { grants }));
  return { id, key, http: admin.as(key) };
}

/** Makes a tenant, and a key for all of it. */
export async function makeTenant(admin: Http, tenant: string, settings = {}) {
  await ok(admin.put(`/v1/tenants/${tenant}`, settings));
  return makeKey(admin, tenant);
}

export async function makeToken(http: Http, subject: string, grants: object, ttl = '1h') {
  return (await ok(http.post('/v1/tokens', { subject, ttl, grants }))).token;
}

export async function connectClient(url: string, options: object) {
  const client = await connect({ url, ...options });
  onTestFinished(() => client.close({ timeoutMs: 1 }));
  return client;
}

/** Opens an event stream, and resolves once it is ready. `ended` gives all its text when the gateway closes it. */
export async function openStream(url: string, path: string, key: string, more = {}) {
  const closing = new AbortController();
  onTestFinished(() => closing.abort());
  const headers = { authorization: `Bearer ${key}`, accept: 'text/event-stream', ...more };
  const response = await fetch(url + path, { headers, signal: closing.signal });
  expect(response.status).toBe(200);
  let text = '';
  const read = async () => {
    for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) text += chunk;
  };
  const ended = read().then(
    () => text,
    () => text,
  );
  await expect.poll(() => text).toContain('event: ready');
  return { ended, text: () => text, close: () => closing.abort() };
}

/** The code of the error that ends a subscription. */
export async function endOf(subscription: AsyncIterable<unknown>) {
  try {
    for await (const _ of subscription);
  } catch (error) {
    return error.code;
  }
  return 'no error';
}
