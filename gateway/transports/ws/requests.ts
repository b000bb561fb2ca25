/**
 * One socket's reads and operations.
 *
 * Invariant: each gets one answer unless the client cancels it, or the socket closes before it had any effect. None
 * goes on waiting under a credential that has been replaced.
 */
import { formatCursor } from '../../../sdk/protocol/cursor.js';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { ServerFrame } from '../../../sdk/protocol/frames.js';
import { parseDuration } from '../../codec/units.js';
import type { Feed, PageRequest, Reading } from '../../core/api/messaging.js';
import { invokeOperation, isListing } from '../../core/operations/run.js';
import { checkBody } from '../../core/operations/schema-check.js';
import { Permits } from '../../scheduling/permits.js';
import { ReadBody, RequestBody, topicsOf } from './bodies.js';
import { sendPage } from './pages.js';
import type { Peer } from './peer.js';

export const MAX_OPEN_REQUESTS = 1024;

interface Running {
  /** Aborting it ends the wait that the request is in now. */
  interrupt: AbortController;
  cancelled: boolean;
  done?: Promise<void>;
  /** For a read that waits. */
  feed?: Pick<Feed, 'reading'>;
}

export class SocketRequests {
  readonly #peer: Peer;
  readonly #running = new Map<number, Running>();
  #permits: Permits | undefined;

  constructor(peer: Peer) {
    this.#peer = peer;
  }

  has(id: number): boolean {
    return this.#running.has(id);
  }

  readings(): Reading[] {
    return [...this.#running.values()].flatMap(({ feed }) => feed?.reading ?? []);
  }

  read(id: number, body: unknown): void {
    const { topics, wait, ...rest } = checkBody(ReadBody, body);
    const waitMs = wait === undefined ? undefined : parseDuration(wait, 'wait');
    this.#run(id, 'messages.read', (running) => {
      const onOpen = (feed: Running['feed']): void => {
        if (waitMs) running.feed = feed;
      };
      const read = (): Promise<void> => this.#read(id, running, { ...rest, topics: topicsOf(topics), waitMs, onOpen });
      return waitMs ? read() : this.#paced(read);
    });
  }

  invoke(id: number, body: unknown): void {
    const { operation: name, ...input } = checkBody(RequestBody, body);
    const { operations, scheduler } = this.#peer.core;
    const operation = operations.find((each) => each.name === name);
    if (!operation) throw new TopicmuxError('not_found', `This gateway has no operation named ${quote(name)}.`);
    const work = async (signal: AbortSignal): Promise<unknown> => {
      const { caller, id: connection } = this.#peer;
      const result = await invokeOperation(operation, { ...input, caller, connection, signal }, scheduler);
      return this.#peer.trace(name).explainResults(result.body);
    };
    if (!isListing(operation)) {
      this.reply(id, name, work);
      return;
    }
    const { outlet, closing } = this.#peer;
    this.#run(id, name, (running) =>
      this.#paced(async () => {
        while (outlet.congested) await outlet.room();
        if (!running.cancelled && !closing.aborted) await this.#answer(id, running, work);
      }),
    );
  }

  /** Answers with the JSON that `work` gives. */
  reply(id: number, operation: string, work: (signal: AbortSignal) => Promise<unknown>): void {
    this.#run(id, operation, (running) => this.#answer(id, running, work));
  }

  cancel(id: number): void {
    const running = this.#running.get(id);
    if (!running) return;
    running.cancelled = true;
    running.interrupt.abort();
  }

  /** An operation that was waiting answers with what it has. A read starts again, under the present credential. */
  interrupt(): void {
    for (const running of this.#running.values()) running.interrupt.abort();
  }

  async idle(): Promise<void> {
    await Promise.all(Array.from(this.#running.values(), (running) => running.done));
  }

  /** Limits how many large answers are made at once. Otherwise a stalled socket could queue any amount of them. */
  #paced(work: () => Promise<void>): Promise<void> {
    this.#permits ??= new Permits();
    return this.#permits.run(this.#peer.caller, work);
  }

  async #answer(id: number, running: Running, work: (signal: AbortSignal) => Promise<unknown>): Promise<void> {
    const body = await work(running.interrupt.signal);
    if (!running.cancelled) this.#peer.outlet.sendJson(ServerFrame.Reply, id, body);
  }

  #run(id: number, operation: string, work: (running: Running) => Promise<void>): void {
    if (this.#running.size >= MAX_OPEN_REQUESTS) {
      const message = `A connection has at most ${MAX_OPEN_REQUESTS} requests open. Wait for an answer first.`;
      throw new TopicmuxError('rate_limited', message);
    }
    const running: Running = { interrupt: new AbortController(), cancelled: false };
    this.#running.set(id, running);
    running.done = work(running).then(
      () => void this.#running.delete(id),
      (thrown) => {
        this.#running.delete(id);
        const error = running.cancelled ? undefined : this.#peer.explain(thrown, operation);
        if (error) this.#peer.outlet.sendJson(ServerFrame.Failure, id, error);
      },
    );
  }

  async #read(id: number, running: Running, first: PageRequest): Promise<void> {
    const { core, outlet, closing } = this.#peer;
    const deadlineMs = core.clock.monotonic() + (first.waitMs ?? 0);
    for (let request = first; ; ) {
      while (outlet.congested) await outlet.room();
      if (running.cancelled || closing.aborted) return;
      running.interrupt = new AbortController();
      const page = await core.messaging.read(this.#peer.caller, request, running.interrupt.signal);
      if (running.cancelled || closing.aborted) return;
      const waitMs = deadlineMs - core.clock.monotonic();
      const cutShort = running.interrupt.signal.aborted && page.messages.length === 0 && !page.ended && waitMs > 0;
      if (!cutShort) {
        sendPage(outlet, id, page);
        return;
      }
      request = { ...first, cursor: formatCursor(page.cursor), before: undefined, waitMs };
    }
  }
}
