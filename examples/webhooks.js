// Delivers every tenant's events to that tenant's webhook, signed as Standard Webhooks specifies, with retries. One
// group and one socket serve all tenants, and each topic's events arrive in order.
//
// Start a gateway with `npm start`, then run `node examples/webhooks.js endpoints.json`, where the file is like this:
//   {"acme": {"url": "https://acme.example/hooks", "secret": "whsec_<32 random bytes in base64>"}}
// An event is a JSON message on a topic under `events.`, such as `events.invoice.paid`. Ctrl-C or SIGTERM stops it.
import { createHash, createHmac } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'topicmux/sdk';

// In your application these come from your database. If customers choose the URLs, send the requests through a proxy
// that cannot reach your own network.
const endpoints = new Map(Object.entries(JSON.parse(readFileSync(process.argv[2] ?? 'endpoints.json', 'utf8'))));
const CONCURRENCY = 64;
const TIMEOUT_MS = 15_000;
const MAX_RETRY_AFTER_SECONDS = 3600;

/** It is the same for every attempt, so that a receiver can drop repeats. */
function idOf({ tenant, topic, generation, offset }) {
  return `msg_${createHash('sha256').update(`${tenant} ${topic} ${generation} ${offset}`).digest('hex').slice(0, 32)}`;
}

/** The payload goes in as text, since parsing it would round large numbers. */
function bodyOf(job) {
  const type = JSON.stringify(job.topic.slice('events.'.length));
  return `{"type":${type},"timestamp":"${new Date(job.timestamp).toISOString()}","data":${job.text()}}`;
}

function signedHeaders(secret, id, body) {
  const timestamp = String(Math.floor(Date.now() / 1000));
  const key = Buffer.from(secret.replace(/^whsec_/, ''), 'base64');
  const signature = createHmac('sha256', key).update(`${id}.${timestamp}.${body}`).digest('base64');
  return { 'webhook-id': id, 'webhook-timestamp': timestamp, 'webhook-signature': `v1,${signature}` };
}

/** Returning acks the job. Throwing, as `fetch` does when it gets no answer, tries it again after the backoff. */
async function deliver(job) {
  const endpoint = endpoints.get(job.tenant);
  if (!endpoint) return;
  try {
    job.json();
  } catch {
    return job.nack({ terminal: true, reason: 'The event is not JSON' });
  }
  const body = bodyOf(job);
  const response = await fetch(endpoint.url, {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...signedHeaders(endpoint.secret, idOf(job), body) },
    body,
    redirect: 'manual',
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  await response.body?.cancel();
  if (response.ok) return;
  // 410 means that the receiver wants no more. Without Retry-After, the group's backoff sets the pause.
  const seconds = Math.min(Number(response.headers.get('retry-after')), MAX_RETRY_AFTER_SECONDS);
  await job.nack({
    reason: `The webhook answered ${response.status}`,
    terminal: response.status === 410,
    delay: seconds > 0 ? Math.ceil(1000 * seconds) : undefined,
  });
}

/** The jobs that are being delivered. */
const running = new Set();

/**
 * Keeps slow webhooks from occupying every handler. A tenant may use a quarter as many handlers as are still free, so
 * its share shrinks as others get busy. A job beyond that goes back to the group, which counts no attempt for it.
 */
async function deliverFairly(job) {
  const own = [...running].filter(({ tenant }) => tenant === job.tenant).length;
  if (own >= (CONCURRENCY - running.size) / 4) {
    // The group hands a released job out again at once, so without a pause this would spin.
    await sleep(250 + 500 * Math.random());
    return job.release();
  }
  running.add(job);
  await deliver(job).finally(() => running.delete(job));
}

const stopping = new AbortController();
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => stopping.abort());

// Only the admin key can define this group. To work on it, a key with `consumeAcrossTenants: ['webhooks']` is enough.
const client = await connect({
  url: process.env.TOPICMUX_URL ?? 'http://127.0.0.1:4884',
  key: process.env.TOPICMUX_KEY ?? readFileSync('data/admin.key', 'utf8').trim(),
});
try {
  // After about a day of failures, an event moves to `webhooks.failed` in its own tenant.
  await client.groups.put('webhooks', {
    tenants: '*',
    topics: ['events.**'],
    backoff: ['1s', '5s', '5m', '30m', '2h', '5h', '10h'],
    maxDeliveries: 9,
    deadLetter: 'webhooks.failed',
  });
  await client.group('webhooks').work(deliverFairly, { concurrency: CONCURRENCY, signal: stopping.signal });
} finally {
  await client.close();
}
