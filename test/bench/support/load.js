/** Loads, and the statistics of what they measure. */
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';

export const PAYLOAD = randomBytes(256);
const LATENCY_SAMPLING = 61;

/** Names `count` topics in one seeded, shuffled order, over and over. */
export function shuffledTopics(count, prefix = 'orders') {
  const order = Uint32Array.from({ length: count }, (_, index) => index);
  for (let index = count - 1, seed = 1; index > 0; index--) {
    seed = (seed * 48271) % 2147483647;
    const other = seed % (index + 1);
    [order[index], order[other]] = [order[other], order[index]];
  }
  // One length for every count, so that the small case sends as many bytes as the large.
  return (index) => `${prefix}.${100_000_000 + order[index % count]}`;
}

/**
 * Calls `send(index)` up to `count` times, or until `stop()` is true, with `inFlight` unanswered at a time.
 * Resolves with how many were answered, the rate, and a sample of the times to their answers.
 */
export function flood({ count = Infinity, inFlight = 16_384, stop = () => false }, send) {
  return new Promise((resolve, reject) => {
    const latencies = [];
    const startMs = performance.now();
    let limit = count;
    let sent = 0;
    let answered = 0;
    const refill = () => {
      if (stop()) limit = sent;
      while (sent < limit && sent - answered < inFlight) {
        const sentMs = sent % LATENCY_SAMPLING === 0 || inFlight < LATENCY_SAMPLING ? performance.now() : 0;
        const timed = () => {
          latencies.push(performance.now() - sentMs);
          done();
        };
        send(sent++).then(sentMs ? timed : done, reject);
      }
      if (answered < limit) return;
      const seconds = (performance.now() - startMs) / 1000;
      resolve({ count: answered, seconds, rate: answered / seconds, ...percentiles(latencies) });
    };
    const done = () => {
      if (++answered === sent || (sent < limit && sent - answered <= inFlight * 0.875)) refill();
    };
    refill();
  });
}

export function publishAll(client, topicOf, options) {
  return flood(options, (index) => client.publish(topicOf(index), PAYLOAD));
}

/** Calls `send` at a fixed rate whether or not earlier calls are answered, for a time or until `stop()` is true. */
export async function steady({ perSecond, seconds = Infinity, stop = () => false }, send) {
  const startMs = performance.now();
  const answers = [];
  while (performance.now() - startMs < seconds * 1000 && !stop()) {
    const sentMs = performance.now();
    while (answers.length < ((sentMs - startMs) / 1000) * perSecond) {
      answers.push(send(answers.length).then(() => performance.now() - sentMs));
    }
    await sleep(1);
  }
  return { count: answers.length, ...percentiles(await Promise.all(answers)) };
}

/** The median time of `rounds` calls, one after another. */
export async function medianMs(rounds, call) {
  const times = [];
  for (let round = 0; round < rounds; round++) times.push(await timeMs(() => call(round)));
  return percentiles(times).p50;
}

export async function timeMs(call) {
  const startMs = performance.now();
  await call();
  return performance.now() - startMs;
}

export function percentiles(values) {
  const sorted = Float64Array.from(values).sort();
  return { p50: sorted[Math.floor(sorted.length * 0.5)], p99: sorted[Math.floor(sorted.length * 0.99)] };
}

/** A benchmark that measured the wrong work must not print a figure. */
export function check(what, found, expected) {
  if (found !== expected) throw new Error(`${what}: expected ${expected}, found ${found}`);
}
