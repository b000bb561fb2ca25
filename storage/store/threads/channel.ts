/**
 * Calls between two threads, in both directions.
 *
 * Invariant: calls, notices and answers arrive in the order in which they were sent. All that is sent in one tick
 * crosses as one message, and is handled in one tick.
 */
import type { Transferable } from 'node:worker_threads';
import { toStorageError } from '../../api/failures.js';
import { type Parcel, pack, unpack } from '../../partition/packing.js';

/** Handing a buffer over costs as much as copying this many bytes. */
const MIN_TRANSFER_BYTES = 4096;
/** The id of a call that is not answered. */
const NOTICE = 0;

type Item =
  | [kind: 'call', id: number, args: Parcel, method: string]
  | [kind: 'resolve' | 'reject', id: number, value: Parcel]
  | [kind: 'abort', id: number];

type Methods<T> = Record<keyof T, (...args: never[]) => unknown>;

interface Settlers {
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

interface Port {
  postMessage(items: Item[], transfer: Transferable[]): void;
}

export class Channel<Remote extends Methods<Remote>> {
  readonly #port: Port;
  readonly #waiting = new Map<number, Settlers>();
  /** For the other side's calls that were given a signal. */
  readonly #aborts = new Map<number, AbortController>();
  #items: Item[] = [];
  #transfer: Transferable[] = [];
  #lastId = NOTICE;
  #end: { error: unknown } | undefined;

  constructor(port: Port) {
    this.#port = port;
  }

  /** A signal among the arguments aborts the one that the other side is given. */
  call<M extends keyof Remote & string>(
    method: M,
    ...args: Parameters<Remote[M]>
  ): Promise<Awaited<ReturnType<Remote[M]>>> {
    return new Promise((resolve, reject) => {
      if (this.#end) throw this.#end.error;
      const id = ++this.#lastId;
      this.#send(['call', id, this.#pack(args), method]);
      const signal = (args as unknown[]).find((each) => each instanceof AbortSignal);
      this.#waiting.set(id, signal ? this.#forwardAbort(id, signal, { resolve, reject }) : { resolve, reject });
    });
  }

  /** A call that wants no answer. If the method throws, that is an uncaught error in its thread. */
  notify<M extends keyof Remote & string>(method: M, ...args: Parameters<Remote[M]>): void {
    if (!this.#end) this.#send(['call', NOTICE, this.#pack(args), method]);
  }

  /** Returns the listener for the port's messages. */
  serve<Own extends Methods<Own>>(own: Own): (items: Item[]) => void {
    const run = (method: string, args: unknown): unknown => own[method as keyof Own](...(args as never[]));
    return (items) => {
      for (const item of items) {
        const id = item[1];
        if (item[0] === 'abort') this.#aborts.get(id)?.abort();
        else if (item[0] !== 'call') {
          this.#waiting.get(id)?.[item[0]](unpack(item[2]));
          this.#waiting.delete(id);
        } else if (id === NOTICE) run(item[3], unpack(item[2]));
        else void this.#answer(id, (signal) => run(item[3], unpack(item[2], signal)));
      }
    };
  }

  /** Rejects the calls that wait, and all later ones. */
  end(error: unknown): void {
    this.#end ??= { error };
    for (const { reject } of this.#waiting.values()) reject(error);
    this.#waiting.clear();
    for (const controller of this.#aborts.values()) controller.abort();
  }

  async #answer(id: number, work: (signal: () => AbortSignal) => unknown): Promise<void> {
    const signal = (): AbortSignal => {
      const controller = new AbortController();
      this.#aborts.set(id, controller);
      return controller.signal;
    };
    try {
      this.#send(['resolve', id, this.#pack(await work(signal))]);
    } catch (error) {
      this.#send(['reject', id, this.#pack(toStorageError(error))]);
    }
    this.#aborts.delete(id);
  }

  #forwardAbort(id: number, signal: AbortSignal, { resolve, reject }: Settlers): Settlers {
    const abort = (): void => this.#send(['abort', id]);
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort);
    const finish =
      (settle: Settlers['resolve']) =>
      (value: unknown): void => {
        signal.removeEventListener('abort', abort);
        settle(value);
      };
    return { resolve: finish(resolve), reject: finish(reject) };
  }

  #pack(value: unknown): Parcel {
    const parcel = pack(value);
    const { bytes } = parcel;
    if (bytes && bytes.length >= MIN_TRANSFER_BYTES) this.#transfer.push(bytes.buffer);
    return parcel;
  }

  #send(item: Item): void {
    if (this.#items.push(item) > 1) return;
    // A tick that a microtask asks for comes after all other microtasks, and so after all the answers of one commit.
    queueMicrotask(() => process.nextTick(this.#flush));
  }

  readonly #flush = (): void => {
    const [items, transfer] = [this.#items, this.#transfer];
    this.#items = [];
    this.#transfer = [];
    if (!this.#end) this.#port.postMessage(items, transfer);
  };
}
