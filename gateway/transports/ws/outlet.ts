/**
 * The sending side of one socket. Every byte is counted against the send budget until the kernel has taken it.
 *
 * It writes WebSocket messages to the stream itself, so that many sockets can share the bytes of one. Without
 * compression, `ws` writes each of its own frames whole and at once, so the two never interleave.
 */
import type { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';
import { jsonFrame } from '../../../sdk/protocol/frames.js';
import type { SendAccount } from '../../scheduling/send-budget.js';

/** The most that is gathered for one write before the socket counts as congested. */
const GATHERED_BYTES = 512 * 1024;
/** Above this many queued bytes, even a feed that has already been asked for a page must wait. */
const BACKLOG_BYTES = 2 * 2 ** 20;
/** A congested socket takes signals until this many bytes are queued. */
const SIGNAL_BACKLOG_BYTES = 64 * 1024;
/** The memory that a queued frame takes in addition to its own bytes. It matters when frames are tiny. */
const FRAME_OVERHEAD_BYTES = 256;

const FINAL_BINARY = 0x82;
/** Below this, copying a frame costs less than writing it as a second piece. */
export const COPIED_BYTES = 4096;
const NOTHING = new Uint8Array();

/** The start of a binary WebSocket message that consists of `head` and then `tailBytes` more (RFC 6455, 5.2). */
export function startMessage(head: Uint8Array, tailBytes: number): Buffer {
  const length = head.length + tailBytes;
  const headerBytes = length < 126 ? 2 : length < 2 ** 16 ? 4 : 10;
  const bytes = Buffer.allocUnsafe(headerBytes + head.length);
  bytes[0] = FINAL_BINARY;
  bytes[1] = headerBytes === 2 ? length : headerBytes === 4 ? 126 : 127;
  if (headerBytes === 4) bytes.writeUInt16BE(length, 2);
  if (headerBytes === 10) bytes.writeBigUInt64BE(BigInt(length), 2);
  bytes.set(head, headerBytes);
  return bytes;
}

/**
 * Numbers the turns of the event loop in which anything is sent. A turn belongs to the thread, so all outlets share the
 * count, and a message to many sockets sets one `setImmediate` instead of one for each.
 */
let turn = 0;
let turnIsEnding = false;

function currentTurn(): number {
  if (!turnIsEnding) {
    turnIsEnding = true;
    setImmediate(() => {
      turnIsEnding = false;
      turn++;
    });
  }
  return turn;
}

export class Outlet {
  readonly #socket: WebSocket;
  readonly #stream: Duplex;
  readonly #account: SendAccount;
  readonly #changed: () => void;
  #waiters: (() => void)[] = [];
  /** The bytes sent in this turn of the event loop, which have not been offered to the kernel yet. */
  #gatheredBytes = 0;
  #wroteInTurn = -1;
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

  /** Whether signals are dropped. They also give way to whatever waits for room, so a flood cannot starve messages. */
  get behind(): boolean {
    return this.congested && (this.#waiters.length > 0 || this.queuedBytes > SIGNAL_BACKLOG_BYTES);
  }

  /** Resolves when the socket is no longer congested, or has closed. Call it only while it is congested. */
  room(): Promise<void> {
    return new Promise((resolve) => this.#waiters.push(resolve));
  }

  /** Makes feeds wait. Otherwise one message to a stalled socket's many subscriptions could fill the send budget. */
  readonly backlog = (): Promise<void> | undefined =>
    this.queuedBytes > BACKLOG_BYTES && !this.#leaving ? this.room() : undefined;

  send(frame: Uint8Array): void {
    if (frame.length < COPIED_BYTES) this.sendMessage(startMessage(frame, 0));
    else this.sendMessage(startMessage(NOTHING, frame.length), frame);
  }

  /**
   * Sends what `startMessage` made, and copies nothing.
   * A turn's first message goes at once, and the rest share a write.
   */
  sendMessage(start: Buffer, tail?: Uint8Array): void {
    if (this.#socket.readyState !== this.#socket.OPEN) return;
    const stream = this.#stream;
    const bytes = FRAME_OVERHEAD_BYTES + start.length + (tail?.length ?? 0);
    if (this.#wroteInTurn === currentTurn() || this.#gatheredBytes > 0) this.#gather(bytes);
    this.#wroteInTurn = turn;
    let last = tail ?? start;
    if (!tail && stream.writableLength === 0 && !stream.writableCorked) {
      // The kernel usually takes it all, and a write without a callback is cheaper. An empty one can still wait for it.
      stream.write(start);
      if (stream.writableLength === 0) return;
      last = NOTHING;
    }
    let release: (() => void) | undefined;
    const sent = (): void => {
      if (!release) return;
      release();
      if (!this.congested) this.#wake();
      this.#changed();
    };
    stream.cork();
    if (tail) stream.write(start);
    stream.write(last, sent);
    stream.uncork();
    if (stream.writableLength === 0) return;
    release = this.#account.charge(bytes);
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

  #gather(bytes: number): void {
    this.#gatheredBytes += bytes;
    if (this.#gatheredBytes > bytes) return;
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
