/**
 * The workloads, in the order that they run against one server and its growing data.
 *
 * `run(context)` resolves with the figures that `rows` names. It may add `acknowledged`, the messages that it stored,
 * and `note`. It is killed after `capSeconds`. `before(server)` runs in the process that owns the server. The later
 * workloads cannot run once an `essential` one has failed, and `needs` names those that a workload depends on.
 */
import { remove } from './delete.js';
import { fanOut } from './fan-out.js';
import { fixedRate, oneInFlight } from './latency.js';
import { create, native, publish, start } from './publish.js';
import { group, history, replay } from './read.js';
import { restart, stored } from './restart.js';

export const WORKLOADS = [
  ...[start, create, oneInFlight, fixedRate, publish, restart, history, stored],
  ...[replay, group, remove, fanOut, native],
];
