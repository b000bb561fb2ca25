/** The client's process. It runs one workload for each message from its parent, and keeps its connection between them. */
import { gaugesOf } from '../support/process.js';
import { planFor } from './plan.js';
import { SYSTEMS } from './systems/index.js';
import { listening, retry } from './waiting.js';
import { WORKLOADS } from './workloads/index.js';

const [name, topics, scale] = process.argv.slice(2);
const system = SYSTEMS.find((each) => each.name === name);
const plan = planFor(Number(topics), Number(scale));
let client;

function fail(error) {
  console.error(error);
  process.send({
    missing: `failed: ${String(error?.message ?? error)
      .split('\n')[0]
      .slice(0, 80)}`,
  });
}

async function perform({ workload, pid, ...facts }) {
  if (workload === 'disconnect') {
    await client?.close();
    client = undefined;
    return {};
  }
  if (!client) await listening(facts.port);
  client ??= await retry(() => system.connect(facts.port));
  if (workload === 'settle') return (await client.settle?.()) ?? {};
  const context = { ...facts, system, client, plan, gauges: gaugesOf(() => pid) };
  return WORKLOADS.find((each) => each.name === workload).run(context);
}

process.on('message', (job) => perform(job).then((cell) => process.send(cell), fail));
process.on('uncaughtException', fail);
// The parent made this process the leader of a group, which holds only it and its load tools.
process.on('disconnect', () => process.kill(-process.pid, 'SIGKILL'));
process.send({});
