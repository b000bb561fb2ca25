/** Latency far below saturation. Each measures after a round that warms its own path up. */
import { check, flood, percentiles, steady } from '../../support/load.js';
import { SIDE_TOPICS } from '../plan.js';
import { until } from '../waiting.js';

const PER_SECOND = 2000;
const WATCHED_EVERY = 4;

export const oneInFlight = {
  name: 'one-in-flight',
  capSeconds: 20,
  rows: { p50: 'One in flight: acknowledgement p50 ms', p99: 'One in flight: acknowledgement p99 ms' },
  async run({ client, plan }) {
    const count = Math.max(100, plan.scaled(1000));
    const send = (first) => flood({ count, inFlight: 1 }, (index) => client.publish(plan.topicOf(first + index)));
    await send(0);
    const { p50, p99 } = await send(count);
    return { p50, p99, acknowledged: 2 * count };
  },
};

export const fixedRate = {
  name: 'fixed-rate',
  capSeconds: 20,
  rows: {
    p50: 'At 2,000/s: acknowledgement p50 ms',
    p99: 'At 2,000/s: acknowledgement p99 ms',
    deliveryP50: 'At 2,000/s: end to end p50 ms',
    deliveryP99: 'At 2,000/s: end to end p99 ms',
  },
  async run({ system, client, port, plan }) {
    const sentMs = [];
    const delays = [];
    // One topic delivers in order, so the nth to arrive is the nth sent.
    const close = await system.listen(port, SIDE_TOPICS.live, () =>
      delays.push(performance.now() - sentMs[delays.length]),
    );
    const send = (index) => {
      if (index % WATCHED_EVERY !== 0) return client.publish(plan.topicOf(index));
      sentMs.push(performance.now());
      return client.publish(SIDE_TOPICS.live);
    };
    const warm = await steady({ perSecond: PER_SECOND, seconds: 0.5 }, send);
    const warmDeliveries = sentMs.length;
    const { count, p50, p99 } = await steady({ perSecond: PER_SECOND, seconds: Math.min(2, plan.scaled(50)) }, send);
    await until(() => delays.length >= sentMs.length);
    await close();
    check('Messages delivered', delays.length, sentMs.length);
    const delivery = percentiles(delays.slice(warmDeliveries));
    return { p50, p99, deliveryP50: delivery.p50, deliveryP99: delivery.p99, acknowledged: warm.count + count };
  },
};
