/** A thread of partitions: opens those that it was given, and answers the main thread's calls to them. */
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Clock } from '../../api/clock.js';
import { LostEnd } from '../../api/failures.js';
import type { Rules } from '../../api/rules.js';
import type { StorageScheduler } from '../../api/scheduler.js';
import type { StoreContext } from '../../engine/context.js';
import type { EventSource } from '../../partition/event-stream.js';
import type { LocalPartition } from '../../partition/local-partition.js';
import { PartitionSet } from '../partition-set.js';
import { RuleBook } from '../rule-book.js';
import { Channel } from './channel.js';
import type { ForwardedMethod, MainCalls, OpenFailure, ThreadCalls, ThreadSetup } from './protocol.js';
import { PublishGate } from './publish-gate.js';
import { ThreadSurroundings } from './surroundings.js';

/** Code cannot be sent to a thread, so its entry module brings these. */
export interface ThreadCode extends Pick<Rules, 'compileFilter'> {
  createScheduler(clock: Clock): StorageScheduler;
}

type MainChannel = Channel<MainCalls>;

export async function servePartitions({ compileFilter, createScheduler }: ThreadCode): Promise<void> {
  const setup: ThreadSetup = workerData;
  const port = parentPort as MessagePort;
  const main = new Channel<MainCalls>(port);
  const surroundings = new ThreadSurroundings(setup, main);
  const context = surroundings.createContext(createScheduler);
  const book = new RuleBook();
  for (const change of setup.rules) book.apply(change);
  let set: PartitionSet;
  try {
    set = await PartitionSet.open(context, {
      indexes: setup.indexes,
      rules: {
        reserved: setup.reserved,
        started: surroundings.started,
        compileFilter,
        tenant: (id) => book.tenant(id),
      },
      askForTurn: setup.indexes.length < context.partitions ? (...args) => main.call('askForTurn', ...args) : undefined,
      syncFailed: () => main.notify('syncFailed'),
    });
  } catch (error) {
    return main.notify('failedToOpen', failureOf(error as Error));
  }
  // Until it has a listener, the port keeps what it is sent.
  port.on('message', main.serve(callsTo({ set, book, context, surroundings, main })));
  const { index: _, watch: _watch, publish: _publish, ...forwarded } = set.partitions[0];
  main.notify('opened', Object.keys(forwarded) as ForwardedMethod[]);
}

function failureOf(error: NodeJS.ErrnoException): OpenFailure {
  if (error instanceof LostEnd) return { lostEnd: error.loss };
  if (error instanceof TopicmuxError) return { refusal: error };
  const { name, message, stack, code, syscall } = error;
  return { system: { name, message, stack, code, syscall } };
}

interface Parts {
  set: PartitionSet;
  book: RuleBook;
  context: StoreContext;
  surroundings: ThreadSurroundings;
  main: MainChannel;
}

function callsTo({ set, book, context, surroundings, main }: Parts): ThreadCalls {
  const { usage } = set;
  const partitions: LocalPartition[] = [];
  for (const partition of set.local) partitions[partition.calls.index] = partition;
  const gates = partitions.map(({ calls }) =>
    PublishGate.before(calls.publish, (error) => main.notify('publishFailed', calls.index, error)),
  );
  const streams = new Map<number, EventSource>();
  return {
    forward: (index, method, ...args) => Reflect.apply(partitions[index].calls[method], undefined, args),
    publish: (index, batch) => gates[index].publish(batch),
    openGate: (index) => gates[index].open(),
    ping() {},
    setConditions: (conditions) => surroundings.setConditions(conditions),
    changeRule: (change) => book.apply(change),

    openStream(id, index) {
      const source = partitions[index].watch((event) => main.notify('event', id, event));
      streams.set(id, source);
    },
    want: (id, ...args) => streams.get(id)?.want(...args),
    readingMembers: async (id, ...args) => streams.get(id)?.readingMembers(...args) ?? [],
    closeStream(id) {
      streams.get(id)?.close();
      streams.delete(id);
    },

    yieldRoom: (tenant) => usage.yieldRoom(tenant),
    runTurn: (...args) => usage.runTurn(...args),
    setCeiling: (...args) => usage.setCeiling(...args),

    async close() {
      await set.close();
      await context.jobs.close();
      context.files.close();
    },
  };
}
