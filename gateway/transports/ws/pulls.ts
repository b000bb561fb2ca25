/**
 * One socket's pulls from groups.
 *
 * Invariant: every pull is answered, even a cancelled one, so the client knows of every lease that it holds. When the
 * socket closes, the acks and nacks that it sent are applied first, and then its remaining leases are abandoned.
 */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { ServerFrame, startFrame } from '../../../sdk/protocol/frames.js';
import type { Caller } from '../../core/api/caller.js';
import type { Taken } from '../../core/groups/holdings.js';
import { PULL_FIELDS } from '../../core/groups/schemas.js';
import { Worker } from '../../core/groups/worker.js';
import { checkBody } from '../../core/operations/schema-check.js';
import { Strict } from '../../core/operations/schemas.js';
import { Type } from '../../core/operations/typebox.js';
import { writeMessage } from './pages.js';
import type { Peer } from './peer.js';
import { MAX_OPEN_REQUESTS } from './requests.js';

const PullBody = Strict({ group: Type.String(), ...PULL_FIELDS });
const DELIVERY_OVERHEAD_BYTES = 96;

export class Pulls {
  readonly #peer: Peer;
  /** The socket's identity as a worker. The first pull creates it. */
  #worker: Worker | undefined;
  readonly #running = new Map<number, { interrupt: AbortController; done: Promise<void> }>();

  constructor(peer: Peer) {
    this.#peer = peer;
  }

  has(id: number): boolean {
    return this.#running.has(id);
  }

  pull(id: number, body: unknown): void {
    const { core, outlet } = this.#peer;
    const { group, ...options } = checkBody(PullBody, body);
    if (this.#running.size >= MAX_OPEN_REQUESTS) {
      const message = `A connection has at most ${MAX_OPEN_REQUESTS} pulls open. Wait for an answer first.`;
      throw new TopicmuxError('rate_limited', message);
    }
    const interrupt = new AbortController();
    this.#worker ??= new Worker(core);
    const run = async (): Promise<void> => {
      while (outlet.congested) await outlet.room();
      const request = { ...options, worker: this.#worker, signal: interrupt.signal };
      const deliveries = await core.groups.pull(this.#peer.caller, group, request);
      outlet.send(deliveriesFrame(id, deliveries));
    };
    const done = run()
      .catch((thrown) => {
        const error = this.#peer.explain(thrown, 'groups.pull');
        if (error) outlet.sendJson(ServerFrame.Failure, id, error);
      })
      .then(() => void this.#running.delete(id));
    this.#running.set(id, { interrupt, done });
  }

  cancel(id: number): void {
    this.#running.get(id)?.interrupt.abort();
  }

  /** Ends each waiting pull with an empty answer. */
  interrupt(): void {
    for (const { interrupt } of this.#running.values()) interrupt.abort();
  }

  pinged(): void {
    this.#worker?.heardFrom();
  }

  /** A socket that holds a lease is not dropped for silence: its process may be busy, for as long as `ackWait`. */
  async holdsLeases(): Promise<boolean> {
    return this.#worker?.holdsAny() ?? false;
  }

  /** Call it once the socket has closed. A shutdown or an ended credential is not counted against any message. */
  async close(settled: Promise<void>): Promise<void> {
    const { core, caller } = this.#peer;
    const faultless = core.draining.aborted || !isValid(caller);
    await Promise.all([settled, ...Array.from(this.#running.values(), ({ done }) => done)]);
    if (this.#worker) await core.groups.abandon(this.#worker, faultless);
  }
}

function isValid(caller: Caller): boolean {
  try {
    caller.assertValid();
    return true;
  } catch {
    return false;
  }
}

function deliveriesFrame(id: number, { group, messages, handles, attempts, tenants = [] }: Taken): Uint8Array {
  const bytes = messages.reduce((sum, { recordBytes }) => sum + recordBytes + DELIVERY_OVERHEAD_BYTES, 32);
  const writer = startFrame(ServerFrame.Deliveries, id, bytes).number(group.spec.ackWaitMs).number(messages.length);
  for (let index = 0; index < messages.length; index++) {
    writeMessage(writer, messages[index]);
    writer.text(handles[index]).number(attempts[index]);
  }
  for (const tenant of tenants) writer.text(tenant);
  return writer.view();
}
