/** A thread that publishes far past its tenant's quota: through the SDK, and over HTTP without heeding Retry-After. */
import { parentPort, workerData } from 'node:worker_threads';
import { connect } from 'topicmux/sdk';
import { flood, PAYLOAD } from './load.js';

const BATCH = 500;
const { url, key } = workerData;
const client = await connect({ url, key });
const body = JSON.stringify(
  Array.from({ length: BATCH }, (_, index) => ({ topic: `h.${index}`, data: 'x'.repeat(254) })),
);
const startMs = performance.now();
let offered = 0;
let stored = 0;
let stopped = false;
const stop = () => stopped;

flood({ inFlight: 16_384, stop }, async (index) => {
  offered++;
  await client.publish(`s.${index % 1000}`, PAYLOAD);
  stored++;
});
flood({ inFlight: 2, stop }, async () => {
  offered += BATCH;
  const response = await fetch(`${url}/v1/messages`, {
    method: 'POST',
    headers: { authorization: `Bearer ${key}` },
    body,
  });
  await response.arrayBuffer();
  if (response.ok) stored += BATCH;
});

parentPort.once('message', () => {
  stopped = true;
  const seconds = (performance.now() - startMs) / 1000;
  parentPort.postMessage({ offered: offered / seconds, stored: stored / seconds });
});
parentPort.postMessage('started');
