/**
 * Reads and operations, each with one answer.
 *
 * Invariant: a request that may have taken effect is sent again only if it is `repeatable`. Any other whose answer
 * was lost fails with `outcome_unknown`: a second deletion could remove what was published after the first.
 */
import type { Channel, Connection } from '../connection/connection.js';
import { errorFrom } from '../connection/link.js';
import { kindOf } from '../connection/options.js';
import { type Abortable, onAbort, retryDelayMs } from '../connection/waiting.js';
import { readPage } from '../messages/message.js';
import type { Reader } from '../protocol/bytes.js';
import { quote, TopicmuxError } from '../protocol/errors.js';
import { ClientFrame, jsonFrame, ServerFrame, startFrame } from '../protocol/frames.js';

export interface RequestOptions extends Abortable {
  repeatable: boolean;
}

interface Pending {
  id: number;
  frame: Uint8Array;
  repeatable: boolean;
  attempts: number;
  timer?: ReturnType<typeof setTimeout>;
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

/** Throws for a body that the gateway would not take, and for one that JSON would silently change. */
export function requestFrame(connection: Connection, type: number, id: number, body: unknown): Uint8Array {
  if (connection.failure) throw connection.failure;
  let frame: Uint8Array;
  try {
    frame = jsonFrame(type, id, body, refuseLoss);
  } catch (cause) {
    throw new TopicmuxError('invalid_request', `The request cannot be sent: ${(cause as Error)?.message}`, { cause });
  }
  const { jsonBytes } = connection.limits;
  if (frame.length <= jsonBytes) return frame;
  throw new TopicmuxError('too_large', `The request is over the gateway's limit of ${jsonBytes} bytes. Split it up.`);
}

const JSON_KINDS = ['Object', 'Array', 'String', 'Number', 'Boolean', 'Null', 'Undefined'];

/**
 * JSON would leave out a function, write a `Map` as `{}`, and write NaN or an invalid `Date` as null, which in a
 * setting means "unlimited". `value` has been through `toJSON`, and `this` holds it as it was given.
 */
function refuseLoss(this: Record<string, unknown>, name: string, value: unknown): unknown {
  const refuse = (what: string): never => {
    throw new TypeError(`${quote(name)} is ${what}, which JSON cannot carry.`);
  };
  if (typeof value === 'number' && !Number.isFinite(value)) refuse(String(value));
  if (value === null && kindOf(this[name]) === 'Date') refuse('an invalid Date');
  return JSON_KINDS.includes(kindOf(value)) ? value : refuse(`of the type ${kindOf(value)}`);
}

export class Requests implements Channel {
  readonly #connection: Connection;
  /** Every request that is not settled is in `#all`, and in at most one of the other two. */
  readonly #all = new Set<Pending>();
  readonly #unsent = new Set<Pending>();
  readonly #sent = new Map<number, Pending>();

  constructor(connection: Connection) {
    this.#connection = connection;
    connection.channels.push(this);
  }

  send<T>(type: number, body: unknown, { repeatable, signal }: RequestOptions): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      signal?.throwIfAborted();
      const id = this.#connection.nextId();
      const frame = requestFrame(this.#connection, type, id, body);
      const settling =
        <V>(settle: (value: V) => void) =>
        (value: unknown): void => {
          stopListening();
          clearTimeout(pending.timer);
          this.#all.delete(pending);
          this.#unsent.delete(pending);
          this.#sent.delete(id);
          settle(value as V);
        };
      const pending: Pending = {
        id,
        frame,
        repeatable,
        attempts: 0,
        resolve: settling(resolve),
        reject: settling(reject),
      };
      const stopListening = onAbort(signal, () => {
        if (this.#sent.has(id)) this.#connection.link?.send(startFrame(ClientFrame.Cancel, id).view());
        pending.reject(signal?.reason);
        this.opened();
      });
      this.#all.add(pending);
      this.#enqueue(pending);
    });
  }

  opened(): void {
    const { link, limits } = this.#connection;
    for (const pending of this.#unsent) {
      if (!link || this.#sent.size >= limits.requests) return;
      this.#unsent.delete(pending);
      this.#sent.set(pending.id, pending);
      link.send(pending.frame);
    }
  }

  frame(type: number, id: number, reader: Reader): void {
    if (type !== ServerFrame.Reply && type !== ServerFrame.Page && type !== ServerFrame.Failure) return;
    const pending = this.#sent.get(id);
    if (!pending) return;
    if (type === ServerFrame.Failure) this.#failed(pending, errorFrom(reader.json()));
    else pending.resolve(type === ServerFrame.Page ? readPage(reader) : reader.json());
    this.opened();
  }

  lost(orderly: boolean): void {
    const message = 'The connection ended before the answer, so the request may or may not have taken effect.';
    for (const pending of this.#sent.values()) {
      if (orderly || pending.repeatable) this.#unsent.add(pending);
      else pending.reject(new TopicmuxError('outcome_unknown', message));
    }
    this.#sent.clear();
  }

  closed(error: TopicmuxError): void {
    for (const pending of this.#all) pending.reject(error);
  }

  #enqueue(pending: Pending): void {
    this.#unsent.add(pending);
    this.opened();
  }

  #failed(pending: Pending, error: TopicmuxError): void {
    if (error.code === 'rate_limited' || (error.retryable && pending.repeatable)) {
      this.#sent.delete(pending.id);
      pending.timer = setTimeout(() => this.#enqueue(pending), retryDelayMs(error, pending.attempts++));
    } else pending.reject(error);
  }
}
