/** Filling the server: its start, its topics, the main load, and the same load from the system's load tool. */
import { flood, PAYLOAD } from '../../support/load.js';
import { IN_FLIGHT, SIDE_TOPICS } from '../plan.js';

const CREATE_SECONDS = 90;
const PUBLISH_SECONDS = 75;
/** Creation is given up after this long if its pace would take it to twice its time. */
const TRIAL_SECONDS = 12;
const TOPICS_PER_REQUEST = 500;

export function after(seconds) {
  const endMs = performance.now() + seconds * 1000;
  return () => performance.now() > endMs;
}

/** The load lets the compilers of the server and the client finish before anything is timed. */
export const start = {
  name: 'start',
  essential: true,
  capSeconds: 90,
  rows: {},
  async run({ client, plan }) {
    await client.setUp?.();
    const options = { count: plan.scaled(100_000), inFlight: IN_FLIGHT, stop: after(2) };
    return { acknowledged: (await flood(options, () => client.publish(SIDE_TOPICS.warm))).count };
  },
};

export const create = {
  name: 'create',
  essential: true,
  capSeconds: CREATE_SECONDS + 20,
  rows: { rate: 'Topics created/s, each with a first message' },
  async run({ client, plan: { topics, topicOf }, patience }) {
    const startMs = performance.now();
    const seconds = () => (performance.now() - startMs) / 1000;
    let created = 0;
    const stop = () => {
      const used = seconds() / patience;
      return used > CREATE_SECONDS || (used > TRIAL_SECONDS && (used / created) * topics > 2 * CREATE_SECONDS);
    };
    const first = async (index) => {
      await client.publish(topicOf(index));
      created++;
    };
    if (client.createTopics) {
      while (created < topics && !stop()) {
        const indexes = Array.from({ length: Math.min(TOPICS_PER_REQUEST, topics - created) }, (_, at) => created + at);
        await client.createTopics(indexes.map(topicOf));
        await Promise.all(indexes.map(first));
      }
    } else {
      await flood({ count: topics, inFlight: IN_FLIGHT, stop }, first);
    }
    if (created === topics) return { rate: topics / seconds(), acknowledged: topics };
    return { missing: `gave out: ${created.toLocaleString('en-US')} topics in ${seconds().toFixed(0)} s` };
  },
};

export const publish = {
  name: 'publish',
  essential: true,
  capSeconds: PUBLISH_SECONDS + 20,
  rows: {
    rate: 'Publishes acknowledged/s',
    cpuMicros: "Server's CPU µs per message",
    clientMicros: "Client's CPU µs per message",
    peakRssMiB: 'Peak RSS MiB',
    openFiles: 'Open files',
    amplification: 'Bytes written per payload byte',
  },
  async run({ client, plan, gauges, patience }) {
    const [cpuBefore, writtenBefore, clientBefore] = [gauges.cpuSeconds(), gauges.writtenBytes(), process.cpuUsage()];
    const options = { count: plan.messages, inFlight: IN_FLIGHT, stop: after(PUBLISH_SECONDS * patience) };
    const { count, rate } = await flood(options, (index) => plan.send(client, index));
    const { user, system } = process.cpuUsage(clientBefore);
    return {
      rate,
      cpuMicros: ((gauges.cpuSeconds() - cpuBefore) / count) * 1e6,
      clientMicros: (user + system) / count,
      peakRssMiB: gauges.peakRssMiB(),
      openFiles: gauges.openFiles(),
      amplification: (gauges.writtenBytes() - writtenBefore) / (count * PAYLOAD.length),
      acknowledged: count,
      note: count < plan.messages ? `Stopped by the time cap at ${count} messages, so it holds less.` : undefined,
    };
  },
};

export const native = {
  name: 'native',
  capSeconds: 120,
  rows: { rate: "Publishes/s from the system's load tool" },
  cannot: (system) => !system.native && '–',
  async run({ system: { native }, client, port, plan: { topics, messages } }) {
    const tool = await native.find();
    await client.clear?.();
    // As in the main load, the topics exist before the clock starts.
    if (!native.oneTopic) await native.rate(tool, { port, topics, messages: topics });
    const rate = await native.rate(tool, { port, topics, messages });
    return { rate, note: `${native.title}${native.oneTopic ? ', to one topic and without keys' : ''}.` };
  },
};
