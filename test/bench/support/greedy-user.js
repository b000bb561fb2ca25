/** A thread that floods, stalls and filters as hard as one token can. It never heeds Retry-After. */
import { connect as dial } from 'node:net';
import { parentPort, workerData } from 'node:worker_threads';
import { connect } from 'topicmux/sdk';
import { flood, PAYLOAD } from './load.js';

const STALLED_STREAMS = 40;
const FILTERED_READS = 20;
/** On a list of a hundred numbers, this runs until the limit on a filter's steps stops it. */
const COSTLY_FILTER = 'data.all(a, data.all(b, data.all(c, a + b + c >= 0)))';

const { url, token, floods, filters } = workerData;
const client = await connect({ url, token });
const startMs = performance.now();
const counts = { offered: 0, stored: 0 };
let stopped = false;
const stop = () => stopped || !floods;

const { hostname, port } = new URL(url);
for (let index = 0; index < STALLED_STREAMS; index++) {
  const path = `/v1/topics/greedy.large/messages?from=earliest&token=${token}`;
  const socket = dial(Number(port), hostname).on('error', () => {});
  socket.pause().write(`GET ${path} HTTP/1.1\r\nHost: bench\r\nAccept: text/event-stream\r\n\r\n`);
}

const reads = Array.from({ length: filters ? FILTERED_READS : 0 }, (_, index) =>
  client.subscribe(index % 2 ? 'greedy.lists' : 'room', { from: 'earliest', filter: COSTLY_FILTER }),
);
// Otherwise the flood could keep the filters from ever starting.
await reads[0]?.ready;

flood({ inFlight: 16_384, stop }, async (index) => {
  counts.offered++;
  await client.publish(`greedy.s.${index % 1000}`, PAYLOAD);
  counts.stored++;
});
for (const [prefix, size] of [
  ['greedy.h', 500],
  ['greedy.h', 10_000],
  ['forbidden', 10_000],
]) {
  const messages = Array.from({ length: size }, (_, index) => ({ topic: `${prefix}.${index % 1000}`, data: index }));
  const request = { method: 'POST', headers: { authorization: `Bearer ${token}` }, body: JSON.stringify(messages) };
  flood({ inFlight: 2, stop }, async () => {
    counts.offered += size;
    const response = await fetch(`${url}/v1/messages`, request);
    await response.arrayBuffer();
    if (response.status === 200) counts.stored += size;
  });
}

parentPort.once('message', () => {
  stopped = true;
  const seconds = (performance.now() - startMs) / 1000;
  parentPort.postMessage({ offered: counts.offered / seconds, stored: counts.stored / seconds });
});
parentPort.postMessage('started');
