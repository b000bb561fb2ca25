/** The sending side of one socket. Every byte is counted against the send budget until the kernel has taken it. */
import type { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';
import { jsonFrame } from '../../../sdk/protocol/frames.js';
import type { SendAccount } from '../../scheduling/send-budget.js';

/** The most that is gathered for one write before the socket counts as congested. */
const GATHERED_BYTES = 512 * 1024;
/** Past this, a feed that was asked for its page before the socket became congested waits too. */
const BACKLOG_BYTES = 2 * 2 ** 20;
/** What a queued frame takes beside its bytes, so that a heap of tiny ones counts for what it is. */
const FRAME_OVERHEAD_BYTES = 256;

export class Outlet {
  readonly #socket: WebSocket;
  readonly #stream: Duplex;
  readonly #account: SendAccount;
  readonly #changed: () => void;
  #waiters: (() => void)[] = [];
  /** Sent in this turn of the event loop, and not yet offered to the kernel. */
  #gatheredBytes = 0;
  #leaving = false;

  /** `changed` is called whenever `queuedBytes` rises or falls. */
  constructor(socket: WebSocket, stream: Duplex, account: SendAccount, changed: () => void) {
    this.#socket = socket;
    this.#stream = stream;
    this.#account = account;
    this.#changed = changed;
  }

  get queuedBytes(): number {
    return this.#account.queuedBytes;
  }

  /** Whether the kernel has yet to take an earlier write. So a stalled socket holds a page or two, and no more. */
  get congested(): boolean {
    if (this.#leaving) return false;
    return this.#account.queuedBytes > (this.#gatheredBytes < GATHERED_BYTES ? this.#gatheredBytes : 0);
  }

  /** Resolves when the socket is no longer congested, or has closed. Call it only while it is congested. */
  room(): Promise<void> {
    return new Promise((resolve) => this.#waiters.push(resolve));
  }

  /** Without it, one message to many subscriptions of a stalled socket could take its tenant's whole send budget. */
  readonly backlog = (): Promise<void> | undefined =>
    this.queuedBytes > BACKLOG_BYTES && !this.#leaving ? this.room() : undefined;

  /** Sends one frame. Its `tail` is not copied, so many sockets can share it. Frames of one turn share a write. */
  send(head: Uint8Array, tail?: Uint8Array): void {
    if (this.#socket.readyState !== this.#socket.OPEN) return;
    const bytes = FRAME_OVERHEAD_BYTES + head.length + (tail?.length ?? 0);
    if (this.#gatheredBytes === 0) this.#gather();
    this.#gatheredBytes += bytes;
    const release = this.#account.charge(bytes);
    const sent = (): void => {
      release();
      if (!this.congested) this.#wake();
      this.#changed();
    };
    if (tail) this.#socket.send(head, { fin: false });
    this.#socket.send(tail ?? head, sent);
    this.#changed();
  }

  sendJson(type: number, id: number, body: unknown): void {
    this.send(jsonFrame(type, id, body));
  }

  /** Nothing waits for room from now on, so a client that does not read cannot put off the end of its socket. */
  leave(): void {
    this.#leaving = true;
    this.#wake();
  }

  close(): void {
    this.#account.close();
    this.#wake();
  }

  #gather(): void {
    this.#stream.cork();
    setImmediate(() => {
      this.#gatheredBytes = 0;
      this.#stream.uncork();
    });
  }

  #wake(): void {
    if (this.#waiters.length > 0) for (const resolve of this.#waiters.splice(0)) resolve();
  }
}
