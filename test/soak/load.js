/**
 * The soak's mixed load. Every name, socket, key and tenant is used once and then let go, so whatever the gateway
 * keeps of one is a leak. Each activity checks its answers, and throws if one is wrong.
 */
import assert from 'node:assert/strict';
import { connect } from '../../dist/sdk/index.js';

const PAYLOAD = 'x'.repeat(200);
const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));

async function take(subscription, count) {
  const messages = [];
  for await (const message of subscription) if (messages.push(message) === count) break;
  return messages;
}

async function countAll(client, topics, cursor) {
  const page = await client.read(topics, { cursor });
  return page.messages.length + (page.upToDate ? 0 : await countAll(client, topics, page.cursor));
}

/** Resolves with the activities, each `[name, pauseMs, step]`, and with what closes their connection. */
export async function prepareLoad(url, key) {
  const admin = await connect({ url, key });
  await admin.policies.put('feed.*', { retention: { maxAge: '30s' } });
  await admin.policies.put('visit.*', { idleTtl: '10s' });
  await admin.topics.put('state', { compact: true });
  await admin.topics.put('wall', { retention: { maxMessages: 200 } });
  const http = (path, init = {}) =>
    fetch(url + path, { ...init, headers: { authorization: `Bearer ${key}`, ...init.headers } });
  const live = admin.subscribe('feed.*');
  await live.ready;

  async function feeds(round) {
    const arriving = times(50, () => live.next());
    await times(50, (index) => admin.publish(`feed.${index}`, PAYLOAD, { id: `${round}` }));
    for (const { value } of await arriving) assert.equal(value.offset, round);
  }

  async function rooms(round) {
    await times(60, (index) => admin.publish(`room.${round}.${index % 30}`, PAYLOAD));
    await times(20, (index) => admin.publish(`visit.${round}-${index}`, PAYLOAD));
    assert.equal(await countAll(admin, `room.${round}.*`), 60);
    await admin.topics.delete(`room.${round}.0`);
    await admin.topics.deleteMatching(`room.${round}.**`);
    assert.equal(await countAll(admin, `room.${round}.*`), 0);
  }

  async function sockets(round) {
    const topic = `visit.socket-${round}`;
    const grants = { publish: [topic], subscribe: [topic] };
    const { token } = await admin.tokens.create({ subject: `user-${round}`, ttl: '1m', grants });
    const client = await connect({ url, token });
    const subscription = client.subscribe(topic, { filter: `offset >= 0 && topic == "${topic}"` });
    await subscription.ready;
    await times(3, () => client.publish(topic, PAYLOAD));
    assert.equal((await take(subscription, 3))[2].offset, 2);
    // This one is left open for the socket's end to clear up.
    await client.subscribe(topic).ready;
    await client.close();
  }

  async function streams(round) {
    const path = `/v1/topics/visit.stream-${round}/messages`;
    const stream = await http(path, { headers: { accept: 'text/event-stream' } });
    const poll = http(`${path}?wait=30s`).then((answer) => answer.json());
    assert.equal((await (await http(path, { method: 'POST', body: 'hello' })).json()).offset, 0);
    assert.equal((await poll).messages.length, 1);
    await stream.body.cancel();
  }

  async function keys(round) {
    await times(10, (index) => admin.publish('state', PAYLOAD, { key: `key-${(round + index) % 40}` }));
    await times(10, (index) => admin.publish('wall', PAYLOAD, { key: `author-${round}-${index % 2}` }));
    await admin.messages.deleteMatching('wall', { key: `author-${round}-0` });
    assert.equal((await admin.read('wall', { last: 1 })).messages[0].key, `author-${round}-1`);
  }

  async function tenants(round) {
    const tenant = `tenant-${round}`;
    await admin.tenants.put(tenant);
    const client = await connect({ url, key: (await admin.keys.create(tenant)).key });
    await times(20, (index) => client.publish(`orders.${index}`, PAYLOAD));
    await client.close();
    await admin.deletions.wait((await admin.tenants.delete(tenant)).id);
  }

  return {
    activities: [
      ['feeds', 1000, feeds],
      ['rooms', 1500, rooms],
      ['sockets', 400, sockets],
      ['streams', 1000, streams],
      ['keys', 2000, keys],
      ['tenants', 1000, tenants],
    ],
    close: () => admin.close(),
  };
}
