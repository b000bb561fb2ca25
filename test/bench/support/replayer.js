/** A thread that reads topics from their start as fast as it can, and ends. */
import { workerData } from 'node:worker_threads';
import { connect } from 'topicmux/sdk';

const { url, key, topics } = workerData;
const client = await connect({ url, key });
const startMs = performance.now();
let count = 0;
for (let page = {}; !page.upToDate; count += page.messages.length) {
  page = await client.read(topics, { cursor: page.cursor, limit: 2000 });
}
console.log(`Replayed ${count} messages at ${Math.round(count / ((performance.now() - startMs) / 1000))}/s.`);
await client.close();
