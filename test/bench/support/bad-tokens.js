/** A thread that sends tokens which the gateway must refuse, on many connections, until it is told to stop. */
import { get } from 'node:http';
import { parentPort, workerData } from 'node:worker_threads';
import { check, flood } from './load.js';

const { url, tokens } = workerData;
const startMs = performance.now();
let refused = 0;
let stopped = false;

flood({ inFlight: 128, stop: () => stopped }, async (index) => {
  const headers = { authorization: `Bearer ${tokens[index % tokens.length]}` };
  const response = await new Promise((resolve, reject) =>
    get(`${url}/v1/topics`, { headers }, resolve).on('error', reject),
  );
  check('The status of a bad token', response.resume().statusCode, 401);
  refused++;
});
parentPort.once('message', () => {
  stopped = true;
  parentPort.postMessage((1000 * refused) / (performance.now() - startMs));
});
parentPort.postMessage('started');
