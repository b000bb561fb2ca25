/** The sending side of one socket. Every byte is counted against the send budget until the kernel has taken it. */
import type { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';
import { jsonFrame } from '../../../sdk/protocol/frames.js';
import type { SendAccount } from '../../scheduling/send-budget.js';

/** The most that is gathered for one write before the socket counts as congested. */
const GATHERED_BYTES = 512 * 1024;
/** Above this many queued bytes, even a feed that has already been asked for a page must wait. */
const BACKLOG_BYTES = 2 * 2 ** 20;
/** The memory that a queued frame takes in addition to its own bytes. It matters when frames are tiny. */
const FRAME_OVERHEAD_BYTES = 256;

export class Outlet {
  readonly #socket: WebSocket;
  readonly #stream: Duplex;
  readonly #account: SendAccount;
  readonly #changed: () => void;
  #waiters: (() => void)[] = [];
  /** The bytes sent in this turn of the event loop, which have not been offered to the kernel yet. */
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

  /** Whether an earlier write is still queued. Feeds pause meanwhile, so a stalled socket holds only a page or two. */
  get congested(): boolean {
    if (this.#leaving) return false;
    return this.#account.queuedBytes > (this.#gatheredBytes < GATHERED_BYTES ? this.#gatheredBytes : 0);
  }

  /** Resolves when the socket is no longer congested, or has closed. Call it only while it is congested. */
  room(): Promise<void> {
    return new Promise((resolve) => this.#waiters.push(resolve));
  }

  /** Makes feeds wait. Otherwise one message to a stalled socket's many subscriptions could fill the send budget. */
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

  /** Stops all waiting for room, so that a client that does not read cannot delay the closing of its socket. */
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
